"""Two dates in the wrong order, such as a trip that ends before it starts."""

from itertools import permutations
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


@stored
class DateOrder(Check):
    """Finds the records in which a date comes before one that it nearly always follows.

    Attributes:
        pairs: The columns of each earlier and later date.
        shares: For each pair, the share of the reference that has them reversed, with one added.
    """

    name = "order"

    pairs: list[list[str]]
    shares: list[float]

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        """Find the pairs of dates that have an order. Return None if there are none."""
        table = reference.recipe.reference
        days = {
            name: table[name].to_numpy("datetime64[D]")
            for name in checked_columns(reference.recipe, ("date",))[:_MOST_DATES]
            if table[name].nunique() > 1  # the day of an extract follows nothing but by chance
            and name != reference.roles.entered  # records are entered both late and ahead
        }
        check = cls([], [])
        for earlier, later in permutations(days, 2):
            in_order = np.count_nonzero(days[later] > days[earlier])
            reversed_count = np.count_nonzero(days[later] < days[earlier])
            if in_order >= _FEWEST_IN_ORDER and reversed_count <= _MOST_REVERSED * in_order:
                check.pairs.append([earlier, later])
                check.shares.append(float((reversed_count + 1) / (in_order + reversed_count + 1)))
        return check if check.pairs else None

    def run(self, batch: Batch) -> Outcome:
        """Return a finding for each pair of dates that a record has reversed by a day or more."""
        pairs = zip(self.pairs, self.shares, strict=True)
        tables = [self._findings(batch, earlier, later, share) for (earlier, later), share in pairs]
        return Outcome(joined(tables))

    def _findings(self, batch: Batch, earlier: str, later: str, share: float) -> pd.DataFrame:
        """Return the findings on one pair, each on the date that should be the later.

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
        ahead = _PREPAID_DAYS if is_named(earlier, "expiry") else _AHEAD_DAYS
        is_impossible = (days > ahead) | is_named(later, "ending")
        return findings(
            self.name,
            rows,
            evidence,
            level=np.where(is_impossible, Level.WRONG.value, Level.UNUSUAL.value).tolist(),
            variable=later,
            about=[[earlier, later]] * len(rows),
            facts=[
                DatesReversed(earlier, first[row].item(), later, second[row].item()) for row in rows
            ],
        )
