"""The reference's records that are most like a given one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from micad.core.encoding import content_hashes, encode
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
        self._table = table[lots(0, len(table)) < share]
        raw = encode(self._variables, self._table)
        self._hashes = content_hashes(raw)
        self._ids = self._table[model.recipe.id].astype("str") if model.recipe.id in table else None
        self._sorted = [np.sort(values[~np.isnan(values)]) for values in raw]
        self._points = self._place(raw)

    def find(
        self, record: np.ndarray, name: str | None, suspects: Sequence[int], telling: Sequence[int]
    ) -> pd.DataFrame:
        """Return the nearest to an encoded `record` with the id `name`, leaving out that record.

        The `suspects` have no say, and the variables `telling` of them have three quarters of it.
        """
        weights = np.full(len(record), 1 / len(record), dtype=np.float32)
        weights[list(telling)] += 3 / max(len(telling), 1)
        weights[list(suspects)] = 0
        gaps = np.abs(self._points - self._place(record[:, None]))
        distances = weights @ np.minimum(gaps, _MISMATCH, out=gaps)
        same = self._hashes == content_hashes(record[:, None])[0]
        if self._ids is not None and name is not None:
            same |= (self._ids == name).to_numpy()
        others = np.flatnonzero(~same)
        nearest = np.argpartition(distances[others], np.arange(min(_COUNT, len(others))))
        return self._table.take(others[nearest[:_COUNT]])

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
