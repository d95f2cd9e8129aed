"""Looking up what a run's stages take from the world outside the run, as typed arguments."""

from collections.abc import Container
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from micad.checks.conditions import check_conditions
from micad.config import InputError, ModelSettings, Settings, over_model
from micad.config.checks import ExceptionSettings
from micad.execution.reuse import has_its_outputs
from micad.execution.workers import Workers
from micad.feedback.kinds import exceptions_as_settings
from micad.history.earlier_cases import cases_in_history, cases_outside_history
from micad.history.known import is_up_to_date, read_known, write_known
from micad.history.remembering import entry_of_run, recognition_for
from micad.history.sifting import sift
from micad.nights.watermark import mere_watermark, read_watermark
from micad.reading import fingerprint
from micad.runs.opening import storable_settings
from micad.runs.sources import content_hash, is_remote, stored_source
from micad.schemas.columns import Column
from micad.schemas.stages import (
    Continuations,
    FeedHistory,
    NewRows,
    Records,
    RunFacts,
    ScoredBatch,
    Source,
    StoredFile,
    TableSource,
)
from micad.store import batches, changes
from micad.store.column_choices import choices_for, choices_of, with_choices
from micad.store.files import stored_file, stored_file_if_any
from micad.store.runs import Run
from micad.store.stage_files import FEED_CHECK, RECORDS, records_in


def note_content(run: Run) -> None:
    """Hash a command's files anew, if they are still there and its records are not remembered."""
    manifest = run.manifest
    if manifest.nightly or (manifest.kind == "score" and entry_of_run(run)):
        return
    if all(not is_remote(name) and Path(name).exists() for name in manifest.sources):
        manifest.input_hash = content_hash(manifest.sources)


def source_of(run: Run, settings: Settings) -> Source:
    """Return what the run is to read."""
    manifest = run.manifest
    names, content, new_rows = manifest.sources, manifest.input_hash, None
    if any(is_remote(name) for name in names):
        content = None
    if manifest.from_source:
        names = [stored_source(run.feed, settings.nightly.source or names[0])]
        watermark = read_watermark(run.feed, settings.nightly)
        new_rows = NewRows.of(settings.nightly, watermark, manifest.config)
    is_first_score = manifest.kind == "score" and manifest.scored_at is None
    return Source(
        names=names,
        content=content,
        new_rows=new_rows,
        watermark=settings.nightly.watermark,
        may_be_empty=is_first_score and len(names) == 1,
        tables={
            name: TableSource(name=table.source, content=_content_of_table(name, table.source))
            for name, table in settings.tables.items()
            if table.source
        },
        config=manifest.config if settings.tables else None,
    )


def _content_of_table(name: str, source: str) -> str | None:
    """Return the hash of a related table's file, so that a new version redoes the stages."""
    try:
        return None if is_remote(source) else fingerprint(source)
    except InputError as error:
        raise InputError(f"The related table '{name}' cannot be read. {error}") from None


def has_source_moved_on(run: Run) -> bool:
    """Return True if a batch cannot be read again, so that the run's copy is all there is.

    That is so of a night's batch, and of any whose records have joined the history, once its file
    was overwritten or taken away. A query has moved on once its records have joined.
    """
    manifest = run.manifest
    is_remembered = manifest.kind == "score" and entry_of_run(run) is not None
    if manifest.from_source:
        return is_remembered or manifest.scored_at is not None
    if any(is_remote(source) for source in manifest.sources):
        return is_remembered
    if not (is_remembered or (manifest.from_inbox and run.has_read)):
        return False
    exists = all(Path(source).exists() for source in manifest.sources)
    return not exists or content_hash(manifest.sources) != manifest.input_hash


def records_read_before(run: Run) -> Records:
    """Return the result of the run's completed ingest stage, or raise InputError if it is lost."""
    record = run.manifest.stages.get("ingest")
    if not (record and record.inputs and record.outputs and has_its_outputs(run, record)):
        raise InputError(
            "This run's batch cannot be read again, as its source has moved on. Redo a later "
            f"stage, or delete {run.folder} to give the batch up."
        )
    return records_in(run.folder, run.manifest.input_hash)


def beside_todays_history(
    run: Run, records: Records, model: StoredFile, history: FeedHistory, workers: Workers
) -> Records:
    """Return the records; matched anew if they were kept while other batches joined the history."""
    if records.known and (is_up_to_date(records.known.path, history) or entry_of_run(run)):
        return records
    history = history.model_copy(update={"judges_all": True})
    recognition = recognition_for(model.path, run.columns(), history.watermark)
    folder = run.work / "known-later"
    write_known(folder, sift(records.table.path, history, recognition, workers), history)
    return records.model_copy(update={"known": stored_file(folder)})


