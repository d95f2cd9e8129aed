"""Comparing a batch with the reference as a whole. docs/feed.md gives the rules."""

import pandas as pd
from pydantic import BaseModel

from micad.monitoring.drift import Drift, measure_drift
from micad.monitoring.feed_columns import pair_columns
from micad.monitoring.feed_periods import moves_on
from micad.monitoring.feed_rules import Incident, find_incident

__all__ = ["LEAST_ROWS", "Drift", "FeedCheck", "Incident", "check_feed"]

LEAST_ROWS = 100
_ROW_FACTOR = 3


class FeedCheck(BaseModel):
    """What is broken in a batch, at most one incident a column, and how each variable moved."""

    incidents: list[Incident] = []
    drift: list[Drift] = []


def check_feed(
    reference: pd.DataFrame, batch: pd.DataFrame, *, rows: int, usual_rows: float | None
) -> FeedCheck:
    """Compare samples of the reference and of a batch, in the variables that both have.

    `rows` is the batch's whole count, and `usual_rows` that of recent batches. Keep the reference's
    sample in the order of its rows: that order shows which columns move on with time.
    """
    pairs = pair_columns(reference, batch)
    dates = [pair for pair in pairs if pair.kind == "date"]
    check = FeedCheck()
    for pair in pairs:
        period = moves_on(pair, dates)
        check.drift.append(measure_drift(pair, period))
        if min(rows, len(batch)) >= LEAST_ROWS and (found := find_incident(pair, period, dates)):
            check.incidents.append(found)
    usual = usual_rows or rows
    if max(rows, usual) >= LEAST_ROWS and not usual / _ROW_FACTOR < rows < usual * _ROW_FACTOR:
        cause = "was cut short" if rows < usual else "holds more than one delivery"
        text = (
            f"The batch has {rows:,} records, where about {usual:,.0f} are usual. "
            f"Check whether the export {cause}."
        )
        check.incidents.append(Incident(column=None, kind="row_count", message=text, public=text))
    return check
