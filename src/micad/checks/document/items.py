"""Unit prices and quantities that are far from those of their item."""

from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import (
    STRONG,
    Batch,
    Check,
    Level,
    Outcome,
    Reference,
    findings,
    joined,
    written,
)
from micad.checks.document.ranges import Ranges
from micad.core.encoding import cell_hashes, scramble
from micad.core.plain import stored
from micad.data.money import Money, numbers_in
from micad.schemas.facts import UnusualForItem

# By how much a value must lie beyond its item's range. Orders in bulk are ordinary. Both were
# chosen on the tuning tables.
_PRICE_FACTOR, _QUANTITY_FACTOR = 2.5, 30
# A price is `likely` from so many times the usual one, among so many lines whose prices lie within
# this mean distance in logs. An item whose prices spread further is a class of things.
_LIKELY_TIMES, _LIKELY_LINES, _ONE_THING_SPREAD = 6, 10, 0.5
_LEAST_EVIDENCE = STRONG - 1  # of a finding: a little less than flags a record alone


@stored
class Items(Check):
    """Finds a unit price far above or below its item's, and a quantity far above.

    Attributes:
        item, currency, unit_price: Those columns. A price is compared within its currency.
        ranges: By the column of prices or quantities, its range for each item.
    """

    name = "item"

    item: str
    currency: str | None
    unit_price: str | None
    ranges: dict[str, Ranges]

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        """Fit each item's ranges. Return None without items, or prices and quantities."""
        recipe, roles = reference.recipe, reference.roles
        names = [
            name
            for name in (roles.unit_price, roles.quantity)
            if name and name in recipe.variables and recipe.settings.weights.get(name, 1)
        ]
        if not (roles.item and roles.item in recipe.reference and names):
            return None
        table = recipe.longest_with([roles.item, *names])
        table = table[table[roles.item].notna()]
        check = cls(roles.item, roles.currency, roles.unit_price, {})
        for name in names:
            values = numbers_in(table, name)
            usual_sign = -1 if (values < 0).sum() > (values > 0).sum() else 1
            # A return does not vouch for the order that it undoes.
            check.ranges[name] = Ranges.fit(check._keys(table, name), usual_sign * values)
        return check

    def run(self, batch: Batch) -> Outcome:
        """Return a finding on each price and quantity that is far outside its item's range."""
        if self.item not in batch.records:
            return Outcome(findings())
        return Outcome(joined([self._findings(batch, name) for name in self.ranges]))

    def _keys(self, records: pd.DataFrame, name: str) -> np.ndarray:
        """Return a hash of the group within which each record's column `name` is compared."""
        keys = cell_hashes(records[self.item])
        if name == self.unit_price and self.currency in records:
            return scramble(keys) ^ cell_hashes(records[self.currency])
        return keys

    def _findings(self, batch: Batch, name: str) -> pd.DataFrame:
        """Return the findings on one column."""
        values = numbers_in(batch.records, name)
        factor = _PRICE_FACTOR if name == self.unit_price else _QUANTITY_FACTOR
        judged = self.ranges[name].judge(self._keys(batch.records, name), np.abs(values), factor)
        judged = judged[judged["evidence"] > _LEAST_EVIDENCE]
        if name != self.unit_price:  # a small order is no fault
            judged = judged[judged["is_high"]]
        rows = judged.index.to_numpy()
        records, values = batch.records.take(rows), values[rows]
        usual = np.sign(values) * judged["usual"].to_numpy()
        is_known = (judged["count"] >= _LIKELY_LINES) & (judged["spread"] < _ONE_THING_SPREAD)
        is_likely = is_known & (values / usual > _LIKELY_TIMES) & (name == self.unit_price)
        items = written(batch.records, self.item, rows)
        facts = [
            UnusualForItem(name, value, its_usual, item, int(lines))
            for value, its_usual, item, lines in zip(
                values, usual, items, judged["count"], strict=True
            )
        ]
        return findings(
            self.name,
            rows,
            judged["evidence"],
            level=np.where(is_likely, Level.LIKELY.value, Level.UNUSUAL.value).tolist(),
            variable=name,
            facts=facts,
            expected=usual.astype(object),
            at_stake=_worth(batch.roles.money, records) * (1 - usual / values),
        )


def _worth(money: Money | None, records: pd.DataFrame) -> np.ndarray:
    """Return each record's comparable money, or NaN if the table has none."""
    return money.of(records).comparable if money else np.full(len(records), np.nan)
