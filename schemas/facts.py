"""The facts that a finding holds: one small, frozen class for each kind of finding.

A check returns facts, and `micad.wording` makes the sentence of those that are shown. What the
findings of one group have in common, their cause, is described by facts too.

Throughout, `variable` is a column's name, and a `value` of None is a blank.
"""

import json
from dataclasses import dataclass, field
from datetime import date
from hashlib import blake2b
from typing import Any, Literal

import numpy as np
import pandas as pd

REFERENCE_RUN = "reference"  # in place of a run's name, for the records that a model was fitted on

_KINDS: dict[str, type["Facts"]] = {}
_EXACT_WIDTH = 1e-3  # a range narrower than this share of its expected number is one value


class Facts:
    """The base of all kinds of facts. A subclass is a frozen dataclass, stored under its name.

    A field holds text, a number, a date, other facts, or a dictionary of those.
    """

    def __init_subclass__(cls) -> None:
        _KINDS[cls.__name__] = cls


def to_json(facts: Facts) -> str:
    """Return the facts as JSON: the name of their `kind`, and their `fields`."""
    return json.dumps(_to_plain(facts))


def from_json(text: str) -> Facts:
    """Return the facts that `to_json` wrote."""
    return _from_plain(json.loads(text))


def cause_id(cause: Facts) -> str:
    """Return an identifier that is the same for equal causes, in any process and any run.

    Stray spaces in a text, and the rounding error of a number, do not tell two causes apart.
    """
    parts: list[Any] = [type(cause).__name__]
    for value in vars(cause).values():
        if isinstance(value, str):
            value = " ".join(value.split())
        elif isinstance(value, float):
            value = f"{value:.15g}"
        parts.append(_to_plain(value))
    return blake2b(json.dumps(parts).encode(), digest_size=8).hexdigest()


