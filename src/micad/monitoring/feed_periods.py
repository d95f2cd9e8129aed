"""Telling the columns that move on with time, in which one new value a night is no fault."""

import re
from collections.abc import Sequence

import numpy as np

from micad.monitoring.feed_columns import ColumnPair

_NAME = re.compile(
    r"\b(year|yr|fy|quarter|qtr|month|week|wk|weekday|weekend|day|dow|date|period|season"
    r"|holiday|batch|run|cycle|dayofweek|yearmonth)\b"
)
_VALUE = re.compile(
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|(nov|dec)(ember)?|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?"
    r"|q[1-4]|fy)[\W\d]*|(19|20)\d\d(\W?[qwmp]?\d\d?){0,2}|\d\d?\W(19|20)\d\d",
    re.IGNORECASE,
)
_MOST_PERIODS = 400
_PERIODS_A_NIGHT = 3
_A_DAY = 10  # records, at the least, that share a figure of the day


def moves_on(pair: ColumnPair, dates: Sequence[ColumnPair]) -> bool:
    """Return whether the column holds a date, a period, or a figure of the day."""
    if pair.kind == "date":
        return True
    if not len(pair.before) or not len(pair.now):
        return False
    known, present = np.unique(pair.before), np.unique(pair.now)
    if not _could_follow(pair, known, present):
        return any(_one_a_day(pair, date) for date in dates) and pair.kind == "category"
    if len(known) <= _MOST_PERIODS and _reads_as_period(pair, known):
        return True
    if any(_one_a_day(pair, date) for date in dates) or _next_figure(pair, known, present):
        return True
    return len(present) <= _PERIODS_A_NIGHT and _comes_in_runs(pair, known, present)


def form(text: str) -> str:
    """Return the outline of a code: 'P-0042' and 'Q-17' both give 'a-9'."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+( +[^\W\d]+)*", "a", text.strip()))


def _could_follow(pair: ColumnPair, known: np.ndarray, present: np.ndarray) -> bool:
    """Whether the batch's values are of the sort that the reference leads up to."""
    if pair.kind == "category":
        forms = {form(pair.spellings[int(code)]) for code in known[:_MOST_PERIODS]}
        return np.mean([form(pair.spellings[int(c)]) in forms for c in pair.now[:200]]).item() > 0.5
    middle = np.median(pair.now)
    if (known[0] >= 1 and middle < 1 and not (known % 1).any()) or 0 < 54 * middle <= known[0]:
        return False
    return bool(abs(middle) <= max(5 * np.abs(known).max(), 53))


def _reads_as_period(pair: ColumnPair, known: np.ndarray) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", pair.name).lower()
    named = bool(_NAME.search(words)) and "per" not in words.split()
    if pair.kind == "category":
        return named or all(_VALUE.fullmatch(pair.spellings[int(code)].strip()) for code in known)
    if (known % 1).any():
        return False
    if all(_VALUE.fullmatch(f"{value:.0f}") for value in known):
        # A year of birth or of building spans decades, and does not follow the calendar.
        return len(known) <= 12 or bool(np.median(pair.now) >= np.quantile(pair.before, 0.9))
    months = np.array_equal(known, np.arange(1, 13)) and (
        np.bincount(pair.before.astype(int)).max() < len(pair.before) / 6
    )
    counts_up = known[-1] - known[0] < 3 * len(known)
    return bool((named and counts_up) or months)


def _one_a_day(pair: ColumnPair, date: ColumnPair) -> bool:
    """Whether records of the same day agree on the value, far more than any two records do."""
    known = ~np.isnan(pair.all_before + date.all_before)
    days, values = np.floor(date.all_before[known]), pair.all_before[known]
    order = np.argsort(days, kind="stable")
    same_day = np.diff(days[order]) == 0
    if same_day.sum() < 30:
        return False
    differing = (np.diff(values[order]) != 0)[same_day].mean()
    return bool(differing < 0.05 * _chance_of_change(values))


def _next_figure(pair: ColumnPair, known: np.ndarray, present: np.ndarray) -> bool:
    """Whether the reference holds a few figures many times each, and the batch one like them.

    A default is a round number, or one of the old ones. The day's rate is neither.
    """
    if pair.kind != "number" or len(present) > 1 or len(pair.before) < _A_DAY * len(known):
        return False
    near = abs(present[0] - np.median(known)) <= 2 * np.ptp(known)
    return bool(near and present[0] not in known and float(f"{present[0]:.2g}") != present[0])


def _comes_in_runs(pair: ColumnPair, known: np.ndarray, present: np.ndarray) -> bool:
    """Whether the reference holds long stretches of one value, as nights laid end to end do."""
    if pair.kind == "category":
        new = np.setdiff1d(present, known)
        if any("9" not in form(pair.spellings[int(code)]) for code in new):
            return False  # a table sorted by region, rather than numbered periods
    changes = np.count_nonzero(np.diff(pair.before))
    return bool(changes < 0.2 * len(pair.before) * _chance_of_change(pair.before))


def _chance_of_change(values: np.ndarray) -> float:
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return float(1 - (shares**2).sum())
