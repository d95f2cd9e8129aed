"""A variable in the reference beside the same one in a batch, and how to compare two samples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from micad.core.variables import as_table, categories, kind_of, numbers
from micad.wording import show

MIN_VALUES = 20  # the fewest values on which a rule will judge

_GROSS_SHARE = 0.1  # of a batch may be gross errors, which are cases and not an incident
_MIN_INCIDENT_SHARE = 0.2  # however large the batch
_SHARE_NOISE = 1.5  # over the root of the count, this is three standard errors of a share or more


@dataclass(frozen=True)
class ColumnPair:
    """One column of the reference and of a batch, as floats with NaN for blanks.

    Attributes:
        name: The column's name.
        kind: Its kind in the reference.
        all_before: The reference's values: numbers, days since 1970, or indices of `spellings`.
        all_now: The batch's values, in the same form.
        spellings: The levels of a category, from both tables.
    """

    name: str
    kind: Literal["number", "category", "date"]
    all_before: np.ndarray
    all_now: np.ndarray
    spellings: list[str]

    @cached_property
    def before(self) -> np.ndarray:
        """The reference's values without blanks, in their order."""
        return self.all_before[~np.isnan(self.all_before)]

    @cached_property
    def now(self) -> np.ndarray:
        """The batch's values without blanks, in their order."""
        return self.all_now[~np.isnan(self.all_now)]

    @cached_property
    def counts_before(self) -> np.ndarray:
        """The number of the reference's records in each level of a category."""
        return np.bincount(self.before.astype(int), minlength=len(self.spellings))

    @cached_property
    def counts_now(self) -> np.ndarray:
        """The number of the batch's records in each level of a category."""
        return np.bincount(self.now.astype(int), minlength=len(self.spellings))

    @property
    def blank_share_before(self) -> float:
        """The share of blanks in the reference."""
        return (len(self.all_before) - len(self.before)) / max(len(self.all_before), 1)

    @property
    def blank_share_now(self) -> float:
        """The share of blanks in the batch."""
        return (len(self.all_now) - len(self.now)) / max(len(self.all_now), 1)

    def spelling(self, level: float) -> str:
        """Return the text of one of a category's values."""
        return self.spellings[int(level)]

    def show(self, value: float) -> str:
        """Return one of the column's values as a message shows it."""
        if self.kind == "category":
            return f"'{self.spelling(value)}'"
        if self.kind == "date":
            return str(np.datetime64(int(np.floor(value)), "D"))
        return show(float(value), self.name)


def pair_columns(reference: pd.DataFrame, batch: pd.DataFrame) -> list[ColumnPair]:
    """Return a pair for each column that both tables have, in the reference's order."""
    reference = as_table(reference)
    batch = as_table(batch)
    return [
        _pair_column(name, reference, batch) for name in reference.columns if name in batch.columns
    ]


def min_incident_share(count: int) -> float:
    """Return the share of `count` values that must have changed, to be more than gross errors."""
    return max(_MIN_INCIDENT_SHARE, _GROSS_SHARE + _SHARE_NOISE / np.sqrt(count))


def ks_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Kolmogorov-Smirnov distance of two samples, without the cost of a p-value."""
    first = np.sort(first)
    second = np.sort(second)
    pooled = np.concatenate([first, second])
    return float(np.abs(empirical_cdf(first, pooled) - empirical_cdf(second, pooled)).max())


def empirical_cdf(ascending: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the share of the sorted values `ascending` that is at most each of the `points`."""
    return np.searchsorted(ascending, points, side="right") / len(ascending)


def _pair_column(name: str, reference: pd.DataFrame, batch: pd.DataFrame) -> ColumnPair:
    """Return one column of both tables, encoded as the kind that it has in the reference."""
    kind = kind_of(reference[name])
    if kind == "number":
        return ColumnPair(name, kind, numbers(reference, name), numbers(batch, name), [])
    if kind == "date":
        return ColumnPair(name, kind, _as_days(reference[name]), _as_days(batch[name]), [])
    codes, spelling_of_key = categories(
        pd.concat([reference[name], batch[name]], ignore_index=True)
    )
    before, now = np.split(np.where(codes < 0, np.nan, codes), [len(reference)])
    return ColumnPair(name, kind, before, now, list(spelling_of_key.values()))


def _as_days(dates: pd.Series) -> np.ndarray:
    """Return dates as days since 1970, with NaN for blanks. A blank column may have any type."""
    if dates.isna().all():
        return np.full(len(dates), np.nan)
    return (dates.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
