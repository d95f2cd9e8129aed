"""The arguments and results of the stages. Tables stay in files, and pass as `StoredFile`."""

import json
from collections.abc import Collection
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, field_validator

from micad.config.operations import NightlySettings


class Frozen(BaseModel):
    """A value that no stage can change after its hash was taken."""

    model_config = ConfigDict(frozen=True)


class StoredFile(Frozen):
    """A file or a folder, with a hash of its content. Only that hash bears on reuse."""

    path: Path
    sha256: str


class StageResult(Frozen):
    """What a stage returns. Its `StoredFile` fields are its outputs, and lie in the run's folder.

    Attributes:
        message: One line for the log and for Prefect's UI.
    """

    message: str


class Watermark(BaseModel):
    """How far a feed's query has been read.

    Attributes:
        column: The query's column whose values grow with each new or changed row.
        query: A hash of the source, the query and that column.
        is_text: Whether the database gives its times as text.
        since: Where the next query starts; a time is in seconds since 1970. It never goes back.
        key: The columns by which records are told apart.
        taken: How often each record that the next query may repeat was taken, by its hash.
        others: The feed's watermarks on other queries.
    """

    format_version: int
    column: str
    kind: Literal["time", "number"] | None = None
    query: str | None = None
    is_text: bool = True
    since: float | None = None
    key: list[str] = []
    taken: dict[int, int] = {}
    others: list["Watermark"] = []


class NewRows(Frozen):
    """A request for the rows of `query` that earlier nights have not taken.

    Attributes:
        overlap: How late a row may be committed, in seconds or steps; None for the default.
        config: The settings file, beside which an SQLite database lies.
    """

    query: str
    overlap: float | None
    watermark: Watermark
    config: Path | None

    @classmethod
    def of(cls, nightly: NightlySettings, watermark: Watermark, config: str | None) -> "NewRows":
        """Return the request that a feed's settings make."""
        return cls(
            query=str(nightly.query),
            overlap=nightly.overlap,
            watermark=watermark,
            config=Path(config) if config else None,
        )


class TableSource(Frozen):
    """A related table's path, or URL without its password; and the hash of a file."""

    name: str
    content: str | None


class Source(Frozen):
    """What `ingest` reads.

    Attributes:
        names: Paths, or URLs without their passwords.
        content: A hash of the files. A URL or a query has none, and so is read once a run.
        watermark: The column by which the feed's nights tell new rows.
        may_be_empty: Whether no rows are a quiet night, and no fault.
        tables: The related tables, by name.
        config: The settings file, beside which their SQLite files lie.
    """

    names: list[str]
    content: str | None
    new_rows: NewRows | None = None
    watermark: str | None = None
    may_be_empty: bool = False
    tables: dict[str, TableSource] = {}
    config: str | None = None


class ColumnChoices(Frozen):
    """The kinds and roles that reviewers gave to one kind of table's `columns`, as settings."""

    columns: list[str]
    settings: dict[str, Any]

    def named_columns(self) -> set[str]:
        """Return the columns to which the choices give a kind or a role."""
        with_role = [name for name in self.settings.values() if name and isinstance(name, str)]
        return {*self.settings.get("columns", {}), *with_role}


class Records(StageResult):
    """Typed records.

    Attributes:
        description: A `reading.Ingested` as JSON: the columns, the counts and the formats.
        set_aside: The rejected rows; or, of a retraining, the records held back for `compare`.
        content: A hash that tells this batch from others.
        unchanged: The rows that are not among the records, as they were judged before.
        known: What the feed's history knows of the batch, as `history.known` stores it.
    """

    table: StoredFile
    description: StoredFile
    set_aside: StoredFile
    content: str | None
    read: int
    rejected: int
    unchanged: int = 0
    known: StoredFile | None = None

    @property
    def judged(self) -> int:
        """The number of records."""
        return self.read - self.rejected - self.unchanged


class FittedModel(StageResult):
    """A model's folder."""

    model: StoredFile


class ScoredBatch(Frozen):
    """What a run needs to know of an earlier batch of its feed."""

    run: str
    created: datetime
    day: date
    delivered: int  # the records that it held, with the unchanged ones
    scored: int
    flagged: int
    incidents: int


class CheckedFeed(StageResult):
    """How a batch fared as a whole.

    Attributes:
        check: A `monitoring.FeedCheck` as JSON.
        reduced_model: The model, fitted anew without the columns that are broken, if any are.
        broken: Those columns.
        day: The day that the batch is about.
    """

    check: StoredFile
    reduced_model: StoredFile | None
    broken: list[str]
    incidents: int
    day: date


class PeerScores(StageResult):
    """Each record's peer group and the classical detectors' scores, in a file for each part."""

    parts: StoredFile


