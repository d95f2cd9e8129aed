"""Judging detectors against labels. A metric that is undefined is None, never 0.

`labels` holds 1 for an anomaly, 0 for a normal record and NaN for an unlabelled one. All metrics
are of the labelled records alone, for which `is_anomaly` is True or False.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from micad.config.detectors import MetricSettings

_MAX_CURVE_POINTS = 100  # enough for a smooth chart
_MAX_SCORE = float(np.finfo(float).max) / 4  # stands in for infinity, and leaves differences finite


class _Cutoffs(NamedTuple):
    """Every way to flag from the top of a ranking. The first flags nothing, and the last all."""

    thresholds: np.ndarray  # falling, from infinity
    checked: np.ndarray  # the number of records at or above each threshold
    caught: np.ndarray  # the number of anomalies among them


def detector_metrics(
    labels: np.ndarray,
    detectors: Mapping[str, tuple[np.ndarray, np.ndarray]],
    settings: MetricSettings,
    budget: int,
) -> dict[str, dict[str, Any]]:
    """Return the metrics of each detector, by its name. docs/toolbox.md lists them.

    `confusion` is [[caught, missed], [false alarms, passed]]: actual by predicted, anomalies first.
    `best_utility` comes of flagging from `best_threshold` up, or nothing where that is None.

    Args:
        labels: The label of each record.
        detectors: Each detector's scores and flags for the same records.
        settings: The cost/benefit matrix, and beta.
        budget: The number of records that can be reviewed.
    """
    is_labelled, is_anomaly = _split_labels(labels)
    metrics = {}
    for name, (scores, flags) in detectors.items():
        of_ranking = _ranking_metrics(is_anomaly, _rankable(scores)[is_labelled], settings, budget)
        of_flags = _flag_metrics(is_anomaly, np.asarray(flags, dtype=bool)[is_labelled], settings)
        metrics[name] = of_ranking | of_flags
    return metrics


def curves(labels: np.ndarray, scores: np.ndarray, settings: MetricSettings) -> dict[str, Any]:
    """Return the `precision_recall` and `utility` curves, each as lists of equal length.

    Both go by `checked`, the number of labelled records taken from the top. The utility curve
    starts at none checked, and holds its own peak.
    """
    is_labelled, is_anomaly = _split_labels(labels)
    cutoffs = _find_cutoffs(is_anomaly, _rankable(scores)[is_labelled])
    utility = _utility(cutoffs.caught, cutoffs.checked, is_anomaly, settings)
    points = _choose_curve_points(cutoffs, peak=int(utility.argmax()))
    no_points = np.empty(0, dtype=int)
    utility_points = points if len(is_anomaly) else no_points
    # Precision is undefined with nothing checked, and recall without anomalies.
    precision_points = points[1:] if is_anomaly.any() else no_points
    checked = cutoffs.checked[precision_points]
    caught = cutoffs.caught[precision_points]
    return {
        "precision_recall": {
            "checked": checked.tolist(),
            "precision": (caught / checked).tolist(),
            "recall": (caught / max(is_anomaly.sum(), 1)).tolist(),
        },
        "utility": {
            "checked": cutoffs.checked[utility_points].tolist(),
            "utility": utility[utility_points].tolist(),
        },
    }


def _split_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which records are labelled, and which of those are anomalies."""
    labels = np.asarray(labels, dtype=float)
    is_labelled = ~np.isnan(labels)
    return is_labelled, labels[is_labelled] == 1


def _rankable(scores: np.ndarray) -> np.ndarray:
    """Return the scores as finite floats in the same order, with a missing one lowest."""
    scores = np.asarray(scores, dtype=float)
    return np.nan_to_num(scores, nan=-_MAX_SCORE, posinf=_MAX_SCORE, neginf=-_MAX_SCORE)


def _find_cutoffs(is_anomaly: np.ndarray, scores: np.ndarray) -> _Cutoffs:
    """Return the counts at every distinct score, after a first cutoff that flags nothing."""
    from sklearn.metrics import confusion_matrix_at_thresholds

    if not len(is_anomaly):
        return _Cutoffs(np.array([np.inf]), checked=np.zeros(1, int), caught=np.zeros(1, int))
    _, false_alarms, _, caught, thresholds = confusion_matrix_at_thresholds(
        is_anomaly, scores, pos_label=1
    )
    return _Cutoffs(
        thresholds=np.append(np.inf, thresholds),
        checked=np.append(0, false_alarms + caught).astype(int),
        caught=np.append(0, caught).astype(int),
    )


