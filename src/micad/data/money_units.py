"""Naming the currency in which a table's money at stake is counted."""

import re

from micad.data.money import Money
from micad.data.money_rates import currency_code
from micad.reading.units import is_currency
from micad.schemas.columns import Column

# Most other codes are words too, such as ALL, TOP or PEN, and so say nothing in a column's name.
_IN_A_NAME = re.compile(
    r"[$£€¥₹]|(?<![A-Z])(USD|EUR|GBP|CHF|JPY|CAD|AUD|NZD|INR|SEK|DKK|PLN)(?![A-Z])"
)


def money_unit(money: Money | None, columns: list[Column], base_currency: str | None) -> str:
    """Return the currency's code or sign, or "" if neither the table nor the settings show it.

    Args:
        base_currency: The setting.
    """
    if money is None:
        return ""
    if money.currency:
        return money.base_currency
    if base_currency:
        return currency_code(base_currency)
    name = money.amount or money.debit or money.unit_price or ""
    column = next((column for column in columns if column.name == name), None)
    if column and column.currency:
        return column.currency
    if column and column.units:
        (affix, _), *others = column.units
        return affix.strip("#").upper() if is_currency(affix) and not others else ""
    in_name = _IN_A_NAME.search(name.upper())
    return in_name[0] if in_name else ""
