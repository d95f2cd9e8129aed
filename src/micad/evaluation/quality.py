"""How well a variable's model predicts it. Records with a blank on either side are left out."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

_MAX_CLASSES = 12  # a larger confusion matrix is too wide to read


def regression_quality(actual: ArrayLike, predicted: ArrayLike) -> dict[str, float | None]:
    """Return the `mse`, `rmse`, `mae`, `nmse` and `nmae` of a number's predictions.

    The last two are divided by the error of always predicting the mean. An undefined one is None.
    """
    from sklearn.metrics import mean_absolute_error, mean_squared_error

    actual = np.asarray(actual, dtype=float)
    predicted = np.asarray(predicted, dtype=float)
    is_complete = np.isfinite(actual) & np.isfinite(predicted)
    actual = actual[is_complete]
    predicted = predicted[is_complete]
    if not len(actual):
        return dict.fromkeys(["mse", "rmse", "mae", "nmse", "nmae"])
    with np.errstate(all="ignore"):
        mse = mean_squared_error(actual, predicted)
        mae = mean_absolute_error(actual, predicted)
        # The mean of a constant can be off by a rounding error, which is no spread.
        is_constant = actual.min() == actual.max()
        baseline_errors = np.zeros(len(actual)) if is_constant else np.abs(actual - actual.mean())
        metrics = {
            "mse": mse,
            "rmse": np.sqrt(mse),
            "mae": mae,
            "nmse": mse / np.mean(baseline_errors**2),
            "nmae": mae / baseline_errors.mean(),
        }
    return {name: float(value) if np.isfinite(value) else None for name, value in metrics.items()}


def category_quality(actual: ArrayLike, predicted: ArrayLike) -> dict[str, Any]:
    """Return the `accuracy`, `baseline_accuracy`, `classes` and `confusion` of a category.

    The baseline always names the majority. The confusion matrix is actual by predicted; it and its
    classes are None where there are more than 12. Without any complete record, all four are None.
    """
    from sklearn.metrics import confusion_matrix

    pairs = np.array([np.asarray(actual, dtype=object), np.asarray(predicted, dtype=object)])
    pairs = pairs[:, ~pd.isna(pairs).any(axis=0)]
    metrics: dict[str, Any] = dict.fromkeys(
        ["accuracy", "baseline_accuracy", "classes", "confusion"]
    )
    if not pairs.size:
        return metrics
    codes, classes = pd.factorize(pairs.ravel(), sort=True)
    actual_codes, predicted_codes = codes.reshape(2, -1)
    metrics["accuracy"] = float(np.mean(actual_codes == predicted_codes))
    metrics["baseline_accuracy"] = float(np.bincount(actual_codes).max() / len(actual_codes))
    if len(classes) > _MAX_CLASSES:
        return metrics
    metrics["classes"] = [
        f"{value:.15g}" if isinstance(value, float) else str(value) for value in classes
    ]
    if len(classes) == 1:  # of which scikit-learn would warn
        metrics["confusion"] = [[len(actual_codes)]]
    else:
        metrics["confusion"] = confusion_matrix(actual_codes, predicted_codes).tolist()
    return metrics
