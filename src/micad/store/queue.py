"""Finding cases: a page of the queue, a case's neighbours, and the cases of each run.

Every query takes the feeds that may be seen, and finds nothing in any other.
"""

from contextlib import suppress
from sqlite3 import Row
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field

from micad.schemas.cases import LEVEL_NAMES, LevelName
from micad.store.cases import IS_MENDED, IS_OPEN, IS_RAISED, RUN_COUNTS, SAMPLE, searchable
from micad.store.database import AMONG, Database
from micad.store.levels import TIER_LEVELS

PAGE = 50
Status = Literal[
    "open", "follow up", "confirmed", "mended", "dismissed", "excepted", "all", "sample"
]
STATUS_CONDITIONS = {name: f"{IS_RAISED} and status = '{name}'" for name in get_args(Status)} | {
    "open": f"{IS_RAISED} and {IS_OPEN}",
    "confirmed": "size > 0 and status = 'confirmed'",  # a random record may be wrong too
    "all": IS_RAISED,
    SAMPLE: f"size > 0 and cases.kind = '{SAMPLE}' and {IS_OPEN}",
}
# The plus sign keeps SQLite from giving up the index that sorts for one that starts with the feed.
IN_FEEDS = f"+cases.feed {AMONG}"
CASE_RECORD_COLUMNS = [
    "case",
    "feed",
    "record_id",
    "status",
    "level",
    "check",
    "at_stake",
    "reason",
    "assignee",
    "raised",
    "run",
    "row",
    "put_right",
    "changed",
]
# Each sorts downwards, and the id makes it a total order.
_SORT_KEYS = {
    "level": "tier, stake, score, -id",
    "stake": "stake, score, -id",
    "score": "score, -id",
    "age": "-id",
    "new": "id",
}


def _has_level(level: LevelName) -> str:
    """Return the condition that a case has this level. It reads `tier`, which the index has."""
    tiers = [tier for tier, name in TIER_LEVELS.items() if name == level]
    return f"tier between {min(tiers)} and {max(tiers)}"


# The columns of a query on `cases` that count those of each level, under its name.
LEVEL_COUNTS = ", ".join(
    f"count(*) filter (where {_has_level(level)}) as {level}" for level in LEVEL_NAMES
)


class QueueView(BaseModel):
    """Which cases to show, and in what order. It lives in the URL. `q` is the search box."""

    status: Status = "open"
    feed: str = ""
    level: LevelName | Literal[""] = ""
    check: str = ""
    run: str = ""
    assignee: str = ""
    column: str = ""
    value: str = ""
    q: str = Field("", max_length=200)
    sort: Literal["level", "stake", "score", "age", "new"] = "level"
    page: int = Field(1, ge=1, le=10**9)

    def narrow(self, feeds: list[str]) -> list[str]:
        """Return those of the visible `feeds` that the view asks for."""
        return [feed for feed in feeds if self.feed in ("", feed)]

    def order(self, direction: str = "desc") -> str:
        """Return the terms of SQL's `order by`."""
        return ", ".join(f"{key} {direction}" for key in _SORT_KEYS[self.sort].split(", "))

    def where(self, feeds: list[str]) -> tuple[str, list[Any]]:
        """Return the SQL condition on `cases` for this view of these feeds, and its values."""
        feeds = self.narrow(feeds)
        conditions: dict[str, list[Any]] = {STATUS_CONDITIONS[self.status]: [], IN_FEEDS: [feeds]}
        if self.level:
            conditions[_has_level(self.level)] = []
        if self.check:
            conditions["instr(checks, ?)"] = [f",{self.check},"]
        if self.assignee:
            conditions["assignee = ?"] = [self.assignee]
        if self.run:
            conditions[_has_record_in("sightings where run = ?")] = [self.run]
        if self.column:
            text = self.value.strip()
            number: str | float = text
            with suppress(ValueError):
                number = float(searchable(text))
            cells = f"cells where feed {AMONG} and name = ? and value in (?, ?)"
            conditions[_has_record_in(cells)] = [feeds, self.column, text, number]
        if words := searchable(self.q).split():
            has_each = " and ".join("instr(text, ?)" for _ in words)
            conditions[f"id in (select case_id from words where {has_each})"] = words
        values = [value for of_condition in conditions.values() for value in of_condition]
        return " and ".join(conditions), values


def queue_page(database: Database, view: QueueView, feeds: list[str]) -> tuple[list[Row], Row]:
    """Return a page of cases, and a row on all that match: `count`, `money` and LEVEL_COUNTS."""
    where, values = view.where(feeds)
    # A search costs more than keeping its result for both the page and the count.
    materialized = "materialized" if view.q or view.column else "not materialized"
    rows = database.rows(
        f"""with found as {materialized} (select id, tier, stake, score from cases where {where}),
        shown as (select id from found order by {view.order()} limit {PAGE} offset ?)
        select *, (select total(stake) from records where case_id = cases.id and counts) as signed,
            (select name from records where case_id = cases.id and counts limit 1) as name,
            (select value from records r join evidence e on e.id = r.id
                join runs on runs.name = run,
                json_each(record) where case_id = cases.id and size = 1 and counts
                and json_each.key = coalesce(
                    json_extract(about, '$.entity_name'), json_extract(about, '$.entity')
                )) as party,
            (select text from headlines where case_id = cases.id) as headline
        from (select count(*) as count, total(stake) as money, {LEVEL_COUNTS} from found)
            left join shown left join cases using (id) order by {view.order()}""",
        *values,
        (view.page - 1) * PAGE,
    )
    return [case for case in rows if case["id"]], rows[0]