def _choose_curve_points(cutoffs: _Cutoffs, peak: int) -> np.ndarray:
    """Return the indices of the cutoffs to draw: all, or a selection that includes `peak`.

    It has even steps in recall and in records, and close ones at the top, where the queue is.
    """
    if len(cutoffs.checked) <= _MAX_CURVE_POINTS:
        return np.arange(len(cutoffs.checked))
    steps = _MAX_CURVE_POINTS // 3
    records = cutoffs.checked[-1]
    sizes = np.append(np.linspace(0, records, steps), np.geomspace(1, records, steps))
    by_size = np.searchsorted(cutoffs.checked, np.rint(sizes))
    by_recall = np.searchsorted(cutoffs.caught, np.linspace(0, cutoffs.caught[-1], steps))
    return np.unique(np.concatenate([by_size, by_recall, [peak]]))


def _utility(caught: Any, checked: Any, is_anomaly: np.ndarray, settings: MetricSettings) -> Any:
    """Return the utility of checking so many records and catching so many; numbers or arrays."""
    anomalies = int(is_anomaly.sum())
    false_alarms = checked - caught
    return (
        settings.caught * caught
        + settings.missed * (anomalies - caught)
        + settings.false_alarm * false_alarms
        + settings.passed * (len(is_anomaly) - anomalies - false_alarms)
    )


def _ranking_metrics(
    is_anomaly: np.ndarray, scores: np.ndarray, settings: MetricSettings, budget: int
) -> dict[str, Any]:
    """Return the metrics that depend on the order of the scores, whatever is flagged."""
    from sklearn.metrics import average_precision_score, roc_auc_score

    cutoffs = _find_cutoffs(is_anomaly, scores)
    utility = _utility(cutoffs.caught, cutoffs.checked, is_anomaly, settings)
    best = int(utility.argmax())
    reviewed = min(budget, len(is_anomaly))
    # A budget that ends among equal scores gets their average, whatever the order of the rows.
    caught_in_budget = float(np.interp(reviewed, cutoffs.checked, cutoffs.caught))
    has_both_classes = is_anomaly.any() and not is_anomaly.all()
    return {
        "auroc": float(roc_auc_score(is_anomaly, scores)) if has_both_classes else None,
        "ap": float(average_precision_score(is_anomaly, scores)) if has_both_classes else None,
        "precision_at_budget": _ratio(caught_in_budget, reviewed),
        "recall_at_budget": _ratio(caught_in_budget, is_anomaly.sum()),
        "best_threshold": float(cutoffs.thresholds[best]) if best > 0 else None,
        "best_utility": float(utility[best]) if len(is_anomaly) else None,
    }


def _flag_metrics(
    is_anomaly: np.ndarray, flags: np.ndarray, settings: MetricSettings
) -> dict[str, Any]:
    """Return the confusion matrix of the flags, and the metrics that follow from it."""
    records = len(is_anomaly)
    anomalies = int(is_anomaly.sum())
    normal = records - anomalies
    flagged = int(flags.sum())
    caught = int((is_anomaly & flags).sum())
    missed = anomalies - caught
    false_alarms = flagged - caught
    utility = float(_utility(caught, flagged, is_anomaly, settings))
    max_utility = anomalies * max(settings.caught, settings.missed)
    max_utility += normal * max(settings.passed, settings.false_alarm)
    recall_weight = settings.beta**2
    return {
        "confusion": [[caught, missed], [false_alarms, normal - false_alarms]],
        "error_rate": _ratio(missed + false_alarms, records),
        "accuracy": _ratio(records - missed - false_alarms, records),
        "precision": _ratio(caught, flagged),
        "recall": _ratio(caught, anomalies),
        "f_beta": _ratio((1 + recall_weight) * caught, recall_weight * anomalies + flagged),
        "utility": utility if records else None,
        "normalised_utility": _ratio(utility, max_utility),
    }


def _ratio(part: float, whole: float) -> float | None:
    """Return part / whole, or None unless the whole is positive."""
    return float(part / whole) if whole > 0 else None
