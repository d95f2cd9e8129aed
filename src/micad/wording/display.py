"""Single values, periods and durations as an analyst reads them."""

import re
from datetime import date
from typing import Any

import pandas as pd

_LONGEST_TEXT = 60  # characters, beyond which a text is cut short
_SECONDS_IN = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_NAMES_A_YEAR = re.compile(
    r"year|(?<![a-z])(yr|fy)|built|period|jahr|jaar|a[ñn]n?[oé]|e[xj]erc[ií]ci?[eo]", re.IGNORECASE
)


def show(value: Any, name: str = "") -> str:
    """Return a value as it reads best. `name` is its column's, so that a year gets no comma."""
    if value is None or pd.isna(value):
        return "blank"
    if isinstance(value, pd.Timestamp):
        return value.isoformat(" ", "seconds").removesuffix(":00").removesuffix(" 00:00")
    if isinstance(value, float):
        return _number(value, name)
    text = " ".join(str(value).split())
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"


def money(amount: float) -> str:
    """Return an amount with its cents, as `6,396.10`, and with a third decimal if it has one."""
    return f"{amount:,.3f}".removesuffix("0")


def listing(values: dict[str, Any]) -> str:
    """Return values by name as `injury = sprain, days = 3`."""
    return ", ".join(f"{name} = {show(value, name)}" for name, value in values.items())


def period(first: date, last: date) -> str:
    """Return `2026-03-02 to 2026-03-04`, or the one day if both are the same."""
    return str(first) if first == last else f"{first} to {last}"


def duration(span: pd.Timedelta) -> str:
    """Return `8 minutes`, in the largest unit of which there are two, or exactly one."""
    seconds = abs(span.total_seconds())
    fitting = (unit for unit, size in _SECONDS_IN.items() if seconds >= 2 * size or seconds == size)
    unit = next(fitting, "second")
    count = round(seconds / _SECONDS_IN[unit])
    return f"1 {unit}" if count == 1 else f"{count:,} {unit}s"


def _number(value: float, name: str) -> str:
    """Return a number with its thousands apart, unless it is a year."""
    is_year = value % 1 == 0 and 1000 <= value < 3000 and _NAMES_A_YEAR.search(name)
    separator = "" if is_year else ","
    text = f"{value:{separator}.{_significant_digits(value)}g}"
    # A large number with one decimal is nearly always money that ends in a zero.
    return text + "0" if abs(value) >= 100 and text[-2] == "." else text


def _significant_digits(number: float) -> int:
    """Return enough digits to show the cents of an amount of this size."""
    if abs(number) >= 1e7:
        return 15
    return 10 if abs(number) >= 1000 else 7
