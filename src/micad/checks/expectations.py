"""What the engine expected of some cells. Each is worked out once, and only when it is wanted."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from micad.core.encoding import UNSEEN
from micad.core.engine import Engine
from micad.core.parallel import map_in_threads
from micad.schemas.facts import Expectation

Cell = tuple[int, str]  # a record's place, and a variable's name


class EncodedExpectation(NamedTuple):
    """A cell's expected value and its range, encoded as the engine's input is."""

    expected: float
    low: float
    high: float


class Expectations:
    """A cache of what an engine expects of the cells of some records.

    Args:
        raw: The `records`, encoded, shaped (variables, records).
        own: True if the records may be the reference's own.

    Attributes:
        places: The place of each variable in `raw`, by name.
        ends: The encoded expectation of each cell that has been worked out.
    """

    def __init__(
        self, engine: Engine, records: pd.DataFrame, raw: np.ndarray, *, own: bool
    ) -> None:
        self._engine = engine
        self._records = records
        self._raw = raw
        self._own = own
        self._cache: dict[Cell, Expectation] = {}
        self.places = {variable.name: place for place, variable in enumerate(engine.variables)}
        self.ends: dict[Cell, EncodedExpectation] = {}

    def of(self, cells: Iterable[Cell], *, context: bool = False) -> list[Expectation]:
        """Return the expectation of each cell.

        With `context`, those that are not in the cache yet also name the values that moved them.
        """
        cells = list(cells)
        lacking_rows = defaultdict(list)
        for row, name in dict.fromkeys(cells):
            if (row, name) not in self._cache:
                lacking_rows[name].append(row)
        if lacking_rows:
            map_in_threads(
                lambda name: self._work_out(name, lacking_rows[name], context), lacking_rows
            )
        return [self._cache[cell] for cell in cells]

    def values(self, name: str, rows: Any) -> list[Any]:
        """Return the typed values of any column at the places `rows`, with None for a blank."""
        return self._records[name].take(rows).to_numpy(object, na_value=None).tolist()

    def _work_out(self, name: str, rows: list[int], context: bool) -> None:
        """Ask the engine about one variable in these records, and cache its answers."""
        place, variables = self.places[name], self._engine.variables
        variable = variables[place]
        answer = self._engine.expect(self._raw[:, rows], place, own=self._own, context=context)
        context_names = [[variables[other].name for other in places] for places in answer.context]
        values = {column: self.values(column, rows) for column in {name}.union(*context_names)}
        # In the reference itself, a level that occurs once is in no other record.
        actual = self._raw[place, rows]
        is_unseen = (actual == UNSEEN) | (self._own & (actual >= variable.repeated))
        is_unseen &= variable.kind == "category"

        for k, row in enumerate(rows):
            encoded = EncodedExpectation(answer.value[k], answer.low[k], answer.high[k])
            expected, low, high = map(variable.decode, encoded)
            self.ends[row, name] = encoded
            self._cache[row, name] = Expectation(
                name,
                values[name][k],
                expected,
                low,
                high,
                aspect="unseen" if is_unseen[k] else answer.aspect[k],
                context={column: values[column][k] for column in context_names[k]},
                unsure=bool(answer.unsure[k]),
            )