def neighbour(
    database: Database,
    view: QueueView,
    feeds: list[str],
    case: int,
    *,
    back: bool = False,
    tier: int | None = None,
) -> int | None:
    """Return the id of the case that follows this one in a view, or with `back` precedes it.

    Args:
        tier: Where to take the case to stand, if not where it does.
    """
    where, values = view.where(feeds)
    keys, beyond, order = _SORT_KEYS[view.sort], "<", view.order()
    if back:
        beyond, order = ">", view.order("asc")
    place = f"select coalesce(?, tier) as tier, stake, score, id from cases where {IN_FEEDS}"
    return database.value(
        f"select id from cases where {where} and id != ?"
        f" and ({keys}) {beyond} (select {keys} from ({place}) where id = ?)"
        f" order by {order} limit 1",
        *values,
        *(case, tier, feeds, case),
    )


def filter_choices(database: Database, feeds: list[str]) -> dict[str, list[str]]:
    """Return the `checks`, the `columns` and the `assignees` that a view of the feeds can name."""
    check_lists = _distinct(database, feeds, "cases", "checks")
    checks = {check for listed in check_lists for check in listed.split(",")}
    return {
        "checks": sorted(checks - {"", SAMPLE}),
        "columns": _distinct(database, feeds, "cells", "name"),
        "assignees": _distinct(database, feeds, "cases", "assignee"),
    }


def counting_runs(database: Database, feeds: list[str]) -> list[Row]:
    """Return the feeds' recorded runs that are not superseded, newest first."""
    return database.rows(
        "select name, title, feed, unlisted, incidents, from_app,"
        " json_extract(about, '$.opening') as opening"
        f" from runs where {RUN_COUNTS} and feed {AMONG} order by name desc",
        feeds,
    )


def open_cases_by_run(database: Database, runs: list[str]) -> dict[str, int]:
    """Return the number of open cases of each of these runs that is recorded."""
    return database.pairs(
        f"""select name, (
            select count(distinct case_id) from sightings cross join records on records.id = record
                cross join cases on cases.id = case_id
            where run = runs.name and {STATUS_CONDITIONS["open"]}
        ) from runs where name {AMONG}""",
        runs,
    )


def case_records(database: Database, status: Status, feeds: list[str]) -> list[Row]:
    """Return CASE_RECORD_COLUMNS of the cases' records with this status, in the queue's order.

    A record of a group has its own status, where it has a verdict or was mended.
    """
    wanted = {"open": ["open", "follow up"], SAMPLE: ["open", "follow up"]}.get(status, [status])
    of_sample = f"cases.kind = '{SAMPLE}'"
    kinds = {SAMPLE: of_sample, "confirmed": "true"}.get(status, f"not {of_sample}")
    return database.rows(
        f"""select * from (
            select cases.id as "case", cases.feed, json_extract(details, '$.id') as record_id,
                case when {IS_MENDED} then 'mended' when verdict = 'anomaly' then 'confirmed'
                    when verdict = 'normal' then 'dismissed' else status end as status,
                level, cases.kind as "check", records.stake as at_stake,
                json_extract(details, '$.reason') as reason,
                assignee, raised, run, row, iif({IS_MENDED}, records.put_right, null) as put_right,
                (select group_concat(json_extract(value, '$.variable') || ': '
                    || coalesce(json_extract(value, '$.before'), 'blank') || ' -> '
                    || coalesce(json_extract(value, '$.after'), 'blank'), '; ')
                from json_each((select cells from changes where feed = records.feed
                    and key = records.key and cells != '[]' order by seq desc limit 1))) as changed
            from cases join records on case_id = cases.id join evidence on evidence.id = records.id
            where counts and {kinds} and {IN_FEEDS}
            order by tier desc, cases.stake desc, score desc, cases.id, records.id
        ) where ? or status {AMONG}""",
        *(feeds, status == "all", wanted),
    )


def _has_record_in(rows: str) -> str:
    """Return the condition that a case has a record among `rows`, a table with its condition."""
    return f"id in (select case_id from records where id in (select record from {rows}))"


def _distinct(database: Database, feeds: list[str], table: str, column: str) -> list[str]:
    """Return a column's distinct values in these feeds.

    It steps through an index from value to value, where `select distinct` would read all of it.
    """
    least_after = f"select min({column}) from {table} where feed = ?1 and {column} >"
    query = (
        f"with recursive seen(last) as ({least_after} '' union all select ({least_after} last)"
        " from seen where last not null) select * from seen where last not null"
    )
    return sorted({value for feed in feeds for value in database.column(query, feed)})
