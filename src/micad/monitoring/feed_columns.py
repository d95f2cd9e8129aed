"""A variable in the reference beside the same one in a batch, in a form that compares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from micad.core.variables import as_table, categories, kind_of, numbers


@dataclass(frozen=True)
class ColumnPair:
    """Floats with NaN for blanks: numbers, days since 1970, or places in `spellings`."""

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
    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The records of each category in the reference, and in the batch."""
        size = len(self.spellings)
        before, now = (np.bincount(v.astype(int), minlength=size) for v in (self.before, self.now))
        return before, now

    @property
    def blank_shares(self) -> tuple[float, float]:
        """The share of blanks in the reference, and in the batch."""
        before, now = (np.isnan(v).sum() / max(len(v), 1) for v in (self.all_before, self.all_now))
        return float(before), float(now)

    def show(self, value: float) -> str:
        """Return a value as the user would write it."""
        if self.kind == "category":
            return f"'{self.spellings[int(value)]}'"
        if self.kind == "date":
            return str(np.datetime64(int(np.floor(value)), "D"))
        return f"{value:,.10g}"


def pair_columns(reference: pd.DataFrame, batch: pd.DataFrame) -> list[ColumnPair]:
    """Pair the columns of the same name. The reference settles their kind."""
    reference, batch = as_table(reference), as_table(batch)
    return [_pair(name, reference, batch) for name in reference.columns if name in batch.columns]


def largest_gap(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Kolmogorov-Smirnov distance, without the cost of scipy's p-value."""
    first, second = np.sort(first), np.sort(second)
    pooled = np.concatenate([first, second])
    return float(np.abs(share_up_to(first, pooled) - share_up_to(second, pooled)).max())


def share_up_to(ordered: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the empirical distribution function of sorted values at `points`."""
    return np.searchsorted(ordered, points, side="right") / len(ordered)


def _pair(name: str, reference: pd.DataFrame, batch: pd.DataFrame) -> ColumnPair:
    kind = kind_of(reference[name])
    if kind == "number":
        return ColumnPair(name, kind, numbers(reference, name), numbers(batch, name), [])
    if kind == "date":
        return ColumnPair(name, kind, _days(reference[name]), _days(batch[name]), [])
    codes, spellings = categories(pd.concat([reference[name], batch[name]], ignore_index=True))
    before, now = np.split(np.where(codes < 0, np.nan, codes), [len(reference)])
    return ColumnPair(name, kind, before, now, list(spellings.values()))


def _days(values: pd.Series) -> np.ndarray:
    if values.isna().all():
        return np.full(len(values), np.nan)
    return (values.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
