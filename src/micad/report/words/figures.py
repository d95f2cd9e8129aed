"""Counts, shares, money and times as a reader sees them."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache

_LARGEST_IN_FULL = 1e15  # beyond this, a float does not hold every digit


def counted(count: int, noun: str) -> str:
    """Return `1 record` or `1,200 records`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def figure(value: float | None) -> str:
    """Return a number with three significant digits, or from 100 upwards as a whole number.

    One of four digits has no separator, since it may be a year.
    """
    if value is None:
        return "undefined"
    value = round(value, 12) + 0.0  # without rounding error, and without the sign of -0.0
    if not 100 <= abs(value) < _LARGEST_IN_FULL:
        return f"{value:.3g}"
    return f"{value:.0f}" if abs(value) < 10_000 else f"{value:,.0f}"


def percent(share: float | None) -> str:
    """Return a share as a percentage, which reads as 0% or 100% only if it is exactly that."""
    if share is None:
        return "undefined"
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    is_near_an_end = 0 < share < 0.1 or 0.99 < share < 1
    return f"{share:.1%}" if is_near_an_end else f"{share:.0%}"


def money(value: float | None, currency: str = "") -> str:
    """Return money at stake with its sign, as in `+6,396.10`; nothing for None."""
    if value is None:
        return ""
    return f"+{amount(value, currency)}" if round(value, 2) > 0 else amount(value, currency)


def amount(value: float, currency: str = "") -> str:
    """Return a sum of money, as in `6,396.10`, `-£6,396.10` or `6,396 JPY`.

    Args:
        currency: Its code or sign, if that is known. A code gives the number of decimals.
    """
    is_code = currency[-1:].isalpha()
    decimals = _decimals_of(currency) if is_code else 2
    text = f"{value:z,.{decimals}f}" if abs(value) < _LARGEST_IN_FULL else f"{value:.3g}"
    if is_code:
        return f"{text} {currency}"
    return f"-{currency}{text[1:]}" if text.startswith("-") else f"{currency}{text}"


def sums(by_currency: Mapping[str, float]) -> str:
    """Return sums of money that cannot be added, as in `10.00 EUR + £5.00`; `0.00` for none."""
    texts = [amount(value, currency) for currency, value in sorted(by_currency.items()) if value]
    return " + ".join(texts) or amount(0, min(by_currency, default=""))


@cache
def _decimals_of(code: str) -> int:
    from babel.numbers import get_currency_precision

    return get_currency_precision(code)


def moment(time: str) -> str:
    """Return a stored time in ISO form as `2026-03-31 14:05 UTC`."""
    return f"{datetime.fromisoformat(time):%Y-%m-%d %H:%M} UTC"


def age(time: str) -> str:
    """Return how long ago a stored time is: `new`, `5 h` or `12 d`."""
    hours = (datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds() // 3600
    if hours < 1:
        return "new"
    return f"{hours:.0f} h" if hours < 24 else f"{hours // 24:,.0f} d"
