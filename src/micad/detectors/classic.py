"""Classic MICAD, as in Scott Mutchler's 2016 article.

Numbers become quartiles, a random forest predicts each variable from the others, and a record
gets a variable's weight wherever the prediction is wrong. Dates are predictors only: they move on.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import pdtr

from micad.core.encoding import UNSEEN, Variable, scramble
from micad.core.engine import NO_VARIABLE, Breach, Expected, Judgement, Tie
from micad.core.folds import content_hashes, training_order
from micad.core.parallel import map_in_threads
from micad.core.plain import stored
from micad.core.trees import Trees

_TREES = 100  # the usual size of a random forest
_MAX_LEAVES = 1024  # bounds the size of a stored model
_MAX_RECORDS = 20_000  # bounds the time of a fit
_BLOCK_RECORDS = 8192  # predicted at a time, which bounds memory
_NAMED_PREDICTORS = 2  # the most variables that a reason gives as context

# Classes are bytes. A category has a blank, one class for all rare or unseen levels, and then its
# commonest levels. A number has a blank, and then its quartiles.
_CLASS_COUNT = 256
_BLANK = 0
_OTHER_LEVEL = 1
_FIRST_LEVEL = 2
_MAX_LEVELS = _CLASS_COUNT - _FIRST_LEVEL

# A bootstrap draws a record a Poisson(1) number of times. This is P(draws <= k), for k up to 7.
_POISSON_CDF = pdtr(np.arange(8), 1)


@stored
class Classes:
    """How one variable's values are turned into classes, and back.

    Attributes:
        edges: The upper ends of a number's or a date's classes, but the last; None for a category.
        expectations: Shaped (3, classes): the median, the least and the greatest value of each
            class. A category has its level in the first row.
    """

    edges: np.ndarray | None
    expectations: np.ndarray

    @classmethod
    def fit(cls, variable: Variable, values: np.ndarray) -> "Classes":
        """Return the classes for a variable's encoded reference values."""
        expectations = np.full((3, _CLASS_COUNT), np.nan)
        if variable.kind == "category":
            expectations[0, _OTHER_LEVEL] = UNSEEN
            expectations[0, _FIRST_LEVEL:] = np.arange(_MAX_LEVELS)
            return cls(None, expectations)
        values = values[~np.isnan(values)]
        quartiles = np.quantile(values, [0.25, 0.5, 0.75]) if len(values) else np.empty(0)
        # A value on which two quartiles fall gets a class of its own, by an edge just below it.
        tied = quartiles[1:][np.diff(quartiles) == 0]
        classes = cls(np.unique(np.append(quartiles, np.nextafter(tied, -np.inf))), expectations)
        codes = classes.classify(values)
        for code in np.unique(codes):
            members = values[codes == code]
            classes.expectations[:, code] = np.quantile(members, [0.5, 0, 1], method="nearest")
        return classes

    def classify(self, values: np.ndarray) -> np.ndarray:
        """Return the class of each encoded value."""
        if self.edges is None:
            codes = np.where(values < _MAX_LEVELS, values + _FIRST_LEVEL, _OTHER_LEVEL)
        else:
            codes = np.searchsorted(self.edges, values) + 1
        return np.where(np.isnan(values), _BLANK, codes).astype(np.uint8)


@stored
class VotingForest:
    """A random forest that predicts one variable's class.

    Attributes:
        trees: The trees.
        votes: The class that each node votes for.
        top_predictors: The indices of the variables that matter most to the forest.
    """

    trees: Trees
    votes: np.ndarray
    top_predictors: list[int]

    def predict(self, codes: np.ndarray, may_vote: np.ndarray) -> np.ndarray:
        """Return the class with the most votes for each record.

        Args:
            codes: The classes of all variables, shaped (variables, records).
            may_vote: True where a tree has a vote on a record, shaped (trees, records).
        """
        records = codes.shape[1]
        class_count = int(self.votes.max()) + 1
        votes = self.votes[self.trees.leaves(codes)]
        cells = np.arange(records) * class_count + votes  # in a table of (records, classes)
        tally = np.bincount(cells[may_vote], minlength=records * class_count)
        return tally.reshape(-1, class_count).argmax(axis=1)


