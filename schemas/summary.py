"""The summary of a run: the one source of the page, the sheet, the artifacts and the terminal."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel

from micad.schemas.cases import Case, LevelName, Rule
from micad.schemas.columns import Column
from micad.schemas.feed import Drift, Incident
from micad.schemas.tables import TableUse

SUMMARY = "work/summary.json"
ROLES = ("entity", "amount", "date", "reference", "materiality")

# Whether the batch was checked as a whole; `small` if it has too few rows for that.
FeedState = Literal["unchecked", "small", "checked"]


class RowCounts(BaseModel):
    """A run's rows. Those that were `read` are `scored`, `rejected` or `unchanged`.

    Attributes:
        cleared: The flags that an earlier verdict of normal took out.
        unchanged: The records that the feed had judged before.
        changed: The scored records that are a new version of an earlier one.
    """

    read: int
    scored: int
    rejected: int
    flagged: int
    cleared: int
    unchanged: int = 0
    changed: int = 0


class Alarms(BaseModel):
    """A low and a high estimate of the number of false alarms."""

    low: float
    high: float


class Histogram(BaseModel):
    """Counts of scores in bins `width` wide. The first `below` bins lie under the threshold."""

    start: float
    width: float
    below: int
    counts: list[int]


class PeerGroupCounts(BaseModel):
    """A peer group, with the number of the batch's records in it, and of the flagged ones."""

    name: str
    description: str
    records: int
    flagged: int


class EntityPattern(BaseModel):
    """A row of `entities.parquet`: a party whose records are odd together, and how, in words."""

    entity: str
    records: int
    evidence: str


class TrendPoint(BaseModel):
    """The counts of one batch that was scored with a stored model, and the day of its run."""

    day: str
    scored: int
    flagged: int
    incidents: int


class Labelled(BaseModel):
    """How the detectors do on the records that have a label or a verdict.

    Attributes:
        records: The number of such records.
        measured: How many of them the measures rest on: all, or a random share of very many.
        anomalies: The anomalies among those.
        budget: The review budget, scaled to the measured share.
        detectors: The measures of each detector, by its column of scores.
        curves: The precision-recall and the utility curve of the combined score.
    """

    records: int
    measured: int
    anomalies: int
    budget: int
    detectors: dict[str, dict[str, Any]]
    curves: dict[str, dict[str, list[float]]]


class About(BaseModel):
    """What the page of a case needs of its run. The database keeps this much.

    Attributes:
        id, amount, entity, date: The column that has each role, if any has.
        entity_name, currency: Likewise, for the party's name and the amount's currency.
        threshold: The score above which a record is flagged.
        rules: The model's exact rules.
    """

    id: str | None
    amount: str | None
    entity: str | None
    date: str | None = None
    entity_name: str | None = None
    currency: str | None = None
    threshold: float
    rules: list[Rule]
    columns: list[Column]
    opening: str = ""  # the sentence that says what a record is, and what its columns mean
    number: str | None = None  # the column that names a payment: its invoice, document or id
    money_unit: str = ""  # the code or sign of the currency of money at stake, if that is known

    def party_of(self, values: Mapping[str, Any]) -> dict[str, str | None]:
        """Return the `party` of a record with these values, and the `party_name` to show for it."""
        party, name = (values.get(column or "") for column in (self.entity, self.entity_name))
        if party is None:
            return {"party": None, "party_name": None}
        text = repr(party).removesuffix(".0") if isinstance(party, float) else str(party)
        return {"party": text, "party_name": str(name or text)}


class Summary(About):
    """All that is reported of a run."""

    format_version: int  # the stored format that its cases are in
    run: str
    title: str  # the table's name
    created: str
    model_version: str | None  # None for a model that was fitted in the run
    method: str
    own: bool  # whether the records were the model's reference too
    reference_records: int
    reference: str | None = None  # the column of invoice numbers
    entered: str | None = None  # the column of the days of entry
    materiality: float = 0.0
    roles: dict[str, str | None] = {}  # what a `record` is, and the column of each role
    money: str | None = None  # what money at stake is counted in: `Money.name`
    money_columns: list[str] = []  # those whose values are sums of money
    rows: RowCounts
    false_alarms: Alarms
    feed: FeedState
    incidents: list[Incident]
    drift: list[Drift]
    trend: list[TrendPoint]  # the feed's last batches, with this one at the end
    queue: list[Case]  # by level and then money, as far as the review budget goes
    cases: int = 0  # the number of all cases
    levels: dict[LevelName, int]  # the same by level, with each of the three
    findings: dict[str, int] = {}  # counts by check
    mended: int = 0  # the records of earlier cases that this batch has put right
    put_right: float = 0.0  # by how much their money has changed, whatever the direction
    held_back: dict[str, int] = {}  # counts of findings, by the exception that covers them
    notes: list[str] = []
    random_rows: list[int]  # a sample of the unflagged records
    histogram: Histogram
    flags: dict[str, int]  # counts of flagged records, by their top variable
    groups: list[PeerGroupCounts]
    variables: dict[str, dict[str, Any]]  # how well each is predicted
    entities: list[EntityPattern]  # the first few
    entity_findings: int  # the number of all
    repeats: list[tuple[str, str]]  # the first few: a record's name, and its original's
    repeated: int  # the number of all
    causes: dict[str, int]  # counts of rejected rows, by reason
    sources: dict[str, dict[str, Any]]  # how each source was read
    tables: list[TableUse] = []  # the related ones
    labelled: Labelled | None

    @property
    def stake_unit(self) -> str | None:
        """What money at stake is counted in, or None for a table without money."""
        return self.money or self.amount
