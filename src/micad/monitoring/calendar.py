"""A feed's habits: how many records a day brings, and when the next batch is due."""

from calendar import MONDAY, SATURDAY, SUNDAY
from collections.abc import Container, Sequence
from datetime import date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from micad.monitoring.holidays import days_lost

_LOOK_BACK = 100  # batches or arrivals, which is three month ends of a daily feed

_MIN_BATCHES = 3  # the fewest whose median ignores one broken batch
_LEVEL_BATCHES = 14  # the recent batches that set the level of working days or of weekends
_TREND_BATCHES = 28  # the recent batches in which a trend is sought
_MIN_TREND_AGREEMENT = 0.6  # of the slopes' mean sign, which is four in five pairs agreeing
_SPECIAL_DAY_SHARE = 0.9  # a batch is of a weekend or a month end if more of its records are

_LONG_WEEKEND = timedelta(days=4)
_PEAK_DAYS = 2  # by which a weekend moves a day of the month
_MIN_PEAK, _MIN_PEAK_MONTHS = 2, 2  # times a usual day, and in so many months, for a monthly peak

_MIN_ARRIVALS = 5  # with fewer days that brought a batch, none is called late
_FREQUENT_FEED = timedelta(days=5)  # a feed with shorter gaps has habits by weekday
_LATE_DEVIATIONS = 3
_MAD_TO_DEVIATION = 1.4826  # a normal's standard deviation over its median absolute deviation
_GRACE = timedelta(minutes=30)  # so that a very punctual feed is not late by a minute


class UsualRange(NamedTuple):
    """The range in which the usual number of records lies."""

    low: float
    high: float


# Until the feed has shown such a day, its range is these multiples of the level.
_UNSEEN_WEEKDAYS: dict[int, UsualRange] = {
    MONDAY: UsualRange(1, 3),  # it may bring the weekend's records
    SATURDAY: UsualRange(1 / 30, 1),
    SUNDAY: UsualRange(1 / 30, 1),
}
_UNSEEN_MONTH_END = 5  # the most that it may rise at a month end, until one has passed


def is_weekend(days: pd.DatetimeIndex) -> np.ndarray:
    """Return True for each Saturday and Sunday."""
    return np.asarray(days.day_of_week >= SATURDAY)


def is_month_end(days: pd.DatetimeIndex) -> np.ndarray:
    """Return True for each day from a month's last working day to the next month's first.

    The first counts because the last day's file may come then.
    """
    days = days.normalize()
    return np.asarray((days - pd.offsets.BDay()).month != (days + pd.offsets.BDay()).month)


def records_of_like_days(reference: pd.DataFrame, batch: pd.DataFrame) -> pd.DataFrame:
    """Return the reference's records of weekends or month ends, if the batch is of such a day.

    For a batch of an ordinary day, the result has no records.
    """
    for name in batch.select_dtypes("datetime").columns.intersection(reference.columns):
        before = pd.DatetimeIndex(reference[name])
        now = pd.DatetimeIndex(batch[name])
        for is_special in (is_weekend, is_month_end):
            if (is_special(now) & now.notna()).mean() > _SPECIAL_DAY_SHARE:
                return reference[is_special(before) & before.notna()]
    return reference[:0]


def usual_rows(
    earlier: Sequence[tuple[date, int]], day: date, holidays: Container[date] = ()
) -> UsualRange | None:
    """Return the range of the usual number of records on `day`; None with too few batches.

    The model is log(rows) = trend x day + the weekday's effect + the month end's effect, fitted by
    medians. The result is a range because an effect may not have been seen yet.

    Args:
        earlier: The day and the number of records of each earlier batch, oldest first.
        day: The day of the new batch.
        holidays: These set no habit. One may be quiet, and the next working day may make up for it.
    """
    earlier = [batch for batch in earlier if batch[0] not in holidays]
    if len(earlier) < _MIN_BATCHES:
        return None
    history = _BatchHistory(earlier[-_LOOK_BACK:], day)
    is_same_weekday = history.weekdays == day.weekday()
    times_seen = (history.is_ordinary & is_same_weekday).sum()

    log_levels = [history.log_level(is_same_weekday, _MIN_BATCHES)]
    if times_seen < _MIN_BATCHES:  # one of so few may have been broken, so like days count too
        is_like_day = history.is_weekend == (day.weekday() >= SATURDAY)
        log_levels.append(history.log_level(is_like_day, _LEVEL_BATCHES))

    low_factor, high_factor = 1.0, 1.0
    if not times_seen and day.weekday() in _UNSEEN_WEEKDAYS:
        low_factor, high_factor = _UNSEEN_WEEKDAYS[day.weekday()]
    # The batch of a holiday may come on the day after it.
    if day in holidays or day - timedelta(days=1) in holidays:
        low_factor = min(low_factor, _UNSEEN_WEEKDAYS[SUNDAY].low)
    high_factor *= 1 + days_lost(holidays, day - _LONG_WEEKEND, day - timedelta(days=1))
    # If every earlier batch was of a month end, the level is that of month ends already.
    if is_month_end(pd.DatetimeIndex([day]))[0] and not history.is_month_end.all():
        high_factor *= history.month_end_rise()
        if not history.has_whole_month_end():
            high_factor = max(high_factor, _UNSEEN_MONTH_END)
    return UsualRange(
        low=float(low_factor * np.exp(min(log_levels))),
        high=float(high_factor * np.exp(max(log_levels))),
    )