@stored
class ClassicEngine:
    """Fitted classic MICAD. It implements `Engine`, and knows neither rarity nor rules.

    With `own`, the records may be the reference's own, and each is judged out of bag: by the trees
    that did not learn from it. Otherwise the whole forest judges.

    Attributes:
        variables: The variables.
        weights: The weight of each in the score.
        classes: The classes of each.
        forests: The forest that predicts each.
    """

    variables: list[Variable]
    weights: np.ndarray
    classes: list[Classes]
    forests: list[VotingForest]

    def judge(self, raw: np.ndarray, *, own: bool, localised: bool = True) -> Judgement:
        """Return an evidence of 1 for each wrongly predicted value; out of bag if `own`."""
        judged = [index for index, variable in enumerate(self.variables) if variable.kind != "date"]
        is_wrong = np.zeros(raw.shape)
        is_wrong[judged] = self._predict(raw, judged, own) != _classify(self.classes, raw)[judged]
        return Judgement(
            evidence=is_wrong,
            contributions=is_wrong * self.weights[:, None],
            rarity=np.zeros(raw.shape[1]),
            rival=np.full(raw.shape[1], NO_VARIABLE),
        )

    def expect(self, raw: np.ndarray, variable: int, *, own: bool, context: bool) -> Expected:
        """Return the median and the range of each record's predicted class; out of bag if `own`."""
        records = raw.shape[1]
        (predicted,) = self._predict(raw, [variable], own)
        value, low, high = self.classes[variable].expectations[:, predicted]
        return Expected(
            value,
            low,
            high,
            aspect=np.full(records, "value", dtype=object),
            unsure=np.zeros(records, bool),
            context=[self.forests[variable].top_predictors] * records,
        )

    def threshold(self, reference: Judgement, scores: np.ndarray, rate: float) -> float:
        """Return the score that at most the share `rate` of the reference's `scores` exceeds."""
        return float(np.quantile(scores, 1 - rate, method="higher"))

    def rare_in(self, record: np.ndarray) -> list[int]:
        """Return no variables, since classic MICAD does not measure rarity."""
        return []

    def rules(self) -> list[dict[str, Any]]:
        """Return no rules, since classic MICAD does not look for any."""
        return []

    def exact_ties(self, variable: int) -> set[Tie]:
        """Return none, since classic MICAD knows no rules."""
        return set()

    def broken_rules(self, raw: np.ndarray, variable: int | None = None) -> dict[str, np.ndarray]:
        """Return no broken rules, since classic MICAD knows none."""
        return {}

    def breaches(self, raw: np.ndarray, variables: np.ndarray) -> list[Breach | None]:
        """Return None for each record, since classic MICAD knows no rules."""
        return [None] * len(variables)

    def reweighed(self, weights: np.ndarray, reference: np.ndarray) -> "ClassicEngine":
        """Return a copy with other weights."""
        return replace(self, weights=weights)

    def _predict(self, raw: np.ndarray, variables: list[int], own: bool) -> np.ndarray:
        """Return the predicted classes of these variables, shaped (variables, records).

        With `own`, only the trees whose bootstrap lacks a record vote on it.
        """
        predicted = np.empty((len(variables), raw.shape[1]), dtype=int)

        def predict_block(start: int) -> None:
            """Write the predictions for the block of records from `start` on."""
            rows = slice(start, start + _BLOCK_RECORDS)
            codes = _classify(self.classes, raw[:, rows])
            if own:
                may_vote = _bootstrap_counts(content_hashes(raw[:, rows])) == 0
            else:
                may_vote = np.ones((_TREES, codes.shape[1]), dtype=bool)
            for position, variable in enumerate(variables):
                predicted[position, rows] = self.forests[variable].predict(codes, may_vote)

        map_in_threads(predict_block, range(0, raw.shape[1], _BLOCK_RECORDS))
        return predicted


class ClassicPlan:
    """A fit of classic MICAD in steps: `fit_variable` for each variable, and then `assemble`.

    Attributes:
        variables: The variables.
        classes: The classes of each.
        codes: The classes of the records to learn from, shaped (variables, records).
        bootstrap_counts: How often each tree draws each of them, shaped (trees, records).
    """

    def __init__(self, variables: list[Variable], raw: np.ndarray) -> None:
        """Prepare what the fits of all variables share, from the encoded reference `raw`."""
        rows, hashes = training_order(raw)
        self.variables = variables
        self.classes = [
            Classes.fit(variable, values) for variable, values in zip(variables, raw, strict=True)
        ]
        self.codes = _classify(self.classes, raw[:, rows[:_MAX_RECORDS]])
        self.bootstrap_counts = _bootstrap_counts(hashes[:_MAX_RECORDS])

    def fit_variable(self, variable: int) -> VotingForest:
        """Return the forest that predicts the variable with this index from all the others."""
        from sklearn.tree import DecisionTreeClassifier

        predictors = np.ascontiguousarray(self.codes.T, dtype=np.float32)
        predictors[:, variable] = 0  # the column stays, so that the others keep their indices
        trees = []
        for seed, counts in enumerate(self.bootstrap_counts):
            tree = DecisionTreeClassifier(
                max_features="sqrt", max_leaf_nodes=_MAX_LEAVES, random_state=seed
            )
            # The bootstrap of a tiny table may draw no record at all.
            sample_weight = counts if counts.any() else np.ones_like(counts)
            trees.append(tree.fit(predictors, self.codes[variable], sample_weight=sample_weight))
        votes = [tree.classes_[tree.tree_.value[:, 0].argmax(axis=1)] for tree in trees]
        importances = np.sum([tree.feature_importances_ for tree in trees], axis=0)
        most_important = np.argsort(-importances, kind="stable")[:_NAMED_PREDICTORS]
        top_predictors = [int(index) for index in most_important if importances[index] > 0]
        return VotingForest(
            Trees.from_sklearn(trees, np.uint8), np.concatenate(votes), top_predictors
        )

    def assemble(self, parts: list[VotingForest], weights: np.ndarray) -> ClassicEngine:
        """Return the engine, from the forest and the weight of each variable."""
        return ClassicEngine(self.variables, weights, self.classes, parts)


def _classify(classes: list[Classes], raw: np.ndarray) -> np.ndarray:
    """Return the class of every value of encoded records, shaped (variables, records)."""
    return np.array(
        [of_variable.classify(values) for of_variable, values in zip(classes, raw, strict=True)]
    )


def _bootstrap_counts(hashes: np.ndarray) -> np.ndarray:
    """Return how often each tree's bootstrap draws each record, shaped (trees, records).

    The records' hashes decide, so that the counts need not be stored.
    """
    tree_numbers = np.arange(_TREES, dtype=np.uint64)[:, None]
    uniform = scramble(scramble(hashes) + tree_numbers) / 2.0**64
    return np.searchsorted(_POISSON_CDF, uniform)
