"""Finding cases: a page of the queue, a case's neighbours, and those of each run."""

from contextlib import suppress
from sqlite3 import Row
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field

from micad.store.cases import OPEN, RAISED, SAMPLE, searchable
from micad.store.database import AMONG, Database

PAGE = 50
Status = Literal["open", "follow up", "confirmed", "dismissed", "excepted", "all", "sample"]
STATUSES = {name: f"{RAISED} and status = '{name}'" for name in get_args(Status)} | {
    "open": f"{RAISED} and {OPEN}",
    "confirmed": "size > 0 and status = 'confirmed'",  # a random record may be wrong too
    "all": RAISED,
    SAMPLE: f"size > 0 and cases.kind = '{SAMPLE}' and {OPEN}",
}
# Each sorts downwards, and the id makes it a total order.
_ORDERS = {"stake": "stake, score, -id", "score": "score, -id", "age": "-id", "new": "id"}


class View(BaseModel):
    """Which cases to show, and in what order. It lives in the URL."""

    status: Status = "open"
    check: str = ""
    run: str = ""
    assignee: str = ""
    column: str = ""
    value: str = ""
    q: str = Field("", max_length=200)
    sort: Literal["stake", "score", "age", "new"] = "stake"
    page: int = Field(1, ge=1, le=10**9)

    def order(self, way: str = "desc") -> str:
        return ", ".join(f"{each} {way}" for each in _ORDERS[self.sort].split(", "))

    def where(self) -> tuple[str, list[Any]]:
        terms: dict[str, list[Any]] = {STATUSES[self.status]: []}
        members = "id in (select case_id from records where id in (select record from {}))".format
        if self.check:
            terms["instr(checks, ?)"] = [f",{self.check},"]
        if self.assignee:
            terms["assignee = ?"] = [self.assignee]
        if self.run:
            terms[members("sightings where run = ?")] = [self.run]
        if self.column:
            number: str | float = (text := self.value.strip())
            with suppress(ValueError):
                number = float(searchable(text))
            terms[members("cells where name = ? and value in (?, ?)")] = [self.column, text, number]
        if words := searchable(self.q).split():
            found = " and ".join(["instr(text, ?)"] * len(words))
            terms[f"id in (select case_id from words where {found})"] = words
        return " and ".join(terms), [each for values in terms.values() for each in values]


def page_of(database: Database, view: View) -> tuple[list[Row], Row]:
    """Return a page of cases, and the `count` and the money at `stake` of all that match."""
    (where, values), order = view.where(), view.order()
    once = "" if view.q or view.column else "not"  # a search costs more than keeping its result
    rows = database.rows(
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
        *values,
        (view.page - 1) * PAGE,
    )
    return [each for each in rows if each["id"]], rows[0]


def neighbour(database: Database, view: View, case: int, *, back: bool = False) -> int | None:
    """Return the case that follows this one in a view, or precedes it."""
    (where, values), keys = view.where(), _ORDERS[view.sort]
    past, order = (">", view.order("asc")) if back else ("<", view.order())
    beyond = f"({keys}) {past} (select {keys} from cases where id = ?)"
    query = f"select id from cases where {where} and {beyond} order by {order} limit 1"
    return database.value(query, *values, case)


def choices(database: Database) -> dict[str, list[str]]:
    """Return the checks, the columns and the assignees that a view can name."""

    def distinct(table: str, name: str) -> list[str]:
        """Steps through the index from value to value, where `distinct` would read all of it."""
        least = f"select min({name}) from {table} where {name} >"
        return database.column(
            f"with recursive seen(last) as ({least} '' union all select ({least} last) from seen"
            " where last not null) select * from seen where last not null"
        )

    checks = {check for each in distinct("cases", "checks") for check in each.split(",")}
    others = {"columns": distinct("cells", "name"), "assignees": distinct("cases", "assignee")}
    return {"checks": sorted(checks - {"", SAMPLE}), **others}


def of_runs(database: Database, names: list[str]) -> dict[str, Row]:
    """Return, for those that are recorded, whether each is `superseded`, and its `open` cases."""
    found = database.rows(
        f"""select name, superseded, (
            select count(distinct case_id) from sightings cross join records on records.id = record
                cross join cases on cases.id = case_id where run = runs.name and {STATUSES["open"]}
        ) as open from runs where name {AMONG}""",
        names,
    )
    return {each["name"]: each for each in found}
