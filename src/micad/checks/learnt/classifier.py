"""A random forest that tells confirmed anomalies from normal records, as plain data."""

import numpy as np
import pandas as pd

from micad.core.encoding import Variable
from micad.core.kernels import kernel
from micad.core.parallel import cores, in_threads
from micad.core.plain import stored

Evidence = dict[str, np.ndarray]  # the engine's, by variable

_LEVELS_OF_ANOMALIES, _COMMON_LEVELS = 40, 24
_LARGEST = 1e30  # scikit-learn's trees work in single precision
_BLOCK = 8192


@stored
class FeedbackFeatures:
    """What the forest sees of each variable: its value, whether it is blank, and its evidence.

    Levels are known by their text, since a retrained engine numbers them anew.
    """

    variables: list[Variable]
    usual: list[np.ndarray]  # each trait's median, which stands in for what is missing

    @classmethod
    def fit(
        cls, table: pd.DataFrame, evidence: Evidence, anomalous: np.ndarray
    ) -> "FeedbackFeatures":
        variables = [_variable(name, table[name], anomalous) for name in evidence]
        found = (_traits(each, table, evidence[each.name]) for each in variables)
        usual = [pd.DataFrame(each.T).median().fillna(0).to_numpy(np.float32) for each in found]
        return cls(variables, usual)

    def owners(self) -> np.ndarray:
        """Return the place of each trait's variable."""
        return np.repeat(np.arange(len(self.usual)), [len(each) for each in self.usual])

    def of(self, table: pd.DataFrame, evidence: Evidence) -> np.ndarray:
        """Return (records, traits). A variable without evidence is alike in every record."""
        parts = []
        for variable, usual in zip(self.variables, self.usual, strict=True):
            if variable.name in evidence:
                found = _traits(variable, table, evidence[variable.name])
                parts.append(np.where(np.isnan(found), usual[:, None], found))
            else:
                parts.append(np.broadcast_to(usual[:, None], (len(usual), len(table))))
        return np.ascontiguousarray(np.concatenate(parts).T)


@stored
class FeedbackClassifier:
    """The trees as node arrays. A record's vote is the mean share of anomalies in its leaves."""

    features: FeedbackFeatures
    roots: np.ndarray
    nodes: np.ndarray  # (nodes, 3): the trait and the two children; the trait is -1 in a leaf
    cuts: np.ndarray
    shares: np.ndarray

    @classmethod
    def fit(
        cls,
        traits: FeedbackFeatures,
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
            n_jobs=cores() if x.size > 1e6 else 1,
            random_state=0,
        ).fit(x, anomalous, sample_weight=costs)
        grown = [each.tree_ for each in forest.estimators_]
        roots = np.cumsum([0] + [tree.node_count for tree in grown[:-1]])
        nodes = [
            np.c_[np.maximum(t.feature, -1), t.children_left + root, t.children_right + root]
            for t, root in zip(grown, roots, strict=True)
        ]
        cuts = np.concatenate([tree.threshold for tree in grown])
        shares = np.concatenate([tree.value[:, 0, 1] for tree in grown])
        return cls(traits, roots, np.concatenate(nodes).astype(np.int32), cuts, shares)

    def proba(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each record's vote, and how far each variable moved it: (variables, records)."""
        moves = np.zeros((len(x), len(self.features.variables)))
        votes = np.zeros(len(x))
        _walk(
            x, self.roots, self.nodes, self.cuts, self.shares, self.features.owners(), votes, moves
        )
        return votes / len(self.roots), moves.T / len(self.roots)

    def predict_proba(
        self, table: pd.DataFrame, evidence: Evidence
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `votes`, for a table of any length."""

        def hear_block(start: int) -> tuple[np.ndarray, np.ndarray]:
            rows = slice(start, start + _BLOCK)
            some = {name: each[rows] for name, each in evidence.items()}
            return self.proba(self.features.of(table.iloc[rows], some))

        votes, moves = zip(*in_threads(hear_block, range(0, len(table) or 1, _BLOCK)), strict=True)
        return np.concatenate(votes), np.concatenate(moves, axis=1)


def _variable(name: str, values: pd.Series, anomalous: np.ndarray) -> Variable:
    """A variable with only those levels that recur among the anomalies, or are common."""
    every, some = Variable.fit(name, values), Variable.fit(name, values[anomalous])
    keys = some.keys[: min(some.repeated, _LEVELS_OF_ANOMALIES)]
    keys = list(dict.fromkeys(keys + every.keys[: min(every.repeated, _COMMON_LEVELS)]))
    return Variable(name, every.kind, keys, keys, len(keys))


def _traits(variable: Variable, table: pd.DataFrame, evidence: np.ndarray) -> np.ndarray:
    """Dates move on, so of a date only the weekday and the time of day count."""
    values = variable.encode(table)
    if variable.kind == "category":
        own = [values == level for level in range(len(variable.keys))]
    elif variable.kind == "date":
        own = [(np.floor(values) + 3) % 7, values % 1]
    else:
        own = [np.clip(values, -_LARGEST, _LARGEST)]
    return np.array([*own, np.isnan(values), np.clip(evidence, -_LARGEST, _LARGEST)], np.float32)


@kernel
def _walk(
    x: np.ndarray,
    roots: np.ndarray,
    nodes: np.ndarray,
    cuts: np.ndarray,
    shares: np.ndarray,
    owners: np.ndarray,
    votes: np.ndarray,
    moves: np.ndarray,
) -> None:
    """Add up the leaves, and credit each step on the way to the variable that decided it."""
    for i in range(len(x)):
        for tree in range(len(roots)):
            node = roots[tree]
            while nodes[node, 0] >= 0:
                trait = nodes[node, 0]
                child = nodes[node, 2 if x[i, trait] > cuts[node] else 1]
                moves[i, owners[trait]] += shares[child] - shares[node]
                node = child
            votes[i] += shares[node]