class HistoryEntry(Frozen):
    """One batch or training table in a feed's history.

    Attributes:
        number: It grows in the order in which they joined.
        arrived: The first run that had the batch. Of two versions, the later one's counts.
        content: A hash of its source.
        records: How many versions it added.
        broken: The columns that a feed incident had broken in it.
        stamp: A hash of its files.
    """

    number: int
    run: str
    arrived: str
    is_training: bool
    content: str | None
    records: int
    broken: list[str]
    stamp: str

    @field_validator("broken", mode="before")
    @classmethod
    def _from_database(cls, names: Any) -> Any:
        return json.loads(names) if isinstance(names, str) else names


class FeedHistory(Frozen):
    """The history that one batch is judged against, and joins.

    Attributes:
        folder: Where the feed keeps it.
        entries: Those before this batch, in their order.
        number, arrived, is_training: Those of the batch's own entry.
        reference_run: The training whose records are the model's reference, if one's are.
        has_reference: Whether the history has had the records of the model's reference.
        watermark: The column that only says when a row was stored, if the table has one.
        is_live: True for a query's rows, which cannot be an old copy as a file can.
        judges_all: Whether the records that were judged before are judged again.
    """

    folder: Path
    entries: list[HistoryEntry]
    number: int
    arrived: str
    is_training: bool = False
    reference_run: str | None = None
    has_reference: bool = False
    watermark: str | None = None
    is_live: bool = False
    judges_all: bool = False


class CellChange(Frozen):
    """A cell of a record's former version and of its new one, as they are shown."""

    variable: str
    before: str | None
    after: str | None


class EarlierCase(Frozen):
    """A case's record, of which the batch has a version at `row`.

    Attributes:
        is_revised: Whether it, or another line of its document, has changed.
        key, verdict, cause_only, stake: As the table `records` has them.
        faults: The check and the variable of each finding for which it is in its case.
        findings: The same of all that was found in it, such as what runs through a column.
        by_same_model: Whether the model that raised the case judges this batch.
        money: By how much the record's money has changed, in the base currency.
    """

    row: int
    former_run: str
    former_row: int
    is_revised: bool
    key: str
    verdict: Literal["anomaly", "normal"] | None
    cause_only: bool
    stake: float | None
    faults: list[tuple[str, str | None]]
    findings: list[tuple[str, str | None]]
    by_same_model: bool
    changes: list[CellChange]
    money: float | None

    @property
    def changed(self) -> set[str]:
        """The columns that have changed."""
        return {change.variable for change in self.changes}

    def is_about(self, variables: Collection[str]) -> bool:
        """Return True if one of the case's findings names one of these variables."""
        return any(variable in variables for _, variable in self.faults)


class Continuations(Frozen):
    """What a batch takes over from its feed's queue.

    Attributes:
        cases: Those of its records' former versions.
        rejected: The keys of the rejected rows that have a case already.
    """

    cases: list[EarlierCase] = []
    rejected: list[str] = []


class Findings(StageResult):
    """What the checks found: cells and findings for each part, and the checks' further tables."""

    parts: StoredFile
    entities: StoredFile | None
    repeats: StoredFile | None


class RunFacts(Frozen):
    """What the report says of the run itself, and of the batches before it.

    Attributes:
        earlier: None for a table that is judged against itself.
    """

    name: str
    feed: str
    table_name: str
    created: datetime
    model_version: str | None
    earlier: list[ScoredBatch] | None


class Ranked(StageResult):
    """A run's outputs, and its cases in order.

    Attributes:
        record_keys: Each row's key, its label, and its flag before verdicts.
        cases: Every case, best first.
        summary: All that the report shows, as JSON.
        extracts: Copies of the rows that cases show, so that large files need not be searched.
        rows: The counts of `manifest.json`.
        mended: The keys of the earlier cases' records that this batch has put right.
    """

    scores: StoredFile
    cells: StoredFile
    findings: StoredFile
    record_keys: StoredFile
    cases: StoredFile
    summary: StoredFile
    extracts: list[StoredFile]
    rows: dict[str, int]
    mended: list[str]


class Report(StageResult):
    """What the analyst opens, and the index of ids."""

    metrics: StoredFile
    page: StoredFile
    sheet: StoredFile
    index: StoredFile


class ModelComparison(StageResult):
    """Whether a new model predicts held-back records no worse than the old. `figures` is JSON."""

    figures: StoredFile
    no_worse: bool


class PublishedModel(StageResult):
    """The version that a model became. `outcome` and `quality` are JSON, for the artifacts."""

    version: str
    outcome: StoredFile
    quality: StoredFile


def files_in(result: StageResult) -> list[StoredFile]:
    """Return the outputs that a stage's result names."""
    values: list[Any] = []
    for _, value in result:
        values += value if isinstance(value, list) else [value]
    return [value for value in values if isinstance(value, StoredFile)]
