"""A date that lies far outside the period of its batch."""

from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, CheckAcross, Outcome, Reference, findings
from micad.checks.history import DATE
from micad.checks.text.columns import text_columns
from micad.core.plain import stored
from micad.schemas.columns import ROW
from micad.schemas.recipe import Recipe

_FEWEST_RECORDS = 20
_MOST_OUTSIDE = 0.05  # on each side
# How far out a date must lie, in spans of the batch and at least in days. Late entries are usual.
_BEFORE, _AFTER = (4, 180), (1.5, 60)


@stored
class Period(CheckAcross):
    """Of several dates, it judges the one that tells when a record came in."""

    name = "period"

    date: str

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        table, dates = reference.recipe.reference, text_columns(reference.recipe, ("date",))
        filled = [name for name in dates if table[name].count() > 0.9 * len(table)]
        latest = max(filled, key=lambda name: table[name].median(), default=None)
        name = reference.roles.date if reference.roles.date in dates else latest
        return cls(name) if name else None

    def collect(self, batch: Batch) -> pd.DataFrame:
        return pd.DataFrame({ROW: batch.records[ROW], DATE: batch.records[self.date]})

    def compare(self, recipe: Recipe, records: pd.DataFrame, history: pd.DataFrame) -> Outcome:
        records = records.dropna()
        if len(records) < _FEWEST_RECORDS:
            return Outcome(findings())
        dates = records[DATE].to_numpy("datetime64[D]")
        days = dates.astype(np.int64)
        first, last = np.quantile(days, [_MOST_OUTSIDE, 1 - _MOST_OUTSIDE], method="nearest")
        early, late = (max(spans * (last - first), least) for spans, least in (_BEFORE, _AFTER))
        beyond = np.maximum((first - days) / early, (days - last) / late)
        odd = beyond > 1
        period = " to ".join(
            dict.fromkeys(str(np.datetime64(int(each), "D")) for each in (first, last))
        )
        messages = [f"{self.date} is {each}; the batch is from {period}" for each in dates[odd]]
        evidence = STRONG + 0.5 + np.log(beyond[odd])
        return Outcome(
            findings(self.name, records[ROW][odd], evidence, variable=self.date, message=messages)
        )
