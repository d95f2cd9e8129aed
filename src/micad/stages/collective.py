"""What is odd only across records: entities that lean or burst, and records entered twice."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from micad.checks.across.entities import EntityTally
from micad.checks.across.repeats import find_repeats, record_hashes
from micad.core.encoding import encode
from micad.detectors.model import Model
from micad.schemas.columns import ROW, Column
from micad.schemas.outputs import ENTITIES, REPEATS


class Collective:
    """Takes in a batch's records a part at a time. `needs` are further columns that it reads."""

    def __init__(self, model: Model, columns: Sequence[Column]) -> None:
        self._model, self._tally = model, EntityTally()
        present = [column.name for column in columns]
        self._entity = model.settings.entity if model.settings.entity in present else None
        self._compared = [column.name for column in columns if column.role == "variable"]
        variables = {variable.name: variable.kind for variable in model.fitted.engine.variables}
        dates = [name for name in present if variables.get(name) == "date"]
        # Of several dates, the latest tells when a record came in.
        self._date = max(dates, key=lambda name: model.reference[name].median(), default=None)
        self._parts: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self.needs = [self._entity] if self._entity else []

    def add(self, records: pd.DataFrame) -> None:
        model, rows = self._model, records[ROW].to_numpy()
        ids = record_hashes(records[[model.id]]) if model.id in records else rows.astype(np.uint64)
        self._parts.append((record_hashes(records[self._compared]), ids, rows))
        if self._entity and model.fitted.leans:
            raw = encode(model.fitted.engine.variables, records)
            residuals, ratios = model.fitted.leans.residuals(model.variables, raw)
            self._tally.add(
                records[self._entity],
                residuals,
                records[self._date] if self._date else None,
                ratios,
            )

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the findings, by the name of their file."""
        hashes, ids, rows = (np.concatenate(each) for each in zip(*self._parts, strict=True))
        self._parts.clear()
        found = find_repeats(hashes, ids)
        repeats = pd.DataFrame({"row": rows[found["place"]], "first_row": rows[found["first"]]})
        tables = {"repeats.parquet": REPEATS.validate(repeats)}
        if self._entity:
            tables["entities.parquet"] = ENTITIES.validate(self._tally.findings())
        return tables
