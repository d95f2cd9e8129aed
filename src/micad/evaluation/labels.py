"""Judging detectors against labels. A metric that is undefined is None, never 0."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from micad.config.detectors import MetricSettings

_MOST_POINTS = 100
_LARGEST = float(np.finfo(float).max) / 4


def compare(
    labels: np.ndarray,
    detectors: Mapping[str, tuple[np.ndarray, np.ndarray]],
    settings: MetricSettings,
    budget: int,
) -> dict[str, dict[str, Any]]:
    """Return the metrics of each detector's scores and flags, over the labelled records alone.

    `labels` holds 1 for an anomaly, 0 for a normal record and NaN for an unlabelled one.
    `confusion` is [[caught, missed], [false alarms, passed]]: actual by predicted, anomalies first.
    `best_utility` comes of flagging from `best_threshold` up, or nothing where that is None.
    """
    known, actual = _labelled(labels)
    return {
        name: _judge_ranking(actual, _finite(scores)[known], settings, budget)
        | _judge_flags(actual, np.asarray(flags, dtype=bool)[known], settings)
        for name, (scores, flags) in detectors.items()
    }


def curves(labels: np.ndarray, scores: np.ndarray, settings: MetricSettings) -> dict[str, Any]:
    """Return the `precision_recall` and `utility` curves, each as lists of equal length.

    Both go by `checked`, the number of labelled records taken from the top. The utility curve
    starts at none checked, and holds its own peak.
    """
    known, actual = _labelled(labels)
    _, checked, caught = _cuts(actual, _finite(scores)[known])
    utility = _utility(caught, checked, actual, settings)
    kept = np.arange(len(checked))
    if len(kept) > _MOST_POINTS:
        # Even steps in recall and in records, and close ones at the top, where the queue is.
        steps = _MOST_POINTS // 3
        sizes = np.append(np.linspace(0, len(actual), steps), np.geomspace(1, len(actual), steps))
        by_recall = np.searchsorted(caught, np.linspace(0, caught[-1], steps))
        by_size = np.searchsorted(checked, np.rint(sizes))
        kept = np.unique(np.concatenate([by_size, by_recall, [utility.argmax()]]))
    some = kept[1:] if actual.any() else kept[:0]
    shown = kept if len(actual) else kept[:0]
    return {
        "precision_recall": {
            "checked": checked[some].tolist(),
            "precision": (caught[some] / checked[some]).tolist(),
            "recall": (caught[some] / max(caught[-1], 1)).tolist(),
        },
        "utility": {"checked": checked[shown].tolist(), "utility": utility[shown].tolist()},
    }


def _labelled(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    labels = np.asarray(labels, dtype=float)
    known = ~np.isnan(labels)
    return known, labels[known] == 1


def _finite(scores: np.ndarray) -> np.ndarray:
    """Scores that can be ranked: a missing one comes last."""
    scores = np.asarray(scores, dtype=float)
    return np.nan_to_num(scores, nan=-_LARGEST, posinf=_LARGEST, neginf=-_LARGEST)


def _cuts(actual: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each threshold, falling from infinity, with the records and anomalies at or above it."""
    from sklearn.metrics import confusion_matrix_at_thresholds

    if not len(actual):
        return np.array([np.inf]), np.zeros(1, int), np.zeros(1, int)
    _, alarms, _, caught, thresholds = confusion_matrix_at_thresholds(actual, scores, pos_label=1)
    checked, caught = (np.append(0, each).astype(int) for each in (alarms + caught, caught))
    return np.append(np.inf, thresholds), checked, caught


def _utility(caught: Any, checked: Any, actual: np.ndarray, settings: MetricSettings) -> Any:
    anomalies, alarms = int(actual.sum()), checked - caught
    return (
        settings.caught * caught
        + settings.missed * (anomalies - caught)
        + settings.false_alarm * alarms
        + settings.passed * (len(actual) - anomalies - alarms)
    )


def _judge_ranking(
    actual: np.ndarray, scores: np.ndarray, settings: MetricSettings, budget: int
) -> dict[str, Any]:
    from sklearn.metrics import average_precision_score, roc_auc_score

    thresholds, checked, caught = _cuts(actual, scores)
    utility = _utility(caught, checked, actual, settings)
    best = int(utility.argmax())
    reviewed = min(budget, len(actual))
    # A budget that ends among equal scores gets their average, whatever the order of the rows.
    found = float(np.interp(reviewed, checked, caught))
    both = actual.any() and not actual.all()
    return {
        "auroc": float(roc_auc_score(actual, scores)) if both else None,
        "ap": float(average_precision_score(actual, scores)) if both else None,
        "precision_at_budget": _ratio(found, reviewed),
        "recall_at_budget": _ratio(found, caught[-1]),
        "best_threshold": float(thresholds[best]) if best else None,
        "best_utility": float(utility[best]) if len(actual) else None,
    }


def _judge_flags(actual: np.ndarray, flags: np.ndarray, settings: MetricSettings) -> dict[str, Any]:
    anomalies, flagged, caught = int(actual.sum()), int(flags.sum()), int((actual & flags).sum())
    normal, missed, alarms = len(actual) - anomalies, anomalies - caught, flagged - caught
    utility = float(_utility(caught, flagged, actual, settings))
    most = anomalies * max(settings.caught, settings.missed)
    most += normal * max(settings.passed, settings.false_alarm)
    weight = settings.beta**2
    return {
        "confusion": [[caught, missed], [alarms, normal - alarms]],
        "error_rate": _ratio(missed + alarms, len(actual)),
        "accuracy": _ratio(len(actual) - missed - alarms, len(actual)),
        "precision": _ratio(caught, flagged),
        "recall": _ratio(caught, anomalies),
        "f_beta": _ratio((1 + weight) * caught, weight * anomalies + flagged),
        "utility": utility if len(actual) else None,
        "normalised_utility": _ratio(utility, most),
    }


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 0 else None
