"""The user's file of exchange rates."""

from functools import lru_cache

import numpy as np
import pandas as pd

from micad.config import InputError
from micad.core.plain import stored
from micad.reading import fingerprint, read_text_table
from micad.reading.names import find_name

_EARLIEST = np.datetime64("0001-01-01")  # from which a rate without a date holds
_LATEST = np.datetime64("9999-12-31")  # on which a record without a date is converted


@stored
class Rates:
    """What one unit of each currency is worth in the base currency.

    Attributes:
        days: By currency, the sorted days since 1970 from which each of its rates holds.
        rates: By currency, those rates.
    """

    days: dict[str, np.ndarray]
    rates: dict[str, np.ndarray]

    def on(self, currency: np.ndarray, dates: np.ndarray) -> np.ndarray:
        """Return each record's latest rate up to its date, or else the first; NaN without any."""
        days = np.where(np.isnat(dates), _LATEST, dates).astype(np.int64)
        rates = np.full(len(days), np.nan)
        for code in self.rates.keys() & set(pd.unique(currency)):
            rows = np.flatnonzero(currency == code)
            places = self.days[code].searchsorted(days[rows], side="right") - 1
            rates[rows] = self.rates[code][np.maximum(places, 0)]
        return rates


def currency_code(value: object) -> str:
    """Return a code in the form in which it is compared: `EUR` for ` eur`."""
    return str(value).strip().upper()


def read_rates(source: str) -> Rates:
    """Return the rates in a table with the columns `currency`, `rate` and optionally `date`.

    Raises:
        InputError: If a column is missing, or a rate or a date cannot be read.
    """
    return _read_rates(source, fingerprint(source))


@lru_cache(maxsize=4)
def _read_rates(source: str, content: str | None) -> Rates:
    """Return `read_rates`. `content` is the fingerprint, so that a changed file is read anew."""
    table = read_text_table(source)
    currency, rate, date = (find_name(name, list(table)) for name in ("currency", "rate", "date"))
    if not (currency and rate):
        raise InputError(
            f"The rates in {source} need the columns 'currency' and 'rate', and may have 'date'. "
            f"Its columns are {', '.join(table)}."
        )
    rates = pd.to_numeric(table[rate].str.replace(",", "."), errors="coerce")
    is_rate = (rates > 0) & np.isfinite(rates)
    _refuse_unless(is_rate, table[rate], source, "a rate. Write a number above 0, such as 0.92")

    days = np.full(len(table), _EARLIEST)
    if date:
        texts = table[date].fillna("").str.strip()
        dates = pd.to_datetime(texts.str[:10], format="%Y-%m-%d", errors="coerce")
        _refuse_unless(dates.notna() | (texts == ""), texts, source, "a date. Write 2026-01-31")
        days = np.where(dates.isna(), days, dates.to_numpy("datetime64[D]"))

    listed = pd.DataFrame({"day": days.astype(np.int64), "rate": rates.to_numpy(float)})
    codes = [currency_code(value) for value in table[currency]]
    by_code = dict(
        list(listed.assign(code=codes).sort_values("day", kind="stable").groupby("code"))
    )
    return Rates(
        days={str(code): part["day"].to_numpy() for code, part in by_code.items()},
        rates={str(code): part["rate"].to_numpy() for code, part in by_code.items()},
    )


def _refuse_unless(is_valid: pd.Series, texts: pd.Series, source: str, advice: str) -> None:
    """Raise InputError for the first of the `texts` that is not valid."""
    if not is_valid.all():
        raise InputError(f"'{texts[~is_valid].iloc[0]}' in {source} is not {advice}.")