def continuations(
    run: Run, records: Records, model: StoredFile, history: FeedHistory | None, broken: list[str]
) -> Continuations:
    """Return the earlier cases that the run's records continue."""
    if run.manifest.is_trial:
        return Continuations()
    watermark = history.watermark if history else None
    recognition = partial(recognition_for, model.path, run.columns(), watermark)
    cases = cases_outside_history(run, records, recognition)
    if not (history and records.known):
        return Continuations(cases=cases)
    known = read_known(records.known.path, broken)
    cases += cases_in_history(run, history, known.versions, known.changes)
    rejected = []
    if not history.judges_all:
        with run.feed.workspace.database() as database:
            own = [run.name, *run.manifest.supersedes]
            rejected = changes.rejected_before(database, run.feed.name, but_for=own)
    return Continuations(cases=list({case.key: case for case in cases}.values()), rejected=rejected)


def with_column_choices(run: Run, settings: Settings, columns: list[Column]) -> Settings:
    """Return the settings with what reviewers chose for a table with these columns.

    The manifest notes the result. A batch takes only what its model leaves it free to change.
    """
    choices = choices_for(choices_of(run.feed), [column.name for column in columns])
    if choices is None:
        return settings
    chosen = with_choices(settings, choices)
    if run.manifest.kind == "score":
        chosen = over_model(chosen, settings.given())
    run.save(settings=storable_settings(chosen))
    return chosen


def master_list_hashes(settings: Settings) -> list[str | None]:
    """Return a hash of each file that a column's `listed_in` names, and of the rates."""
    lists = [column.listed_in for column in settings.columns.values() if column.listed_in]
    sources = [listed.source for listed in lists]
    if settings.rates:
        sources.append(settings.rates)
    return [fingerprint(source) for source in sources]


def with_exceptions_in_force(run: Run, settings: Settings, columns: list[Column]) -> ModelSettings:
    """Return the settings with today's exceptions: the file's, and those that reviewers made.

    Neither a model nor the manifest may hold the latter, or they would outlive being revoked.
    """
    check_conditions(settings, columns)
    in_file = [rule for rule in settings.exceptions if not rule.until or date.today() <= rule.until]
    with run.feed.workspace.database() as database:
        by_reviewers = exceptions_as_settings(database, run.feed.name, columns)
    # A model that was trained before the watermark was set has that column as a variable.
    variables = [column for column in columns if column.role == "variable"]
    if watermark := mere_watermark(variables, settings.nightly.watermark, settings):
        in_file.append(
            ExceptionSettings(when="true", variable=watermark, why=f"{watermark} is the watermark")
        )
    return settings.only(ModelSettings).with_exceptions([*in_file, *by_reviewers])


def scored_before(run: Run, but: Container[str] = ()) -> list[Run]:
    """Return the feed's batches that count and were scored before this run was, oldest first.

    A run that is finished late sees the batches that have passed it. A file that was dropped on
    the app says nothing of what is usual for a night, and is left out.
    """
    end = run.manifest.scored_at or datetime.now(UTC)
    with run.feed.workspace.database() as database:
        superseded = batches.superseded_runs(database)
    return [
        other
        for other in run.feed.runs(but=but)
        if other.manifest.kind == "score" and other.manifest.state == "completed"
        if not other.manifest.from_app
        if (other.manifest.scored_at or other.manifest.created) < end
        if other.name != run.name and other.name not in superseded
    ]


def as_batches(runs: list[Run]) -> list[ScoredBatch]:
    """Return what stages need to know of these completed runs."""
    return [
        ScoredBatch(
            run=run.name,
            created=run.manifest.created,
            day=run.manifest.day or run.manifest.created.date(),
            delivered=run.manifest.rows["scored"] + run.manifest.rows.get("unchanged", 0),
            scored=run.manifest.rows["scored"],
            flagged=run.manifest.rows["flagged"],
            incidents=run.manifest.incidents,
        )
        for run in runs
    ]


def last_feed_check(earlier: list[Run]) -> StoredFile | None:
    """Return the feed check of the last of these runs, if there is one."""
    return stored_file_if_any(earlier[-1].folder / FEED_CHECK) if earlier else None


def day_of_arrival(run: Run, settings: Settings) -> date:
    """Return the day, in the feed's time zone, on which the run's file was written or it began."""
    file, moment = Path(run.manifest.sources[0]), run.manifest.created
    if file.exists():
        moment = datetime.fromtimestamp(file.stat().st_mtime, UTC)
    return moment.astimezone(ZoneInfo(settings.nightly.timezone)).date()


def facts_of(run: Run, earlier: list[Run] | None) -> RunFacts:
    """Return what the report says of the run itself."""
    return RunFacts(
        name=run.name,
        feed=run.feed.name,
        table_name=run.table_name,
        created=run.manifest.created,
        model_version=run.manifest.model_version,
        earlier=None if earlier is None else as_batches(earlier),
    )


def retraining_window(run: Run, size: int) -> list[ScoredBatch]:
    """Return those of the last `size` batches with news that had a sound feed and still exist."""
    recent = [other for other in scored_before(run) if other.manifest.rows["scored"]][-size:]
    sound = [other for other in recent if not other.manifest.incidents]
    return as_batches([other for other in sound if (other.folder / RECORDS).exists()])
