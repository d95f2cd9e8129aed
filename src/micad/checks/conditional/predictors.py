"""Which features predict which. A wide table's cost grows with its width, not with the square."""

from dataclasses import dataclass

import numpy as np

from micad.checks.conditional.features import Feature, View, term_owners
from micad.checks.conditional.parameters import P
from micad.core.plain import stored

_COARSE = 8  # classes of a feature, in tests of dependence


@dataclass
class Inputs:
    """The predictors of one feature. Every array has the records on its last axis."""

    terms: np.ndarray
    keys: np.ndarray  # the codes of the large categories
    ranks: np.ndarray
    codes: np.ndarray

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

    @classmethod
    def of(cls, features: list[Feature], chosen: list[int]) -> "Design":
        owners = term_owners(features)
        terms = np.flatnonzero(np.isin(owners, chosen))
        groups = [place for place in chosen if features[place].is_group]
        nominal = np.array([features[place].number is None for place in chosen], dtype=bool)
        sizes = [features[place].levels + 2 for place in groups]
        return cls(chosen, nominal, terms, groups, sizes)

    def inputs(self, view: View) -> Inputs:
        keys, ranks = view.codes[self.groups], view.ranks[self.features]
        return Inputs(view.terms[self.terms], keys, ranks, view.codes[self.features])


def choose_predictors(features: list[Feature], view: View) -> list[list[int]]:
    """Return each feature's predictors: all the others, or in a wide table the most telling."""
    gaps = {(each.variable, each.partner) for each in features if each.aspect == "gap"}
    allowed = [
        [place for place, other in enumerate(features) if _may_predict(other, feature, gaps)]
        for feature in features
    ]
    if len(features) <= P.max_predictors + 1:
        return allowed
    few = view.take(np.arange(min(len(view), P.screening_records)))
    coarse = np.array([_coarse(*pair) for pair in zip(features, few.ranks, strict=True)])
    together = _dependence(coarse)
    direct = _partial_correlations(features, few)
    chosen = []
    for place, others in enumerate(allowed):
        by_direct = sorted(others, key=(-direct[place]).item)
        by_together = sorted(others, key=(-together[place]).item)
        groups = [other for other in by_together if features[other].is_group]
        ranked = dict.fromkeys(by_direct[: P.max_predictors // 2] + groups[:4] + by_together)
        chosen.append(sorted(list(ranked)[: P.max_predictors]))
    return chosen


def standardised(rows: np.ndarray) -> np.ndarray:
    """Return each row with mean 0 and deviation 1."""
    return (rows - rows.mean(axis=1, keepdims=True)) / (rows.std(axis=1, keepdims=True) + 1e-6)


def _may_predict(other: Feature, target: Feature, gaps: set[tuple[int, int]]) -> bool:
    if {target.variable, target.partner} & {other.variable, other.partner}:
        return False
    # Two linked dates share a weekday except across midnight, which is for their gap to judge.
    linked = {(target.variable, other.variable), (other.variable, target.variable)} & gaps
    return not (linked and target.aspect in ("weekday", "hour"))


def _coarse(feature: Feature, ranks: np.ndarray) -> np.ndarray:
    if feature.number is None:
        return ranks % _COARSE
    return (ranks.astype(int) * _COARSE // (int(ranks.max()) + 1)).astype(np.uint8)


def _partial_correlations(features: list[Feature], view: View) -> np.ndarray:
    """These find the small parts of a total, which plain correlations overlook."""
    owners = term_owners(features)
    terms = standardised(np.nan_to_num(view.terms))
    ridge = 0.01 + len(terms) / len(view)
    precision = np.linalg.inv(terms @ terms.T / len(view) + ridge * np.eye(len(terms)))
    sizes = np.sqrt(np.diag(precision))
    out = np.zeros((len(features), len(features)))
    np.maximum.at(out, (owners[:, None], owners), np.abs(precision) / sizes / sizes[:, None])
    return out


def _dependence(coarse: np.ndarray) -> np.ndarray:
    """Pearson's chi-squared of each pair of features, less what chance gives."""
    features, records = coarse.shape
    dummies = (coarse[:, None] == np.arange(_COARSE)[:, None]).reshape(-1, records).astype("f4")
    counts, out = dummies.sum(axis=1), np.empty((features, features))
    for place, own in enumerate(np.split(dummies, features)):
        joint, expected = own @ dummies.T, np.outer(own.sum(axis=1), counts) / records
        excess = ((joint - expected) ** 2 - joint) / (expected + 1)
        out[place] = excess.reshape(_COARSE, features, _COARSE).sum(axis=(0, 2))
    return out
