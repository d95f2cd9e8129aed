"""Finding how a table's money is written: its columns, its sign and its currencies."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from micad.config import Settings
from micad.data.money import Money, in_capitals, numbers_in
from micad.data.money_rates import currency_code, read_rates
from micad.data.roles import Roles
from micad.schemas.recipe import Recipe
from micad.wording.money import RATES_UNUSED, base_currency_differs, currencies_judged_apart

# A credit's mark, and the debit's that it goes with.
_DEBIT_MARKS = {
    "C": ("D",),
    "CR": ("DR", "DB"),
    "CRDT": ("DBIT",),
    "CREDIT": ("DEBIT", "DEBET"),
    "CRÉDIT": ("DÉBIT",),
    "CRÉDITO": ("DÉBITO",),
    "KREDIT": ("DEBET", "DEBIT"),
    "K": ("D",),
    "H": ("S", "D"),
    "HABEN": ("SOLL",),
    "HABER": ("DEBE",),
    "AVERE": ("DARE",),
    "BIJ": ("AF",),
    "MA": ("WN",),
    "-": ("+",),
}
# Among any number of types of document, these undo another.
_CREDIT_NOTE = re.compile(
    r"CREDIT ?(NOTE|MEMO)|REFUND|REVERSAL|GUTSCHRIFT|STORNO|AVOIR|CREDITNOTA|KREDITNOTA"
    r"|NOTA D[EI] CR[EÉ]DITO"
)
_KIND_OF_CARD = re.compile(r"card|method|tender|karte|carte|tarjeta|pay.*(type|mode)", re.I)

_MOST_RECORDS = 20_000  # the newest of the reference, which are looked at; it bounds the time
_TRIFLE = 0.05  # of the median amount, which is the default materiality
_NEARLY_ALL = 0.9  # of records, for a relation to hold in spite of some faults
_FEWEST_FOREIGN = 5  # records in other currencies, to show a conversion
# Most of a currency's rates lie within this of their median, in logs. Few move more in a year.
_RATE_DRIFT = 0.2
_SAME_RATE = 0.005  # in logs: what rounding leaves between two rates that are the same
_MOSTLY_NEGATIVE = 2 / 3  # the share beyond which positive amounts are the exception


def with_money(roles: Roles, recipe: Recipe) -> Roles:
    """Return the roles with their `money`, and the materiality that follows from it."""
    table = recipe.reference[-_MOST_RECORDS:]
    money = _amount_columns(roles, table)
    if money is None:
        return roles
    if recipe.settings.method == "calibrated":
        numbers = [name for name in _names(recipe, "number") if name in table]
        numbers = [name for name in numbers if name not in (roles.quantity, roles.unit_price)]
        categories = [name for name in _names(recipe, "category") if name in table]
        money = _with_sign_column(money, roles, table, categories)
        money = _with_direction(money, roles, table)
        if roles.currency in table:
            money = replace(money, currency=roles.currency, date=roles.date)
            money = _with_conversion(money, table, numbers)
            money = _with_base_currency(money, table, recipe.settings)
    materiality = recipe.settings.materiality
    if materiality is None:
        materiality = float(f"{_TRIFLE * _median_size(money.of(table).base):.1g}")
    return replace(roles, money=money, materiality=materiality)


def currency_notes(money: Money, settings: Settings) -> list[str]:
    """Return the notes on currencies without a rate, and on settings that could not be followed."""
    notes = []
    if money.scales:
        notes.append(currencies_judged_apart(money.base_currency, list(money.scales)))
    if settings.rates and not money.currency:
        notes.append(RATES_UNUSED)
    chosen = currency_code(settings.base_currency or "")
    if chosen and money.currency and chosen != money.base_currency:
        notes.append(base_currency_differs(money.base_currency, chosen))
    return notes


def _names(recipe: Recipe, kind: str) -> list[str]:
    """Return the columns of one kind that the user has not set aside."""
    return [
        column.name
        for column in recipe.columns
        if column.kind == kind and column.name not in recipe.settings.ignore
    ]


def _median_size(amounts: np.ndarray) -> float:
    """Return the median size of the amounts that are not 0 or blank; 0 if there are none."""
    sizes = np.abs(amounts)
    sizes = sizes[(sizes > 0) & np.isfinite(sizes)]
    return float(np.median(sizes)) if len(sizes) else 0.0


def _amount_columns(roles: Roles, table: pd.DataFrame) -> Money | None:
    """Return the money as the roles give it, or None if they give none."""
    sides = (roles.debit, roles.credit)
    is_other_amount_set = roles.amount not in (None, *sides) and "amount" not in roles.inferred
    if all(sides) and not is_other_amount_set:
        credits = numbers_in(table, roles.credit)
        are_negative = bool((credits < 0).sum() > (credits > 0).sum())
        return Money(debit=roles.debit, credit=roles.credit, credits_are_negative=are_negative)
    if roles.amount:
        return Money(amount=roles.amount)
    if roles.quantity and roles.unit_price:
        return Money(quantity=roles.quantity, unit_price=roles.unit_price)
    return None


def _with_sign_column(
    money: Money, roles: Roles, table: pd.DataFrame, categories: list[str]
) -> Money:
    """Return the money with the column that marks its credits, if those have no minus sign."""
    if money.debit:
        return money
    amounts = money.signed(table)
    for name in categories:
        if _KIND_OF_CARD.search(name) or name in (roles.entity, roles.item, roles.account):
            continue
        marks = in_capitals(table[name])
        credit_marks = _credit_marks(pd.Series(marks[marks != ""]).value_counts())
        is_credit = np.isin(marks, credit_marks)
        if not is_credit.any():
            continue
        negative_share = max(np.mean(amounts < 0), np.mean(amounts[is_credit] < 0))
        if negative_share < 1 - _NEARLY_ALL:
            return replace(money, sign=name, credit_marks=credit_marks)
    return money


def _credit_marks(counts: pd.Series) -> list[str]:
    """Return those of a column's values that mean a credit, given their counts in falling order."""
    pair = set(counts.index[:2])
    if counts.iloc[2:].sum() <= counts.iloc[1:2].sum() * (1 - _NEARLY_ALL):
        for credit, debits in _DEBIT_MARKS.items():
            if any(pair == {credit, debit} for debit in debits):
                return [credit]
    return sorted(mark for mark in counts.index if _CREDIT_NOTE.fullmatch(mark))


