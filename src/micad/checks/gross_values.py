"""Which of MICAD's suspect values are so far out that no ordinary variation explains them."""

from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import Reference
from micad.core.plain import stored
from micad.schemas.facts import Expectation

# These were chosen on the tuning tables.
_TAIL, _FEWEST_IN_TAIL = 0.001, 5  # the share and the values beyond each end of a usual span
_FEWEST_COMMON, _COMMON_SHARE = 20, 0.002  # different records with one number, for it to be common
_SEVERAL = 3  # times, by which a number is far off
_FACTOR = 10  # by which a gross number exceeds the end of its expected range
_LEAST_EXCESS = 15  # over the column's span: among small counts, 10 where 1 is usual is ordinary
_DAYS = 5 * 365  # by which a gross date lies outside its column's span, at least
_BY_CHANCE = 0.1  # the most of a year that may count as the right day of a wrong year
_DAY, _YEAR = pd.Timedelta(days=1), pd.Timedelta(days=365.25)


@stored
class GrossValues:
    """The usual span of each number and date in the reference.

    Attributes:
        spans: By variable, the sizes between which nearly all its values but 0 lie. An amount that
            has parties or accounts is left out: those are its fair peers, in a check of its own.
        common: By variable, the numbers that many records have.
        days: By variable, the ordinals between which nearly all its dates lie.
    """

    spans: dict[str, list[float]]
    common: dict[str, list[float]]
    days: dict[str, list[int]]

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        """Measure the spans, and count the numbers."""
        roles, recipe = reference.roles, reference.recipe
        table = recipe.reference[recipe.variables].drop_duplicates()
        spans, common, days = {}, {}, {}
        has_peers = roles.entity or roles.account or roles.item
        of_money = roles.money.columns if roles.money and has_peers else []
        for variable in reference.engine.variables:
            if variable.kind == "date" and table[variable.name].count():
                days[variable.name] = [
                    day.toordinal() for day in _span(table[variable.name].dropna())
                ]
            if variable.kind != "number":
                continue
            values = table[variable.name][np.isfinite(table[variable.name])]
            counts = values.value_counts()
            is_common = counts >= max(_COMMON_SHARE * len(table), _FEWEST_COMMON)
            common[variable.name] = counts.index[is_common].tolist()
            sizes = values[values != 0].abs()
            if len(sizes) and variable.name not in of_money:
                spans[variable.name] = _span(sizes)
        return cls(spans, common, days)

    def is_far_off(self, cell: Expectation) -> bool:
        """Return True for an uncommon number that is several times off, or has the wrong sign."""
        if not (isinstance(cell.value, float) and isinstance(cell.expected, float)):
            return False
        smaller = min(abs(cell.value), abs(cell.expected))
        is_far = abs(cell.value - cell.expected) > (_SEVERAL - 1) * smaller
        return is_far and cell.value not in self.common.get(cell.variable, [])

    def includes(self, cell: Expectation) -> bool:
        """Return True if a value is far from what its record calls for, and from its column too."""
        if isinstance(cell.value, pd.Timestamp) and cell.variable in self.days:
            first, last = self.days[cell.variable]
            day = cell.value.toordinal()
            is_outside = max(first - day, day - last) > max(_DAYS, (last - first) / 2)
            return is_outside or _is_year_off(cell)
        numbers = (cell.value, cell.low, cell.high)
        if cell.variable not in self.spans or not all(isinstance(n, float) for n in numbers):
            return False
        size, (least, most) = abs(cell.value), self.spans[cell.variable]
        if size - most < _LEAST_EXCESS:
            return False
        # A year of 2207 is no multiple of any other, but lies a whole span beyond them, in logs.
        is_wild = least < most and size > most * (most / least)
        return is_wild or size > _FACTOR * max(abs(cell.low), abs(cell.high)) > 0


def _is_year_off(cell: Expectation) -> bool:
    """Return True for a date that would lie at its usual distance from another, in another year."""
    if cell.aspect != "gap" or None in (cell.expected, cell.low, cell.high):
        return False
    years = round((cell.value - cell.expected) / _YEAR)
    mended = cell.value - pd.DateOffset(years=years)
    width = max(cell.high - cell.low, _DAY)
    is_in_range = cell.low - width <= mended <= cell.high + width
    return bool(years) and is_in_range and 3 * width < _BY_CHANCE * _YEAR


def _span(values: pd.Series) -> list:
    """Return the two values between which all but a tail at each end lie."""
    tail = min(max(_TAIL, _FEWEST_IN_TAIL / len(values)), 0.5)
    return values.quantile([tail, 1 - tail]).tolist()