def _to_plain(value: Any) -> Any:
    """Return a value in JSON's own types. Any other type is an object whose key names it."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Facts):
        fields = {name: _to_plain(part) for name, part in vars(value).items()}
        return {"kind": type(value).__name__, "fields": fields}
    if isinstance(value, dict):
        return {"dictionary": {name: _to_plain(part) for name, part in value.items()}}
    if isinstance(value, pd.Timestamp):
        return {"timestamp": value.isoformat()}
    if isinstance(value, date):
        return {"date": value.isoformat()}
    if isinstance(value, np.number | np.bool_):
        return value.item()
    raise TypeError(f"Facts cannot hold a {type(value).__name__}.")


def _from_plain(value: Any) -> Any:
    """Return the value that `_to_plain` was given."""
    if not isinstance(value, dict):
        return value
    if "timestamp" in value:
        return pd.Timestamp(value["timestamp"])
    if "date" in value:
        return date.fromisoformat(value["date"])
    if "dictionary" in value:
        return {name: _from_plain(part) for name, part in value["dictionary"].items()}
    fields = {name: _from_plain(part) for name, part in value["fields"].items()}
    return _KINDS[value["kind"]](**fields)


@dataclass(frozen=True)
class ReadyMade(Facts):
    """A sentence that a check wrote itself. It is shown as it is."""

    text: str


# Values and whole records


@dataclass(frozen=True)
class Expectation(Facts):
    """One value beside what was expected of it. As a finding, it says that the value is wrong.

    Attributes:
        low, high: The range that holds 90% of similar records; None where there is no range.
        aspect: What is odd. `value`; `unseen` for a category that no other record has; `unknown`
            where no model has an expectation; or for a date `time`, `weekday`, `hour` or `gap`.
        context: The record's other values that moved the expectation. For a `gap`, the first is
            the date from which it is measured.
        unsure: True where even the likeliest category is unlikely.
    """

    variable: str
    value: Any
    expected: Any
    low: Any
    high: Any
    aspect: str = "value"
    context: dict[str, Any] = field(default_factory=dict)
    unsure: bool = False

    @property
    def is_exact(self) -> bool:
        """True if one definite value is expected; False for an estimate, a guess or a blank."""
        if self.expected is None or self.aspect in ("weekday", "time"):
            return False
        if self.unsure and isinstance(self.expected, str):
            return False
        if self.low is None or self.high is None or self.low == self.high:
            return True
        if isinstance(self.expected, float):
            return bool(self.high - self.low < _EXACT_WIDTH * abs(self.expected))
        return False


@dataclass(frozen=True)
class Conflict(Facts):
    """Two values of a record disagree, and either may be the wrong one."""

    one: Expectation
    other: Expectation


@dataclass(frozen=True)
class BrokenFormula(Facts):
    """A `total` has a `value` that differs from what is `due` by the `formula` of its parts.

    `suspect` is the value that is to blame; None where two could be.
    """

    total: str
    value: float
    formula: str
    due: float
    suspect: Expectation | None


@dataclass(frozen=True)
class DatesReversed(Facts):
    """The column `later` nearly always follows `earlier`, and in this record comes before it.

    `unmixed` has, by column, what a date should be whose day, month and year were mixed up.
    """

    earlier: str
    earlier_day: date
    later: str
    later_day: date
    unmixed: dict[str, date] | None = None


@dataclass(frozen=True)
class RareRecord(Facts):
    """A record is rare in these `values`, by variable, though no single one is at fault."""

    values: dict[str, Any]


@dataclass(frozen=True)
class LikeConfirmed(Facts):
    """A record resembles those confirmed as anomalies, in these `values`."""

    values: dict[str, Any]


@dataclass(frozen=True)
class DetectorScore(Facts):
    """A detector of the toolbox flags the record."""

    detector: str
    score: float


@dataclass(frozen=True)
class SharedValue(Facts):
    """The cause of findings on `variable` in records that have one value in the column `shared`.

    `first` and `last` are set as in `SharedPeriod`, if the records also lie close in time.
    """

    variable: str
    shared: str
    value: Any
    first: date | None = None
    last: date | None = None


@dataclass(frozen=True)
class SharedPeriod(Facts):
    """The cause of findings on `variable` in one stretch of time. Without `last`, it goes on."""

    variable: str
    first: date
    last: date | None


@dataclass(frozen=True)
class CommonFinding(Facts):
    """The cause of one check's findings on a variable, where they are too many to flag records."""

    check: str
    variable: str | None


@dataclass(frozen=True)
class NoneLikely(Facts):
    """The cause of findings on a category, where no other of its values is likely either."""

    variable: str


# The user's rules


@dataclass(frozen=True)
class BrokenRule(Facts):
    """A record with these `values` breaks a rule. As a cause, it has no values."""

    rule: str
    values: dict[str, Any] | None = None


@dataclass(frozen=True)
class NotInList(Facts):
    """A value is not in its master list. `closest` is a listed value a few keystrokes away."""

    variable: str
    value: str
    closest: str | None = None


@dataclass(frozen=True)
class RejectedRow(Facts):
    """A row was rejected, for the `problem` that `rejected.parquet` gives.

    `value` is the offending cell as written. The cause of all unreadable rows has no problem.
    """

    problem: str | None = None
    value: str | None = None


# Text, codes and blanks


@dataclass(frozen=True)
class StrayText(Facts):
    """A cell holds text, in a column whose `column_kind` is `number` or `date`."""

    variable: str
    text: str
    column_kind: str


@dataclass(frozen=True)
class StandIn(Facts):
    """A number such as 999 stands for "no value"."""

    variable: str
    value: float


@dataclass(frozen=True)
class NoValue(Facts):
    """A cell of a well-filled column is blank, or holds a `word` such as `unknown`."""

    variable: str
    word: str | None = None


Misspelling = Literal["slip", "variant", "cut", "mangled"]


@dataclass(frozen=True)
class Misspelt(Facts):
    """A value is a slip from the commoner `source`, a variant of it, cut short or mangled."""

    variable: str
    value: str
    source: str
    how: Misspelling