def _with_direction(money: Money, roles: Roles, table: pd.DataFrame) -> Money:
    """Return the money with the direction that most of the parties' records have."""
    amounts = money.signed(table)
    if roles.entity in table:
        amounts = amounts[table[roles.entity].notna().to_numpy()]
    is_negative = (amounts < 0).sum() > _MOSTLY_NEGATIVE * (np.abs(amounts) > 0).sum()
    direction = -1 if is_negative else 1
    if roles.record == "journal line":
        return replace(money, party_direction=direction)
    return replace(money, direction=direction)


def _with_conversion(money: Money, table: pd.DataFrame, numbers: list[str]) -> Money:
    """Return the money with the table's converted amount and its rate, where it has them."""
    currency = in_capitals(table[money.currency])
    sizes = np.abs(money.signed(table))
    others = [name for name in numbers if name not in money.amount_columns]
    for name in others:
        other_sizes = np.abs(numbers_in(table, name))
        if not _is_a_rate(_logs(other_sizes) - _logs(sizes), currency):
            continue
        converted = replace(money, converted=name)
        if money.amount and _is_converted(table, money.amount, name, currency):
            converted = replace(money, amount=name, converted=money.amount)
        stated = _logs(converted.stated_rates(table))
        for rate in others:
            for power in (1, -1):
                gaps = np.abs(power * _logs(numbers_in(table, rate)) - stated)
                if _nearly_all_below(gaps, _SAME_RATE):
                    return replace(converted, rate=rate, rate_divides=power < 0)
        return converted
    for name in others:
        logs = _logs(numbers_in(table, name))
        if _is_a_rate(logs, currency):
            # Of the two ways to apply it, the right one brings the currencies' amounts together.
            divided = _spread(_logs(sizes) - logs, currency)
            multiplied = _spread(_logs(sizes) + logs, currency)
            return replace(money, rate=name, rate_divides=divided < multiplied)
    return money