def monthly_peak(counts: pd.Series, day: date) -> float:
    """Return how many times the usual records come about this day of most months, or else 1.

    Args:
        counts: The number of records on each day that had any, under a DatetimeIndex.
    """
    peaks = []
    for months in range(1, 13):
        distances = np.abs((counts.index - (pd.Timestamp(day) - pd.DateOffset(months=months))).days)
        if (distances <= _PEAK_DAYS).any():
            peaks.append(counts[distances <= _PEAK_DAYS].max())
    if len(peaks) < _MIN_PEAK_MONTHS:
        return 1.0
    # The lower median, so that one double delivery in two months makes no habit.
    rise = np.quantile(peaks, 0.5, method="lower") / counts.median()
    return float(rise) if rise >= _MIN_PEAK else 1.0


class _BatchHistory:
    """The sizes of earlier batches, carried forward to one day by their trend.

    Attributes:
        weekdays: The weekday of each batch, from 0 for Monday.
        is_weekend: True for each batch of a weekend.
        is_month_end: True for each batch of a month end.
        is_ordinary: True for the other batches, or for all if every one is of a month end.
        log_rows: The log of each batch's number of records, had it come on that day.
    """

    def __init__(self, batches: Sequence[tuple[date, int]], day: date) -> None:
        """`batches` has each one's day and number of records, oldest first."""
        batch_days, counts = zip(*batches, strict=True)
        days = pd.DatetimeIndex(batch_days)
        self.weekdays = np.asarray(days.day_of_week)
        self.is_weekend = is_weekend(days)
        self.is_month_end = is_month_end(days)
        self.is_ordinary = ~self.is_month_end | self.is_month_end.all()

        offsets = np.asarray((days - pd.Timestamp(day)).days)  # negative for the past
        log_rows = np.log(np.maximum(counts, 1))
        # A trend is not drawn further ahead than it was seen.
        horizon = min(offsets.max() + np.ptp(offsets), 0)
        self.log_rows = log_rows - self._daily_trend(offsets, log_rows) * (offsets - horizon)

    def log_level(self, is_peer: np.ndarray, last: int) -> float:
        """Return the median log size of the `last` so many ordinary batches among the peers.

        If no peer is ordinary, all ordinary batches stand in.
        """
        is_chosen = self.is_ordinary & is_peer
        if not is_chosen.any():
            is_chosen = self.is_ordinary
        return float(np.median(self.log_rows[is_chosen][-last:]))

    def month_end_rise(self) -> float:
        """Return the largest factor, at least 1, by which a month end exceeded its weekday."""
        log_rises = [
            self.log_rows[batch]
            - self.log_level(self.weekdays == self.weekdays[batch], _LEVEL_BATCHES)
            for batch in np.flatnonzero(self.is_month_end)
        ]
        return max(np.exp(max(log_rises, default=0)), 1)

    def has_whole_month_end(self) -> bool:
        """Return True if some month end has ordinary batches both before and after it."""
        from_first_ordinary = self.is_month_end[np.argmin(self.is_month_end) :]
        changes = np.count_nonzero(np.diff(from_first_ordinary))
        return bool(changes >= 2)

    def _daily_trend(self, offsets: np.ndarray, log_rows: np.ndarray) -> float:
        """Return the daily growth of `log_rows`, or 0 unless the recent batches agree on its sign.

        It is Sen's seasonal slope: the median slope over pairs of batches of the same weekday or,
        where those are few, of working days. `offsets` has each batch's day as a number.
        """
        is_recent = np.arange(len(log_rows)) >= len(log_rows) - _TREND_BATCHES
        is_used = self.is_ordinary & is_recent
        days_apart = offsets[:, None] - offsets
        is_pair = (days_apart > 0) & is_used & is_used[:, None]
        is_comparable = is_pair & (days_apart % 7 == 0)
        if is_comparable.sum() < _MIN_BATCHES:
            is_comparable = is_pair & ~self.is_weekend & ~self.is_weekend[:, None]
        slopes = (log_rows[:, None] - log_rows)[is_comparable] / days_apart[is_comparable]
        if len(slopes) >= _MIN_BATCHES and abs(np.sign(slopes).mean()) > _MIN_TREND_AGREEMENT:
            return float(np.median(slopes))
        return 0.0


def overdue_since(
    arrivals: Sequence[datetime], now: datetime, zone: str, holidays: Container[date] = ()
) -> datetime | None:
    """Return the time of the last arrival if the next batch is overdue, and else None.

    It is overdue if the wait has been clearly longer than the earlier gaps between arrivals.

    Args:
        arrivals: When each batch came. Only the last of each day counts.
        now: The present time.
        zone: The name of the time zone in which days and weekdays are counted.
        holidays: The days on which no batch need come.
    """
    local_times = [time.astimezone(ZoneInfo(zone)) for time in sorted(arrivals) if time <= now]
    last_of_day = {time.date(): time for time in local_times}
    times = list(last_of_day.values())[-_LOOK_BACK:]
    if len(times) < _MIN_ARRIVALS:
        return None
    last = times[-1]
    gaps = np.diff([time.timestamp() for time in times])  # in seconds
    if np.median(gaps) < _FREQUENT_FEED.total_seconds():
        # Only the gaps after the same weekday count, since a feed may rest at weekends.
        gaps = gaps[[time.weekday() == last.weekday() for time in times[:-1]]]
        if not len(gaps):  # it may be the feed's first Friday
            return None
    median_gap = np.median(gaps)
    margin = _LATE_DEVIATIONS * _MAD_TO_DEVIATION * np.median(np.abs(gaps - median_gap))
    longest_usual = max(median_gap + margin, np.quantile(gaps, 0.75)) + _GRACE.total_seconds()
    rest = timedelta(days=days_lost(holidays, last.date(), now.astimezone(last.tzinfo).date()))
    return last if (now - last - rest).total_seconds() > longest_usual else None
