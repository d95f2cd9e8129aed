"""A random forest that tells confirmed anomalies from normal records, as plain data."""

from functools import reduce

import numpy as np
import pandas as pd

from micad.core.encoding import Variable
from micad.core.parallel import cores, in_threads
from micad.core.plain import stored
from micad.core.trees import Trees

_LEVELS_OF_ANOMALIES, _COMMON_LEVELS = 40, 24
_LARGEST = 1e30  # scikit-learn's trees work in single precision
_BLOCK = 8192
_MOST_LEAVES = 256


@stored
class FeedbackFeatures:
    """What the forest sees of each variable: its value, whether it is blank, and its evidence.

    `evidence` is the engine's, with a column for each variable that has a say. Levels are known
    by their text, since a retrained engine numbers them anew.
    """

    variables: list[Variable]
    usual: list[np.ndarray]  # each feature's median, which stands in for what is missing

    @classmethod
    def fit(
        cls, table: pd.DataFrame, evidence: pd.DataFrame, anomalous: np.ndarray
    ) -> tuple["FeedbackFeatures", np.ndarray]:
        """Return the features, and their values in `table`."""
        variables = [_variable(name, table[name], anomalous) for name in evidence]
        found = [_features(each, table, evidence).T for each in variables]
        usual = [pd.DataFrame(each).median().fillna(0).to_numpy(np.float32) for each in found]
        return cls(variables, usual), _filled(found, usual)

    def owners(self) -> np.ndarray:
        """Return the place of each feature's variable."""
        return np.repeat(np.arange(len(self.usual)), [len(each) for each in self.usual])

    def of(self, table: pd.DataFrame, evidence: pd.DataFrame) -> np.ndarray:
        """Return (records, features). A variable without evidence is alike in every record."""
        found = [
            _features(each, table, evidence).T
            if each.name in evidence
            else np.tile(usual, (len(table), 1))
            for each, usual in zip(self.variables, self.usual, strict=True)
        ]
        return _filled(found, self.usual)


@stored
class FeedbackClassifier:
    """A record's probability is the mean share of anomalies in its leaves."""

    features: FeedbackFeatures
    trees: Trees
    shares: np.ndarray  # of anomalies, in each node
    attributions: np.ndarray  # (nodes, variables): each variable's part in that share

    @classmethod
    def fit(
        cls,
        features: FeedbackFeatures,
        x: np.ndarray,
        anomalous: np.ndarray,
        costs: np.ndarray,
        trees: int,
    ) -> "FeedbackClassifier":
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(
            trees,
            criterion="entropy",
            max_features=max(round(0.3 * x.shape[1]), min(x.shape[1], 3)),
            min_weight_fraction_leaf=min(0.02, 20 / len(x)),
            max_leaf_nodes=_MOST_LEAVES,
            n_jobs=cores() if x.size > 1e6 else 1,
            random_state=0,
        ).fit(x, anomalous, sample_weight=costs)
        grown = Trees.from_sklearn(forest.estimators_, np.float64)
        shares = np.concatenate([each.tree_.value[:, 0, 1] for each in forest.estimators_])
        return cls(features, grown, shares, _attributions(grown, shares, features.owners()))

    def proba(self, x: np.ndarray) -> np.ndarray:
        return self._mean_of_leaves(self.shares, x)

    def predict_proba(self, table: pd.DataFrame, evidence: pd.DataFrame) -> np.ndarray:
        """As `proba`, for a table of any length."""

        def predict(rows: slice) -> np.ndarray:
            return self.proba(self.features.of(table.iloc[rows], evidence.iloc[rows]))

        blocks = [slice(start, start + _BLOCK) for start in range(0, len(table) or 1, _BLOCK)]
        return np.concatenate(in_threads(predict, blocks))

    def attribute(self, table: pd.DataFrame, evidence: pd.DataFrame) -> np.ndarray:
        """Return each variable's part in each record's probability: (records, variables)."""
        return self._mean_of_leaves(self.attributions, self.features.of(table, evidence))

    def _mean_of_leaves(self, values: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Tree by tree, so that a record's sum is rounded alike in any batch."""
        leaves = self.trees.leaves(x.T)
        return reduce(np.add, (values[each] for each in leaves)) / len(leaves)


def _variable(name: str, values: pd.Series, anomalous: np.ndarray) -> Variable:
    """A variable with only those levels that recur among the anomalies, or are common."""
    every, some = Variable.fit(name, values), Variable.fit(name, values[anomalous])
    keys = some.keys[: min(some.repeated, _LEVELS_OF_ANOMALIES)]
    keys = list(dict.fromkeys(keys + every.keys[: min(every.repeated, _COMMON_LEVELS)]))
    return Variable(name, every.kind, keys, keys, len(keys))


def _features(variable: Variable, table: pd.DataFrame, evidence: pd.DataFrame) -> np.ndarray:
    """Dates move on, so of a date only the weekday and the time of day count."""
    values, against = variable.encode(table), evidence[variable.name].to_numpy()
    if variable.kind == "category":
        own = [values == level for level in range(len(variable.keys))]
    elif variable.kind == "date":
        own = [(np.floor(values) + 3) % 7, values % 1]
    else:
        own = [np.clip(values, -_LARGEST, _LARGEST)]
    return np.array([*own, np.isnan(values), np.clip(against, -_LARGEST, _LARGEST)], np.float32)


def _filled(found: list[np.ndarray], usual: list[np.ndarray]) -> np.ndarray:
    return np.where(np.isnan(x := np.hstack(found)), np.concatenate(usual), x)


def _attributions(trees: Trees, shares: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Saabas' method: each step from the root credits its change of share to the variable split."""
    out = np.zeros((len(shares), owners.max() + 1), np.float32)
    nodes = trees.roots
    while len(parents := np.tile(nodes[trees.links[nodes, 1] != nodes], 2)):
        nodes = trees.links[parents, 1] + np.repeat([0, 1], len(parents) // 2)
        out[nodes] = out[parents]
        out[nodes, owners[trees.links[parents, 0]]] += shares[nodes] - shares[parents]
    return out
