"""How the cases and the feeds have gone, by the data's own period.

Each figure is counted under the condition of the queue's view to which it links.
"""

import calendar
import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache
from sqlite3 import Row
from typing import Literal, NamedTuple

from fastapi import APIRouter, Response

from micad.app.site import Visiting
from micad.feedback.misses import Misses, estimate_misses
from micad.report.charts import Layer, stacked_chart
from micad.store.cases import RUN_COUNTS, SAMPLE
from micad.store.database import AMONG
from micad.store.queue import IN_FEEDS, STATUS_CONDITIONS

Unit = Literal["day", "week", "month"]

_MOST_PERIODS = 36  # that a chart has room for
_MOST_INCIDENTS = 10
_STATUSES = ("all", "open", "confirmed", "mended", "dismissed", "excepted")
_MONEY = ("stake", "confirmed", "too_low", "put_right")
# The inner query adds up the cases that are alike, and the outer says to which lists they belong.
_CASES = f"""select day, kind, currency, count, iif({STATUS_CONDITIONS["open"]}, stake, 0) as stake,
        confirmed, too_low, put_right,
        {", ".join(f"({STATUS_CONDITIONS[name]}) as is_{name}" for name in _STATUSES)}
    from (
        select day, kind, currency, status, size, count(*) as count,
            {", ".join(f"total({name}) as {name}" for name in _MONEY)}
        from cases where size > 0 and {IN_FEEDS} group by day, kind, currency, status
    ) cases"""
# The runs that count, each with its random records `checked`, and those `found` wrong.
_RUNS = f"""select day, name, title, unflagged, incidents, checked, found from runs left join (
        select run as name, count(*) as checked, sum(verdict = 'anomaly') as found
        from cases cross join records on case_id = cases.id
            cross join sightings on record = records.id
        where cases.kind = '{SAMPLE}' and status in ('confirmed', 'dismissed') group by run
    ) using (name) where {RUN_COUNTS} and feed {AMONG} order by day desc, name desc"""

router = APIRouter()


class Period(NamedTuple):
    """A day, week or month. A week is named for its Monday."""

    name: str
    first_day: str
    last_day: str


@dataclass
class Tally:
    """The figures of a period, of a check, or of all.

    Attributes:
        counts: Those of cases by status, and those on runs and their random records.
        money: For each of _MONEY, the sums by currency.
    """

    counts: Counter[str] = field(default_factory=Counter)
    money: dict[str, dict[str, float]] = field(
        default_factory=lambda: {name: defaultdict(float) for name in _MONEY}
    )

    def add_cases(self, cases: Row) -> None:
        """Add a row of _CASES."""
        for status in _STATUSES:
            self.counts[status] += cases["count"] * cases[f"is_{status}"]
        for name in _MONEY:
            self.money[name][cases["currency"]] += cases[name]

    def add_run(self, run: Row) -> None:
        """Add a row of _RUNS."""
        self.counts.update(runs=1, broken=run["incidents"] != "[]")
        if run["checked"]:
            sampled = {key: run[key] for key in ("checked", "found", "unflagged")}
            self.counts.update(sampled, sampled=1)

    def missed(self) -> Misses:
        """Return the estimate of the faults that were missed, and its bounds."""
        counts = self.counts
        return estimate_misses(counts["found"], counts["checked"], counts["unflagged"])


@router.get("/trends")
def trends_page(visit: Visiting, feed: str = "", by: Unit | None = None) -> Response:
    """Show the counts and the money of the user's feeds, or of one `feed`, by period and check."""
    feeds = visit.chosen_feeds(feed)
    with visit.database() as database:
        cases, runs = database.rows(_CASES, feeds), database.rows(_RUNS, feeds)
    days = {row["day"] for row in (*cases, *runs)}
    unit = by or _finest_unit_that_fits(days)
    whole = Tally()
    periods: dict[Period, Tally] = defaultdict(Tally)
    checks: dict[str, Tally] = defaultdict(Tally)
    for row in cases:
        for tally in (whole, periods[_period_of(row["day"], unit)], checks[row["kind"]]):
            tally.add_cases(row)
    for run in runs:
        for tally in (whole, periods[_period_of(run["day"], unit)]):
            tally.add_run(run)
    checks.pop(SAMPLE, None)

    listed = sorted(periods.items(), key=lambda item: item[0], reverse=True)
    drawn = _periods_spanning(days, unit)[-_MOST_PERIODS:]
    names, tallies = [period.name for period in drawn], [periods[period] for period in drawn]

    def counts(*statuses: str) -> list[float]:
        return [sum(tally.counts[status] for status in statuses) for tally in tallies]

    case_layers = [
        Layer("confirmed", "marked", counts("confirmed")),
        Layer("mended", "mended", counts("mended")),
        Layer("open", "point", counts("open")),
        Layer("dismissed or excepted", "less", counts("dismissed", "excepted")),
    ]
    money_charts = []
    for currency in (name for name, total in whole.money["confirmed"].items() if total):
        layer = Layer("confirmed", "marked", [t.money["confirmed"][currency] for t in tallies])
        money_charts.append(stacked_chart(currency or "Money", names, [layer]))
    incidents = [(run, text) for run in runs for text in json.loads(run["incidents"])]
    return visit.page(
        "trends",
        feed=feed,
        by=unit,
        whole=whole,
        periods=listed,
        drawn_from=drawn[0].name if drawn and drawn[0] > listed[-1][0] else None,
        checks=sorted(checks.items(), key=lambda check: -check[1].counts["all"]),
        cases=stacked_chart("Cases", names, case_layers) if drawn else None,
        money_charts=money_charts,
        incidents=incidents[:_MOST_INCIDENTS],
        more_incidents=max(len(incidents) - _MOST_INCIDENTS, 0),
    )


def _finest_unit_that_fits(days: set[str]) -> Unit:
    """Return the shortest period of which one chart can show all from the first day to the last."""
    if len(_periods_spanning(days, "day")) <= _MOST_PERIODS:
        return "day"
    return "week" if len(_periods_spanning(days, "week")) <= _MOST_PERIODS else "month"


def _periods_spanning(days: set[str], unit: Unit) -> list[Period]:
    """Return the periods from the first day's to the last day's, back to what a chart can show."""
    if not days:
        return []
    first = date.fromisoformat(min(days)).toordinal()
    last = date.fromisoformat(max(days)).toordinal()
    ordinals = range(max(first, last - 31 * (_MOST_PERIODS + 1)), last + 1)
    return list(dict.fromkeys(_period_of(str(date.fromordinal(day)), unit) for day in ordinals))


@cache
def _period_of(day: str, unit: Unit) -> Period:
    """Return the period in which a day lies."""
    moment = date.fromisoformat(day)
    if unit == "week":
        monday = moment - timedelta(moment.weekday())
        sunday = min(monday, date.max - timedelta(6)) + timedelta(6)
        return Period(str(monday), str(monday), str(sunday))
    if unit == "month":
        month, (_, length) = day[:7], calendar.monthrange(moment.year, moment.month)
        return Period(month, f"{month}-01", f"{month}-{length}")
    return Period(day, day, day)
