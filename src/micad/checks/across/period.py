"""A date that lies far outside the period of its batch."""

from datetime import date
from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, CheckAcross, Level, Outcome, Reference, findings
from micad.checks.history import DATE
from micad.checks.text.columns import checked_columns
from micad.core.plain import stored
from micad.reading.vocabulary import is_named
from micad.schemas.columns import ROW
from micad.schemas.facts import OutsidePeriod
from micad.schemas.recipe import Recipe

_MOSTLY_FILLED = 0.9  # the share of records with a date, for it to tell when they came in
_MOST_OUTSIDE = 0.05  # the share of a batch that may lie outside its period, on each side
_FEWEST_RECORDS = 20  # so that this share is at least one record
_YEAR = 365
# How wide a gap must part a date from the rest: in lengths of the period, and at least in days.
# Late entries are usual, so an early date gets more room. Chosen on the tuning tables.
_PERIODS_BEFORE, _DAYS_BEFORE = 4, 180
_PERIODS_AFTER, _DAYS_AFTER = 1.5, 60
# No entry is years late. So a gap of these days is enough, and makes the date wrong, unless the
# period is more than so many times as long.
_SURE_GAP, _PERIOD_TO_SURE_GAP = 3 * _YEAR, 3
_LONGEST_TERM = 50 * _YEAR  # of a contract or a loan, whose end may lie far ahead of the others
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
        """Return a finding for each date beyond a gap. Evidence grows with log(distance)."""
        records = records.dropna()
        if len(records) < _FEWEST_RECORDS:
            return Outcome(findings())
        days = records[DATE].to_numpy("datetime64[D]").astype(np.int64)
        first, last = np.quantile(days, [_MOST_OUTSIDE, 1 - _MOST_OUTSIDE], method="nearest")
        sure_gap = max(_SURE_GAP, (last - first) / _PERIOD_TO_SURE_GAP)
        room_before = np.clip(_PERIODS_BEFORE * (last - first), _DAYS_BEFORE, sure_gap)
        room_after = np.clip(_PERIODS_AFTER * (last - first), _DAYS_AFTER, sure_gap)
        start = -_last_before_gap(-days, -first, room_before)
        end = _last_before_gap(days, last, room_after)
        distance = np.maximum((start - days) / room_before, (days - end) / room_after)
        is_outside = distance > 1
        is_sure = np.maximum(start - days, days - end)[is_outside] > sure_gap
        levels = np.where(is_sure, Level.WRONG.value, Level.LIKELY.value)
        if is_named(self.date, "expiry"):
            ahead = (days - end)[is_outside]
            levels = np.where((ahead > 0) & (ahead < _LONGEST_TERM), Level.UNUSUAL.value, levels)
        period = _as_date(start), _as_date(end)
        table = findings(
            self.name,
            records[ROW][is_outside],
            _EVIDENCE_AT_THE_LIMIT + np.log(distance[is_outside]),
            level=levels.tolist(),
            variable=self.date,
            facts=[OutsidePeriod(self.date, _as_date(day), *period) for day in days[is_outside]],
        )
        return Outcome(table)


def _last_before_gap(days: np.ndarray, start: int, gap: float) -> int:
    """Return the last of the `days` that is reached from `start` in steps of at most `gap`."""
    later = np.unique(days[days >= start])
    is_before_gap = np.append(np.diff(later) > gap, True)
    return int(later[is_before_gap.argmax()])


def _as_date(days_since_1970: int) -> date:
    """Return the date so many days after 1 January 1970."""
    return np.datetime64(int(days_since_1970), "D").item()
