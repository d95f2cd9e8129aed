"""Kinds of record that reviewers declared fine, and the cases that each takes out."""

from datetime import date
from sqlite3 import Row
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from micad.store.cases import OPEN, RAISED, settle
from micad.store.database import Database, now

_IN_FORCE = "revoked is null and (until is null or until >= date('now', 'localtime'))"
# These see the same fault from different sides, so an exception from one is from all: `value`.
ON_A_VALUE = ["value", "amount", "history", "period", "spelling", "format", "dependency", "missing"]
_WORDS = {
    "value": "An unexpected {}",
    "type": "An unreadable {}",
    "rule": "A broken rule",
    "duplicate": "A possible duplicate",
    "split": "A possible split payment",
    "rarity": "A record that is rare as a whole",
    "learnt": "A record that resembles confirmed ones",
    None: "Any finding on {}",
}


class Kind(BaseModel):
    """Findings of `check` on `variable`, in records whose `column` passes a test.

    Whatever is None does not matter. An empty `value` is a blank; with `negative`, it is the
    least value that passes.
    """

    model_config = ConfigDict(frozen=True)

    column: str | None = None
    test: Literal["is", "negative"] = "is"
    value: float | str = ""
    check: str | None = None
    variable: str | None = None

    @model_validator(mode="after")
    def _narrower_than_all(self) -> Self:
        if not (self.column or self.check or self.variable):
            raise ValueError("name a column, a check or a variable")
        return self

    def words(self) -> str:
        said = _WORDS.get(self.check, f"A finding of the {self.check} check")
        findings = said.format(self.variable or "value")
        if self.column is None:
            return f"{findings}, in any record"
        value = f"{self.value:,.15g}" if isinstance(self.value, float) else self.value or "blank"
        if self.test == "negative":
            value = "negative" + (f", down to {value}" if self.value else "")
        elif (self.check, self.variable) == ("value", self.column):
            return f"The {self.column} {value}" if self.value != "" else f"A blank {self.column}"
        subject = findings if self.check or self.variable else "Any record"
        return f"{subject} where {self.column} is {value}"

    def covered(self) -> tuple[str, list[Any]]:
        """Return a query for the cases with records of this kind, and for how many these are."""
        source, terms = "records", {"kind = ?": self.check, "variable = ?": self.variable}
        tests: dict[str, Any] = {sql: value for sql, value in terms.items() if value}
        if self.column is not None:
            source, tests["cells.name = ?"] = "cells cross join records on id = record", self.column
            if self.test == "is":
                tests["value = ?"] = self.value
            else:
                tests["value < 0 and value >= ?"] = self.value or float("-inf")
        return (
            "select case_id as id, count(*) as covered, max(verdict is 'anomaly') as wrong"
            f" from {source} where {' and '.join(['counts', *tests])} group by case_id",
            list(tests.values()),
        )


def effect(database: Database, kind: Kind) -> Row:
    """Count the `open` and the `past` cases that a kind takes out, and the `dismissed` ones.

    `confirmed` counts the cases with any confirmed record of the kind, and `example` is one.
    """
    covered, values = kind.covered()
    return database.row(
        f"""select count(*) filter (where covered = size and {OPEN}) as open,
            count(*) filter (where covered = size and not {OPEN}) as past,
            total(covered) filter (where status = 'dismissed') as dismissed,
            count(*) filter (where wrong) as confirmed, max(id) filter (where wrong) as example
        from ({covered}) cross join cases using (id) where {RAISED}""",
        *values,
    )


def add(database: Database, user: str, kind: Kind, note: str, until: date | None) -> int:
    """Make an exception. The open cases that it covers leave the queue, without a verdict."""
    why = f"{note} ({kind.words()})" if note else kind.words()
    row = {"kind": kind.model_dump_json(), "why": why, "until": until and until.isoformat()}
    made = database.insert("exceptions", **row, user=user, taken=now())
    covered, values = kind.covered()
    database.do(
        f"update cases set exception = ?, status = 'excepted' from ({covered}) found"
        f" where found.id = cases.id and covered = size and {RAISED} and {OPEN}",
        made,
        *values,
    )
    return made


def revoke(database: Database, user: str, id: int) -> None:
    """End an exception, and open its cases again."""
    ending = "update exceptions set revoked_by = ?, revoked = ? where id = ? and revoked is null"
    database.do(ending, user, now(), id)
    reopening = "update cases set exception = null where exception = ? returning id"
    settle(database, database.column(reopening, id))


def listed(database: Database) -> list[Row]:
    """Return all exceptions, newest first, with their `cases` and the findings `held` back."""
    return database.rows(
        f"""select exceptions.*, {_IN_FORCE} as active, coalesce(cases, 0) as cases,
            coalesce(held, 0) as held
        from exceptions left join (
            select exception as id, count(*) as cases from cases
            where status = 'excepted' group by 1
        ) using (id) left join (
            select key as why, sum(value) as held from runs, json_each(held_back)
            where not superseded group by 1
        ) using (why) order by active desc, id desc"""
    )


def kinds(database: Database, *, ever: bool = False) -> dict[Kind, str]:
    """Return the kinds that are excepted now, or `ever` were, each with its reason."""
    found = database.rows(f"select kind, why from exceptions where ? or {_IN_FORCE}", ever)
    return {Kind.model_validate_json(kind): why for kind, why in found}
