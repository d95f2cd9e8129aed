"""Choosing the run to resume, and the stage from which to redo it."""

from pathlib import Path

from micad.config import InputError, settings_file, suggestion
from micad.flows.stages import stage_names
from micad.store.layout import Workspace
from micad.store.runs import Manifest, Run


def reopen_run(
    workspace: Workspace, name: str | None, stage: str | None, config: Path | None = None
) -> Run | None:
    """Return the run to resume, with `stage` marked to be redone; None if all are done.

    `config` replaces the run's settings file. One that had none takes the micad.toml here.
    """
    runs = workspace.runs(trainings=True)
    if not runs and not name:
        raise InputError(
            f"There is no run in {workspace.root}. Check --out, or start one with `micad run DATA`."
        )
    unfinished = [run for run in runs if run.state not in ("completed", "running", "superseded")]
    if not (name or stage or unfinished):
        return None
    run = workspace.run(name) if name else (unfinished or runs)[-1]
    with run.hold():
        manifest = run.manifest
        chosen = settings_file(config or manifest.config, Path())
        manifest.config = str(chosen) if chosen else None
        redone = _stage_named(stage, manifest) if stage and not run.superseded else ""
        if record := manifest.stages.get(redone):
            record.inputs, manifest.state = "", "pending"
        run.save()
    return run


def _stage_named(name: str, manifest: Manifest) -> str:
    """Return the stage that a user means by `name`."""
    stages, wanted = stage_names(manifest), "-".join(name.lower().replace("_", " ").split())
    if wanted in ("model", "fit", "load-model"):
        return stages[1]
    if wanted in ("publish", "export") and manifest.kind in ("run", "score"):
        return "export"
    if wanted not in stages:
        hint = f"{suggestion(wanted, stages)} This run's stages are {', '.join(stages)}."
        raise InputError(f"There is no stage '{name}'.{hint}")
    return wanted