def _logs(values: np.ndarray) -> np.ndarray:
    """Return the log of each positive value, and NaN for any other."""
    return np.log(np.where(values > 0, values, np.nan))


def _nearly_all_below(gaps: np.ndarray, limit: float) -> bool:
    """Return True if enough of the gaps are known, and nearly all of those are below the limit."""
    known = gaps[~np.isnan(gaps)]
    return len(known) >= _FEWEST_FOREIGN and bool(np.mean(known < limit) >= _NEARLY_ALL)


def _is_a_rate(logs: np.ndarray, currency: np.ndarray) -> bool:
    """Return True if these logs of ratios are steady within each currency, as exchange rates are.

    The base currency's are 0 or blank. If no record is in it, the currencies must differ clearly,
    which a tax or a discount would not.
    """
    by_currency = pd.Series(logs).groupby(currency)
    medians = by_currency.median()
    usual = by_currency.transform("median").to_numpy()
    is_foreign = (np.abs(usual) > _SAME_RATE) & (by_currency.transform("count").to_numpy() > 1)
    if not _nearly_all_below(np.abs(logs - usual)[is_foreign], _RATE_DRIFT):
        return False
    is_home = ~(np.abs(usual) > _SAME_RATE)
    if is_home.any():
        return bool(np.mean(np.abs(logs[is_home]) > _SAME_RATE) <= 1 - _NEARLY_ALL)
    return bool(medians.max() - medians.min() > 2 * _RATE_DRIFT)


def _spread(logs: np.ndarray, currency: np.ndarray) -> float:
    """Return how far the currencies' median log amounts lie apart, as a variance over records."""
    return float(pd.Series(logs).groupby(currency).transform("median").var())


def _is_converted(table: pd.DataFrame, name: str, other: str, currency: np.ndarray) -> bool:
    """Return True if, of two amounts that a rate links, `name` is the one in the base currency.

    That is the one that is named for a currency, or else whose size depends less on the currency.
    """
    codes = set(currency) - {""}
    named = [bool(codes & _words(column)) for column in (name, other)]
    if named[0] != named[1]:
        return named[0]
    its, others = (_logs(np.abs(numbers_in(table, column))) for column in (name, other))
    return _spread(its, currency) < _spread(others, currency)


def _words(name: str) -> set[str]:
    """Return the words of a column's name, in capitals."""
    return set(re.split(r"[\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).upper()))


def _with_base_currency(money: Money, table: pd.DataFrame, settings: Settings) -> Money:
    """Return the money with its base currency, and a rate or else a scale for each other one."""
    currency = in_capitals(table[money.currency])
    commonest_first = [code for code in pd.Series(currency).value_counts().index if code]
    chosen = currency_code(settings.base_currency or "")
    if settings.rates:
        money = replace(money, rates=read_rates(settings.rates))

    stated = pd.Series(money.stated_rates(table)).groupby(currency).median().dropna()
    usual = {str(code): float(rate) for code, rate in stated.items() if code}
    own_base = _currency_at_par(usual, commonest_first)
    if usual and chosen and own_base and chosen != own_base and money.rates:
        money, usual = replace(money, converted=None, rate=None), {}
    if usual:
        base = own_base or chosen
    elif money.rates:
        latest = {code: float(rates[-1]) for code, rates in money.rates.rates.items()}
        base = chosen or _currency_at_par(latest, commonest_first)
    else:
        base = chosen or next(iter(commonest_first), "")
    money = replace(money, base_currency=base, usual_rates=usual)

    amounts = money.of(table)
    base_size = _median_size(amounts.base) or 1.0
    scales = {
        code: base_size / (_median_size(amounts.signed[amounts.currency == code]) or base_size)
        for code in sorted(set(amounts.currency[np.isnan(amounts.rate)]))
    }
    return replace(money, scales=scales)


def _currency_at_par(rates: dict[str, float], commonest_first: list[str]) -> str:
    """Return the commonest currency whose rate is 1, or else that has none; "" if none is so."""
    at_par = [code for code in (*commonest_first, *rates) if abs(rates.get(code, 0) - 1) < 1e-4]
    without = [code for code in commonest_first if code not in rates]
    return next(iter(at_par + without), "")
