"""How the cases and the feed have gone, by the data's own period."""

import json
from collections import Counter, defaultdict
from datetime import date, timedelta
from functools import cache
from typing import Literal

from fastapi import APIRouter, Response

from micad.app.site import Visiting
from micad.feedback.misses import misses
from micad.report.charts import stacked_chart
from micad.store.cases import SAMPLE

_MOST_PERIODS = 36
_MOST_INCIDENTS = 10
_TALLIES = """select day, kind, status, count(*), total(confirmed) from cases where size > 0
    group by day, kind, status"""
# The runs that count, each with its random records `checked`, and those `found` wrong.
_RUNS = f"""select day, name, title, unflagged, incidents, checked, found from runs left join (
        select run as name, count(*) as checked, sum(verdict = 'anomaly') as found
        from cases cross join records on case_id = cases.id
            cross join sightings on record = records.id
        where cases.kind = '{SAMPLE}' and status in ('confirmed', 'dismissed') group by run
    ) using (name) where not superseded order by day desc, name desc"""

router = APIRouter()


@router.get("/trends")
def trends_page(visit: Visiting, by: Literal["day", "week", "month"] | None = None) -> Response:
    with visit.database() as database:
        tallies, runs = database.rows(_TALLIES), database.rows(_RUNS)
    days = {each["day"] for each in (*tallies, *runs)}
    unit = by or next((p for p in ("day", "week") if len(_span(days, p)) <= _MOST_PERIODS), "month")
    periods: dict[str, Counter[str]] = defaultdict(Counter)
    checks: dict[str, Counter[str]] = defaultdict(Counter)
    for day, check, status, cases, money in (each for each in tallies if each["kind"] != SAMPLE):
        for counts in (periods[_period(day, unit)], checks[check]):
            counts["open" if status == "follow up" else status] += cases
            counts["raised"] += cases
            counts["money"] += money
    for run in runs:
        counts = periods[_period(run["day"], unit)]
        counts.update(runs=1, broken=run["incidents"] != "[]")
        if run["checked"]:
            counts.update({key: run[key] for key in ("checked", "found", "unflagged")}, sampled=1)
    whole, shown = sum(periods.values(), Counter[str]()), _span(days, unit)[-_MOST_PERIODS:]

    def layer(*names: str) -> list[float]:
        return [sum(periods[each][name] for name in names) for each in shown]

    layers = {
        "marked: confirmed": layer("confirmed"),
        "point: open": layer("open"),
        "less: dismissed or excepted": layer("dismissed", "excepted"),
    }
    incidents = [(run, text) for run in runs for text in json.loads(run["incidents"])]
    return visit.page(
        "trends",
        by=unit,
        whole=whole,
        periods=[(each, periods[each]) for each in reversed(shown)],
        checks=sorted(checks.items(), key=lambda each: -each[1]["raised"]),
        cases=shown and stacked_chart("Cases", shown, layers),
        money=whole["money"]
        and stacked_chart("Money", shown, {"marked: confirmed": layer("money")}),
        missed=lambda counts: misses(counts["found"], counts["checked"], counts["unflagged"]),
        incidents=incidents[:_MOST_INCIDENTS],
    )


def _span(days: set[str], by: str) -> list[str]:
    """The periods from the first day's to the last day's, empty ones too; or the last few."""
    if not days:
        return []
    first, last = (date.fromisoformat(each(days)).toordinal() for each in (min, max))
    every = range(max(first, last - 31 * (_MOST_PERIODS + 1)), last + 1)
    return list(dict.fromkeys(_period(str(date.fromordinal(day)), by) for day in every))


@cache
def _period(day: str, by: str) -> str:
    """A week is named for its Monday."""
    if by == "week":
        return str((given := date.fromisoformat(day)) - timedelta(given.weekday()))
    return day[:7] if by == "month" else day
