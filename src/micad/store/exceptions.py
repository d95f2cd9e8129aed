"""Kinds of record that reviewers declared fine in a feed, and the cases that each takes out."""

from datetime import date
from sqlite3 import Row
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from micad.store.cases import IS_OPEN, IS_RAISED, RUN_COUNTS, refresh_cases
from micad.store.database import AMONG, Database, now

_IN_FORCE = "revoked is null and (until is null or until >= date('now', 'localtime'))"
# These checks see the same fault from different sides, so an exception from one is from all. A
# kind names them together as `value`.
VALUE_CHECKS = [
    "value",
    "amount",
    "item",
    "history",
    "period",
    "spelling",
    "format",
    "dependency",
    "missing",
]
_WORDS = {
    "value": "An unexpected {}",
    "type": "An unreadable {}",
    "rule": "A broken rule",
    "duplicate": "A possible duplicate",
    "split": "A possible split payment",
    "changed": "A changed {}",
    "balance": "An entry that does not balance",
    "posting": "An amount that is unusual for its accounts",
    "pair": "A rare pair of accounts",
    "late": "A late entry",
    "user": "An entry by someone who seldom posts there",
    "total": "An unusual total of a document",
    "currency": "A wrong currency or rate",
    "rarity": "A record that is rare as a whole",
    "learnt": "A record that resembles confirmed ones",
    None: "Any finding on {}",
}


class RecordKind(BaseModel):
    """Findings of `check` on `variable`, in records whose `column` passes a test.

    Whatever is None does not matter.

    Attributes:
        test: Whether the column `is` the value, or is `negative`.
        value: For `is`, the value, where an empty one is a blank. For `negative`, the least value
            that passes, or an empty one for no limit.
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
        """Return the kind as a phrase, such as `An unexpected amount where vendor is Acme`."""
        template = _WORDS.get(self.check, f"A finding of the {self.check} check")
        findings = template.format(self.variable or "value")
        if self.column is None:
            return f"{findings}, in any record"
        # A number that picks out a kind is mostly a year or an id, so it gets no separator.
        value = f"{self.value:.15g}" if isinstance(self.value, float) else self.value or "blank"
        if self.test == "negative":
            value = f"negative, down to {float(self.value):,.2f}" if self.value else "negative"
        elif self.check == "value" and self.variable == self.column:
            return f"The {self.column} {value}" if self.value != "" else f"A blank {self.column}"
        subject = findings if self.check or self.variable else "Any record"
        return f"{subject} where {self.column} is {value}"


def effect_of(database: Database, feed: str, kind: RecordKind) -> Row:
    """Return what an exception of this kind would do in a feed.

    The row counts the `open` and the `past` cases that it takes out, its `dismissed` records, and
    the cases with a `confirmed` record of the kind, of which `example` is one.
    """
    query, values = _covered_records(feed, kind)
    return database.row(
        f"""select count(*) filter (where covered = size and {IS_OPEN}) as open,
            count(*) filter (where covered = size and not {IS_OPEN}) as past,
            total(covered) filter (where status = 'dismissed') as dismissed,
            count(*) filter (where wrong) as confirmed, max(id) filter (where wrong) as example
        from ({query}) cross join cases using (id) where {IS_RAISED}""",
        *values,
    )


def add_exception(
    database: Database, feed: str, user: str, kind: RecordKind, note: str, until: date | None
) -> int:
    """Make an exception, and return its id. The open cases that it covers leave the queue."""
    id = database.insert(
        "exceptions",
        feed=feed,
        kind=kind.model_dump_json(),
        why=f"{note} ({kind.words()})" if note else kind.words(),
        until=until.isoformat() if until else None,
        user=user,
        taken=now(),
    )
    query, values = _covered_records(feed, kind)
    database.do(
        f"update cases set exception = ?, status = 'excepted' from ({query}) found"
        f" where found.id = cases.id and covered = size and {IS_RAISED} and {IS_OPEN}",
        id,
        *values,
    )
    return id


def revoke_exception(database: Database, user: str, id: int) -> None:
    """End an exception, and open its cases again."""
    database.do(
        "update exceptions set revoked_by = ?, revoked = ? where id = ? and revoked is null",
        *(user, now(), id),
    )
    reopening = "update cases set exception = null where exception = ? returning id"
    refresh_cases(database, database.column(reopening, id))


def list_exceptions(database: Database, feeds: list[str]) -> list[Row]:
    """Return the feeds' exceptions, each with `active`, its `cases` and the findings `held`."""
    return database.rows(
        f"""select exceptions.*, {_IN_FORCE} as active, coalesce(cases, 0) as cases,
            coalesce(held, 0) as held
        from exceptions left join (
            select exception as id, count(*) as cases from cases
            where status = 'excepted' group by 1
        ) using (id) left join (
            select feed, key as why, sum(value) as held from runs, json_each(held_back)
            where {RUN_COUNTS} group by 1, 2
        ) using (feed, why) where feed {AMONG} order by active desc, id desc""",
        feeds,
    )


def excepted_kinds(database: Database, feed: str, *, ever: bool = False) -> dict[RecordKind, str]:
    """Return the kinds that are excepted in a feed now, or `ever` were, each with its reason."""
    rows = database.rows(
        f"select kind, why from exceptions where feed = ? and (? or {_IN_FORCE})", feed, ever
    )
    return {RecordKind.model_validate_json(kind): why for kind, why in rows}


def _covered_records(feed: str, kind: RecordKind) -> tuple[str, list[Any]]:
    """Return a query and its values, for the cases that hold records of this kind.

    It gives each case's `id`, how many of its records are `covered`, and whether any is `wrong`.
    """
    tables, conditions = "records", dict[str, Any]({"+records.feed = ?": feed})
    if kind.check:
        conditions["kind = ?"] = kind.check
    if kind.variable:
        conditions["variable = ?"] = kind.variable
    if kind.column is not None:
        tables = "cells cross join records on id = record"
        conditions |= {"cells.feed = ?": feed, "cells.name = ?": kind.column}
        if kind.test == "is":
            conditions["value = ?"] = kind.value
        else:
            conditions["value < 0 and value >= ?"] = kind.value or float("-inf")
    query = (
        "select case_id as id, count(*) as covered, max(verdict is 'anomaly') as wrong"
        f" from {tables} where counts and {' and '.join(conditions)} group by case_id"
    )
    return query, list(conditions.values())
