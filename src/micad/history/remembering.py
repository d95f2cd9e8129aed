"""What a run sees of its feed's history, and how its own records join that."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from micad.config import InputError
from micad.data.recognition import Recognition
from micad.execution.workers import Workers
from micad.history.archive import Archive
from micad.history.known import passed_over
from micad.history.sifting import sift
from micad.model_files import load_model
from micad.schemas.columns import ROW, Column
from micad.schemas.stages import FeedHistory, HistoryEntry, Records
from micad.schemas.versions import entry_of
from micad.store import history as stored
from micad.store.feeds import Feed
from micad.store.files import digest
from micad.store.model_info import ModelInfo, read_info
from micad.store.runs import Run
from micad.store.stage_files import KNOWN


def history_of(run: Run, watermark: str | None = None) -> FeedHistory:
    """Return the history that a run's batch is judged against. Hold the feed's lock `history`.

    A run that is redone keeps its place in the history, and sees what came before that. So does a
    command that scores a file again.
    """
    feed, manifest = run.feed, run.manifest
    with feed.workspace.database() as database:
        entries = stored.entries(database, feed.name)
    own = [entry for entry in entries if entry.run == run.name]
    content = manifest.input_hash
    if content and manifest.kind == "score" and not (manifest.nightly or manifest.is_trial):
        own += [e for e in reversed(entries) if e.content == content and not e.is_training]
    number = own[0].number if own else _next_number(entries)

    origin = _origin_of_reference(feed, manifest.model_version)
    reference_run = origin.run if origin and origin.origin == "train" else None
    is_retrained = origin is not None and origin.origin == "retrain"
    return FeedHistory(
        folder=feed.folder("history"),
        entries=[entry for entry in entries if entry.number < number],
        number=number,
        arrived=own[0].arrived if own else run.name,
        reference_run=reference_run,
        has_reference=is_retrained or any(entry.run == reference_run for entry in entries),
        watermark=watermark,
        is_live=manifest.from_source,
        judges_all=manifest.judges_all or manifest.is_trial,
    )


def remember_training(
    feed: Feed, run: str, records: Records, recognition: Recognition, workers: Workers
) -> None:
    """Add a training's records that the feed lacks to its history. Hold its lock `history`."""
    with feed.workspace.database() as database:
        entries = stored.entries(database, feed.name)
    number = next((entry.number for entry in entries if entry.run == run), _next_number(entries))
    history = FeedHistory(
        folder=feed.folder("history"),
        entries=[entry for entry in entries if entry.number < number],
        number=number,
        arrived=run,
        is_training=True,
    )
    sifted = sift(records.table.path, history, recognition, workers)
    entry = write_entry(history, run, records, sifted.versions, broken=[])
    repeated = entry_of(sifted.versions["former"]).unique().tolist()
    with feed.workspace.database(write=True) as database:
        stored.add_entry(database, feed.name, entry, repeated)
    stored.remove_unlisted(feed)


def recognition_for(model: Path, columns: list[Column], watermark: str | None) -> Recognition:
    """Return how a stored model's records are known again, in a batch with these columns."""
    loaded = load_model(model)
    names = {column.name for column in columns} - {watermark}
    return Recognition.of(loaded.recipe, loaded.fitted.roles, names)


def entry_of_run(run: Run) -> HistoryEntry | None:
    """Return the run's entry, if its records have joined the history."""
    with run.feed.workspace.database() as database:
        entries = stored.entries(database, run.feed.name)
    return next((entry for entry in entries if entry.run == run.name), None)


def records_passed_over(run: Run) -> list[pd.DataFrame]:
    """Return a list with the table of the records that a run did not judge again, if it has any.

    Raises InputError if the history no longer holds them all.
    """
    rows = passed_over(run.folder / KNOWN)
    if rows.empty:
        return []
    archive = Archive(history_of(run), run.columns())
    if not set(entry_of(rows["place"])) <= archive.entries.keys():
        raise InputError(
            f"The file of run {run.name} has changed or gone, and the history no longer has all of "
            "its records. Score the table again, and correct that run."
        )
    return [archive.records_at(rows["place"].to_numpy()).assign(**{ROW: rows["row"]})]


def write_entry(
    history: FeedHistory, run: str, records: Records, versions: pd.DataFrame, broken: list[str]
) -> HistoryEntry:
    """Write the files of a run's entry, and return it. It counts once it is in the database.

    Args:
        broken: The columns that a feed incident has broken in this batch.
    """
    known = pd.util.hash_pandas_object(versions, index=False).sum()
    entry = HistoryEntry(
        number=history.number,
        run=run,
        arrived=history.arrived,
        is_training=history.is_training,
        content=records.content,
        records=records.judged - int((~versions["counts"]).sum()),
        broken=broken,
        stamp=digest([records.table.sha256, records.description.sha256, int(known), broken])[:12],
    )
    table, description = records.table.path, records.description.path
    stored.write_files(history.folder, entry, table, description, versions)
    return entry


def _next_number(entries: list[HistoryEntry]) -> int:
    return entries[-1].number + 1 if entries else 1


def _origin_of_reference(feed: Feed, version: str | None) -> ModelInfo | None:
    """Return the model that first had a version's reference. One that has learnt keeps it."""
    versions = feed.versions()
    if version in versions:
        for earlier in reversed(versions[: versions.index(version) + 1]):
            with suppress(InputError):
                info = read_info(feed.model_folder(earlier))
                if info.origin != "learn":
                    return info
    return None
