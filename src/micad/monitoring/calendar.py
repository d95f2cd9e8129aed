"""A feed's habits: how many records a day brings, and when the next batch is due."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

_FEWEST_BATCHES = 3
_RECENT = 14  # batches, that set the level
_FEWEST_ARRIVALS = 5
_LOOK_BACK = 100  # batches or arrivals: three month ends of a daily feed
_GRACE_SECONDS = 1800
# Until the feed has shown a kind of day: how far below and above the level it may lie.
_UNSEEN = {0: (1, 3), 5: (1 / 30, 1), 6: (1 / 30, 1)}  # Monday may bring the weekend's
_UNSEEN_MONTH_END = 5


class Usual(NamedTuple):
    """The range in which the usual number of records lies."""

    low: float
    high: float


def is_month_end(days: pd.DatetimeIndex) -> np.ndarray:
    """From a month's last working day to the next one's first, when that day's file may come."""
    days = days.normalize()
    return np.asarray((days - pd.offsets.BDay()).month != (days + pd.offsets.BDay()).month)


def like_days(reference: pd.DataFrame, batch: pd.DataFrame) -> pd.DataFrame:
    """Return the reference's records of weekends or month ends, if the batch is of such a day."""
    for name in batch.select_dtypes("datetime").columns.intersection(reference.columns):
        before, now = pd.DatetimeIndex(reference[name]), pd.DatetimeIndex(batch[name])
        for kind in (lambda days: np.asarray(days.day_of_week >= 5), is_month_end):
            if (kind(now) & now.notna()).mean() > 0.9:
                return reference[kind(before) & before.notna()]
    return reference[:0]


def usual_rows(earlier: Sequence[tuple[date, int]], day: date) -> Usual | None:
    """Fit log(rows) = trend * day + weekday's effect + month end's effect, by medians."""
    if len(earlier) < _FEWEST_BATCHES:
        return None
    known, counts = zip(*earlier[-_LOOK_BACK:], strict=True)
    days, logs = pd.DatetimeIndex([*known, day]), np.log(np.maximum(counts, 1))
    ago, weekday = np.asarray((days - days[-1]).days)[:-1], np.asarray(days.day_of_week)[:-1]
    *ends, at_end = is_month_end(days)
    plain = ~np.array(ends) if not all(ends) else np.ones(len(logs), bool)
    # Sen's seasonal slope: the median over pairs of the same weekday, or of working days.
    apart, recent = ago[:, None] - ago, plain & (np.arange(len(logs)) >= len(logs) - 2 * _RECENT)
    pairs = (apart > 0) & recent & recent[:, None]
    alike = pairs & (apart % 7 == 0)
    if alike.sum() < _FEWEST_BATCHES:
        alike = pairs & (weekday < 5) & (weekday < 5)[:, None]
    slopes = (logs[:, None] - logs)[alike] / apart[alike]
    steady = len(slopes) >= _FEWEST_BATCHES and abs(np.sign(slopes).mean()) > 0.6
    # A trend is not drawn further ahead than it was seen.
    rest = logs - (np.median(slopes) if steady else 0) * (ago - min(ago.max() + np.ptp(ago), 0))

    def level(peers: np.ndarray, last: int) -> float:
        return float(np.median(rest[plain & peers if (plain & peers).any() else plain][-last:]))

    today, ends_a_month = day.weekday(), np.array(ends)
    levels = [level(weekday == today, _FEWEST_BATCHES)]
    if (seen := (plain & (weekday == today)).sum()) < _FEWEST_BATCHES:  # one may have been broken
        levels.append(level((weekday >= 5) == (today >= 5), _RECENT))
    low, high = (1, 1) if seen else _UNSEEN.get(today, (1, 1))
    if at_end and not plain.all():
        peaks = [rest[k] - level(weekday == weekday[k], _RECENT) for k in np.flatnonzero(ends)]
        high *= max(np.exp(max(peaks)), 1)
    # A whole month end lies between plain days.
    if at_end and not ends_a_month.all() and np.diff(ends_a_month[np.argmin(ends) :]).sum() < 2:
        high = max(high, _UNSEEN_MONTH_END)
    return Usual(float(low * np.exp(min(levels))), float(high * np.exp(max(levels))))


def overdue_since(arrivals: Sequence[datetime], now: datetime, zone: str) -> datetime | None:
    """Return the last arrival, if the gap since is longer than those that followed its weekday."""
    local = (each.astimezone(ZoneInfo(zone)) for each in sorted(arrivals) if each <= now)
    times = list({each.date(): each for each in local}.values())[-_LOOK_BACK:]
    if len(times) < _FEWEST_ARRIVALS:
        return None
    gaps = np.diff([each.timestamp() for each in times])
    alike = gaps[[each.weekday() == times[-1].weekday() for each in times[:-1]]]
    if np.median(gaps) < timedelta(days=5).total_seconds():
        if not len(alike):  # it may be the feed's first Friday
            return None
        gaps = alike
    middle = np.median(gaps)
    spread = 3 * 1.4826 * np.median(np.abs(gaps - middle))  # three standard deviations, by the MAD
    longest = max(middle + spread, np.quantile(gaps, 0.75)) + _GRACE_SECONDS
    return times[-1] if (now - times[-1]).total_seconds() > longest else None
