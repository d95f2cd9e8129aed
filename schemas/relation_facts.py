"""The facts of the findings against related tables."""

from dataclasses import dataclass
from typing import Any, Literal

from micad.schemas.facts import Facts


@dataclass(frozen=True)
class NotInTable(Facts):
    """The related `table` has no record with this `key`, which has our columns and their values."""

    table: str
    key: dict[str, str]


@dataclass(frozen=True)
class MarkedParty(Facts):
    """The master `table` has a `mark` that says `text` on the `party` in our `variable`."""

    variable: str
    party: str
    table: str
    mark: Literal["blocked_by", "shares_its_account_with", "also_entered_as", "name"]
    text: str


@dataclass(frozen=True)
class DiffersFromTable(Facts):
    """The `value` of `variable` is not the `due` one, which the joined column `other` has."""

    variable: str
    value: Any
    other: str
    due: Any


@dataclass(frozen=True)
class SumAgainstTable(Facts):
    """The `records` whose column `key` is `value` have this `total` of `variable`.

    The joined column `other` says that it should be `due`, or at most that.
    """

    key: str
    value: str
    variable: str
    total: float
    records: int
    other: str
    due: float
