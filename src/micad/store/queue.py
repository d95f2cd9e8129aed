"""Finding cases: a page of the queue, a case's neighbours, and the cases of each run.

Every query takes the feeds that may be seen, and finds nothing in any other.
"""

import json
from dataclasses import dataclass
from sqlite3 import Row
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field

from micad.schemas.cases import LEVEL_NAMES, LevelName
from micad.schemas.columns import Column
from micad.store.cases import IS_OPEN, IS_RAISED, RUN_COUNTS, SAMPLE
from micad.store.database import AMONG, Database
from micad.store.levels import TIER_LEVELS
from micad.store.money import Summing, Sums
from micad.store.searching import cell_condition, search_terms
from micad.store.standing import IS_MENDED

PAGE = 50
_RECENT_RUNS = 50  # whose columns say how typed numbers and dates are to be read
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
    "stake": "{money}, score, -id",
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
    """Which cases to show, and in what order. It lives in the URL.

    Attributes:
        check: One that any finding of the case has.
        leading: The check of its first finding.
        first_day, last_day: The period in which its records' date lies.
        money: In place of a status: the cases with such money, which is then shown.
        q: The search box.
    """

    status: Status = "open"
    feed: str = ""
    level: LevelName | Literal[""] = ""
    check: str = ""
    leading: str = ""
    first_day: str = ""
    last_day: str = ""
    money: Literal["", "confirmed", "too_low", "put_right"] = ""
    party: str = ""
    exception: int = 0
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

    @property
    def money_column(self) -> str:
        """The column of `cases` with the money that the view shows."""
        by_status = {"confirmed": "confirmed", "mended": "put_right"}
        return self.money or by_status.get(self.status, "stake")

    @property
    def sort_keys(self) -> str:
        """The terms by which the cases are sorted, each of them downwards."""
        return _SORT_KEYS[self.sort].format(money=self.money_column)

    def order(self, direction: str = "desc") -> str:
        """Return the terms of SQL's `order by`."""
        return ", ".join(f"{key} {direction}" for key in self.sort_keys.split(", "))

    def where(self, database: Database, feeds: list[str]) -> tuple[str, list[Any]]:
        """Return the SQL condition on `cases` for this view of these feeds, and its values."""
        feeds = self.narrow(feeds)
        listed = f"size > 0 and {self.money} > 0" if self.money else STATUS_CONDITIONS[self.status]
        conditions: dict[str, list[Any]] = {listed: [], IN_FEEDS: [feeds]}
        for condition, value in {
            "instr(checks, ?)": self.check and f",{self.check},",
            "cases.kind = ?": self.leading,
            "day >= ?": self.first_day,
            "day <= ?": self.last_day,
            "assignee = ?": self.assignee,
            "exception = ?": self.exception,
            _has_record_in("sightings where run = ?"): self.run,
        }.items():
            if value:
                conditions[condition] = [value]
        if self.level:
            conditions[_has_level(self.level)] = []
        if self.party:
            of_party = f"select case_id from records where feed {AMONG} and party = ? and counts"
            conditions[f"id in ({of_party})"] = [feeds, self.party]
        columns = _columns_of(database, feeds) if self.column or self.q else {}
        if self.column:
            is_value, values = cell_condition(self.value, columns.get(self.column))
            cells = f"cells where feed {AMONG} and name = ? and {is_value}"
            conditions[_has_record_in(cells)] = [feeds, self.column, *values]
        if terms := search_terms(self.q, list(columns.values())):
            has_any = [" or ".join("instr(text, ?)" for _ in forms) for forms in terms]
            found = f"id in (select case_id from words where ({') and ('.join(has_any)}))"
            conditions[found] = [form for forms in terms for form in forms]
        values = [value for of_condition in conditions.values() for value in of_condition]
        return " and ".join(conditions), values


@dataclass(frozen=True)
class Totals:
    """All the cases of a view: their number, that of each level, and the view's money."""

    count: int
    levels: dict[LevelName, int]
    money: Sums


