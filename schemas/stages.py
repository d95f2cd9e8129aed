"""The arguments and results of the stages. Tables stay in files, and pass as `StoredFile`."""

from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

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
        since: Where the next query starts; a time is in seconds since 1970. It never goes back.
        key: The columns by which records are told apart.
        taken: How often each record that the next query may repeat was taken, by its hash.
    """

    format_version: int
    column: str
    kind: Literal["time", "number"] | None = None
    since: float | None = None
    key: list[str] = []
    taken: dict[int, int] = {}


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


class Source(Frozen):
    """What `ingest` reads.

    Attributes:
        names: Paths, or URLs without their passwords.
        content: A hash of the files. A URL or a query has none, and so is read once a run.
        may_be_empty: Whether no rows are a quiet night, and no fault.
    """

    names: list[str]
    content: str | None
    new_rows: NewRows | None = None
    may_be_empty: bool = False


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
    """

    table: StoredFile
    description: StoredFile
    set_aside: StoredFile
    content: str | None
    read: int
    rejected: int


class FittedModel(StageResult):
    """A model's folder."""

    model: StoredFile


class ScoredBatch(Frozen):
    """What a run needs to know of an earlier batch of its feed."""

    run: str
    created: datetime
    day: date
    scored: int
    flagged: int
    incidents: int


class CheckedFeed(StageResult):
    """How a batch fared as a whole.

    Attributes:
        check: A `monitoring.FeedCheck` as JSON.
        reduced_model: The model, fitted anew without the columns that are broken, if any are.
        day: The day that the batch is about.
    """

    check: StoredFile
    reduced_model: StoredFile | None
    incidents: int
    day: date


class PeerScores(StageResult):
    """Each record's peer group and the classical detectors' scores, in a file for each part."""

    parts: StoredFile


class FeedHistory(Frozen):
    """The earlier batches with which the checks across records compare a batch.

    Attributes:
        folder: Where the feed keeps them.
        runs: The names of the runs that count.
        run: The name under which this batch joins them.
        today: The month in which a batch without dates is filed.
    """

    folder: Path
    runs: list[str]
    run: str
    today: date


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
    """

    scores: StoredFile
    cells: StoredFile
    findings: StoredFile
    record_keys: StoredFile
    cases: StoredFile
    summary: StoredFile
    extracts: list[StoredFile]
    rows: dict[str, int]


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
