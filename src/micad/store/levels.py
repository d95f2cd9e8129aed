"""Where a case stands in the queue: its run gives it a level, and verdicts on its kind move it.

A kind is a feed's cases with one leading check and variable. The share of them that is worth
opening starts at the usual share of their level, which counts as a few verdicts, and each real
verdict updates it: the mean of a beta posterior. Each time that share is halved, the kind's open
cases go down a tier. Each time the share that is not worth opening is halved, they go up one.
"""

from collections import Counter, defaultdict
from sqlite3 import Row
from typing import NamedTuple

from micad.schemas.cases import LevelName
from micad.store.database import AMONG, Database

# The queue is sorted by tier, downwards, and within one by money.
TIER_LEVELS: dict[int, LevelName] = {
    5: "wrong",  # with no money at stake, such as an impossible date
    4: "wrong",
    3: "likely",  # moved ahead of the others. No verdict makes the table contradict itself
    2: "likely",
    1: "unusual",
    0: "unusual",  # moved behind the others
}
_UNMOVED_TIERS = {"wrong": 4, "likely": 2, "unusual": 1}
_HIGHEST_BY_VERDICTS = 3
# Of ten cases of a level, so many are taken to be worth opening until verdicts say otherwise. They
# only weigh verdicts on one level against those on another.
_WORTH_OPENING_IN_TEN = {"wrong": 9, "likely": 7, "unusual": 2}
_PRIOR_VERDICTS = 3  # so that three verdicts move a kind, as three dismissals suggest an exception
_IS_UNDECIDED = "status in ('open', 'follow up', 'excepted')"  # an exception may be revoked
_WAS_CONFIRMED = """status in ('confirmed', 'mended') and (status = 'confirmed'
    or exists (select 1 from records where case_id = cases.id and verdict = 'anomaly'))"""
_OF_KIND = "feed = ? and kind = ? and variable = ?"


class KindVerdicts(NamedTuple):
    """The numbers of a kind's decided cases, by the level that their runs gave them."""

    confirmed: Counter[str]
    dismissed: Counter[str]

    def steps(self, level: str) -> int:
        """Return by how many tiers the verdicts raise a case of this level; negative to lower it.

        Verdicts are held against what their own levels led one to expect, so that dismissing
        `unusual` cases says little against the `likely` ones.
        """
        cases = self.confirmed + self.dismissed + Counter({level: _PRIOR_VERDICTS})
        expected_good = sum(count * _WORTH_OPENING_IN_TEN[name] for name, count in cases.items())
        expected_bad = 10 * cases.total() - expected_good
        prior_good = _PRIOR_VERDICTS * _WORTH_OPENING_IN_TEN[level]
        good = prior_good + 10 * self.confirmed.total()
        bad = 10 * cases.total() - good
        return _halvings(expected_bad, bad) - _halvings(expected_good, good)

    def tier(self, level: str) -> int:
        """Return the tier of the kind's open cases of this level, money apart."""
        unmoved = _UNMOVED_TIERS[level]
        return max(min(unmoved + self.steps(level), max(unmoved, _HIGHEST_BY_VERDICTS)), 0)


class Move(NamedTuple):
    """That a case stands higher or lower than its run put it, and the verdicts that moved it."""

    is_up: bool
    confirmed: int
    dismissed: int


def place_cases(database: Database, cases: list[int]) -> None:
    """Work out the tier and level of these cases, and of the open ones of their kinds.

    A decided case stands where its run put it, so that undoing a verdict restores the queue.
    """
    changed: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for case in database.rows(
        f"select id, feed, kind, variable, raised_level, {_IS_UNDECIDED} as is_open from cases"
        f" where id {AMONG} and raised_level is not null",
        cases,
    ):
        changed[_kind_of(case)].append(case)
    for kind, of_kind in changed.items():
        verdicts = _verdicts_on(database, kind)
        for level, unmoved in _UNMOVED_TIERS.items():
            ours = [case for case in of_kind if case["raised_level"] == level]
            opened = [case["id"] for case in ours if case["is_open"]]
            decided = [case["id"] for case in ours if not case["is_open"]]
            _move_kind(database, kind, level, verdicts.tier(level), but=opened)
            _set_tier(database, verdicts.tier(level), f"id {AMONG}", opened)
            _set_tier(database, unmoved, f"id {AMONG}", decided)


def tier_if_open(database: Database, case: Row) -> int:
    """Return the tier that a row of `cases` has while it is open, with the verdicts as they are."""
    if case["raised_level"] is None:
        return case["tier"]
    return _verdicts_on(database, _kind_of(case)).tier(case["raised_level"])


def move_of(database: Database, case: Row) -> Move | None:
    """Return how verdicts on its kind have moved a row of `cases`; None if they have not."""
    if case["raised_level"] is None:
        return None
    steps = min(case["tier"], _UNMOVED_TIERS["wrong"]) - _UNMOVED_TIERS[case["raised_level"]]
    if not steps:
        return None
    verdicts = _verdicts_on(database, _kind_of(case))
    return Move(steps > 0, verdicts.confirmed.total(), verdicts.dismissed.total())


def _kind_of(case: Row) -> tuple[str, ...]:
    """Return a case's feed, leading check and variable."""
    return case["feed"], case["kind"], case["variable"]


def _verdicts_on(database: Database, kind: tuple[str, ...]) -> KindVerdicts:
    """Return the verdicts on a kind. A group counts once."""
    query = f"select raised_level, count(*) from cases where {_OF_KIND} and size > 0 and"
    confirmed, dismissed = (
        Counter(database.pairs(f"{query} {condition} group by raised_level", *kind))
        for condition in (_WAS_CONFIRMED, "status = 'dismissed'")
    )
    return KindVerdicts(confirmed, dismissed)


def _move_kind(
    database: Database, kind: tuple[str, ...], level: str, tier: int, but: list[int]
) -> None:
    """Put a kind's open cases of one level into a tier, `but` for those that have just changed.

    They all stand in the same, so one of them tells whether anything needs writing.
    """
    where = f"{_OF_KIND} and raised_level = ? and {_IS_UNDECIDED} and id not {AMONG}"
    current = database.value(f"select tier from cases where {where} limit 1", *kind, level, but)
    if current is not None and min(current, _UNMOVED_TIERS["wrong"]) != tier:
        _set_tier(database, tier, where, *kind, level, but)


def _set_tier(database: Database, tier: int, where: str, *values: object) -> None:
    """Put the cases that meet an SQL condition into a tier. A wrong one may go above it."""
    own = f"{tier} + (stake = 0)" if tier == _UNMOVED_TIERS["wrong"] else f"{tier}"
    changes = f"tier = {own}, level = '{TIER_LEVELS[tier]}'"
    database.do(f"update cases set {changes} where {where}", *values)


def _halvings(expected: int, seen: int) -> int:
    """Return how often `expected` can be halved without falling below `seen`."""
    return max(expected // seen, 1).bit_length() - 1
