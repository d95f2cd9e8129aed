"""How well a variable's model predicts it. Records with a blank on either side are left out."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

_MOST_CLASSES = 12


def regression_quality(actual: ArrayLike, predicted: ArrayLike) -> dict[str, float | None]:
    """Return `mse`, `rmse`, `mae`, and `nmse` and `nmae`: over the error of predicting the mean."""
    from sklearn import metrics

    truth, guess = np.asarray(actual, dtype=float), np.asarray(predicted, dtype=float)
    known = np.isfinite(truth) & np.isfinite(guess)
    truth, guess = truth[known], guess[known]
    if not len(truth):
        return dict.fromkeys(["mse", "rmse", "mae", "nmse", "nmae"])
    with np.errstate(all="ignore"):
        mse = metrics.mean_squared_error(truth, guess)
        mae = metrics.mean_absolute_error(truth, guess)
        # The mean of a constant can be off by a rounding error, which is no spread.
        spread = np.abs(truth - truth.mean()) * (truth.min() < truth.max())
        normalised = {"nmse": mse / np.mean(spread**2), "nmae": mae / spread.mean()}
    found = {"mse": mse, "rmse": np.sqrt(mse), "mae": mae, **normalised}
    return {name: float(value) if np.isfinite(value) else None for name, value in found.items()}


def category_quality(actual: ArrayLike, predicted: ArrayLike) -> dict[str, Any]:
    """Return `accuracy`, the majority's `baseline_accuracy`, `classes` and `confusion`.

    The matrix is actual by predicted. It and its classes are None where there are more than 12.
    """
    from sklearn.metrics import confusion_matrix

    pairs = np.array([np.asarray(actual, dtype=object), np.asarray(predicted, dtype=object)])
    pairs = pairs[:, ~pd.isna(pairs).any(axis=0)]
    found: dict[str, Any] = dict.fromkeys(["accuracy", "baseline_accuracy", "classes", "confusion"])
    if not pairs.size:
        return found
    codes, classes = pd.factorize(pairs.ravel(), sort=True)
    truth, guess = codes.reshape(2, -1)
    found["accuracy"] = float(np.mean(truth == guess))
    found["baseline_accuracy"] = float(np.bincount(truth).max() / len(truth))
    if (count := len(classes)) <= _MOST_CLASSES:
        found["classes"] = [f"{c:.15g}" if isinstance(c, float) else str(c) for c in classes]
        matrix = confusion_matrix(truth, guess).tolist() if count > 1 else [[len(truth)]]
        found["confusion"] = matrix
    return found
