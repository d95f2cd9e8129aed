"""Which kinds of record a case belongs to, and which kinds keep being dismissed."""

import json
from collections import Counter
from sqlite3 import Row
from typing import Any, NamedTuple

from micad.checks.conditions import identifier, literal
from micad.config.checks import ExceptionSettings
from micad.schemas.columns import Column
from micad.store.cases import IS_RAISED
from micad.store.database import AMONG, Database
from micad.store.exceptions import add_exception, effect_of, excepted_kinds
from micad.store.record_kinds import RecordKind

# How many records of a kind must have been dismissed, with none confirmed.
SUGGESTED_FROM = 3
LEARNT_FROM = 10
LEARNER = "learning"  # in place of a user
_MOST_SUGGESTED = 4
_MOST_CATEGORIES = 3  # of a record, that are offered as kinds
_MOST_OF_A_CASE = 200  # records that are looked at, so that a page stays quick
_RECENT_FOR_PAGE, _RECENT_FOR_LEARNING = 300, 5000  # dismissed records that are looked at
_HEADROOM = 10  # times the largest dismissed refund, that learning still lets pass
_SELECT_RECORDS = (
    "select records.kind, records.variable, record, run from records join evidence using (id)"
    " join cases on cases.id = case_id where counts"
)


class Suggestion(NamedTuple):
    """A kind that might become an exception in a feed, with its `effect_of`."""

    feed: str
    kind: RecordKind
    effect: Row


def kinds_of_case(database: Database, case: int) -> list[RecordKind]:
    """Return the kinds to which all of a case's records belong, the likeliest first."""
    records = database.rows(f"{_SELECT_RECORDS} and case_id = ? limit {_MOST_OF_A_CASE}", case)
    by_record = _kinds_by_record(database, records, broad=True)
    if not by_record:
        return []
    return [kind for kind in by_record[0] if all(kind in kinds for kinds in by_record)]


def suggest_exceptions(
    database: Database,
    feed: str,
    *,
    case: int | None = None,
    fewest: int = SUGGESTED_FROM,
    recent: int = _RECENT_FOR_PAGE,
    also_ended: bool = True,
) -> list[Suggestion]:
    """Return the kinds that were dismissed often in a feed, never confirmed, and never revoked.

    Args:
        case: Look only at the kinds of this case's records.
        fewest: How many records of a kind must have been dismissed.
        recent: How many of the latest dismissed records are looked at.
        also_ended: Whether to suggest a kind again after its exception has had its last day.
    """
    dismissed = database.rows(
        f"{_SELECT_RECORDS} and verdict = 'normal' and {IS_RAISED} and +records.feed = ?"
        f"{f' and case_id = {case:d}' if case else ''} order by records.id desc limit ?",
        feed,
        recent,
    )
    unwanted = excepted_kinds(database, feed, also="revoked not null" if also_ended else "true")
    excepted = set(map(_test_of, unwanted))
    unexplained = [
        kinds
        for kinds in _kinds_by_record(database, dismissed, broad=False)
        if excepted.isdisjoint(map(_test_of, kinds))
    ]
    suggestions = []
    counts = Counter(kind for kinds in unexplained for kind in kinds)
    for kind, _ in counts.most_common(_MOST_SUGGESTED):
        if sum(kind in kinds for kinds in unexplained) >= (1 if case else fewest):
            effect = effect_of(database, feed, kind)
            if effect["dismissed"] >= fewest and not effect["confirmed"]:
                suggestions.append(Suggestion(feed, kind, effect))
                unexplained = [kinds for kinds in unexplained if kind not in kinds]
    return suggestions


def adopt_dismissed_kinds(database: Database, feed: str) -> list[str]:
    """Make an exception of each kind that was dismissed again and again. Return their words."""
    adopted = []
    # What a person has excepted for a time, learning must not except for good.
    while suggestions := suggest_exceptions(
        database, feed, fewest=LEARNT_FROM, recent=_RECENT_FOR_LEARNING, also_ended=False
    ):
        for _, kind, effect in suggestions:
            if kind.test == "negative":
                kind = _with_lower_limit(database, feed, kind)
            note = f"Dismissed {effect['dismissed']:,.0f} times"
            add_exception(database, feed, LEARNER, kind, note, None)
            adopted.append(kind.words())
    return adopted


