"""The interface that peer groups and the detectors of the toolbox share."""

from abc import ABC, abstractmethod
from functools import cache
from typing import Any, Self, get_type_hints

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from micad.config import InputError, suggestion
from micad.core.plain import StoredEstimator
from micad.core.variables import as_table


class TableDetector(StoredEstimator, BaseEstimator, ABC):
    """An estimator that scores records against the reference on which it was fitted.

    A subclass annotates its parameters, which are checked against those annotations, and writes
    `_fit` and `_score`. Fitted state is plain data in attributes that end in an underscore;
    `threshold_` is one of them. A score never depends on the rest of the batch.
    """

    threshold_: float

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the reference `X`, a DataFrame or a 2-d array. `y` is ignored."""
        self.check_params()
        table = as_table(X)
        if not len(table):
            raise InputError("The reference has no records. Fit on a table with rows in it.")
        self._fit(table)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Return a finite score for each record; higher is stranger."""
        return self._score(self._batch(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return True for each record that is flagged."""
        return self.flag(self.decision_function(X))

    def flag(self, scores: np.ndarray) -> np.ndarray:
        """Return the flags for scores that are already at hand."""
        return scores > self.threshold_

    def check_params(self, section: str | None = None, **further: Any) -> None:
        """Raise InputError unless the parameters, with `further` ones, fit their annotations."""
        known, where = self.get_params(), section or type(self).__name__
        plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in known.items()}
        try:
            _parameters(type(self)).model_validate(plain | further)
        except ValidationError as error:
            first = error.errors()[-1]
            key, cause = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
            if key not in known:
                hint = suggestion(key, known) or f" Its keys are {', '.join(known)}."
                raise InputError(f"Unknown key '{key}' in {where}.{hint}") from None
            raise InputError(f"Bad value for '{key}' in {where}: {cause}.") from None

    def _batch(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return as_table(X)

    @abstractmethod
    def _fit(self, table: pd.DataFrame) -> None:
        """Set the fitted attributes."""

    @abstractmethod
    def _score(self, table: pd.DataFrame) -> np.ndarray:
        """Return the scores of `table`, which may have no rows."""


@cache
def _parameters(detector: Any) -> type[BaseModel]:
    hints = get_type_hints(detector.__init__, include_extras=True)
    fields: dict[str, Any] = {key: (hints.get(key, Any), ...) for key in detector().get_params()}
    return create_model("Parameters", __config__=ConfigDict(strict=True, extra="forbid"), **fields)
