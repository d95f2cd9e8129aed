"""Keeping a night's batch in step with its run, whether a night or a retry attempts that."""

from pathlib import Path

from micad.execution.runner import Superseded
from micad.history.remembering import entry_of_run
from micad.nights.watermark import move_watermark
from micad.runs.sources import content_hash
from micad.store import batches
from micad.store.batches import NightlyBatch
from micad.store.database import Database
from micad.store.runs import Run


def batch_of(database: Database, run: Run) -> NightlyBatch:
    """Return the batch that a night's run reads. If it is new, it is not stored yet."""
    manifest = run.manifest
    key = run.name if manifest.from_source else str(manifest.input_hash)
    return batches.find(database, run.feed.name, key) or NightlyBatch(
        feed=run.feed.name, key=key, name=Path(manifest.sources[0]).name, arrived=manifest.created
    )


def take_state_of_run(database: Database, batch: NightlyBatch, run: Run) -> None:
    """Give the batch the state that its run has come to, and store it."""
    manifest = run.manifest
    batch.run = run.name
    batch.refused_under = None
    batch.was_scored |= manifest.state == "completed"
    if why := batches.why_superseded(database, run.name):
        batch.state, batch.why = "superseded", why
    elif manifest.state == "completed":
        batch.state, batch.why = "scored", ""
    else:
        batch.state = "refused" if manifest.refused else "waiting"
        batch.why = manifest.error or "Its run has not ended."
    batches.save(database, batch)


def update_batch(run: Run) -> None:
    """Bring a night's batch up to date with its run, and move a query's watermark once it is done.

    After a kill just before this, the run's next attempt does it.
    """
    if not run.manifest.nightly:
        return
    with run.feed.workspace.database(write=True) as database:
        batch = batch_of(database, run)
        counts = batches.why_superseded(database, run.name) is None
        just_completed = counts and run.manifest.state == "completed" and not batch.was_scored
        if run.manifest.from_source and just_completed:
            move_watermark(run)
        if batch.run == run.name or (batch.run is None and counts):
            take_state_of_run(database, batch, run)


def forget_batch(run: Run) -> None:
    """Remove the batch of a night's run whose query had no new rows."""
    if run.manifest.nightly:
        with run.feed.workspace.database(write=True) as database:
            batches.delete(database, run.feed.name, batch_of(database, run).key)


def follow_changed_file(run: Run) -> None:
    """If a run is retried on an inbox file that was mended, make the new content its batch.

    Raises Superseded if another run has that content.
    """
    manifest = run.manifest
    if not manifest.from_inbox or run.has_read or not Path(manifest.sources[0]).exists():
        return
    content = content_hash(manifest.sources)
    if content == manifest.input_hash or entry_of_run(run):
        return
    with run.feed.workspace.database(write=True) as database:
        mended = batches.find(database, run.feed.name, content)
        if mended and (mended.was_scored or (mended.waits and mended.run not in (None, run.name))):
            raise Superseded(f"Its file has changed, and is now the batch of run {mended.run}.")
        former = batch_of(database, run)
        former.run, former.state, former.why = None, "superseded", "Its file was mended."
        batches.save(database, former)
    run.save(input_hash=content)
