"""The wording of wrong values, and of records that are odd as a whole."""

import math
from dataclasses import replace

import pandas as pd

from micad.schemas.facts import (
    BrokenFormula,
    Conflict,
    DatesReversed,
    DetectorScore,
    Expectation,
    LikeConfirmed,
    RareRecord,
)
from micad.wording.display import duration, listing, show
from micad.wording.sentences import clause

_FINEST_DECIMALS = 6  # beyond which a difference is the noise of floating point


def expectation(cell: Expectation, *, with_range: bool = True) -> str:
    """Return what was expected, such as `about 980 (700 to 1,300)`.

    An estimate has as many digits as its range warrants.
    """
    name, expected, low, high = cell.variable, cell.expected, cell.low, cell.high
    if cell.is_exact:
        return show(expected, name)
    if expected is None:
        return "a blank"
    if cell.unsure and isinstance(expected, str):
        article = "a" if cell.value is None else "another"
        return f"{article} value, such as {show(expected)}"
    if cell.aspect == "weekday":
        return f"a {expected.day_name()}"
    if cell.aspect == "time":
        return f"a date nearer to {expected.date()}"

    if cell.aspect == "hour":
        middle, start, end = (f"{time:%H:%M}" for time in (expected, low, high))
    else:
        if isinstance(expected, float):
            expected, low, high = _rounded(expected, low, high)
        middle, start, end = (show(value, name) for value in (expected, low, high))
    return f"about {middle} ({start} to {end})" if with_range else f"about {middle}"


@clause.register
def wrong_value(cell: Expectation) -> str:
    """Return `bill is 9,400; expected about 980 (700 to 1,300) for injury = sprain`."""
    # A value can lie between the likely ones, and then the range would seem to excuse it.
    has_range = None not in (cell.low, cell.value, cell.high)
    with_range = not (has_range and cell.low <= cell.value <= cell.high)
    expected = expectation(cell, with_range=with_range)
    context = dict(cell.context)

    remark = ""
    if cell.aspect == "unseen":
        remark = ", never seen in other records"
    elif cell.aspect == "weekday":
        remark = f", a {cell.value.day_name()}"
    elif cell.aspect == "gap" and context and None not in (cell.value, cell.low):
        other_date = next(iter(context))
        start = context.pop(other_date)
        gap = cell.value - start
        remark = f", {_offset(gap)} {other_date}" if gap else f", the same as {other_date}"
        expected = _expected_gap(cell, start, with_range=with_range)

    given = f" for {listing(context)}" if context and not cell.unsure else ""
    actual = show(cell.value, cell.variable)
    return f"{cell.variable} is {actual}{remark}; expected {expected}{given}"


@clause.register
def _conflict(facts: Conflict) -> str:
    one, other = facts.one, facts.other
    return (
        f"{listing({one.variable: one.value})} and {listing({other.variable: other.value})} "
        f"conflict, and either may be wrong; expected {one.variable} to be {expectation(one)}, "
        f"or {other.variable} to be {expectation(other)}"
    )


@clause.register
def _broken_formula(facts: BrokenFormula) -> str:
    gap = show(round(abs(facts.value - facts.due), _FINEST_DECIMALS))
    if facts.suspect:
        exact = replace(facts.suspect, low=None, high=None)
        return f"{wrong_value(exact)}: {facts.formula} misses {facts.total} by {gap}"
    return (
        f"{facts.total} is {show(facts.value)}, but {facts.formula} comes to {show(facts.due)}, "
        f"and so misses it by {gap}"
    )


@clause.register
def _dates_reversed(facts: DatesReversed) -> str:
    span = duration(pd.Timedelta(facts.earlier_day - facts.later_day))
    text = f"{facts.later} is {facts.later_day}, {span} before {facts.earlier}, {facts.earlier_day}"
    for name, day in (facts.unmixed or {}).items():
        text += f"; {name} may be {day}, with day, month and year mixed up"
    return text


@clause.register
def _rare_record(facts: RareRecord) -> str:
    return f"the record is rare as a whole, in {listing(facts.values)}"


@clause.register
def _like_confirmed(facts: LikeConfirmed) -> str:
    return f"the record resembles those confirmed as anomalies, in {listing(facts.values)}"


@clause.register
def _detector_score(facts: DetectorScore) -> str:
    return f"the detector {facts.detector} scores the record {facts.score:.3g}"


def _rounded(expected: float, low: float, high: float) -> list[float]:
    """Return the three numbers, rounded to two digits of the range's width."""
    width = min(high - low, abs(expected) or math.inf)
    decimals = 1 - math.floor(math.log10(width))
    numbers = []
    for number in (expected, low, high):
        rounded = round(number, decimals)
        if not rounded:
            # An end that is small beside the range keeps a digit: an amount of 3,000 is not 0.
            rounded = float(f"{number:.1g}") if abs(number) >= 1 else 0.0
        numbers.append(rounded)
    return numbers


def _expected_gap(cell: Expectation, start: pd.Timestamp, *, with_range: bool) -> str:
    """Return a date's expectation from `start`: `about 25 minutes after (18 minutes to ...)`."""
    usual, low, high = (time - start for time in (cell.expected, cell.low, cell.high))
    if low == high:
        return _offset(usual) if usual else "the same"
    middle = f"about {_offset(usual)}" if usual else "about the same"
    if not with_range:
        return middle
    if low < pd.Timedelta(0) < high:
        return f"{middle} ({_offset(low)} to {_offset(high)})"
    if not (low and high):
        return f"{middle} (up to {_offset(low or high)})"
    shorter, longer = sorted([abs(low), abs(high)])
    return f"{middle} ({duration(shorter)} to {duration(longer)})"


def _offset(span: pd.Timedelta) -> str:
    """Return `8 minutes after`, or `8 minutes before` for a negative span."""
    side = "before" if span < pd.Timedelta(0) else "after"
    return f"{duration(span)} {side}"
