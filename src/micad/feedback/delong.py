"""Whether one score ranks the verdicts better than another, by more than chance explains."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

LEVEL = 0.01  # strict, since a schedule tries again and again


@dataclass(frozen=True)
class Comparison:
    """Each measure before and after learning."""

    auroc: tuple[float, float]
    ap: tuple[float, float]
    p_value: float

    @property
    def won(self) -> bool:
        return self.p_value < LEVEL


def compare_rankings(
    anomalous: np.ndarray, groups: np.ndarray, before: np.ndarray, after: np.ndarray
) -> Comparison:
    """`after` must beat `before`, and also a blind guess, which `before` may not."""
    from sklearn.metrics import average_precision_score

    return Comparison(
        (auroc(anomalous, before), auroc(anomalous, after)),
        (average_precision_score(anomalous, before), average_precision_score(anomalous, after)),
        max(delong_test(anomalous, groups, each, after) for each in (before, 0 * before)),
    )


def auroc(anomalous: np.ndarray, scores: np.ndarray) -> float:
    return float(_placements(anomalous, scores)[anomalous].mean())


def delong_test(
    anomalous: np.ndarray, groups: np.ndarray, before: np.ndarray, after: np.ndarray
) -> float:
    """DeLong's paired test of two AUROCs, one-sided. Identical records count as one witness."""
    gains = _placements(anomalous, after) - _placements(anomalous, before)
    gain = gains[anomalous].mean()
    influence = (gains - gain) / np.where(anomalous, anomalous.sum(), (~anomalous).sum())
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], influence)
    return float(ndtr(-gain / max(np.linalg.norm(by_group), 1e-9)))


def _placements(anomalous: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each record, the share of the other class against which it is ranked rightly."""
    below = pd.Series(scores).rank() - pd.Series(scores).groupby(anomalous).rank()
    return np.where(anomalous, below / (~anomalous).sum(), 1 - below / anomalous.sum())
