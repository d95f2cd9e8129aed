"""Which features predict which. A wide table's cost grows with its width, not with the square."""

from dataclasses import dataclass

import numpy as np

from micad.checks.conditional.features import BLANK, Feature, View, term_owners
from micad.core.kernels import kernel
from micad.core.plain import stored

MOST_PREDICTORS = 24
_ROWS = 3000
_COARSE = 8


@dataclass
class Inputs:
    """The predictors of one feature. Every array has the records on its last axis."""

    terms: np.ndarray
    keys: np.ndarray  # the codes of the large categories
    bins: np.ndarray
    codes: np.ndarray
    blanks: np.ndarray  # for each term in `Design.gaps`

    def take(self, records: np.ndarray) -> "Inputs":
        return Inputs(*(part.take(records, axis=-1) for part in vars(self).values()))


@stored
class Design:
    """The places of one feature's predictors in a view."""

    features: list[int]
    nominal: np.ndarray
    terms: np.ndarray
    groups: list[int]
    sizes: list[int]
    gaps: np.ndarray  # (2, numbers): each numeric feature, and the place of its term in `terms`

    @classmethod
    def of(cls, features: list[Feature], chosen: list[int]) -> "Design":
        owners = term_owners(features)
        terms = np.flatnonzero(np.isin(owners, chosen))
        groups = [place for place in chosen if features[place].is_group]
        numbers = np.array([place for place in chosen if features[place].axis], dtype=np.int64)
        nominal = np.array([features[place].axis is None for place in chosen], dtype=bool)
        sizes = [features[place].levels + 2 for place in groups]
        gaps = np.array([numbers, np.searchsorted(owners[terms], numbers)])
        return cls(chosen, nominal, terms, groups, sizes, gaps)

    def inputs(self, view: View) -> Inputs:
        keys, bins = view.codes[self.groups], view.bins[self.features]
        return Inputs(
            view.terms[self.terms],
            keys,
            bins,
            view.codes[self.features],
            view.codes[self.gaps[0]] == BLANK,
        )


def choose_predictors(features: list[Feature], view: View) -> list[list[int]]:
    """Return each feature's predictors: all the others, or in a wide table the most telling."""
    allowed = [
        [place for place, other in enumerate(features) if not feature.touches(other)]
        for feature in features
    ]
    if len(features) <= MOST_PREDICTORS + 1:
        return allowed
    few = view.take(np.arange(min(len(view), _ROWS)))
    coarse = np.array([_coarse(*pair) for pair in zip(features, few.bins, strict=True)])
    together = _dependence(coarse)
    direct = _partial_correlations(features, few)
    chosen = []
    for place, others in enumerate(allowed):
        by_direct = sorted(others, key=lambda other: -direct[place, other])
        by_together = sorted(others, key=lambda other: -together[place, other])
        groups = [other for other in by_together if features[other].is_group]
        ranked = dict.fromkeys(by_direct[:12] + groups[:4] + by_together)
        chosen.append(sorted(list(ranked)[:MOST_PREDICTORS]))
    return chosen


def _coarse(feature: Feature, bins: np.ndarray) -> np.ndarray:
    if feature.axis is None:
        return bins % _COARSE
    return (bins.astype(int) * _COARSE // (int(bins.max()) + 1)).astype(np.uint8)


def _partial_correlations(features: list[Feature], view: View) -> np.ndarray:
    """These find the small parts of a total, which plain correlations overlook."""
    owners = term_owners(features)
    terms = view.terms - view.terms.mean(axis=1, keepdims=True)
    terms = terms / (terms.std(axis=1, keepdims=True) + 1e-9)
    ridge = 0.01 + len(terms) / len(view)
    precision = np.linalg.inv(terms @ terms.T / len(view) + ridge * np.eye(len(terms)))
    sizes = np.sqrt(np.diag(precision))
    out = np.zeros((len(features), len(features)))
    np.maximum.at(out, (owners[:, None], owners), np.abs(precision) / sizes / sizes[:, None])
    return out


@kernel
def _dependence(coarse: np.ndarray) -> np.ndarray:
    """Pearson's chi-squared of each pair of features, less what chance gives."""
    features, records = coarse.shape
    out = np.zeros((features, features))
    joint, rows, columns = np.zeros((_COARSE, _COARSE)), np.zeros(_COARSE), np.zeros(_COARSE)
    for one in range(features):
        for other in range(one):
            for i in range(records):
                joint[coarse[one, i], coarse[other, i]] += 1
            for a in range(_COARSE):
                rows[a] = columns[a] = 0
                for b in range(_COARSE):
                    rows[a] += joint[a, b]
                    columns[a] += joint[b, a]
            total = 0.0
            for a in range(_COARSE):
                for b in range(_COARSE):
                    expected = rows[a] * columns[b] / records
                    total += ((joint[a, b] - expected) ** 2 - joint[a, b]) / (expected + 1)
                    joint[a, b] = 0
            out[one, other] = out[other, one] = total
    return out
