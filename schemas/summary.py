"""All that is told about a run: the one source of the page, sheet, artifacts and terminal."""

from typing import Any, Literal, Self

from pydantic import BaseModel

from micad.schemas.columns import Column
from micad.schemas.feed import Drift, Incident

SUMMARY = "work/summary.json"
ROLES = ("entity", "amount", "date", "reference", "materiality")


class Scale(BaseModel):
    """Where a value, its expectation and that one's range lie on an axis from 0 to 1."""

    value: float
    expected: float
    low: float
    high: float


class Value(BaseModel):
    """One value of a record, in words. `expected` is empty where none was worked out.

    `usual` says that the value is the expected one, or lies in its range.
    """

    name: str
    text: str
    expected: str = ""
    usual: bool = False
    scale: Scale | None = None


class Term(BaseModel):
    """A part of a score."""

    name: str
    kind: Literal["variable", "rarity", "learnt", "other"] = "variable"
    points: float


class Detail(BaseModel):
    """A case's surroundings. The rows of `comparables` start with the record itself."""

    record: list[Value]
    peers: str = ""
    compared: list[str] = []
    comparables: list[list[str]] = []
    broken_rules: list[str] = []


class Related(BaseModel):
    """Another record that a finding concerns. `run` is None for one of the same batch."""

    run: str | None
    row: int
    id: str | None
    values: dict[str, str]


class Finding(BaseModel):
    """A row of `findings.parquet`."""

    check: str
    variable: str | None
    value: str | None
    expected: str | None
    confidence: float | None
    evidence: float
    group: str | None
    message: str
    related: list[Related]


class Case(BaseModel):
    """A record, whose `terms` add up to its `score`; a rejected row has none.

    With `group` it leads `size` records with one cause, of which `members` are the first.
    """

    row: int
    id: str | None
    score: float
    flagged: bool
    top_variable: str
    reason: str
    at_stake: float | None
    suspects: list[Value] = []
    terms: list[Term] = []
    detail: Detail | None
    findings: list[Finding] = []
    group: str | None = None
    members: list[int] = []
    size: int = 1

    @property
    def headline(self) -> str:
        """What the queue says of the case."""
        if self.size == 1:
            return self.reason
        example = "" if str(self.group) in self.reason else f". For one: {self.reason}"
        return f"{self.size:,} records: {self.group}{example}"

    @property
    def name(self) -> str:
        return f"row {self.row}" if self.id is None else self.id

    def with_twins(self, shown: dict[int, dict[str, str]], id: str | None) -> Self:
        """Fill in the records of this batch that the findings name. `shown` has them by row."""
        for other in (other for each in self.findings for other in each.related if not other.run):
            other.values = shown.get(other.row, other.values)
            other.id = other.values.get(id or "")
        return self


class Rows(BaseModel):
    """`cleared` counts the flags that an earlier verdict of normal took out."""

    read: int
    scored: int
    rejected: int
    flagged: int
    cleared: int


class Alarms(BaseModel):
    """A low and a high estimate of the false alarms."""

    low: float
    high: float


class Histogram(BaseModel):
    """Counts of scores in bins `width` wide. The first `below` lie under the threshold."""

    start: float
    width: float
    below: int
    counts: list[int]


class Group(BaseModel):
    """A peer group, with the batch's records in it."""

    name: str
    description: str
    records: int
    flagged: int


class Rule(BaseModel):
    text: str
    holds: float


class Entity(BaseModel):
    entity: str
    records: int
    evidence: str


class Night(BaseModel):
    """A batch that was scored with a stored model."""

    day: str
    scored: int
    flagged: int
    incidents: int


class Labelled(BaseModel):
    """The detectors against `measured` of the `records` that have a label or a verdict."""

    records: int
    measured: int
    anomalies: int
    budget: int
    detectors: dict[str, dict[str, Any]]
    curves: dict[str, dict[str, list[float]]]


class About(BaseModel):
    """What the page of a case needs of its run. The database keeps this much."""

    id: str | None
    amount: str | None
    entity: str | None
    date: str | None = None
    threshold: float
    rules: list[Rule]
    columns: list[Column]


class Summary(About):
    """`own` says that the records were the model's reference too. `queue` is best first."""

    run: str
    title: str
    created: str
    model_version: str | None
    method: str
    own: bool
    reference_records: int
    reference: str | None = None
    materiality: float = 0.0
    rows: Rows
    false_alarms: Alarms
    feed: Literal["unchecked", "small", "checked"]
    incidents: list[Incident]
    drift: list[Drift]
    trend: list[Night]
    queue: list[Case]
    cases: int = 0
    findings: dict[str, int] = {}  # by check
    held_back: dict[str, int] = {}  # findings, by the exception that covers them
    notes: list[str] = []
    random_rows: list[int]
    histogram: Histogram
    flags: dict[str, int]
    groups: list[Group]
    variables: dict[str, dict[str, Any]]
    entities: list[Entity]
    entity_findings: int
    repeats: list[tuple[str, str]]
    repeated: int
    causes: dict[str, int]
    sources: dict[str, dict[str, Any]]
    labelled: Labelled | None
