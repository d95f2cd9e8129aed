"""A random forest that tells confirmed anomalies from normal records, as plain data.

Throughout, `table` has the records, and `evidence` has the engine's evidence against their values,
with a column for each variable that has a weight. `x` is their matrix of features.
"""

from functools import reduce

import numpy as np
import pandas as pd

from micad.core.encoding import Variable, weekdays
from micad.core.parallel import cores, map_in_threads
from micad.core.plain import stored
from micad.core.trees import COLUMN, FIRST_CHILD, Trees

_MAX_VALUE = 1e30  # scikit-learn's trees work in single precision

# These five are budgets of time and memory.
_MAX_ANOMALY_LEVELS = 40  # of a category, that get an indicator for recurring among anomalies
_MAX_COMMON_LEVELS = 24  # and for being common
_MAX_LEAVES = 256
_BLOCK_RECORDS = 8192  # predicted at a time
_MIN_CELLS_FOR_THREADS = 1e6  # a smaller matrix is fitted in one thread

# These four are empirical choices. A split considers this share of the features, or this many.
_SPLIT_FEATURE_SHARE = 0.3
_MIN_SPLIT_FEATURES = 3
# A leaf holds at least this share of the weight, or that of this many records if that is less.
_LEAF_SHARE = 0.02
_LEAF_RECORDS = 20


@stored
class FeedbackFeatures:
    """What the forest sees of each variable: its value, whether it is blank, and its evidence.

    Attributes:
        variables: The variables. They have their own levels, since a retrained engine numbers its
            levels anew.
        medians: For each variable, the median of each of its features, which stands in for what
            is missing.
    """

    variables: list[Variable]
    medians: list[np.ndarray]

    @classmethod
    def fit(
        cls, table: pd.DataFrame, evidence: pd.DataFrame, anomalous: np.ndarray
    ) -> tuple["FeedbackFeatures", np.ndarray]:
        """Return the fitted features, and their matrix for these records.

        `anomalous` is True for each record with the verdict 'anomaly'.
        """
        variables = [_fit_variable(name, table[name], anomalous) for name in evidence.columns]
        blocks = [_variable_features(variable, table, evidence) for variable in variables]
        medians = [pd.DataFrame(block).median().fillna(0).to_numpy(np.float32) for block in blocks]
        features = cls(variables, medians)
        return features, features._join(blocks)

    def variable_of_columns(self) -> np.ndarray:
        """Return the index of the variable behind each column of the matrix."""
        column_counts = [len(medians) for medians in self.medians]
        return np.repeat(np.arange(len(self.variables)), column_counts)

    def matrix(self, table: pd.DataFrame, evidence: pd.DataFrame) -> np.ndarray:
        """Return the records' features, shaped (records, features).

        A variable that `evidence` lacks, as when it is set aside, is alike in every record.
        """
        blocks = []
        for variable, medians in zip(self.variables, self.medians, strict=True):
            if variable.name in evidence:
                blocks.append(_variable_features(variable, table, evidence))
            else:
                blocks.append(np.tile(medians, (len(table), 1)))
        return self._join(blocks)

    def _join(self, blocks: list[np.ndarray]) -> np.ndarray:
        """Return the variables' features side by side, with the median in place of each NaN."""
        x = np.hstack(blocks)
        return np.where(np.isnan(x), np.concatenate(self.medians), x)


