"""The feed check: comparing a batch with the reference as a whole."""

from collections.abc import Mapping

import pandas as pd
from pydantic import BaseModel

from micad.monitoring.calendar import records_of_like_days
from micad.monitoring.drift import measure_drift
from micad.monitoring.feed_columns import pair_columns
from micad.monitoring.feed_periods import moves_on
from micad.monitoring.feed_rules import find_incident
from micad.schemas.feed import Drift, Incident

MIN_ROWS = 100  # a smaller batch varies too much by chance to raise an incident on a column

_ROW_COUNT_FACTOR = 3  # a batch this many times smaller or larger than usual is an incident
_UNREADABLE_SHARE = 0.2  # as is a column with this share of cells that cannot be read
_MAX_TREND_STEP = 1.3  # the largest factor by which a trend moves a median between two batches


class FeedCheck(BaseModel):
    """The result of the feed check.

    Attributes:
        incidents: What is broken in the batch, with at most one incident for each column.
        drift: How each variable has changed.
    """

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
    """Return a batch's incidents and drift, in the variables that it shares with the reference.

    Args:
        reference: A sample of the reference in the order of its rows, since that order shows which
            columns move on with time.
        batch: A sample of the batch.
        rows: The number of records in the whole batch.
        usual_rows: The usual number for such a day, if it is known.
        strays: The number of unreadable cells in each column of the whole batch.
        last: The check of the batch before, if there was one.
    """
    check = _compare_columns(reference, batch, rows)
    incidents = _confirm_on_like_days(check.incidents, reference, batch, rows)
    if last:
        trending = _trending_numbers(last, check.drift)
        incidents = [
            incident
            for incident in incidents
            if not (incident.kind == "unit" and incident.column in trending)
        ]
    for name, count in (strays or {}).items():
        if rows >= MIN_ROWS and count >= _UNREADABLE_SHARE * rows:
            incidents = _with_unreadable(incidents, name, share=count / rows)
    if usual_rows and (row_count_incident := _row_count_incident(rows, usual_rows)):
        incidents.append(row_count_incident)
    return FeedCheck(incidents=incidents, drift=check.drift)


def _compare_columns(reference: pd.DataFrame, batch: pd.DataFrame, rows: int) -> FeedCheck:
    """Return each column's drift, and its incident unless the batch of `rows` is too small."""
    pairs = pair_columns(reference, batch)
    dates = [pair for pair in pairs if pair.kind == "date"]
    is_large_enough = min(rows, len(batch)) >= MIN_ROWS
    check = FeedCheck()
    for pair in pairs:
        is_moving_on = moves_on(pair, dates)
        check.drift.append(measure_drift(pair, is_moving_on))
        if is_large_enough and (incident := find_incident(pair, is_moving_on, dates)):
            check.incidents.append(incident)
    return check


def _confirm_on_like_days(
    incidents: list[Incident], reference: pd.DataFrame, batch: pd.DataFrame, rows: int
) -> list[Incident]:
    """Return the `incidents` that also hold against the reference's records of such a day.

    That concerns a batch of a weekend or a month end, where the reference has enough of those.
    """
    if not incidents:
        return []
    like_days = records_of_like_days(reference, batch)
    if len(like_days) < MIN_ROWS:
        return incidents
    confirmed = {incident.column for incident in _compare_columns(like_days, batch, rows).incidents}
    return [incident for incident in incidents if incident.column in confirmed]


def _trending_numbers(last: FeedCheck, drifts: list[Drift]) -> set[str]:
    """Return the names of the numbers whose median is near that of the last, sound batch."""
    broken = {incident.column for incident in last.incidents}
    last_medians = {
        drift.name: drift.median_now for drift in last.drift if drift.name not in broken
    }
    trending = set()
    for drift in drifts:
        last_median = last_medians.get(drift.name)
        if not (last_median and drift.median_now):
            continue
        if 1 / _MAX_TREND_STEP < drift.median_now / last_median < _MAX_TREND_STEP:
            trending.add(drift.name)
    return trending


def _with_unreadable(incidents: list[Incident], name: str, share: float) -> list[Incident]:
    """Return the incidents with one for an unreadable column, in place of any other on it.

    The new incident sets the column aside only if it replaces another.
    """
    others = [incident for incident in incidents if incident.column != name]
    column = name if len(others) < len(incidents) else None
    text = (
        f"'{name}' cannot be read in {share:.0%} of the records. Check whether its format changed."
    )
    return [*others, Incident(column=column, kind="unreadable", message=text, public=text)]


def _row_count_incident(rows: int, usual: float) -> Incident | None:
    """Return an incident if the batch has far fewer or far more records than is usual."""
    is_usual = usual / _ROW_COUNT_FACTOR < rows < usual * _ROW_COUNT_FACTOR
    if is_usual or max(rows, usual) < MIN_ROWS:
        return None
    cause = "was cut short" if rows < usual else "holds more than one delivery"
    text = (
        f"The batch has {rows:,} records, where about {usual:,.0f} are usual. "
        f"Check whether the export {cause}."
    )
    return Incident(column=None, kind="row_count", message=text, public=text)
