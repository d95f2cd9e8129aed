"""Which of MICAD's suspect values are so far out that no ordinary variation explains them."""

from typing import Self

import pandas as pd

from micad.checks.base import Reference
from micad.core.plain import stored
from micad.schemas.facts import Expectation

# These were chosen on the tuning tables.
_TAIL = 0.01  # the share of a column that lies beyond each end of its usual span
_FACTOR = 10  # by which a gross number exceeds the end of its expected range
_LEAST_EXCESS = 15  # over the column's span: among small counts, 10 where 1 is usual is ordinary
_YEARS = pd.Timedelta(days=5 * 365)  # by which a gross date misses its expected range


@stored
class GrossValues:
    """The usual span of each number in the reference.

    Attributes:
        spans: By variable, the sizes between which nearly all its values but 0 lie. An amount that
            has parties or accounts is left out: those are its fair peers, in a check of its own.
    """

    spans: dict[str, list[float]]

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        """Measure the spans."""
        roles, spans = reference.roles, {}
        has_peers = roles.entity or roles.account or roles.item
        of_money = roles.money.columns if roles.money and has_peers else []
        for variable in reference.engine.variables:
            if variable.kind == "number" and variable.name not in of_money:
                sizes = reference.recipe.reference[variable.name].abs()
                if (sizes > 0).any():
                    spans[variable.name] = sizes[sizes > 0].quantile([_TAIL, 1 - _TAIL]).tolist()
        return cls(spans)

    def includes(self, cell: Expectation) -> bool:
        """Return True if a value is far from what its record calls for, and from its column too."""
        if isinstance(cell.value, pd.Timestamp):
            return _is_gross_date(cell)
        numbers = (cell.value, cell.low, cell.high)
        if cell.variable not in self.spans or not all(isinstance(n, float) for n in numbers):
            return False
        size, (least, most) = abs(cell.value), self.spans[cell.variable]
        if size - most < _LEAST_EXCESS:
            return False
        # A year of 2207 is no multiple of any other, but lies a whole span beyond them, in logs.
        is_wild = least < most and size > most * (most / least)
        return is_wild or size > _FACTOR * max(abs(cell.low), abs(cell.high)) > 0


def _is_gross_date(cell: Expectation) -> bool:
    """Return True if a date lies years outside the range that another date of its record gives."""
    if cell.aspect != "gap" or None in (cell.low, cell.high):
        return False
    return bool(
        max(cell.low - cell.value, cell.value - cell.high) > max(_YEARS, cell.high - cell.low)
    )
