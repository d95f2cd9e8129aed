"""Classic MICAD, as in Scott Mutchler's 2016 article.

Numbers become quartiles, a random forest predicts each variable from the others, and a record
gets a variable's weight wherever the prediction is wrong. Dates are predictors only: they move on.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import pdtr

from micad.core.encoding import Variable, scramble
from micad.core.engine import NOBODY, Expected, Judgement
from micad.core.folds import content_hashes, training_order
from micad.core.parallel import in_threads
from micad.core.plain import stored
from micad.core.trees import Trees

_TREES = 100
_MOST_LEAVES = 1024
_MOST_ROWS = 20_000
_MOST_LEVELS = 254  # rarer levels share one class
_BLOCK = 8192
_DRAWS = pdtr(np.arange(8), 1)  # the Poisson distribution function


@stored
class Classes:
    """A variable's classes. 0 is a blank; `shown` holds each one's median, least and most."""

    edges: np.ndarray | None  # between the quartiles; None for a category
    shown: np.ndarray

    @classmethod
    def fit(cls, variable: Variable, values: np.ndarray) -> "Classes":
        shown = np.full((3, _MOST_LEVELS + 2), np.nan)
        known = values[~np.isnan(values)]
        if variable.kind == "category":
            shown[0, 2:] = np.arange(_MOST_LEVELS)
            shown[0, 1] = -1
            return cls(None, shown)
        edges = np.quantile(known, [0.25, 0.5, 0.75]) if len(known) else np.empty(0)
        # A value on which two edges fall is a class of its own.
        tied = edges[1:][np.diff(edges) == 0]
        classes = cls(np.unique(np.append(edges, np.nextafter(tied, -np.inf))), shown)
        codes = classes.of(known)
        for code in np.unique(codes):
            shown[:, code] = np.quantile(known[codes == code], [0.5, 0, 1], method="nearest")
        return classes

    def of(self, values: np.ndarray) -> np.ndarray:
        if self.edges is None:
            codes = np.where(values < _MOST_LEVELS, values + 2, 1)
        else:
            codes = np.searchsorted(self.edges, values) + 1
        return np.where(np.isnan(values), 0, codes).astype(np.uint8)


@stored
class VotingForest:
    """A random forest with each leaf's vote."""

    trees: Trees
    votes: np.ndarray
    top_features: list[int]

    def predict(self, codes: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Return the class that most of the `allowed` trees, shaped (trees, records), vote for."""
        votes = self.votes[self.trees.leaves(codes)]
        size = int(self.votes.max()) + 1
        slots = np.arange(codes.shape[1]) * size + votes
        tally = np.bincount(slots[allowed], minlength=codes.shape[1] * size)
        return tally.reshape(-1, size).argmax(axis=1)


@stored
class Classic:
    """The reference's own records are judged out of bag, and all others by the whole forest."""

    variables: list[Variable]
    weights: np.ndarray
    classes: list[Classes]
    forests: list[VotingForest]

    def judge(self, raw: np.ndarray, *, own: bool, localised: bool = True) -> Judgement:
        judged = [place for place, each in enumerate(self.variables) if each.kind != "date"]
        wrong = np.zeros(raw.shape)
        wrong[judged] = self._predict(raw, judged, own) != _classify(self.classes, raw)[judged]
        count, weighted = raw.shape[1], wrong * self.weights[:, None]
        return Judgement(wrong, weighted, np.zeros(count), np.full(count, NOBODY))

    def expect(self, raw: np.ndarray, variable: int, *, own: bool, context: bool) -> Expected:
        value, low, high = self.classes[variable].shown[:, self._predict(raw, [variable], own)[0]]
        named = [self.forests[variable].top_features] * len(value)
        aspect = np.full(len(value), "value", dtype=object)
        return Expected(value, low, high, aspect, np.zeros(len(value), bool), named)

    def threshold(self, reference: Judgement, scores: np.ndarray, rate: float) -> float:
        return float(np.quantile(scores, 1 - rate, method="higher"))

    def rare_in(self, record: np.ndarray) -> list[int]:
        return []

    def rules(self) -> list[dict[str, Any]]:
        return []

    def is_in_product(self, variable: int) -> bool:
        return False

    def broken_rules(self, raw: np.ndarray, variable: int | None = None) -> dict[str, np.ndarray]:
        return {}

    def reweighed(self, weights: np.ndarray, reference: np.ndarray) -> "Classic":
        return replace(self, weights=weights)

    def _predict(self, raw: np.ndarray, variables: list[int], own: bool) -> np.ndarray:
        out = np.empty((len(variables), raw.shape[1]), dtype=int)

        def predict_block(start: int) -> None:
            some = raw[:, start : start + _BLOCK]
            codes = _classify(self.classes, some)
            allowed = (_bags(content_hashes(some)) == 0) | (not own)
            for row, variable in enumerate(variables):
                out[row, start : start + _BLOCK] = self.forests[variable].predict(codes, allowed)

        in_threads(predict_block, range(0, raw.shape[1], _BLOCK))
        return out


class ClassicPlan:
    """Fitting classic MICAD, one variable at a time."""

    def __init__(self, variables: list[Variable], raw: np.ndarray) -> None:
        places, hashes = (part[:_MOST_ROWS] for part in training_order(raw))
        self.variables = variables
        self.classes = [Classes.fit(*pair) for pair in zip(variables, raw, strict=True)]
        self.codes, self.bags = _classify(self.classes, raw[:, places]), _bags(hashes)

    def fit_variable(self, variable: int) -> VotingForest:
        from sklearn.tree import DecisionTreeClassifier

        others = np.ascontiguousarray(self.codes.T, dtype=np.float32)
        others[:, variable] = 0
        grown = [
            DecisionTreeClassifier(
                max_features="sqrt", max_leaf_nodes=_MOST_LEAVES, random_state=seed
            ).fit(others, self.codes[variable], sample_weight=bag + (not bag.any()))
            for seed, bag in enumerate(self.bags)
        ]
        votes = [each.classes_[each.tree_.value[:, 0].argmax(axis=1)] for each in grown]
        importances = np.sum([each.feature_importances_ for each in grown], axis=0)
        top = [int(k) for k in np.argsort(-importances, kind="stable")[:2] if importances[k] > 0]
        return VotingForest(Trees.from_sklearn(grown, np.uint8), np.concatenate(votes), top)

    def assemble(self, parts: list[VotingForest], weights: np.ndarray) -> Classic:
        return Classic(self.variables, weights, self.classes, parts)


def _classify(classes: list[Classes], raw: np.ndarray) -> np.ndarray:
    return np.array([each.of(values) for each, values in zip(classes, raw, strict=True)])


def _bags(hashes: np.ndarray) -> np.ndarray:
    """How often each tree's bootstrap draws each record. The content decides, so none is stored."""
    uniform = scramble(scramble(hashes) + np.arange(_TREES, dtype=np.uint64)[:, None]) / 2.0**64
    return np.searchsorted(_DRAWS, uniform)
