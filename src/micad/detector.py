"""The Python interface: judge a DataFrame."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from micad.config import Settings, parse_settings
from micad.detectors.fitting import Fit
from micad.detectors.model import Model
from micad.reading import conform, infer_columns
from micad.schemas.outputs import id_name


@dataclass(frozen=True)
class Result:
    """`rows` has a row an input row, under the input's index. `cells` holds the values behind the
    flags; its `row` is a record's 0-based place in the input."""

    rows: pd.DataFrame
    cells: pd.DataFrame


class Detector(BaseEstimator):
    """Find the records of a table that are worth checking, and the wrong value in each.

    `method` is `calibrated` (the default) or `classic`. A weight is 1 unless `weights` sets it.
    `settings` takes any other key of `micad.toml`, as a dictionary.
    """

    def __init__(
        self,
        method: str | None = None,
        weights: dict[str, float] | None = None,
        id: str | None = None,
        ignore: list[str] | None = None,
        label: str | None = None,
        false_alarm_rate: float | None = None,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.weights = weights
        self.id = id
        self.ignore = ignore
        self.label = label
        self.false_alarm_rate = false_alarm_rate
        self.settings = settings

    def fit(self, table: pd.DataFrame, y: object = None) -> Self:
        """Learn what is usual from `table`, which needs 30 rows or more. `y` is ignored."""
        table, settings = pd.DataFrame(table), self._settings()
        columns = infer_columns(table, settings)
        records = conform(table, columns, settings)
        self.model_ = Fit.begin(lambda: [records], columns, settings).run()
        return self

    def score(self, table: pd.DataFrame) -> Result:
        """Judge new records. A record's result is the same in any batch."""
        return self._judge(table, own=False, every=False)

    def fit_score(self, table: pd.DataFrame) -> Result:
        """Fit on `table`, and judge each of its records by models that did not see it."""
        return self.fit(table)._judge(table, own=not self.model_.settings.clean_only, every=False)

    def explain(self, table: pd.DataFrame) -> Result:
        """As `score`, but with a reason for every record and a cell for every value."""
        return self._judge(table, own=False, every=True)

    def _settings(self) -> Settings:
        named = {key: value for key, value in self.get_params().items() if value is not None}
        return parse_settings(named.pop("settings", {}), named)

    def _judge(self, table: pd.DataFrame, *, own: bool, every: bool) -> Result:
        if not hasattr(self, "model_"):
            raise NotFittedError("This Detector is not fitted. Call fit or fit_score first.")
        model: Model = self.model_
        records = conform(pd.DataFrame(table), model.columns, model.settings)
        rows, cells = model.micad(records, own=own, every=every)
        rows = pd.concat([rows, model.classical(records)], axis=1).set_axis(records.index)
        if model.id and model.id in records:
            rows.insert(0, id_name(model.id, rows.columns), records[model.id].array)
        return Result(rows, cells)
