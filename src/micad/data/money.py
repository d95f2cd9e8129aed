"""How a table's money is written, and each record's signed amount, currency and base value."""

from dataclasses import field
from typing import NamedTuple

import numpy as np
import pandas as pd

from micad.core.plain import stored
from micad.data.money_rates import Rates, currency_code


class Amounts(NamedTuple):
    """The money of some records. Each array has an entry for each, and NaN where it is unknown.

    Attributes:
        signed: The amount in its own currency. Positive is the table's ordinary direction; in a
            journal, it is a debit.
        currency: Its code in capitals. It is the base currency's for a blank, and "" if that has
            no name.
        rate: What one unit is worth in the base currency.
        scale: The `rate`; or without one, what makes this currency's median amount the base
            currency's. So each currency is weighed against its own usual amounts.
    """

    signed: np.ndarray
    currency: np.ndarray
    rate: np.ndarray
    scale: np.ndarray

    @property
    def base(self) -> np.ndarray:
        """The signed value in the base currency; NaN where there is no rate."""
        return self.signed * self.rate

    @property
    def comparable(self) -> np.ndarray:
        """The signed value on the scale of the materiality, and of a finding's `at_stake`."""
        return self.signed * self.scale


@stored
class Money:
    """How a table's money is written: as `amount`, `debit` and `credit`, or `quantity` x price.

    Attributes:
        amount: The column of amounts, each in its record's own currency.
        debit, credit: The columns of the two sides.
        credits_are_negative: True if the column `credit` carries a minus sign already.
        quantity, unit_price: The columns whose product is the money.
        sign: The column that marks an unsigned amount as a debit or a credit.
        credit_marks: Those of its values that mean a credit, in capitals.
        direction: -1 if the ordinary record is negative or a credit, and otherwise 1.
        party_direction: -1 in a journal whose lines with a party are mostly credits; otherwise 1.
        currency: The column of currencies.
        base_currency: The one in which money is added and ranked.
        converted: The column of values in the base currency.
        rate: The column of exchange rates.
        rate_divides: True if an amount is divided by that rate, and False if it is multiplied.
        date: The column by which one of `rates` is chosen.
        rates: The user's rates.
        usual_rates: By currency, the median rate that the reference's own columns give.
        scales: `Amounts.scale` of each currency of the reference that has no rate.
    """

    amount: str | None = None
    debit: str | None = None
    credit: str | None = None
    credits_are_negative: bool = False
    quantity: str | None = None
    unit_price: str | None = None
    sign: str | None = None
    credit_marks: list[str] = field(default_factory=list)
    direction: int = 1
    party_direction: int = 1
    currency: str | None = None
    base_currency: str = ""
    converted: str | None = None
    rate: str | None = None
    rate_divides: bool = False
    date: str | None = None
    rates: Rates | None = None
    usual_rates: dict[str, float] = field(default_factory=dict)
    scales: dict[str, float] = field(default_factory=dict)

    @property
    def amount_columns(self) -> list[str]:
        """The columns from which an amount's size comes, the ordinary side first."""
        sides = [self.debit, self.credit][:: self.direction * self.party_direction]
        return [name for name in (self.amount, *sides, self.quantity, self.unit_price) if name]

    @property
    def columns(self) -> list[str]:
        """All the columns that say what a record's money is."""
        others = (self.sign, self.currency, self.converted, self.rate)
        return self.amount_columns + [name for name in others if name]

    @property
    def is_product(self) -> bool:
        """True if no column holds the money, which is quantity x unit price."""
        return not (self.amount or self.debit)

    @property
    def name(self) -> str:
        """What money at stake is counted in: the base currency, or else its columns."""
        if self.currency and self.base_currency:
            return self.base_currency
        if self.is_product:
            return f"{self.quantity} x {self.unit_price}"
        return self.amount or f"{self.debit} or {self.credit}"

    def of(self, records: pd.DataFrame) -> Amounts:
        """Return the signed amount, the currency and the rate of each record."""
        signed = self.signed(records)
        currency = self.currencies(records)
        if not self.currency:
            return Amounts(signed, currency, np.ones(len(records)), np.ones(len(records)))
        rate = self.stated_rates(records)
        rate = np.where(np.isnan(rate), self.listed_rates(records, currency), rate)
        known = {**self.usual_rates, self.base_currency: 1.0}
        rate = np.where(np.isnan(rate), _looked_up(currency, known), rate)
        scale = np.where(np.isnan(rate), _looked_up(currency, self.scales), rate)
        return Amounts(signed, currency, rate, scale)

    def paid(self, records: pd.DataFrame) -> Amounts:
        """Return the same as `of`, but with a party's ordinary record positive in a journal too."""
        amounts = self.of(records)
        return amounts._replace(signed=amounts.signed * self.party_direction)

    def signed(self, records: pd.DataFrame) -> np.ndarray:
        """Return `Amounts.signed`."""
        if self.amount:
            amounts = numbers_in(records, self.amount)
        elif self.debit:
            debits, credits = numbers_in(records, self.debit), numbers_in(records, self.credit)
            if not self.credits_are_negative:
                credits = -credits
            amounts = np.nan_to_num(debits) + np.nan_to_num(credits)
            amounts[np.isnan(debits) & np.isnan(credits)] = np.nan
        else:
            with np.errstate(over="ignore"):
                amounts = numbers_in(records, self.quantity) * numbers_in(records, self.unit_price)
        if self.sign in records:
            is_credit = np.isin(in_capitals(records[self.sign]), self.credit_marks)
            amounts = np.where(is_credit, -amounts, amounts)
        return amounts * self.direction

    def worth_of_one(self, records: pd.DataFrame, name: str) -> np.ndarray:
        """Return what one more in the column `name` adds to each record's comparable value."""
        amounts = self.of(records)
        if name == self.converted:
            return np.sign(amounts.signed * numbers_in(records, name))
        sides = {side: 0.0 for side in (self.debit, self.credit) if side}
        return self.signed(records.assign(**{**sides, name: 1.0})) * amounts.scale

    def terms(self, records: pd.DataFrame) -> list[list[tuple[np.ndarray, list[str]]]]:
        """Return the ways to work out the records' base values: from the amount, or as converted.

        Each is a sum of terms, and a term is a factor for each record, times some columns.
        """
        amounts, sides = self.of(records), [name for name in (self.debit, self.credit) if name]
        products = [[self.amount]] if self.amount else [[side] for side in sides]
        own = []
        for names in products or [self.amount_columns]:
            unit = dict.fromkeys(sides, 0.0) | dict.fromkeys(names, 1.0)
            own.append((self.signed(records.assign(**unit)) * amounts.rate, names))
        if not self.converted:
            return [own]
        return [own, [(self.worth_of_one(records, self.converted), [self.converted])]]

    def currencies(self, records: pd.DataFrame) -> np.ndarray:
        """Return `Amounts.currency`."""
        if self.currency not in records:
            return np.full(len(records), self.base_currency, object)
        return in_capitals(records[self.currency], blank=self.base_currency)

    def stated_rates(self, records: pd.DataFrame) -> np.ndarray:
        """Return the rate that each record's converted amount or rate column gives, or NaN."""
        with np.errstate(all="ignore"):
            if self.converted:
                rates = np.abs(numbers_in(records, self.converted) / self.signed(records))
            else:
                rates = numbers_in(records, self.rate) ** (-1.0 if self.rate_divides else 1.0)
        return np.where(np.isfinite(rates) & (rates > 0), rates, np.nan)

    def listed_rates(self, records: pd.DataFrame, currency: np.ndarray) -> np.ndarray:
        """Return the user's rate for each record's `currency` and date, or NaN."""
        if not self.rates:
            return np.full(len(records), np.nan)
        dates = records[self.date] if self.date in records else pd.Series(pd.NaT, records.index)
        return self.rates.on(currency, dates.to_numpy("datetime64[D]"))


def numbers_in(records: pd.DataFrame, name: str | None) -> np.ndarray:
    """Return a column as floats. They are NaN for a blank, an infinity or an absent column."""
    if name not in records:
        return np.full(len(records), np.nan)
    values = records[name].to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def in_capitals(values: pd.Series, blank: str = "") -> np.ndarray:
    """Return a column of codes in capitals and without stray spaces, with `blank` for a blank."""
    codes, distinct = pd.factorize(values)
    texts = [currency_code(value) or blank for value in distinct]
    return np.array([*texts, blank], object)[codes]


def _looked_up(currency: np.ndarray, by_currency: dict[str, float]) -> np.ndarray:
    """Return the number of each record's currency, or NaN if it has none."""
    codes, distinct = pd.factorize(currency)
    return np.array([by_currency.get(code, np.nan) for code in distinct], float)[codes]
