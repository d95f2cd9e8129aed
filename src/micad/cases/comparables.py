"""Finding the reference's records that are most like a given one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from micad.core.encoding import encode
from micad.core.folds import content_hashes
from micad.core.sampling import uniform_hash
from micad.model.model import Model

_COUNT = 5  # comparable records for a case
# A large reference is sampled down to about so many cells, which bounds the time of a search.
_MOST_CELLS = 500_000
_FEWEST_RECORDS = 2500  # that such a sample keeps, however wide the table is
_MISMATCH = 0.5  # another category, or a blank, is as far as half the range of a number
_BLANK = -2  # the coordinate of a blank: at least _MISMATCH from every rank and every code
_PREDICTORS_WEIGHT = 3  # together, beside 1 for all variables: three quarters of a distance


class Comparables:
    """A search for the nearest records in a model's reference.

    Numbers are compared by their ranks, so that neither a unit nor a wild value matters.

    Attributes:
        table: The records that are searched.
    """

    def __init__(self, model: Model) -> None:
        reference = model.recipe.reference
        self._variables = model.fitted.engine.variables
        share = max(_MOST_CELLS / len(self._variables), _FEWEST_RECORDS) / len(reference)
        self.table = reference[uniform_hash(0, len(reference)) < share]

        raw = encode(self._variables, self.table)
        self._hashes = content_hashes(raw)
        ids = self.table.reindex(columns=[model.recipe.id]).iloc[:, 0]  # blanks if there are none
        self._id_codes, self._ids = pd.factorize(ids.astype("str"))
        self._sorted_values = [np.sort(values[~np.isnan(values)]) for values in raw]
        self._points = self._coordinates(raw)

    def find(
        self, record: np.ndarray, id: str | None, ignored: Sequence[int], predictors: Sequence[int]
    ) -> np.ndarray:
        """Return the places in `table` of the records nearest to this one, the nearest first.

        Those with the record's own id or values are left out.

        Args:
            record: Its encoded values, shaped (variables,).
            ignored: The places of the variables that do not count, as they may be wrong.
            predictors: The places of the variables that count most.
        """
        weights = np.full(len(record), 1 / len(record), dtype=np.float32)
        weights[list(predictors)] += _PREDICTORS_WEIGHT / max(len(predictors), 1)
        weights[list(ignored)] = 0
        gaps = self._points - self._coordinates(record[:, None])
        np.abs(gaps, out=gaps)
        distances = weights @ np.minimum(gaps, _MISMATCH, out=gaps)

        is_itself = self._hashes == content_hashes(record[:, None])[0]
        if id in self._ids:
            is_itself |= self._id_codes == self._ids.get_loc(id)
        others = np.flatnonzero(~is_itself)
        nearest = others[np.argpartition(distances[others], min(_COUNT, len(others) - 1))[:_COUNT]]
        return nearest[np.argsort(distances[nearest], kind="stable")]

    def _coordinates(self, raw: np.ndarray) -> np.ndarray:
        """Return encoded records, shaped (variables, records), with ranks in place of numbers."""
        points = np.empty(raw.shape, dtype=np.float32)
        for place, variable in enumerate(self._variables):
            if variable.kind == "category":
                points[place] = raw[place]
            else:
                points[place] = _mid_ranks(self._sorted_values[place], raw[place])
        points[np.isnan(raw)] = _BLANK
        return points


def _mid_ranks(sorted_values: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the share of `sorted_values` that lie below each value, with ties counted as half."""
    below = sorted_values.searchsorted(values)
    not_above = sorted_values.searchsorted(values, side="right")
    return (below + not_above) / (2 * max(len(sorted_values), 1))
