"""Comparing a batch with the reference as a whole. docs/feed.md gives the rules."""

from collections.abc import Mapping

import pandas as pd
from pydantic import BaseModel

from micad.monitoring.calendar import like_days
from micad.monitoring.drift import measure_drift
from micad.monitoring.feed_columns import pair_columns
from micad.monitoring.feed_periods import moves_on
from micad.monitoring.feed_rules import find_incident
from micad.schemas.feed import Drift, Incident

LEAST_ROWS = 100
_ROW_FACTOR = 3
_UNREADABLE = 0.2
_STEP = 1.3  # the most that a trend moves a median from one batch to the next


class FeedCheck(BaseModel):
    """What is broken in a batch, at most one incident a column, and how each variable moved."""

    incidents: list[Incident] = []
    drift: list[Drift] = []


def check_feed(
    reference: pd.DataFrame,
    batch: pd.DataFrame,
    *,
    rows: int,
    usual_rows: float | None,
    strays: Mapping[str, int] | None = None,
    last: FeedCheck | None = None,
) -> FeedCheck:
    """Compare samples of the reference and of a batch, in the variables that both have.

    `rows` is the batch's whole count, `usual_rows` that of such a day, `strays` counts each
    column's unreadable cells, and `last` is the check of the batch before. Keep the reference's
    sample in the order of its rows: that order shows which columns move on with time.
    """
    check = _compare(reference, batch, rows)
    if check.incidents and len(alike := like_days(reference, batch)) >= LEAST_ROWS:
        also = {each.column for each in _compare(alike, batch, rows).incidents}
        check.incidents = [each for each in check.incidents if each.column in also]
    trends = _steady(last, check) if last else set()
    check.incidents = [e for e in check.incidents if e.kind != "unit" or e.column not in trends]
    for name, count in (strays or {}).items():
        if rows >= LEAST_ROWS and count >= _UNREADABLE * rows:
            column = next((e.column for e in check.incidents if e.column == name), None)
            text = (
                f"'{name}' cannot be read in {count / rows:.0%} of the records. Check whether its "
                "format changed."
            )
            check.incidents = [each for each in check.incidents if each.column != name]
            check.incidents += [
                Incident(column=column, kind="unreadable", message=text, public=text)
            ]
    usual = usual_rows or rows
    if max(rows, usual) >= LEAST_ROWS and not usual / _ROW_FACTOR < rows < usual * _ROW_FACTOR:
        cause = "was cut short" if rows < usual else "holds more than one delivery"
        text = (
            f"The batch has {rows:,} records, where about {usual:,.0f} are usual. "
            f"Check whether the export {cause}."
        )
        check.incidents.append(Incident(column=None, kind="row_count", message=text, public=text))
    return check


def _compare(reference: pd.DataFrame, batch: pd.DataFrame, rows: int) -> FeedCheck:
    pairs = pair_columns(reference, batch)
    dates = [pair for pair in pairs if pair.kind == "date"]
    check = FeedCheck()
    for pair in pairs:
        period = moves_on(pair, dates)
        check.drift.append(measure_drift(pair, period))
        if min(rows, len(batch)) >= LEAST_ROWS and (found := find_incident(pair, period, dates)):
            check.incidents.append(found)
    return check


def _steady(last: FeedCheck, check: FeedCheck) -> set[str]:
    """The numbers that are near where they were in the last batch, and were sound there."""
    broken = {each.column for each in last.incidents}
    before = {each.name: each.median_now for each in last.drift if each.name not in broken}
    ratios = {
        e.name: (e.median_now or 0) / then for e in check.drift if (then := before.get(e.name))
    }
    return {name for name, ratio in ratios.items() if 1 / _STEP < ratio < _STEP}
