"""The reference's records that are most like a given one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from micad.core.encoding import encode
from micad.core.folds import content_hashes
from micad.core.sampling import lots
from micad.model.model import Model

_COUNT = 5
_MOST_CELLS = 500_000
_FEWEST_RECORDS = 2500
_MISMATCH = 0.5  # another category, or a blank, is as far as half the range of a number


class Comparables:
    """Numbers are compared by their ranks, so that neither a unit nor a wild value has a say."""

    def __init__(self, model: Model) -> None:
        self._variables, table = model.fitted.engine.variables, model.recipe.reference
        share = max(_MOST_CELLS / len(self._variables), _FEWEST_RECORDS) / len(table)
        self.table = table[lots(0, len(table)) < share]
        raw = encode(self._variables, self.table)
        self._hashes = content_hashes(raw)
        ids = self.table.reindex(columns=[model.recipe.id]).iloc[:, 0]
        self._id_codes, self._ids = pd.factorize(ids.astype("str"))
        self._sorted = [np.sort(values[~np.isnan(values)]) for values in raw]
        self._points = self._place(raw)

    def find(
        self, record: np.ndarray, name: str | None, suspects: Sequence[int], telling: Sequence[int]
    ) -> np.ndarray:
        """Return the places in `table` of those nearest to an encoded `record` with the id `name`.

        The `suspects` have no say, and the variables `telling` of them have three quarters of it.
        """
        weights = np.full(len(record), 1 / len(record), dtype=np.float32)
        weights[list(telling)] += 3 / max(len(telling), 1)
        weights[list(suspects)] = 0
        gaps = self._points - self._place(record[:, None])
        distances = weights @ np.minimum(np.abs(gaps, out=gaps), _MISMATCH, out=gaps)
        same = self._hashes == content_hashes(record[:, None])[0]
        if name in self._ids:
            same |= self._id_codes == self._ids.get_loc(name)
        others = np.flatnonzero(~same)
        nearest = others[np.argpartition(distances[others], min(_COUNT, len(others) - 1))[:_COUNT]]
        return nearest[np.argsort(distances[nearest], kind="stable")]

    def _place(self, raw: np.ndarray) -> np.ndarray:
        """A number's rank from 0 to 1, or a category's code; a blank lies apart from either."""
        points = np.empty(raw.shape, dtype=np.float32)
        for k, (variable, known) in enumerate(zip(self._variables, self._sorted, strict=True)):
            points[k] = raw[k] if variable.kind == "category" else _ranks(known, raw[k])
        points[np.isnan(raw)] = -2
        return points


def _ranks(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    ends = known.searchsorted(values) + known.searchsorted(values, side="right")
    return ends / (2 * max(len(known), 1))
