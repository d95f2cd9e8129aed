"""Finding cases: a page of the queue, a case's neighbours, and the figures behind the trends."""

import json
from contextlib import suppress
from sqlite3 import Row
from typing import Any, Literal

from pydantic import BaseModel, Field

from micad.store.cases import OPEN, RAISED, SAMPLE, searchable
from micad.store.database import AMONG, Database

PAGE = 50
STATUSES = {
    "open": f"{RAISED} and {OPEN}",
    **{
        name: f"{RAISED} and status = '{name}'"
        for name in ("follow up", "confirmed", "dismissed", "excepted")
    },
    "confirmed": "size > 0 and status = 'confirmed'",  # a random record may be wrong too
    "all": RAISED,
    SAMPLE: f"size > 0 and cases.kind = '{SAMPLE}' and {OPEN}",
}
# Each sorts downwards, and the id makes it a total order.
_ORDERS = {
    "stake": ("stake", "score", "-id"),
    "score": ("score", "-id"),
    "age": ("-id",),
    "new": ("id",),
}


class View(BaseModel):
    """Which cases to show, and in what order. It lives in the URL."""

    status: Literal["open", "follow up", "confirmed", "dismissed", "excepted", "all", "sample"] = (
        "open"
    )
    check: str = ""
    run: str = ""
    assignee: str = ""
    column: str = ""
    value: str = ""
    q: str = Field("", max_length=200)
    sort: Literal["stake", "score", "age", "new"] = "stake"
    page: int = Field(1, ge=1, le=10**9)

    def where(self) -> tuple[str, list[Any]]:
        terms: list[tuple[str, list[Any]]] = [(STATUSES[self.status], [])]
        members = "id in (select case_id from records where id in (select record from {}))"
        if self.check:
            terms.append(("instr(checks, ?)", [f",{self.check},"]))
        if self.assignee:
            terms.append(("assignee = ?", [self.assignee]))
        if self.run:
            terms.append((members.format("sightings where run = ?"), [self.run]))
        if self.column:
            number: str | float = (text := self.value.strip())
            with suppress(ValueError):
                number = float(searchable(text))
            cells = "cells where name = ? and value in (?, ?)"
            terms.append((members.format(cells), [self.column, text, number]))
        if words := searchable(self.q).split():
            found = " and ".join(["instr(text, ?)"] * len(words))
            terms.append((f"id in (select case_id from words where {found})", words))
        return " and ".join(sql for sql, _ in terms), [v for _, values in terms for v in values]


def page_of(database: Database, view: View) -> tuple[list[Row], Row]:
    """Return a page of cases, and the `count` and the money at `stake` of all that match."""
    where, values = view.where()
    order = ", ".join(f"{each} desc" for each in _ORDERS[view.sort])
    once = "" if view.q or view.column else "not"  # a search costs more than keeping its result
    rows = database.execute(
        f"""with found as {once} materialized (select id, stake, score from cases where {where}),
        shown as (select id from found order by {order} limit {PAGE} offset ?)
        select *, (select total(stake) from records where case_id = cases.id and counts) as signed,
            (select name from records where case_id = cases.id and counts limit 1) as name,
            (select value from records r join evidence e on e.id = r.id
                join runs on runs.name = run,
                json_each(record) where case_id = cases.id and size = 1 and counts
                and json_each.key = json_extract(about, '$.entity')) as party,
            (select text from headlines where case_id = cases.id) as headline
        from (select count(*) as count, total(stake) as money from found)
            left join shown left join cases using (id) order by {order}""",
        [*values, (view.page - 1) * PAGE],
    ).fetchall()
    return [each for each in rows if each["id"]], rows[0]


def neighbour(database: Database, view: View, case: int, *, back: bool = False) -> int | None:
    """Return the case that follows this one in a view, or precedes it."""
    (where, values), keys = view.where(), _ORDERS[view.sort]
    order = ", ".join(f"{each} {'asc' if back else 'desc'}" for each in keys)
    row = ", ".join(keys)
    found = database.execute(
        f"select id from cases where {where} and ({row}) {'>' if back else '<'}"
        f" (select {row} from cases where id = ?) order by {order} limit 1",
        [*values, case],
    ).fetchone()
    return found and found["id"]


def choices(database: Database) -> tuple[list[str], ...]:
    """Return the checks, the columns and the assignees that a view can name."""

    def distinct(table: str, name: str) -> list[str]:
        """Steps through the index from value to value, where `distinct` would read all of it."""
        least = f"select min({name}) from {table} where {name} >"
        found = database.execute(
            f"with recursive seen(last) as ({least} '' union all"
            f" select ({least} last) from seen where last not null) select * from seen"
        )
        return [each for (each,) in found if each]

    checks = {check for each in distinct("cases", "checks") for check in each.split(",")}
    return sorted(checks - {"", SAMPLE}), distinct("cells", "name"), distinct("cases", "assignee")


def of_runs(database: Database, names: list[str]) -> dict[str, Row]:
    """Return, for those that are recorded, whether each is `superseded`, and its `open` cases."""
    found = database.execute(
        f"""select name, superseded, (
            select count(distinct case_id) from sightings cross join records on records.id = record
                cross join cases on cases.id = case_id where run = runs.name and {STATUSES["open"]}
        ) as open from runs where name {AMONG}""",
        [json.dumps(names)],
    )
    return {each["name"]: each for each in found}


def tallies(database: Database) -> list[Row]:
    """Return the number of `cases` and the `money` confirmed, by day, check and status."""
    return database.execute(
        "select day, kind, status, count(*) as cases, total(confirmed) as money from cases"
        " where size > 0 group by day, kind, status"
    ).fetchall()


def samples(database: Database) -> list[Row]:
    """Return the runs that count, each with its random records `checked`, and `found` wrong."""
    return database.execute(
        f"""select day, name, title, unflagged, incidents, total(checked) as checked,
            total(found) as found
        from runs left join (
            select run as name, count(*) as checked, sum(verdict = 'anomaly') as found
            from cases cross join records on case_id = cases.id
                cross join sightings on record = records.id
            where cases.kind = '{SAMPLE}' and status in ('confirmed', 'dismissed') group by run
        ) using (name) where not superseded group by name order by day, name"""
    ).fetchall()
