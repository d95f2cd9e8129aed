"""How the cases and the feeds have gone, by the data's own period."""

import json
from collections import Counter, defaultdict
from datetime import date, timedelta
from functools import cache
from sqlite3 import Row
from typing import Literal

from fastapi import APIRouter, Response

from micad.app.site import Visiting
from micad.feedback.misses import estimate_misses
from micad.report.charts import Layer, stacked_chart
from micad.store.cases import RUN_COUNTS, SAMPLE
from micad.store.database import AMONG
from micad.store.queue import IN_FEEDS

Unit = Literal["day", "week", "month"]
Tallies = dict[str, Counter[str]]  # counts by their name, for each period or check

_MOST_PERIODS = 36  # that a chart has room for
_MOST_INCIDENTS = 10
_CASES = f"""select day, kind, status, count(*) as cases, total(confirmed) as money,
    total(put_right) as put_right from cases
    where size > 0 and {IN_FEEDS} group by day, kind, status"""
# The runs that count, each with its random records `checked`, and those `found` wrong.
_RUNS = f"""select day, name, title, unflagged, incidents, checked, found from runs left join (
        select run as name, count(*) as checked, sum(verdict = 'anomaly') as found
        from cases cross join records on case_id = cases.id
            cross join sightings on record = records.id
        where cases.kind = '{SAMPLE}' and status in ('confirmed', 'dismissed') group by run
    ) using (name) where {RUN_COUNTS} and feed {AMONG} order by day desc, name desc"""

router = APIRouter()


@router.get("/trends")
def trends_page(visit: Visiting, feed: str = "", by: Unit | None = None) -> Response:
    """Show the counts and the money of the user's feeds, or of one `feed`, by period and check."""
    feeds = visit.chosen_feeds(feed)
    with visit.database() as database:
        cases, runs = database.rows(_CASES, feeds), database.rows(_RUNS, feeds)
    days = {row["day"] for row in (*cases, *runs)}
    unit = by or _finest_unit_that_fits(days)
    periods, checks = _tally(cases, runs, unit)
    whole = sum(periods.values(), Counter[str]())
    shown = _periods_spanning(days, unit)[-_MOST_PERIODS:]

    def by_period(*names: str) -> list[float]:
        return [sum(periods[period][name] for name in names) for period in shown]

    case_layers = [
        Layer("confirmed", "marked", by_period("confirmed")),
        Layer("mended", "mended", by_period("mended")),
        Layer("open", "point", by_period("open")),
        Layer("dismissed or excepted", "less", by_period("dismissed", "excepted")),
    ]
    money_layers = [Layer("confirmed", "marked", by_period("money"))]
    incidents = [(run, text) for run in runs for text in json.loads(run["incidents"])]
    return visit.page(
        "trends",
        feed=feed,
        by=unit,
        whole=whole,
        periods=[(period, periods[period]) for period in reversed(shown)],
        checks=sorted(checks.items(), key=lambda check: -check[1]["raised"]),
        cases=stacked_chart("Cases", shown, case_layers) if shown else None,
        money=stacked_chart("Money", shown, money_layers) if whole["money"] else None,
        missed=lambda counts: estimate_misses(
            counts["found"], counts["checked"], counts["unflagged"]
        ),
        incidents=incidents[:_MOST_INCIDENTS],
    )


def _tally(cases: list[Row], runs: list[Row], unit: Unit) -> tuple[Tallies, Tallies]:
    """Return the counts of cases and runs by period, and the counts of cases by check."""
    periods: Tallies = defaultdict(Counter)
    checks: Tallies = defaultdict(Counter)
    for day, check, status, count, money, put_right in cases:
        if check != SAMPLE:
            for counts in (periods[_period_of(day, unit)], checks[check]):
                counts["open" if status == "follow up" else status] += count
                counts["raised"] += count
                counts["money"] += money
                counts["put right"] += put_right
    for run in runs:
        counts = periods[_period_of(run["day"], unit)]
        counts.update(runs=1, broken=run["incidents"] != "[]")
        if run["checked"]:
            counts.update({key: run[key] for key in ("checked", "found", "unflagged")}, sampled=1)
    return periods, checks


def _finest_unit_that_fits(days: set[str]) -> Unit:
    """Return the shortest period of which one chart can show all from the first day to the last."""
    if len(_periods_spanning(days, "day")) <= _MOST_PERIODS:
        return "day"
    return "week" if len(_periods_spanning(days, "week")) <= _MOST_PERIODS else "month"


def _periods_spanning(days: set[str], unit: Unit) -> list[str]:
    """Return the periods from the first day's to the last day's, back to what a chart can show."""
    if not days:
        return []
    first = date.fromisoformat(min(days)).toordinal()
    last = date.fromisoformat(max(days)).toordinal()
    ordinals = range(max(first, last - 31 * (_MOST_PERIODS + 1)), last + 1)
    return list(dict.fromkeys(_period_of(str(date.fromordinal(day)), unit) for day in ordinals))


@cache
def _period_of(day: str, unit: Unit) -> str:
    """Return the name of the period in which a day lies. A week is named for its Monday."""
    if unit == "week":
        moment = date.fromisoformat(day)
        return str(moment - timedelta(moment.weekday()))
    return day[:7] if unit == "month" else day
