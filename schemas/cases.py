"""A case as it is shown and stored: in a run's summary, and in the database's `evidence.details`.

`micad.cases` builds these. `micad.store.old_cases` completes those that earlier formats stored.
"""

from typing import Literal, get_args

from pydantic import BaseModel

# The values of `findings.Level`, in the queue's order, for modules that must not load pandas.
LevelName = Literal["wrong", "likely", "unusual"]
LEVEL_NAMES: tuple[LevelName, ...] = get_args(LevelName)
_NAME_A_VALUE = ("spelling", "dependency", "related")  # checks whose expected value is no estimate
_LEAST_CONFIDENCE = 0.5  # an expected value is offered if it is likelier right than wrong


class AxisPositions(BaseModel):
    """Where a value, its expectation and the ends of its range lie on an axis from 0 to 1."""

    value: float
    expected: float
    low: float
    high: float


class RecordValue(BaseModel):
    """One value of a record, in words.

    Attributes:
        name: Its column.
        expected: What was expected of it; empty where that was not worked out.
        exact: Whether a suspect's expectation is one definite value, and no estimate or guess.
        usual: Whether the value is the expected one, or lies in its range.
        scale: How to draw a suspect number or date beside its range.
    """

    name: str
    text: str
    expected: str = ""
    exact: bool = False
    usual: bool = False
    scale: AxisPositions | None = None


TermKind = Literal["variable", "rarity", "learnt", "other"]


class Term(BaseModel):
    """One of the numbers that add up to a record's score."""

    name: str
    kind: TermKind = "variable"
    points: float


class Rule(BaseModel):
    """An exact rule, such as `total = bill + fee`, and the share of the reference that obeys it."""

    text: str
    holds: float


class Detail(BaseModel):
    """A case's whole record, and what surrounds it.

    Attributes:
        peers: The record's peer group, in words.
        compared: The columns of `comparables`.
        comparables: The record itself, and then the reference's records that are most like it.
        violated_rules: The exact rules that the record breaks, and that involve a suspect value.
    """

    record: list[RecordValue]
    peers: str = ""
    compared: list[str] = []
    comparables: list[list[str]] = []
    violated_rules: list[Rule] = []


class Related(BaseModel):
    """Another record that a finding concerns. `run` is None for one of the same batch."""

    run: str | None
    row: int
    id: str | None
    values: dict[str, str]


class Finding(BaseModel):
    """A row of `findings.parquet`. `in_reason` is True if its case's reason says it already."""

    check: str
    variable: str | None
    value: str | None
    expected: str | None
    confidence: float | None
    evidence: float
    group: str | None
    message: str
    related: list[Related]
    in_reason: bool = False


class Case(BaseModel):
    """One record with all that is said of it, which may stand for a group with one cause.

    Attributes:
        row: The record's place among the table's data rows.
        flagged: False for a group that flags no record, for a record that only fills the review
            budget, and for a random one.
        level: As its run gave it. None for a record that is in no case.
        top_variable: The variable that is most to blame, or "".
        at_stake: The signed money at stake; for a group's lead, that of the whole group.
        suspects: The values to blame, with their expectations. These and `terms` need the model.
        terms: They add up to `score`. A rejected row has none.
        detail: None for the later cases of a long queue.
        group: The cause, in words, where the record leads a group.
        reason_states_cause: Whether `reason` says what `group` does, so that one of them is enough.
        members: The rows of the group's first records, the lead among them.
        size: The number of all its records.
    """

    row: int
    id: str | None
    score: float
    flagged: bool
    level: LevelName | None = None
    top_variable: str
    reason: str
    at_stake: float | None
    suspects: list[RecordValue] = []
    terms: list[Term] = []
    detail: Detail | None
    findings: list[Finding] = []
    group: str | None = None
    reason_states_cause: bool = False
    members: list[int] = []
    size: int = 1

    def offered_repair(self, lead: "Case | None" = None) -> tuple[str, str] | None:
        """Return the column to correct and its new value, or None if no finding is sure enough.

        The value is what the strongest such finding expects. Its check must be confident of it, or
        else it must be part of the case's reason, and exact or a name that the reason gives.

        Args:
            lead: The record that leads its group. Only of that does the model say what is exact.
        """
        suspects = self.suspects or (lead.suspects if lead else [])
        exact_variables = {suspect.name for suspect in suspects if suspect.exact}
        for finding in self.findings:
            is_confident = (finding.confidence or 0) >= _LEAST_CONFIDENCE
            is_definite = finding.variable in exact_variables or finding.check in _NAME_A_VALUE
            is_sure = is_confident or (finding.in_reason and is_definite)
            if finding.variable and finding.expected is not None and is_sure:
                return finding.variable, finding.expected
        return None

    @property
    def headline(self) -> str:
        """The case's line in a queue: a record's reason, or a group's size, cause and example."""
        if self.size == 1:
            return self.reason
        cause = f"{self.size:,} records: {self.group}"
        return cause if self.reason_states_cause else f"{cause}. For one: {self.reason}"

    @property
    def name(self) -> str:
        """The record's id, or `row 17` if it has none."""
        return f"row {self.row}" if self.id is None else self.id