@dataclass(frozen=True)
class LostZeros(Facts):
    """A code is too short, in a column whose codes can begin with 0."""

    variable: str
    value: str


@dataclass(frozen=True)
class WrongShape(Facts):
    """A code lacks its column's `usual` shape, such as `AA-9999`."""

    variable: str
    value: str
    usual: str


@dataclass(frozen=True)
class WrongCheckDigit(Facts):
    """A code fails the check digit of the `scheme` that its column follows."""

    variable: str
    value: str
    scheme: str


@dataclass(frozen=True)
class Garbled(Facts):
    """A text was decoded or escaped wrongly."""

    variable: str
    value: str


@dataclass(frozen=True)
class OddUnit(Facts):
    """A number is not written with its column's `usual` unit, which is empty if there is none."""

    variable: str
    value: str
    usual: str


@dataclass(frozen=True)
class MixedStyles(Facts):
    """The cause of units left off, and of one name's usual spellings. Both are matters of style."""

    variable: str


@dataclass(frozen=True)
class BrokenDependency(Facts):
    """Of the `records` with these values of the `key`, the `agreeing` have `expected` instead."""

    variable: str
    value: Any
    expected: Any
    key: dict[str, Any]
    agreeing: int
    records: int


@dataclass(frozen=True)
class Swapped(Facts):
    """Two values were entered in each other's place."""

    variable: str
    value: Any
    other_variable: str
    other_value: Any


# Across records


@dataclass(frozen=True)
class OutsidePeriod(Facts):
    """A `day` lies far outside its batch, most of which runs from `first` to `last`."""

    variable: str
    day: date
    first: date
    last: date


@dataclass(frozen=True)
class RepeatedRecord(Facts):
    """A record equals an earlier one in all but its id, if the table has one."""

    first_row: int
    has_id: bool


@dataclass(frozen=True)
class SameRecord(Facts):
    """The cause of all the repeats of one record."""

    first_row: int
    has_id: bool


@dataclass(frozen=True)
class Lean(Facts):
    """An entity's values lie to one side of what is expected.

    Attributes:
        deviations: The mean residual beside other entities'; negative for a lean downwards.
        change: The same as a share of the expected value, where that can be told.
        agreeing: How many of the `records` lie on that side.
    """

    variable: str
    records: int
    deviations: float
    change: float | None
    agreeing: int


@dataclass(frozen=True)
class Burst(Facts):
    """Of an entity's `total` records, `records` fall in the `hours` from `start`.

    Its usual pace would give `usual` records.
    """

    records: int
    total: int
    usual: float
    start: pd.Timestamp
    hours: int


@dataclass(frozen=True)
class OddEntity(Facts):
    """The `entity`, a value of the column `variable`, leans or has a burst."""

    variable: str
    entity: str
    pattern: Lean | Burst


# Money


@dataclass(frozen=True)
class PeerPayments(Facts):
    """The `count` other payments with which an amount was compared.

    Attributes:
        variable, value: What they share with it; None if they are the whole ledger.
        party_variable, party: Its own party, and the column that names the party.
        of_reference: True if they are the reference's alone, and the amount is a later batch's.
    """

    count: int
    variable: str | None
    value: Any
    party_variable: str
    party: Any
    of_reference: bool = False


@dataclass(frozen=True)
class AmountTooHigh(Facts):
    """An amount lies above the range of its peers."""

    amount: Expectation
    peers: PeerPayments


@dataclass(frozen=True)
class AmountStandsOut(Facts):
    """An amount lies far above all but a few of its party's, in the batch and its history.

    Attributes:
        usual: The median of them.
        ceiling: The largest of the rest.
        also_apart: How many others lie beyond the same gap.
    """

    variable: str
    amount: float
    usual: float
    ceiling: float
    also_apart: int
    peers: PeerPayments


@dataclass(frozen=True)
class DwarfsTheRest(Facts):
    """An amount is many times the `ceiling` of the reference's. Both are in the base currency.

    `is_total` if it is about the sum of them.
    """

    amount: float
    ceiling: float
    is_total: bool


