"""Choosing the run to resume, and the stage from which to redo it."""

from pathlib import Path

from micad.config import InputError, suggestion
from micad.flows.stages import stage_names
from micad.store.layout import Workspace
from micad.store.runs import Manifest, Run


def reopen_run(
    workspace: Workspace,
    name: str | None,
    stage: str | None,
    config: Path | None,
    default_config: Path | None,
) -> Run | None:
    """Return the run to resume, with `stage` marked to be redone; None if all are done.

    `config` replaces the run's settings file, and `default_config` serves a run that had none.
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
        chosen = config or manifest.config or default_config
        manifest.config = str(chosen) if chosen else None
        if (
            stage
            and not run.superseded
            and (record := manifest.stages.get(stage_named(stage, manifest)))
        ):
            record.inputs, manifest.state = "", "pending"
        run.save()
    return run


def stage_named(name: str, manifest: Manifest) -> str:
    """Return the stage that a user means by `name`."""
    stages, wanted = stage_names(manifest), "-".join(name.lower().replace("_", " ").split())
    if wanted in ("model", "fit", "load-model"):
        return stages[1]
    if wanted in ("publish", "export") and manifest.kind in ("run", "score"):
        return "export"
    if wanted not in stages:
        hint = suggestion(wanted, stages)
        raise InputError(
            f"There is no stage '{name}'.{hint} This run's stages are {', '.join(stages)}."
        )
    return wanted
