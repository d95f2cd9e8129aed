"""Telling the columns that move on with time, in which one new value a night is no fault."""

import re
from collections.abc import Sequence

import numpy as np

from micad.monitoring.feed_columns import ColumnPair

_PERIOD_NAME = re.compile(
    r"\b(year|yr|fy|quarter|qtr|month|week|wk|weekday|weekend|day|dow|date|period|season"
    r"|holiday|batch|run|cycle|dayofweek|yearmonth)\b"
)
_PERIOD_VALUE = re.compile(
    r"""
    (   jan(uary)? | feb(ruary)? | mar(ch)? | apr(il)? | may | june? | july? | aug(ust)?
      | sep(t|tember)? | oct(ober)? | (nov|dec)(ember)?
      | (mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?
      | q[1-4] | fy
    ) [\W\d]*                               # March, Mon, Q2 2025, FY25
    | (19|20)\d\d (\W?[qwmp]?\d\d?){0,2}    # 2025, 2025-03, 2025W07, 20250314
    | \d\d? \W (19|20)\d\d                  # 03/2025
    """,
    re.IGNORECASE | re.VERBOSE,
)
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+")  # in fiscalYear, fiscal_year or year2

_MAX_PERIODS = 400  # a column with more values is no period. A year's days are fewer
_MAX_PERIODS_A_BATCH = 3
_SAMPLED_VALUES = 200  # of a batch, whose outlines are compared with the reference's
_WEEKS_A_YEAR = 53  # the highest number of a period that starts again
_MAX_GROWTH = 5  # a running number may reach this many times the reference's largest
_MAX_CALENDAR_YEARS = 12  # a column with no more years than this follows the calendar
_LATE_QUANTILE = 0.9  # one with more does if the batch lies beyond this quantile of the reference
_MAX_MONTH_SHARE = 2 / 12  # the numbers 1 to 12 are months if none has twice its even share
_MAX_MEAN_STEP = 3  # the numbers of periods leave few gaps

_MIN_SAME_DAY_PAIRS = 30  # of records, to tell whether a day has one value
# A value changes this much less often than by chance: within a day, and along the table.
_MAX_CHANGES_IN_A_DAY = 0.05
_MAX_CHANGES_IN_RUNS = 0.2
_MIN_RECORDS_A_FIGURE = 10  # on average, that share a figure of the day such as an exchange rate
_MAX_FIGURE_RANGES = 2  # the next figure lies within this many ranges of the earlier ones' median


def moves_on(pair: ColumnPair, dates: Sequence[ColumnPair]) -> bool:
    """Return True if the column holds a date, a period, or a figure of the day.

    `dates` are the table's date columns.
    """
    if pair.kind == "date":
        return True
    if not len(pair.before) or not len(pair.now):
        return False
    distinct_before = np.unique(pair.before)
    distinct_now = np.unique(pair.now)
    if not _could_follow(pair, distinct_before):
        return pair.kind == "category" and _has_one_value_a_day(pair, dates)
    return (
        _reads_as_period(pair, distinct_before)
        or _has_one_value_a_day(pair, dates)
        or _is_next_figure(pair, distinct_before, distinct_now)
        or _comes_in_runs(pair, distinct_before, distinct_now)
    )


def outline(text: str) -> str:
    """Return a code with `a` for each run of words and `9` for each number: 'P-0042' is 'a-9'."""
    without_words = re.sub(r"[^\W\d]+( +[^\W\d]+)*", "a", text.strip())
    return re.sub(r"\d+", "9", without_words)


def _could_follow(pair: ColumnPair, distinct_before: np.ndarray) -> bool:
    """Return True if the batch's values are of the sort that could come after the reference's."""
    if pair.kind == "category":
        outlines = {outline(pair.spelling(level)) for level in distinct_before[:_MAX_PERIODS]}
        fits = [outline(pair.spelling(level)) in outlines for level in pair.now[:_SAMPLED_VALUES]]
        return bool(np.mean(fits) > 0.5)
    lowest = distinct_before[0]
    median_now = np.median(pair.now)
    # Periods that are numbered from 1 may start again, but not from 0.
    if lowest >= 1 and median_now < 1 and _are_whole(distinct_before):
        return False
    # Nor does starting again shrink a number by more than a year's weeks do.
    if 0 < (_WEEKS_A_YEAR + 1) * median_now <= lowest:
        return False
    return bool(abs(median_now) <= max(_MAX_GROWTH * np.abs(distinct_before).max(), _WEEKS_A_YEAR))