@stored
class FeedbackClassifier:
    """A forest in which a record's probability is the mean share of anomalies in its leaves.

    Attributes:
        features: Turns records into the forest's features.
        trees: The trees.
        anomaly_shares: The weighted share of anomalies in each node.
        attributions: Each variable's part in how that share differs from the root's, shaped
            (nodes, variables).
    """

    features: FeedbackFeatures
    trees: Trees
    anomaly_shares: np.ndarray
    attributions: np.ndarray

    @classmethod
    def fit(
        cls,
        features: FeedbackFeatures,
        x: np.ndarray,
        anomalous: np.ndarray,
        costs: np.ndarray,
        trees: int,
    ) -> "FeedbackClassifier":
        """Fit scikit-learn's random forest, and return it as plain data.

        Args:
            features: The fitted features.
            x: Their matrix, shaped (records, features).
            anomalous: True for each record with the verdict 'anomaly'.
            costs: The weight of each record.
            trees: The number of trees.
        """
        from sklearn.ensemble import RandomForestClassifier

        records, columns = x.shape
        forest = RandomForestClassifier(
            trees,
            criterion="entropy",
            max_features=max(
                round(_SPLIT_FEATURE_SHARE * columns), min(columns, _MIN_SPLIT_FEATURES)
            ),
            min_weight_fraction_leaf=min(_LEAF_SHARE, _LEAF_RECORDS / records),
            max_leaf_nodes=_MAX_LEAVES,
            n_jobs=cores() if x.size > _MIN_CELLS_FOR_THREADS else 1,
            random_state=0,
        ).fit(x, anomalous, sample_weight=costs)
        plain_trees = Trees.from_sklearn(forest.estimators_, np.float64)
        # A tree's `value` is shaped (nodes, outputs, classes).
        shares = np.concatenate([tree.tree_.value[:, 0, 1] for tree in forest.estimators_])
        attributions = _node_attributions(plain_trees, shares, features.variable_of_columns())
        return cls(features, plain_trees, shares, attributions)

    def predict_matrix(self, x: np.ndarray) -> np.ndarray:
        """Return the probability that each row of a feature matrix is an anomaly."""
        return self._mean_over_leaves(self.anomaly_shares, x)

    def predict_proba(self, table: pd.DataFrame, evidence: pd.DataFrame) -> np.ndarray:
        """Return the probability that each record is an anomaly, for a table of any length."""

        def predict_block(start: int) -> np.ndarray:
            """Return the probabilities for the block of records from `start` on."""
            rows = slice(start, start + _BLOCK_RECORDS)
            return self.predict_matrix(self.features.matrix(table.iloc[rows], evidence.iloc[rows]))

        starts = range(0, max(len(table), 1), _BLOCK_RECORDS)  # an empty table is one empty block
        return np.concatenate(map_in_threads(predict_block, starts))

    def attribute(self, table: pd.DataFrame, evidence: pd.DataFrame) -> np.ndarray:
        """Return each variable's part in each record's probability, shaped (records, variables)."""
        return self._mean_over_leaves(self.attributions, self.features.matrix(table, evidence))

    def _mean_over_leaves(self, node_values: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return, for each row of `x`, the mean of `node_values` in its leaf of every tree."""
        leaves_by_tree = self.trees.leaves(x.T)
        # Adding tree by tree rounds a record's sum alike in any batch.
        total = reduce(np.add, (node_values[leaves] for leaves in leaves_by_tree))
        return total / len(leaves_by_tree)


def _fit_variable(name: str, values: pd.Series, anomalous: np.ndarray) -> Variable:
    """Return a variable with only those levels that recur among the anomalies, or are common."""
    overall = Variable.fit(name, values)
    of_anomalies = Variable.fit(name, values[anomalous])
    anomaly_keys = of_anomalies.keys[: min(of_anomalies.repeated, _MAX_ANOMALY_LEVELS)]
    common_keys = overall.keys[: min(overall.repeated, _MAX_COMMON_LEVELS)]
    keys = list(dict.fromkeys(anomaly_keys + common_keys))
    return Variable(name, overall.kind, keys, spellings=keys, repeated=len(keys))


def _variable_features(
    variable: Variable, table: pd.DataFrame, evidence: pd.DataFrame
) -> np.ndarray:
    """Return one variable's features, shaped (records, features), with NaN where it is blank."""
    values = variable.encode(table)
    if variable.kind == "category":
        columns = [values == level for level in range(len(variable.keys))]
    elif variable.kind == "date":  # dates move on, so only the weekday and the time of day count
        columns = [weekdays(values), values % 1]
    else:
        columns = [np.clip(values, -_MAX_VALUE, _MAX_VALUE)]
    columns.append(np.isnan(values))
    columns.append(np.clip(evidence[variable.name].to_numpy(), -_MAX_VALUE, _MAX_VALUE))
    return np.array(columns, np.float32).T


def _node_attributions(
    trees: Trees, shares: np.ndarray, variable_of_column: np.ndarray
) -> np.ndarray:
    """Return each variable's part in each node's share of anomalies, shaped (nodes, variables).

    By Saabas' method, each step down from the root credits its change of share to the variable on
    which it splits. All trees are walked together, one level at a time.
    """
    attributions = np.zeros((len(shares), variable_of_column.max() + 1), np.float32)
    nodes = trees.roots
    while len(nodes):
        splits = nodes[trees.links[nodes, FIRST_CHILD] != nodes]  # a leaf is its own first child
        first_children = trees.links[splits, FIRST_CHILD]
        children = np.concatenate([first_children, first_children + 1])
        parents = np.concatenate([splits, splits])
        variables = variable_of_column[trees.links[parents, COLUMN]]
        attributions[children] = attributions[parents]
        attributions[children, variables] += shares[children] - shares[parents]
        nodes = children
    return attributions
