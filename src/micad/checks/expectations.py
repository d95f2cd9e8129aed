"""What the engine expected of some cells. Each is worked out once, and only when it is wanted."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from micad.core.encoding import UNSEEN
from micad.core.engine import Engine
from micad.core.parallel import in_threads
from micad.core.wording import Expectation

Cell = tuple[int, str]  # a record's place, and a variable's name


class Expectations:
    """`raw` holds `records`, encoded. `ends` has each known cell's expectation and range so."""

    def __init__(
        self, engine: Engine, records: pd.DataFrame, raw: np.ndarray, *, own: bool
    ) -> None:
        self._engine, self._records, self._raw, self._own = engine, records, raw, own
        self.places = {variable.name: place for place, variable in enumerate(engine.variables)}
        self.ends: dict[Cell, tuple[float, float, float]] = {}
        self._known: dict[Cell, Expectation] = {}

    def of(self, cells: Iterable[Cell], *, context: bool = False) -> list[Expectation]:
        """With `context`, those that are not known yet also name the values that moved them."""
        wanted, lacking = list(cells), defaultdict(list)
        for row, name in dict.fromkeys(wanted):
            if (row, name) not in self._known:
                lacking[name].append(row)
        if lacking:
            in_threads(lambda name: self._work_out(name, lacking[name], context), lacking)
        return [self._known[cell] for cell in wanted]

    def values(self, name: str, rows: list[int]) -> list[Any]:
        return self._records[name].take(rows).to_numpy(object, na_value=None).tolist()

    def _work_out(self, name: str, rows: list[int], context: bool) -> None:
        place, variables = self.places[name], self._engine.variables
        variable, actual = variables[place], self._raw[place, rows]
        found = self._engine.expect(self._raw[:, rows], place, own=self._own, context=context)
        named = {variables[k].name for each in found.context for k in each}
        values = {each: self.values(each, rows) for each in {name, *named}}
        unseen = (actual == UNSEEN) | (self._own & (actual >= variable.repeated))
        for k, row in enumerate(rows):
            self.ends[row, name] = ends = found.value[k], found.low[k], found.high[k]
            expected, low, high = map(variable.decode, ends)
            self._known[row, name] = Expectation(
                name,
                values[name][k],
                expected,
                low,
                high,
                "unseen" if variable.kind == "category" and unseen[k] else found.aspect[k],
                {variables[p].name: values[variables[p].name][k] for p in found.context[k]},
                found.unsure[k],
            )
