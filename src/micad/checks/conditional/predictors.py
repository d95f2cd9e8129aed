"""Which features predict which. A wide table's cost grows with its width, not with the square."""

from dataclasses import dataclass

import numpy as np

from micad.checks.conditional.aspects import Aspect
from micad.checks.conditional.features import FIRST_LEVEL, Feature, FeatureView, feature_of_terms
from micad.checks.conditional.parameters import P
from micad.core.plain import stored

_COARSE_CLASSES = 8  # a feature is merged into this many classes to test its dependence
# Large categories have no linear terms, and so no partial correlation. This many are chosen apart.
_LARGE_CATEGORIES = 4
_MIN_RIDGE = 0.01  # keeps the correlation matrix invertible where numbers add up exactly
_MIN_DEVIATION = 1e-6  # keeps a constant row from being divided by 0


@dataclass
class Inputs:
    """The values of one feature's predictors.

    Attributes:
        terms: The linear terms, shaped (terms, records).
        large_codes: The codes of the large categories, shaped (large categories, records).
        ranks: The ranks of all predictors, shaped (predictors, records).
        codes: Their codes, in the same shape.
    """

    terms: np.ndarray
    large_codes: np.ndarray
    ranks: np.ndarray
    codes: np.ndarray

    def take(self, rows: np.ndarray) -> "Inputs":
        """Return a copy with only the records at these positions."""
        return Inputs(
            self.terms.take(rows, axis=1),
            self.large_codes.take(rows, axis=1),
            self.ranks.take(rows, axis=1),
            self.codes.take(rows, axis=1),
        )


@stored
class Predictors:
    """Where one feature's predictors are in a `FeatureView`.

    Attributes:
        features: The indices of the predicting features.
        is_nominal: For each of them, True if it is a category, whose ranks have no order.
        terms: The indices of their linear terms.
        large_categories: The indices of those features that are large categories.
        code_counts: The number of codes of each large category.
    """

    features: list[int]
    is_nominal: np.ndarray
    terms: np.ndarray
    large_categories: list[int]
    code_counts: list[int]

    @classmethod
    def locate(cls, features: list[Feature], chosen: list[int]) -> "Predictors":
        """Return the positions of the `chosen` ones among all `features`."""
        large_categories = [index for index in chosen if features[index].is_large_category]
        return cls(
            features=chosen,
            is_nominal=np.array([features[index].number is None for index in chosen], dtype=bool),
            terms=np.flatnonzero(np.isin(feature_of_terms(features), chosen)),
            large_categories=large_categories,
            code_counts=[FIRST_LEVEL + features[index].levels for index in large_categories],
        )

    def inputs(self, view: FeatureView) -> Inputs:
        """Return the predictors' values for the records of `view`."""
        return Inputs(
            terms=view.terms[self.terms],
            large_codes=view.codes[self.large_categories],
            ranks=view.ranks[self.features],
            codes=view.codes[self.features],
        )


def choose_predictors(features: list[Feature], view: FeatureView) -> list[list[int]]:
    """Return each feature's predictors: all the others, or in a wide table the most telling."""
    aspects = [feature.aspect for feature in features]
    linked_dates = [{gap.variable, gap.partner} for gap in aspects if gap.kind == "gap"]
    allowed = [_allowed_predictors(target, aspects, linked_dates) for target in aspects]
    if len(features) <= P.max_predictors + 1:
        return allowed
    sample = view.take(np.arange(min(len(view), P.screening_records)))
    dependence = _pairwise_dependence(features, sample)
    correlations = _partial_correlations(features, sample)
    return [
        _most_telling(features, candidates, correlations[target], dependence[target])
        for target, candidates in enumerate(allowed)
    ]


def standardise(rows: np.ndarray) -> np.ndarray:
    """Return a matrix with each row scaled to a mean of 0 and a standard deviation of 1."""
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / (rows.std(axis=1, keepdims=True) + _MIN_DEVIATION)


def _allowed_predictors(
    target: Aspect, aspects: list[Aspect], linked_dates: list[set[int]]
) -> list[int]:
    """Return the indices of the aspects that do not give `target` away.

    Args:
        target: The aspect to predict.
        aspects: Those of all features.
        linked_dates: The pairs of variables whose gap is a feature.
    """
    allowed = []
    for index, other in enumerate(aspects):
        if {target.variable, target.partner} & {other.variable, other.partner}:
            continue
        # Two linked dates share a weekday except across midnight, which is for their gap to judge.
        if target.kind in ("weekday", "hour") and {target.variable, other.variable} in linked_dates:
            continue
        allowed.append(index)
    return allowed


def _most_telling(
    features: list[Feature], candidates: list[int], correlation: np.ndarray, dependence: np.ndarray
) -> list[int]:
    """Return the best `candidates` for one target: half by correlation, the rest by dependence.

    `correlation` and `dependence` have the target's value with each of the `features`.
    """
    by_correlation = sorted(candidates, key=lambda index: -correlation[index])
    by_dependence = sorted(candidates, key=lambda index: -dependence[index])
    large_categories = [index for index in by_dependence if features[index].is_large_category]
    preferred = by_correlation[: P.max_predictors // 2] + large_categories[:_LARGE_CATEGORIES]
    without_repeats = list(dict.fromkeys(preferred + by_dependence))
    return sorted(without_repeats[: P.max_predictors])


def _partial_correlations(features: list[Feature], view: FeatureView) -> np.ndarray:
    """Return, for each pair of features, the largest absolute partial correlation of their terms.

    These find the small parts of a total, which plain correlations overlook.
    """
    terms = standardise(np.nan_to_num(view.terms))
    ridge = _MIN_RIDGE + len(terms) / len(view)
    precision = np.linalg.inv(terms @ terms.T / len(view) + ridge * np.eye(len(terms)))
    norms = np.sqrt(np.diag(precision))
    of_terms = np.abs(precision) / norms / norms[:, None]
    of_features = np.zeros((len(features), len(features)))
    feature_of_term = feature_of_terms(features)
    np.maximum.at(of_features, (feature_of_term[:, None], feature_of_term), of_terms)
    return of_features


def _pairwise_dependence(features: list[Feature], view: FeatureView) -> np.ndarray:
    """Return Pearson's chi-squared for each pair of features, less what chance would give."""
    classes = np.array(
        [_coarse_classes(feature, view.ranks[index]) for index, feature in enumerate(features)]
    )
    is_in_class = classes[:, None] == np.arange(_COARSE_CLASSES)[:, None]
    indicators = is_in_class.reshape(-1, len(view)).astype(np.float32)
    class_sizes = indicators.sum(axis=1)
    dependence = np.empty((len(features), len(features)))
    for index, of_feature in enumerate(np.split(indicators, len(features))):
        observed = of_feature @ indicators.T
        expected = np.outer(of_feature.sum(axis=1), class_sizes) / len(view)
        # By chance alone, a count's squared deviation is about the count itself.
        excess = ((observed - expected) ** 2 - observed) / (expected + 1)
        dependence[index] = excess.reshape(_COARSE_CLASSES, -1, _COARSE_CLASSES).sum(axis=(0, 2))
    return dependence


def _coarse_classes(feature: Feature, ranks: np.ndarray) -> np.ndarray:
    """Merge a feature's ranks into a few classes: a number's in runs, and a category's in turn."""
    if feature.number is None:
        return ranks % _COARSE_CLASSES
    return (ranks.astype(int) * _COARSE_CLASSES // (int(ranks.max()) + 1)).astype(np.uint8)
