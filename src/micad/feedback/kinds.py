"""Which kinds of record a case belongs to, and which kinds keep being dismissed."""

import json
from collections import Counter
from collections.abc import Iterable
from sqlite3 import Row
from typing import get_args

from micad.checks.conditions import identifier, literal
from micad.config.checks import ExceptionSettings
from micad.config.reading import Kind as ColumnKind
from micad.schemas.columns import Column
from micad.store import exceptions
from micad.store.cases import RAISED
from micad.store.database import AMONG, Database
from micad.store.exceptions import ON_A_VALUE, Kind

SUGGESTED_FROM, LEARNT_FROM = 3, 10  # dismissed records of a kind, with none confirmed
LEARNER = "learning"  # in place of a user
_MOST_SUGGESTED = 4
_MOST_CATEGORIES = 3
_PLAIN = ("number", "category")
_TEXTS = ("category", "text", "id")
# A value that cannot be read is judged as a blank too.
_CHECKS: dict[str | None, list[str]] = {"value": ON_A_VALUE, "type": ["type", *ON_A_VALUE]}
_HEADROOM = 10  # times the largest dismissed refund, that learning still lets pass
_MEMBERS = (
    "select records.kind, variable, record, run from records join evidence using (id)"
    " join cases on cases.id = case_id where counts and "
)


def proposals(database: Database, case: int) -> list[Kind]:
    """Return the kinds that all of a case's records belong to, the likeliest first."""
    members = database.rows(f"{_MEMBERS} case_id = ? limit 200", case)
    first, *others = list(_kinds(database, members, broad=True)) or [[]]
    return [kind for kind in first if all(kind in each for each in others)]


def suggestions(
    database: Database, *, case: int | None = None, fewest: int = SUGGESTED_FROM, last: int = 300
) -> list[tuple[Kind, Row]]:
    """Return the kinds that were dismissed often and never confirmed, each with its effect.

    They are looked for in one case, or among the `last` records dismissed. A kind that has or
    had an exception is not suggested.
    """
    which = f"verdict = 'normal' and {RAISED}" + (f" and case_id = {case:d}" if case else "")
    dismissed = database.rows(f"{_MEMBERS} {which} order by records.id desc limit ?", last)
    known = {(each.column, each.test, each.value) for each in exceptions.kinds(database, ever=True)}
    known |= {(column, test, "") for column, test, _ in known if test == "negative"}
    left, found = list(_kinds(database, dismissed, broad=False)), []
    left = [own for own in left if not any((k.column, k.test, k.value) in known for k in own)]
    counts = Counter(kind for own in left for kind in own)
    for kind, _ in counts.most_common(_MOST_SUGGESTED):
        if sum(kind in own for own in left) >= (1 if case else fewest):
            effect = exceptions.effect(database, kind)
            if effect["dismissed"] >= fewest and not effect["confirmed"]:
                found.append((kind, effect))
                left = [own for own in left if kind not in own]
    return found


def adopt(database: Database) -> list[str]:
    """Make an exception of each kind that was dismissed again and again. Return their words."""
    made = []
    while found := suggestions(database, fewest=LEARNT_FROM, last=5000):
        for kind, effect in found:
            if kind.test == "negative":
                own = (
                    "cells join records on id = record where cells.name = ? and verdict = 'normal'"
                )
                least = database.value(f"select min(value) from {own}", kind.column)
                kind = kind.model_copy(update={"value": float(f"{_HEADROOM * least:.1g}")})
            note = f"Dismissed {effect['dismissed']:,.0f} times"
            exceptions.add(database, LEARNER, kind, note, None)
            made.append(kind.words())
    return made


def as_settings(database: Database, columns: list[Column]) -> list[ExceptionSettings]:
    """Return the exceptions in force, less those that are about columns of another table."""
    kinds, found = {each.name: each.kind for each in columns}, []
    for kind, why in exceptions.kinds(database).items():
        when, fitting = _condition(kind)
        if (not kind.column or kinds.get(kind.column) in fitting) and kind.variable in (
            None,
            *kinds,
        ):
            check = _CHECKS.get(kind.check, kind.check)
            found.append(ExceptionSettings(when=when, why=why, check=check, variable=kind.variable))
    return found


def _condition(kind: Kind) -> tuple[str, tuple[str, ...]]:
    """A kind's test in SQL, and the kinds of column that it can be put to."""
    name, value = identifier(kind.column or "_"), literal(kind.value)
    if kind.test == "negative":
        return f"{name} < 0" + (f" and {name} >= {value}" if kind.value else ""), ("number",)
    if kind.value == "":
        return f"{name} is null" if kind.column else "true", get_args(ColumnKind)
    return f"{name} = {value}", _TEXTS if isinstance(kind.value, str) else ("number",)


def _kinds(database: Database, members: list[Row], *, broad: bool) -> Iterable[list[Kind]]:
    """A record's sign, its suspect value and its party; if `broad`, also its categories."""
    read = f"select name, about from runs where name {AMONG}"
    runs = {
        name: json.loads(about) for name, about in database.rows(read, [m["run"] for m in members])
    }
    for check, variable, record, run in members:
        values, about = json.loads(record), runs[run]
        kinds = {c["name"]: c["kind"] for c in about["columns"] if c["name"] in values}
        plain = {n: "" if v is None else v for n, v in values.items() if kinds.get(n) in _PLAIN}
        found = [
            Kind(column=name, test="negative")
            for name in dict.fromkeys([about["amount"], variable])
            if kinds.get(name) == "number" and (values[name] or 0) < 0 and check != "duplicate"
        ]
        scope = {"check": check, "variable": variable}
        if variable in plain and check != "type":
            found.append(Kind(column=variable, value=plain[variable], **scope))
        others = [n for n in plain if kinds[n] == "category" and n != about["entity"] and broad]
        for name in [about["entity"], *others[:_MOST_CATEGORIES]]:
            if name != variable and plain.get(name) and (check or variable or broad):
                found.append(Kind(column=name, value=plain[name], **scope))
        yield found + ([Kind(**scope)] if broad and (check or variable) else [])
