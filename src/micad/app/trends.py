"""How the cases and the feed have gone, by the data's own period."""

import json
from collections import Counter, defaultdict
from datetime import date, timedelta
from functools import cache
from typing import Literal, get_args

from fastapi import APIRouter, Response

from micad.app.site import Visiting
from micad.feedback.misses import Misses, misses
from micad.report.charts import stacked_chart
from micad.store import queue
from micad.store.cases import SAMPLE

_MOST_PERIODS = 36
_MOST_INCIDENTS = 10

Period = Literal["day", "week", "month"]
_PERIODS: tuple[Period, ...] = get_args(Period)

router = APIRouter()


@router.get("/trends")
def trends_page(visit: Visiting, by: Period | None = None) -> Response:
    with visit.database() as database:
        tallies, runs = queue.tallies(database), queue.samples(database)
    days = {each["day"] for each in (*tallies, *runs)}
    by = by or next((p for p in _PERIODS[:2] if len(_span(days, p)) <= _MOST_PERIODS), "month")
    whole: Counter[str] = Counter()
    periods, checks = (
        defaultdict[str, Counter[str]](Counter),
        defaultdict[str, Counter[str]](Counter),
    )
    for day, check, status, cases, money in tallies:
        if check != SAMPLE:
            for counts in (whole, periods[_period(day, by)], checks[check]):
                counts["open" if status == "follow up" else status] += cases
                counts["raised"] += cases
                counts["money"] += money
    for run in runs:
        sampled = {name: int(run[name]) for name in ("checked", "found", "unflagged")} | {
            "sampled": 1
        }
        for counts in (whole, periods[_period(run["day"], by)]):
            counts.update(
                sampled if run["checked"] else {}, runs=1, broken=run["incidents"] != "[]"
            )
    shown = _span(days, by)[-_MOST_PERIODS:]

    def layer(*names: str) -> list[float]:
        return [sum(periods[each][name] for name in names) for each in shown]

    cases = {
        "marked: confirmed": layer("confirmed"),
        "point: open": layer("open"),
        "less: dismissed or excepted": layer("dismissed", "excepted"),
    }
    money = {"marked: confirmed": layer("money")}
    incidents = [(run, text) for run in reversed(runs) for text in json.loads(run["incidents"])]
    return visit.page(
        "trends",
        by=by,
        whole=whole,
        periods=[(each, periods[each]) for each in reversed(shown)],
        checks=sorted(checks.items(), key=lambda each: -each[1]["raised"]),
        cases=shown and stacked_chart("Cases", shown, cases),
        money=whole["money"] and stacked_chart("Money", shown, money),
        missed=_missed,
        incidents=incidents[:_MOST_INCIDENTS],
    )


def _span(days: set[str], by: Period) -> list[str]:
    """The periods from the first day's to the last day's, empty ones too; or the last few."""
    if not days:
        return []
    first, last = (date.fromisoformat(each(days)).toordinal() for each in (min, max))
    every = range(max(first, last - 31 * (_MOST_PERIODS + 1)), last + 1)
    return list(dict.fromkeys(_period(str(date.fromordinal(day)), by) for day in every))


@cache
def _period(day: str, by: Period) -> str:
    """A week is named for its Monday."""
    if by == "week":
        return str((given := date.fromisoformat(day)) - timedelta(given.weekday()))
    return day[:7] if by == "month" else day


def _missed(counts: Counter[str]) -> Misses:
    return misses(counts["found"], counts["checked"], counts["unflagged"])
