"""Choosing the run to resume, and the stage from which to redo it."""

from pathlib import Path

from micad.config import InputError, settings_file, suggestion
from micad.runs.opening import open_run
from micad.runs.sources import content_hash, is_remote
from micad.store.feeds import Feed
from micad.store.runs import JUDGING_KINDS, Manifest, Run


def run_to_resume(feed: Feed, *, or_latest: bool) -> Run | None:
    """Return the feed's latest unfinished run. If there is none: the latest of all, or None."""
    runs = [run for run in feed.runs(trainings=True) if not run.manifest.is_trial]
    if not runs:
        raise InputError(
            f"There is no run in {feed.root}. Check --out, or start one with `micad run DATA`."
        )
    unfinished = [run for run in runs if run.state not in ("completed", "running", "superseded")]
    if unfinished:
        return unfinished[-1]
    return runs[-1] if or_latest else None


def reopen_run(run: Run, stage: str | None = None, config: Path | None = None) -> Run:
    """Return the run, ready for another attempt; or a new one, if its scored file has changed.

    The records that a run has scored stay in the history, so it never reads others in their place.

    Args:
        stage: A stage to redo whatever its inputs, as the user spelled it.
        config: A settings file to replace the run's. One that had none takes the micad.toml here.
    """
    with run.hold():
        manifest = run.manifest
        file = settings_file(config or manifest.config, Path())
        manifest.config = str(file) if file else None
        if stage and not run.superseded:
            record = manifest.stages.get(_stage_named(stage, manifest))
            if record:
                record.inputs = ""  # which no hash equals
                manifest.state = "pending"
        run.save()
    if not stage and _has_new_content(run):
        base = Path(manifest.base) if manifest.base else None
        return open_run(run.feed, "score", manifest.sources, file, manifest.options, base)
    return run


def _has_new_content(run: Run) -> bool:
    """Return True if a command has scored files that are still there, and have changed."""
    manifest = run.manifest
    if manifest.kind != "score" or run.state != "completed" or manifest.nightly:
        return False
    are_files = all(not is_remote(name) and Path(name).exists() for name in manifest.sources)
    return are_files and content_hash(manifest.sources) != manifest.input_hash


def _stage_named(name: str, manifest: Manifest) -> str:
    """Return the stage that a user means by `name`, or raise InputError."""
    stages = manifest.stage_names
    wanted = "-".join(name.lower().replace("_", " ").split())
    if wanted in ("model", "fit", "load-model"):
        return stages[1]
    if wanted in ("publish", "export") and manifest.kind in JUDGING_KINDS:
        return "export"
    if wanted not in stages:
        hint = f"{suggestion(wanted, stages)} This run's stages are {', '.join(stages)}."
        raise InputError(f"There is no stage '{name}'.{hint}")
    return wanted