def queue_page(database: Database, view: QueueView, feeds: list[str]) -> tuple[list[Row], Totals]:
    """Return a page of cases, and the totals of all that match. One query gives both."""
    (where, values), summing = view.where(database, feeds), Summing(database, feeds)
    money = view.money_column
    # A search costs more than keeping its result for both the page and the count.
    materialized = "materialized" if view.q or view.column else "not materialized"
    columns = ", ".join(dict.fromkeys(["id", "tier", "stake", "score", "currency", money]))
    of_case = "from records where case_id = cases.id and counts"
    rows = database.rows(
        f"""with found as {materialized} (select {columns} from cases where {where}),
        shown as (select id from found order by {view.order()} limit {PAGE} offset ?)
        select *, (select total(stake) < 0 {of_case}) as is_negative,
            (select name {of_case} limit 1) as name,
            (select iif(min(party) = max(party), party, null) {of_case}) as party,
            (select party_name {of_case} and party not null limit 1) as party_name,
            (select text from headlines where case_id = cases.id) as headline
        from (select count(*) as count, {LEVEL_COUNTS}, {summing.columns(money)} from found)
            left join shown left join cases using (id) order by {view.order()}""",
        *values,
        (view.page - 1) * PAGE,
        *summing.currencies,
    )
    levels = {level: rows[0][level] for level in LEVEL_NAMES}
    totals = Totals(rows[0]["count"], levels, summing.sums(rows[0]))
    return [case for case in rows if case["id"]], totals


def page_of_case(database: Database, view: QueueView, feeds: list[str], case: int) -> int:
    """Return the page of a view on which a case stands, or would stand."""
    (where, values), keys = view.where(database, feeds), view.sort_keys
    before, count = database.row(
        f"select total(({keys}) > (select {keys} from cases where id = ? and {IN_FEEDS})),"
        f" count(*) from cases where {where}",
        *(case, feeds, *values),
    )
    return int(min(before, max(count - 1, 0))) // PAGE + 1


def neighbour(
    database: Database,
    view: QueueView,
    feeds: list[str],
    case: int,
    *,
    back: bool = False,
    tier: int | None = None,
    stake: float | None = None,
) -> int | None:
    """Return the id of the case that follows this one in a view, or with `back` precedes it.

    Args:
        tier, stake: Where to take the case to stand, if not where it does.
    """
    where, values = view.where(database, feeds)
    keys, beyond, order = view.sort_keys, "<", view.order()
    if back:
        beyond, order = ">", view.order("asc")
    place = (
        "select coalesce(?, tier) as tier, coalesce(?, stake) as stake,"
        f" confirmed, too_low, put_right, score, id from cases where {IN_FEEDS}"
    )
    return database.value(
        f"select id from cases where {where} and id != ?"
        f" and ({keys}) {beyond} (select {keys} from ({place}) where id = ?)"
        f" order by {order} limit 1",
        *values,
        *(case, tier, stake, feeds, case),
    )


def filter_choices(database: Database, feeds: list[str]) -> dict[str, list[str]]:
    """Return the `checks`, the `columns` and the `assignees` that a view of the feeds can name."""
    check_lists = database.distinct("cases", "checks", feeds)
    checks = {check for listed in check_lists for check in listed.split(",")}
    return {
        "checks": sorted(checks - {"", SAMPLE}),
        "columns": database.distinct("cells", "name", feeds),
        "assignees": database.distinct("cases", "assignee", feeds),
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


def _columns_of(database: Database, feeds: list[str]) -> dict[str, Column]:
    """Return the columns of the feeds' recent runs by name, each as the newest of them read it."""
    listed = database.column(
        f"select json_extract(about, '$.columns') from runs where feed {AMONG}"
        f" order by name desc limit {_RECENT_RUNS}",
        feeds,
    )
    columns = [column for text in dict.fromkeys(listed) for column in json.loads(text or "[]")]
    return {column["name"]: Column.model_validate(column) for column in reversed(columns)}
