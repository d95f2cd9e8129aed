"""Whether one score ranks the verdicts better than another, by more than chance explains.

Throughout, `anomalous` is True for each record with the verdict 'anomaly', and both verdicts occur.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

SIGNIFICANCE_LEVEL = (
    0.01  # the significance level. It is strict, since a schedule tries again and again
)

_MIN_STANDARD_ERROR = 1e-9  # two equal rankings would otherwise divide 0 by 0


@dataclass(frozen=True)
class RankingComparison:
    """How well the verdicts are ranked before and after learning.

    Attributes:
        auroc: The area under the ROC curve, before and after.
        ap: The average precision, before and after.
        p_value: The probability of so large a gain in AUROC if learning were no better.
    """

    auroc: tuple[float, float]
    ap: tuple[float, float]
    p_value: float

    @property
    def won(self) -> bool:
        """True if the ranking after learning is significantly better."""
        return self.p_value < SIGNIFICANCE_LEVEL


def compare_rankings(
    anomalous: np.ndarray, groups: np.ndarray, before: np.ndarray, after: np.ndarray
) -> RankingComparison:
    """Compare the scores `after` learning with those `before` it.

    To win, `after` must beat both `before` and a blind guess, which `before` may be worse than.
    Records with the same value in `groups` are identical, and count as one.
    """
    from sklearn.metrics import average_precision_score

    against_before = delong_test(anomalous, groups, before, after)
    against_guess = delong_test(anomalous, groups, np.zeros_like(before), after)
    return RankingComparison(
        auroc=(auroc(anomalous, before), auroc(anomalous, after)),
        ap=(average_precision_score(anomalous, before), average_precision_score(anomalous, after)),
        p_value=max(against_before, against_guess),
    )


def auroc(anomalous: np.ndarray, scores: np.ndarray) -> float:
    """Return the probability that an anomaly scores above a normal record, with ties as half."""
    return float(_placements(anomalous, scores)[anomalous].mean())


def delong_test(
    anomalous: np.ndarray, groups: np.ndarray, before: np.ndarray, after: np.ndarray
) -> float:
    """Return the one-sided p-value of DeLong's paired test that `after` has the higher AUROC.

    The variance is clustered by `groups`, so that identical records count as one observation.
    """
    record_gains = _placements(anomalous, after) - _placements(anomalous, before)
    auroc_gain = record_gains[anomalous].mean()
    class_sizes = np.where(anomalous, anomalous.sum(), (~anomalous).sum())
    influences = (record_gains - auroc_gain) / class_sizes
    _, group_codes = np.unique(groups, return_inverse=True)
    standard_error = np.linalg.norm(np.bincount(group_codes, influences))
    return float(ndtr(-auroc_gain / max(standard_error, _MIN_STANDARD_ERROR)))


def _placements(anomalous: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return, for each record, the share of the other class against which it is ranked rightly."""
    series = pd.Series(scores)
    others_below = series.rank() - series.groupby(anomalous).rank()
    return np.where(
        anomalous, others_below / (~anomalous).sum(), 1 - others_below / anomalous.sum()
    )
