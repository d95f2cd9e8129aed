"""An amount that dwarfs all others of its table, whatever its party or item."""

from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, Check, Level, Outcome, Reference, findings
from micad.checks.tails import describe_tails
from micad.core.plain import stored
from micad.schemas.facts import DwarfsTheRest

_FEWEST_AMOUNTS = 300  # with fewer, the largest is often ten times the next by chance
_FACTOR = 10  # a slipped point
_NEAR_TOTAL = 0.05  # a printed total may lack some rows that were added later


@stored
class Largest(Check):
    """Finds the amounts that are ten times the reference's largest, as a total among its parts is.

    Attributes:
        ceiling: The largest size in the reference, but for a few that lie beyond a gap themselves.
        total: The sum of the reference's amounts that are no such finding.
    """

    name = "largest"

    ceiling: float
    total: float

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        """Find the ceiling. Return None without enough money, or where it has no weight."""
        money, weights = reference.roles.money, reference.recipe.settings.weights
        if not (money and all(weights.get(name, 1) for name in money.amount_columns)):
            return None
        amounts = money.of(reference.recipe.longest_with(money.columns)).base
        sizes = np.abs(amounts)
        members = pd.DataFrame({"key": 0, "size": sizes[np.isfinite(sizes) & (sizes > 0)]})
        tails = describe_tails(members, _FEWEST_AMOUNTS)
        if tails.empty:
            return None
        ceiling = float(tails["ceiling"].iloc[0])
        return cls(ceiling, float(amounts[sizes <= _FACTOR * ceiling].sum()))

    def run(self, batch: Batch) -> Outcome:
        """Return a finding on each such amount, whose evidence grows with the log of its size."""
        money = batch.roles.money
        assert money
        amounts = money.of(batch.records).base
        rows = np.flatnonzero(np.isfinite(amounts) & (np.abs(amounts) > _FACTOR * self.ceiling))
        times = np.abs(amounts[rows]) / self.ceiling
        table = findings(
            "amount",
            rows,
            STRONG + np.log(times),
            level=Level.LIKELY,
            pattern=self.name,
            variable=money.amount,
            about=None if money.amount else [money.amount_columns] * len(rows),
            facts=[
                DwarfsTheRest(amount, self.ceiling, self._is_total(amount))
                for amount in amounts[rows]
            ],
            at_stake=amounts[rows] * (1 - 1 / times),
        )
        return Outcome(table)

    def _is_total(self, amount: float) -> bool:
        """Return True if an amount is about the sum of all the ordinary ones."""
        return bool(abs(amount - self.total) < _NEAR_TOTAL * abs(amount))
