"""A date that lies far outside the period of its batch."""

from datetime import date
from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, CheckAcross, Level, Outcome, Reference, findings
from micad.checks.history import DATE
from micad.checks.text.columns import checked_columns
from micad.core.plain import stored
from micad.schemas.columns import ROW
from micad.schemas.facts import OutsidePeriod
from micad.schemas.recipe import Recipe

_MOSTLY_FILLED = 0.9  # the share of records with a date, for it to tell when they came in
_MOST_OUTSIDE = 0.05  # the share of a batch that may lie outside its period, on each side
_FEWEST_RECORDS = 20  # so that this share is at least one record
# How far out a date must lie: in lengths of the period, and at least in days. Late entries are
# usual, so an early date gets more room. Chosen on the tuning tables.
_PERIODS_BEFORE, _DAYS_BEFORE = 4, 180
_PERIODS_AFTER, _DAYS_AFTER = 1.5, 60
_EVIDENCE_AT_THE_LIMIT = STRONG + 0.5  # so that a date just that far out is flagged


@stored
class PeriodCheck(CheckAcross):
    """Finds dates far from the rest of their batch, in the column `date`."""

    name = "period"

    date: str

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        """Choose the date that tells when a record came in: the ledger's, or else the latest."""
        table = reference.recipe.reference
        dates = checked_columns(reference.recipe, ("date",))
        if reference.roles.date in dates:
            return cls(reference.roles.date)
        filled = [name for name in dates if table[name].count() > _MOSTLY_FILLED * len(table)]
        latest = max(filled, key=lambda name: table[name].median(), default=None)
        return cls(latest) if latest else None

    def collect(self, batch: Batch) -> pd.DataFrame:
        """Return each record's date."""
        return pd.DataFrame({ROW: batch.records[ROW], DATE: batch.records[self.date]})

    def compare(self, recipe: Recipe, records: pd.DataFrame, history: pd.DataFrame) -> Outcome:
        """Return a finding for each date beyond the limits. Evidence grows with log(distance)."""
        records = records.dropna()
        if len(records) < _FEWEST_RECORDS:
            return Outcome(findings())
        days = records[DATE].to_numpy("datetime64[D]").astype(np.int64)
        first, last = np.quantile(days, [_MOST_OUTSIDE, 1 - _MOST_OUTSIDE], method="nearest")
        room_before = max(_PERIODS_BEFORE * (last - first), _DAYS_BEFORE)
        room_after = max(_PERIODS_AFTER * (last - first), _DAYS_AFTER)
        distance = np.maximum((first - days) / room_before, (days - last) / room_after)
        is_outside = distance > 1
        period = _as_date(first), _as_date(last)
        table = findings(
            self.name,
            records[ROW][is_outside],
            _EVIDENCE_AT_THE_LIMIT + np.log(distance[is_outside]),
            level=Level.WRONG,
            variable=self.date,
            facts=[OutsidePeriod(self.date, _as_date(day), *period) for day in days[is_outside]],
        )
        return Outcome(table)


def _as_date(days_since_1970: int) -> date:
    """Return the date so many days after 1 January 1970."""
    return np.datetime64(int(days_since_1970), "D").item()