def exceptions_as_settings(
    database: Database, feed: str, columns: list[Column]
) -> list[ExceptionSettings]:
    """Return the feed's exceptions in force, less those about columns that this table lacks."""
    column_kinds, settings = {column.name: column.kind for column in columns}, []
    for kind, why in excepted_kinds(database, feed).items():
        has_column = not kind.column or column_kinds.get(kind.column) in kind.column_kinds
        has_variable = kind.variable is None or kind.variable in column_kinds
        if has_column and has_variable:
            when, check = _as_condition(kind), kind.checks
            settings.append(
                ExceptionSettings(when=when, why=why, check=check, variable=kind.variable)
            )
    return settings


def _test_of(kind: RecordKind) -> tuple[str | None, str, float | str]:
    """Return what a kind asks of a record, whatever the findings, and the limit on a negative."""
    return kind.column, kind.test, "" if kind.test == "negative" else kind.value


def _with_lower_limit(database: Database, feed: str, kind: RecordKind) -> RecordKind:
    """Return a kind of negative values, limited to a round multiple of the lowest dismissed one."""
    lowest = database.value(
        "select min(value) from cells join records on id = record"
        " where cells.feed = ? and cells.name = ? and verdict = 'normal'",
        feed,
        kind.column,
    )
    return kind.model_copy(update={"value": float(f"{_HEADROOM * lowest:.1g}")})


def _as_condition(kind: RecordKind) -> str:
    """Return a kind's test in SQL."""
    if not kind.column:
        return "true"
    column, value = identifier(kind.column), literal(kind.value)
    if kind.test == "negative":
        return f"{column} < 0 and {column} >= {value}" if kind.value else f"{column} < 0"
    return f"{column} is null" if kind.value == "" else f"{column} = {value}"


def _kinds_by_record(
    database: Database, records: list[Row], *, broad: bool
) -> list[list[RecordKind]]:
    """Return the kinds of each record that `_SELECT_RECORDS` gave."""
    names = [record["run"] for record in records]
    stored = database.pairs(f"select name, about from runs where name {AMONG}", names)
    runs = {name: json.loads(about) for name, about in stored.items()}
    return [_kinds_of_record(record, runs[record["run"]], broad=broad) for record in records]


def _kinds_of_record(record: Row, about: dict[str, Any], *, broad: bool) -> list[RecordKind]:
    """Return a record's kinds by its sign, its suspect value and its party, in that order.

    Args:
        about: Its run's columns and roles.
        broad: Add the kinds by its other categories, and by its findings alone.
    """
    check, variable, values = record["kind"], record["variable"], json.loads(record["record"])
    column_kinds = {column["name"]: column["kind"] for column in about["columns"]}
    numbers = [name for name in values if column_kinds.get(name) == "number"]
    categories = [name for name in values if column_kinds.get(name) == "category"]
    findings = {"check": check, "variable": variable}
    kinds = []

    for name in dict.fromkeys([about["amount"], variable]):
        if name in numbers and (values[name] or 0) < 0 and check != "duplicate":
            kinds.append(RecordKind(column=name, test="negative"))
    if variable in (*numbers, *categories) and check != "type":
        value = "" if values[variable] is None else values[variable]
        kinds.append(RecordKind(column=variable, value=value, **findings))
    grouping = [about["entity"]] if about["entity"] in (*numbers, *categories) else []
    if broad:
        grouping += [name for name in categories if name != about["entity"]][:_MOST_CATEGORIES]
    for name in grouping:
        if name != variable and values[name] and (check or variable or broad):
            kinds.append(RecordKind(column=name, value=values[name], **findings))
    if broad and (check or variable):
        kinds.append(RecordKind(**findings))
    return kinds