def _reads_as_period(pair: ColumnPair, distinct_before: np.ndarray) -> bool:
    """Return True if the column's name or its values in the reference are those of a period."""
    if len(distinct_before) > _MAX_PERIODS:
        return False
    words = _WORD_BREAK.sub(" ", pair.name).lower()
    has_period_name = bool(_PERIOD_NAME.search(words)) and "per" not in words.split()
    if pair.kind == "category":
        texts = (pair.spelling(level).strip() for level in distinct_before)
        return has_period_name or all(_PERIOD_VALUE.fullmatch(text) for text in texts)
    if not _are_whole(distinct_before):
        return False
    if all(_PERIOD_VALUE.fullmatch(f"{value:.0f}") for value in distinct_before):
        # A year of birth or of building spans decades, and does not follow the calendar.
        is_batch_late = np.median(pair.now) >= np.quantile(pair.before, _LATE_QUANTILE)
        return len(distinct_before) <= _MAX_CALENDAR_YEARS or bool(is_batch_late)
    counts_up = np.ptp(distinct_before) < _MAX_MEAN_STEP * len(distinct_before)
    return bool(has_period_name and counts_up) or _are_months(pair.before, distinct_before)


def _are_months(values: np.ndarray, distinct: np.ndarray) -> bool:
    """Return True if the `values` are the numbers 1 to 12, about equally often."""
    if not np.array_equal(distinct, np.arange(1, 13)):
        return False
    return bool(np.bincount(values.astype(int)).max() / len(values) < _MAX_MONTH_SHARE)


def _are_whole(values: np.ndarray) -> bool:
    """Return True if all the values are whole numbers."""
    return not (values % 1).any()


def _has_one_value_a_day(pair: ColumnPair, dates: Sequence[ColumnPair]) -> bool:
    """Return True if, by any of the `dates`, the reference's records of one day share the value."""
    for date in dates:
        is_complete = ~np.isnan(pair.all_before) & ~np.isnan(date.all_before)
        days = np.floor(date.all_before[is_complete])
        values = pair.all_before[is_complete]
        by_day = np.argsort(days, kind="stable")
        is_same_day = np.diff(days[by_day]) == 0
        if is_same_day.sum() < _MIN_SAME_DAY_PAIRS:
            continue
        change_rate = (np.diff(values[by_day]) != 0)[is_same_day].mean()
        if change_rate < _MAX_CHANGES_IN_A_DAY * _chance_of_change(values):
            return True
    return False


def _is_next_figure(
    pair: ColumnPair, distinct_before: np.ndarray, distinct_now: np.ndarray
) -> bool:
    """Return True if the reference holds a few figures many times each, and the batch a new one.

    A default would be a round number, or one of the old ones. The day's exchange rate is neither.
    """
    if pair.kind != "number" or len(distinct_now) > 1:
        return False
    if len(pair.before) < _MIN_RECORDS_A_FIGURE * len(distinct_before):
        return False
    figure = distinct_now[0]
    is_near = abs(figure - np.median(distinct_before)) <= _MAX_FIGURE_RANGES * np.ptp(
        distinct_before
    )
    is_round = float(f"{figure:.2g}") == figure
    return bool(is_near and not is_round and figure not in distinct_before)


def _comes_in_runs(pair: ColumnPair, distinct_before: np.ndarray, distinct_now: np.ndarray) -> bool:
    """Return True if the batch has very few values, and the reference long stretches of each.

    That is how nights look when they are laid end to end.
    """
    if len(distinct_now) > _MAX_PERIODS_A_BATCH:
        return False
    if pair.kind == "category":
        new_levels = np.setdiff1d(distinct_now, distinct_before)
        if any("9" not in outline(pair.spelling(level)) for level in new_levels):
            return False  # a table sorted by region, rather than numbered periods
    changes = np.count_nonzero(np.diff(pair.before))
    return bool(changes < _MAX_CHANGES_IN_RUNS * len(pair.before) * _chance_of_change(pair.before))


def _chance_of_change(values: np.ndarray) -> float:
    """Return the probability that two values drawn at random differ."""
    _, counts = np.unique(values, return_counts=True)
    return float(1 - ((counts / len(values)) ** 2).sum())
