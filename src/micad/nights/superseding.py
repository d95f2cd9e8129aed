"""Telling which runs a run takes the place of: those that had the very same file.

No run replaces one of another file. Its records replace their own former versions, and no others.
"""

from micad.execution.runner import Superseded
from micad.schemas.stages import FeedHistory
from micad.store import batches, history
from micad.store.runs import Run


def runs_of_same_file(run: Run, seen: FeedHistory) -> list[str]:
    """Return the names of the runs that this one replaces, as it takes their place in the history.

    Raises Superseded if a run that began later has scored the file.
    """
    with run.feed.workspace.database() as database:
        entries = history.entries(database, run.feed.name)
    scored = [entry for entry in entries if not entry.is_training and entry.run != run.name]
    is_remembered = any(entry.run == run.name for entry in entries)
    for entry in scored:
        if entry.content == run.manifest.input_hash and entry.run > run.name and not is_remembered:
            raise Superseded(batches.replaced_by(entry.run))
    replaced = [entry.run for entry in scored if entry.number == seen.number]
    return sorted({*run.manifest.supersedes, *replaced})


def supersede_failed_tries(run: Run) -> None:
    """Give up the earlier runs of `micad score` that failed on the batch that this one scored."""
    if run.manifest.kind != "score" or run.manifest.is_trial:
        return
    with run.feed.workspace.database() as database:
        remembered = {entry.run for entry in history.entries(database, run.feed.name)}
    others = run.feed.runs(but=remembered)
    given_up = [other.name for other in others if _is_failed_try(other, run)]
    if given_up:
        with run.feed.workspace.database(write=True) as database:
            batches.replace_runs(database, given_up, by=run.name)


def _is_failed_try(other: Run, run: Run) -> bool:
    """Return True if a command started `other` before `run`, on the same batch, and it failed."""
    theirs, ours = other.manifest, run.manifest
    if theirs.kind != "score" or theirs.scored_at or theirs.nightly or other.name >= run.name:
        return False
    same_request = (theirs.sources, theirs.options) == (ours.sources, ours.options)
    same_batch = theirs.input_hash == ours.input_hash or (same_request and not other.has_read)
    return same_batch and other.state in ("failed", "crashed", "cancelled")
