"""Values and reasons in an analyst's words."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

_LONGEST = 60
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_YEAR = re.compile(r"year|(?<![a-z])yr", re.IGNORECASE)


@dataclass
class Expectation:
    """One value beside what was expected of it. None is a blank, or no range."""

    variable: str
    value: Any
    expected: Any
    low: Any
    high: Any
    aspect: str = "value"  # or `unseen`, or for a date `time`, `weekday`, `hour` or `gap`
    context: dict[str, Any] = field(default_factory=dict)
    unsure: bool = False


def show(value: Any, name: str = "") -> str:
    """Return a value as it reads best. `name` is its column's, so that a year gets no comma."""
    if value is None or pd.isna(value):
        return "blank"
    if isinstance(value, pd.Timestamp):
        return value.isoformat(" ", "seconds").removesuffix(":00").removesuffix(" 00:00")
    if isinstance(value, float):
        plain = 1000 <= value < 3000 and _YEAR.search(name)
        digits = 15 if abs(value) >= 1e7 else 10 if abs(value) >= 1000 else 7
        return f"{value:{'' if plain else ','}.{digits}g}"
    text = " ".join(str(value).split())
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"


def expectation(finding: Expectation) -> str:
    """Return what was expected, with as many digits as its range warrants."""
    name, expected, low, high = finding.variable, finding.expected, finding.low, finding.high
    if expected is None:
        return "a blank"
    if finding.unsure and isinstance(expected, str):
        return f"{'a' if finding.value is None else 'another'} value, such as {show(expected)}"
    if finding.aspect == "weekday":
        return f"a {expected.day_name()}"
    if finding.aspect == "time":
        return f"a date nearer to {expected.date()}"
    if low is None or high is None or low == high:
        return show(expected, name)
    if finding.aspect == "hour":
        return f"about {expected:%H:%M} ({low:%H:%M} to {high:%H:%M})"
    if isinstance(expected, float):
        width = min(high - low, abs(expected) or math.inf)
        if width < 1e-3 * abs(expected):
            return show(expected, name)
        digits = 1 - math.floor(math.log10(width))
        # An end that is small beside the range keeps a digit: an amount of 3,000 is not 0.
        expected, low, high = (
            round(each, digits) or (float(f"{each:.1g}") if abs(each) >= 1 else 0.0)
            for each in (expected, low, high)
        )
    return f"about {show(expected, name)} ({show(low, name)} to {show(high, name)})"


def wrong_value(finding: Expectation) -> str:
    """Return `bill is 9,400; expected about 980 (700 to 1,300) for injury = sprain`."""
    remark = {"unseen": ", never seen in other records"}.get(finding.aspect, "")
    if finding.aspect == "weekday":
        remark = f", a {finding.value.day_name()}"
    said, context = expectation(finding), dict(finding.context)
    if finding.aspect == "gap" and context and None not in (finding.value, finding.low):
        partner = next(iter(context))
        remark, said = _as_durations(finding, partner, context.pop(partner))
    ends = (finding.low, finding.value, finding.high)
    if None not in ends and finding.low <= finding.value <= finding.high:
        # A value can lie between the likely ones, and then the range would seem to excuse it.
        said = said.partition(" (")[0]
    given = f" for {listing(context)}" if context and not finding.unsure else ""
    actual = show(finding.value, finding.variable)
    return f"{finding.variable} is {actual}{remark}; expected {said}{given}"


def duration(span: pd.Timedelta) -> str:
    """Return `8 minutes`, in the largest unit of which there are two, or exactly one."""
    seconds = abs(span.total_seconds())
    unit = next(
        (k for k, size in _UNITS.items() if seconds >= 2 * size or seconds == size), "second"
    )
    count = round(seconds / _UNITS[unit])
    return f"{count:,} {unit}{'s' * (count != 1)}"


def _as_durations(finding: Expectation, partner: str, start: pd.Timestamp) -> tuple[str, str]:
    """`, 8 minutes after pickup`, and `about 25 minutes after (18 minutes to 40 minutes)`."""
    own, usual, low, high = (
        each - start for each in (finding.value, finding.expected, finding.low, finding.high)
    )

    def placed(span: pd.Timedelta) -> str:
        return f"{duration(span)} {'before' if span < pd.Timedelta(0) else 'after'}"

    remark = f", {placed(own)} {partner}" if own else f", the same as {partner}"
    if low == high:
        return remark, placed(usual) if usual else "the same"
    straddles = low < pd.Timedelta(0) < high
    ends = map(placed, (low, high)) if straddles else map(duration, sorted(map(abs, (low, high))))
    return remark, f"about {placed(usual)} ({' to '.join(ends)})"


def conflict(one: Expectation, other: Expectation) -> str:
    """Return the reason for two values of which either may be the wrong one."""
    both = listing({one.variable: one.value}) + " and " + listing({other.variable: other.value})
    return (
        f"{both} conflict, and either may be wrong; expected {one.variable} to be "
        f"{expectation(one)}, or {other.variable} to be {expectation(other)}"
    )


def rare(values: dict[str, Any]) -> str:
    """Return the reason for a record in which no single value is at fault."""
    return f"The record is rare as a whole, in {listing(values)}"


def listing(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {show(value, name)}" for name, value in values.items())
