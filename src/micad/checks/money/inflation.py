"""How much likelier an amount is as an inflated one than as a true one.

Each way of inflating has a logistic model that tells true amounts from inflated copies of them
(noise-contrastive estimation), so its log odds are a log likelihood ratio. It is fitted forwards
in time: the last records of the reference are judged by the history before them, as a later batch
will be.
"""

from typing import Self

import numpy as np
from scipy.special import expit, logsumexp

from micad.checks.money.history_of_amounts import AmountHistory, Payments
from micad.core.plain import stored
from micad.core.space import weighted_sum

FACTORS = (10, 100, 3)  # a slipped point, or two; and for any other excess, about threefold
_FACTOR_PRIORS = np.array([0.4, 0.3, 0.3])  # an assumption about how amounts are inflated
_EXCESS_POWERS = (0.5, 1.5)  # any other excess is its factor to a power in this range

_AT_ONCE = 30_000  # records, whose features then fit the processor's cache
_NEWTON_STEPS = 12
_RIDGE = 5  # chosen on the tuning tables


@stored
class Inflation:
    """The logistic models.

    Attributes:
        slopes: Shaped (factors, features).
    """

    slopes: np.ndarray

    @classmethod
    def fit(cls, earlier: AmountHistory, later: Payments) -> Self:
        """Fit the models on the `later` payments, as the `earlier` ones would judge them."""
        return cls(np.array([_fit_slopes(earlier, later, factor) for factor in FACTORS]))

    def log_ratios(
        self, history: AmountHistory, payments: Payments
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each payment's log likelihood ratio, and the factor that is likeliest."""
        places = np.arange(len(payments.cents))
        log_odds = np.empty((len(FACTORS), len(places)))
        for chunk in np.array_split(places, len(places) // _AT_ONCE + 1):
            features = history.features(payments.take(chunk), FACTORS)
            log_odds[:, chunk] = list(map(weighted_sum, self.slopes, features))
        log_odds += np.log(_FACTOR_PRIORS)[:, None]
        return logsumexp(log_odds, axis=0), np.take(FACTORS, log_odds.argmax(axis=0))


def _fit_slopes(history: AmountHistory, payments: Payments, factor: int) -> np.ndarray:
    """Return the slopes of the model that tells payments from copies inflated by this factor."""
    count = len(payments.cents)
    factors = np.full(count, float(factor))
    is_slipped_point = factor % 10 == 0
    if not is_slipped_point:
        factors **= np.random.default_rng(0).uniform(*_EXCESS_POWERS, count)
    inflated = payments.with_cents(np.rint(payments.cents * factors).astype(np.int64))
    (of_true,) = history.features(payments, [factor])
    (of_inflated,) = history.features(inflated, [factor])
    return _ridge_logistic(np.hstack([of_true, of_inflated]), np.repeat([0.0, 1.0], count))


def _ridge_logistic(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the slopes of a ridge logistic regression, by Newton's method.

    Args:
        features: Shaped (features, records).
        labels: 0 or 1 for each record.
    """
    slopes = np.zeros(len(features))
    penalty = _RIDGE * np.eye(len(features))
    for _ in range(_NEWTON_STEPS):
        predicted = expit(slopes @ features)
        gradient = features @ (labels - predicted) - penalty @ slopes
        hessian = (features * predicted * (1 - predicted)) @ features.T + penalty
        slopes += np.linalg.solve(hessian, gradient)
    return slopes
