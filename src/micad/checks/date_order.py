"""Two dates in the wrong order, such as a trip that ends before it starts."""

from datetime import date
from itertools import combinations, permutations, product
from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, Check, Level, Outcome, Reference, findings, joined
from micad.checks.text.columns import checked_columns
from micad.core.plain import stored
from micad.reading.vocabulary import is_named
from micad.schemas.facts import DatesReversed

_MOST_DATES = 12  # columns that are tried in pairs, which bounds the time
_FEWEST_IN_ORDER = 100  # records, so that an order is known to hold in 99 of 100
# One date follows another if it comes first in at most this share as many records as it comes
# later. It was chosen on the tuning tables.
_MOST_REVERSED = 0.01
_AHEAD_DAYS = 92  # a bill may be paid or entered a quarter ahead of the date that it bears
_PREPAID_DAYS = 5 * 365  # and a service years before it ends
# What the year, month and day of a date were, before a spreadsheet of another country read it.
_MIX_UPS = ["ydm", "mdy", "dmy"]
_MIXED_UP = "mixed up"  # the `pattern` of a finding on such a date

Days = dict[str, np.ndarray]  # by column


@stored
class DateOrder(Check):
    """Finds the records in which a date comes before one that it nearly always follows.

    Attributes:
        pairs: The columns of each earlier and later date.
        shares: For each pair, the share of the reference that has them reversed for no known
            cause, with one added.
        mix_ups: For each column in which many dates have their parts mixed up, one of _MIX_UPS.
    """

    name = "order"

    pairs: list[list[str]]
    shares: list[float]
    mix_ups: dict[str, str]

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        """Find the pairs of dates that have an order. Return None if there are none."""
        table = reference.recipe.reference
        days = {
            name: table[name].to_numpy("datetime64[D]")
            for name in checked_columns(reference.recipe, ("date",))[:_MOST_DATES]
            if table[name].nunique() > 1  # the day of an extract follows nothing but by chance
            and name != reference.roles.entered  # records are entered both late and ahead
            and not is_named(name, "stamp")  # and may be changed at any time
        }
        check = cls([], [], {})
        for earlier, later in permutations(days, 2):
            in_order = np.count_nonzero(days[later] > days[earlier])
            rows = np.flatnonzero(days[later] < days[earlier])
            if in_order < max(_FEWEST_IN_ORDER, len(rows)):
                continue
            reversed_days = {name: days[name][rows] for name in (earlier, later)}
            causes = [{}, *({name: parts} for name, parts in product(reversed_days, _MIX_UPS))]
            for mix_ups in causes:
                unexplained = len(rows) - len(_mending_dates(reversed_days, mix_ups))
                if unexplained <= _MOST_REVERSED * in_order:
                    check.pairs.append([earlier, later])
                    check.shares.append(float((unexplained + 1) / (in_order + len(rows) + 1)))
                    check.mix_ups |= mix_ups
                    break
        return check if check.pairs else None

    def run(self, batch: Batch) -> Outcome:
        """Return a finding for each pair of dates that a record has reversed by a day or more."""
        pairs = zip(self.pairs, self.shares, strict=True)
        tables = [self._findings(batch, earlier, later, share) for (earlier, later), share in pairs]
        return Outcome(joined(tables))

    def _findings(self, batch: Batch, earlier: str, later: str, share: float) -> pd.DataFrame:
        """Return the findings on one pair: on the date that is mixed up, or else on the later.

        evidence = -log(share reversed) + log(days), since a day or two is often a late entry
        """
        if earlier not in batch.records or later not in batch.records:
            return findings()
        first = batch.records[earlier].to_numpy("datetime64[D]")
        second = batch.records[later].to_numpy("datetime64[D]")
        rows = np.flatnonzero(second < first)
        days = (first[rows] - second[rows]).astype(int)
        evidence = np.log(days / share)
        rows, days, evidence = (values[evidence > STRONG] for values in (rows, days, evidence))
        mending = _mending_dates({earlier: first[rows], later: second[rows]}, self.mix_ups)
        facts = [
            DatesReversed(earlier, first[row].item(), later, second[row].item(), mending.get(place))
            for place, row in enumerate(rows)
        ]
        # A mix-up is a fault of its column, and says little against one record.
        is_mixed_up = np.isin(np.arange(len(rows)), list(mending))
        ahead = _PREPAID_DAYS if is_named(earlier, "expiry") else _AHEAD_DAYS
        is_impossible = ((days > ahead) | is_named(later, "ending")) & ~is_mixed_up
        return findings(
            self.name,
            rows,
            evidence,
            level=np.where(is_impossible, Level.WRONG.value, Level.UNUSUAL.value).tolist(),
            variable=[next(iter(fact.unmixed or [later])) for fact in facts],
            pattern=[_MIXED_UP if fact.unmixed else None for fact in facts],
            about=[[earlier, later]] * len(rows),
            facts=facts,
        )


def _mending_dates(days: Days, mix_ups: dict[str, str]) -> dict[int, dict[str, date]]:
    """Return, by place, the fewest dates that put a record in order once they are unmixed.

    Args:
        days: The column of the earlier date and that of the later, of records that are reversed.
    """
    unmixed = {name: _unmixed(days[name], mix_ups[name]) for name in days if name in mix_ups}
    mending: dict[int, dict[str, date]] = {}
    for names in [*combinations(unmixed, 1), *combinations(unmixed, 2)]:
        first, second = (days | {name: unmixed[name] for name in names}).values()
        for place in np.flatnonzero(second >= first).tolist():
            mending.setdefault(place, {name: unmixed[name][place].item() for name in names})
    return mending


def _unmixed(days: np.ndarray, mix_up: str) -> np.ndarray:
    """Return the dates with their parts put back, and NaT where that gives no date.

    With `mdy`, 2011-12-07 was 11/12/07, and so becomes 2007-11-12.
    """
    read = pd.DatetimeIndex(days)
    parts = dict(zip(mix_up, (read.year % 100, read.month, read.day), strict=True))
    century = read.year // 100 * 100
    table = pd.DataFrame({"year": century + parts["y"], "month": parts["m"], "day": parts["d"]})
    return pd.to_datetime(table, errors="coerce").to_numpy("datetime64[D]")