@dataclass(frozen=True)
class Twin(Facts):
    """The other payment of a duplicate. `run` is None for a record of the same batch."""

    run: str | None
    row: int
    id: str | None
    day: date
    party: str
    reference: str | None


# How one invoice number differs from another. `checks.money.references.Relation` has examples.
ReferenceRelation = Literal[
    "different", "same", "reformatted", "suffixed", "extended", "transposed", "mistyped", "next"
]


@dataclass(frozen=True)
class PaidTwice(Facts):
    """An invoice looks paid twice. `reference` is its number, from `reference_variable`."""

    amount: float
    party: str
    reference_variable: str | None
    reference: str | None
    twin: Twin
    relation: ReferenceRelation
    currency: str | None = None


@dataclass(frozen=True)
class PaidMoreThanOnce(Facts):
    """The cause of all duplicates of one amount to one party."""

    amount: float
    party: str


@dataclass(frozen=True)
class RunSentTwice(Facts):
    """The cause of so many `payments` that repeat earlier ones together.

    Attributes:
        party: The name of the first of the `parties`.
        first, last: The days between which the copies lie.
        first_before, last_before: The same of the payments that they repeat.
    """

    payments: int
    parties: int
    party: str
    first: date
    last: date
    first_before: date
    last_before: date


@dataclass(frozen=True)
class Document(Facts):
    """An invoice, an order or an entry: the `number` in the column `variable`, of a `party`."""

    variable: str
    number: str
    party: str | None


@dataclass(frozen=True)
class SameDocument(Facts):
    """The cause of the findings on several lines of one document."""

    document: Document


@dataclass(frozen=True)
class DocumentTwice(Facts):
    """A document of so many `lines` looks entered twice. `paid` has its total and its twin."""

    document: Document
    lines: int
    paid: PaidTwice


@dataclass(frozen=True)
class TotalTooHigh(Facts):
    """A document's `total` is far above the `usual` one of so many `others` of its party."""

    document: Document
    lines: int
    total: float
    usual: float
    others: int
    currency: str | None


@dataclass(frozen=True)
class UnusualForItem(Facts):
    """A unit price or a quantity is far from the `usual` one on so many `lines` of its `item`."""

    variable: str
    value: float
    usual: float
    item: str
    lines: int


@dataclass(frozen=True)
class WrongRate(Facts):
    """An amount was converted at another rate than its currency's `usual` one.

    Attributes:
        fitting_currency: Another currency, whose rate it is; None if there is none.
    """

    amount: float
    currency: str
    rate: float
    usual: float
    fitting_currency: str | None


@dataclass(frozen=True)
class UnusualCurrency(Facts):
    """An amount is in another currency than the `usual` one, which so many `records` have."""

    amount: float
    currency: str
    party: str
    usual: str
    records: int


@dataclass(frozen=True)
class SplitPurchase(Facts):
    """So many `payments` are each under an approval `limit`, and their `total` is not."""

    party: str
    payments: int
    first: date
    last: date
    limit: float
    total: float


@dataclass(frozen=True)
class FirstPayment(Facts):
    """A large payment is its party's first in so many `days`. `is_new_party` if first of all."""

    amount: float
    party: str
    days: float
    is_new_party: bool
    currency: str | None = None


@dataclass(frozen=True)
class ChangedDetail(Facts):
    """A party's own detail, such as its bank account, went from `old` to `new`."""

    variable: str
    party: str
    old: str
    new: str


@dataclass(frozen=True)
class ChangedAfterwards(Facts):
    """A record came again with `after` in place of `before`, both as they are shown."""

    variable: str
    before: str
    after: str | None
    was_dismissed: bool


@dataclass(frozen=True)
class OddDigits(Facts):
    """Of a party's `total` different amounts, `count` begin with one digit, or are round.

    `leading_digit` is None for round amounts. `usual_share` is that among all parties.
    """

    party: str
    leading_digit: int | None
    count: int
    total: int
    usual_share: float
