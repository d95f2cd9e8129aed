"""Judging a run's table again, after its columns' kinds or roles, or an exception, were changed."""

from pathlib import Path

from micad.runs.opening import open_run
from micad.runs.sources import content_hash, is_remote
from micad.store.runs import Run


def open_runs_to_rejudge(run: Run, config: Path | None) -> list[Run]:
    """Return new runs that judge this run's table again when they are done in their order.

    A model's roles are fixed at its fit, so a batch is scored after the feed's last training was
    repeated. The list is empty if a table that this needs has changed or gone.
    """
    originals = [run]
    if run.manifest.kind == "score":
        training = _last_training(run)
        if training is None:
            return []
        originals.insert(0, training)
    if not all(_can_be_read_again(original) for original in originals):
        return []
    return [
        open_run(
            run.feed,
            original.manifest.kind,
            original.manifest.sources,
            config,
            original.manifest.options,
            supersedes=[run.name] if original is run else [],
            withdraws=original is run,
            from_app=original.manifest.from_app,
            is_trial=original.manifest.is_trial,
            is_other_table=original.manifest.is_other_table,
        )
        for original in originals
    ]


def can_be_redone(run: Run) -> bool:
    """Return True if a completed run that is resumed would judge the same records again.

    A batch keeps its own. `micad run` would read its file anew, if that has changed.
    """
    has_gone = not any(is_remote(name) or Path(name).exists() for name in run.manifest.sources)
    return run.manifest.kind == "score" or has_gone or _can_be_read_again(run)


def _last_training(run: Run) -> Run | None:
    """Return the newest completed `micad train` of the run's feed, if it has one."""
    for other in reversed(run.feed.runs(trainings=True)):
        if other.manifest.kind == "train" and other.manifest.state == "completed":
            return other
    return None


def _can_be_read_again(run: Run) -> bool:
    """Return True if the run's sources are files that are as it read them."""
    sources = run.manifest.sources
    if any(is_remote(source) or not Path(source).exists() for source in sources):
        return False
    return content_hash(sources) == run.manifest.input_hash
