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
    `_fit` and `_score`. Fitted state is plain data in attributes that end in an underscore. A score
    never depends on the rest of the batch.

    Attributes:
        threshold_: The score above which a record is flagged.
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
        """Return a finite score for each record of `X`; higher is stranger."""
        return self._score(self._checked_batch(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return True for each record of `X` that is flagged."""
        return self.flag(self.decision_function(X))

    def flag(self, scores: np.ndarray) -> np.ndarray:
        """Return True for each of these scores that is above the threshold."""
        return scores > self.threshold_

    def check_params(self, section: str | None = None, **overrides: Any) -> None:
        """Raise InputError unless the parameters fit their annotations.

        Args:
            section: Where the message says that the fault is. By default, the class's name.
            overrides: Values to check in place of the current ones.
        """
        parameters = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params().items()
        }
        try:
            _parameter_model(type(self)).model_validate(parameters | overrides)
        except ValidationError as error:
            where = section or type(self).__name__
            problem = error.errors()[-1]
            key = str(problem["loc"][0])
            if key not in parameters:
                hint = suggestion(key, parameters) or f" Its keys are {', '.join(parameters)}."
                raise InputError(f"Unknown key '{key}' in {where}.{hint}") from None
            cause = problem["msg"].removeprefix("Value error, ")
            raise InputError(f"Bad value for '{key}' in {where}: {cause}.") from None

    def _checked_batch(self, X: Any) -> pd.DataFrame:
        """Return `X` as a table, or raise NotFittedError if the detector is not fitted."""
        check_is_fitted(self)
        return as_table(X)

    @abstractmethod
    def _fit(self, table: pd.DataFrame) -> None:
        """Set the fitted attributes from the reference `table`, which has at least one record."""

    @abstractmethod
    def _score(self, table: pd.DataFrame) -> np.ndarray:
        """Return the score of each record of `table`, which may have none."""


@cache
def _parameter_model(detector_class: Any) -> type[BaseModel]:
    """Return a strict pydantic model of a detector's parameters, made from their annotations."""
    annotations = get_type_hints(detector_class.__init__, include_extras=True)
    fields: dict[str, Any] = {
        name: (annotations.get(name, Any), ...) for name in detector_class().get_params()
    }
    return create_model("Parameters", __config__=ConfigDict(strict=True, extra="forbid"), **fields)
