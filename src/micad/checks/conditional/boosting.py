"""Gradient boosting of oblivious trees on ranked predictors, with Huber's loss.

All nodes of a level share one split (as in CatBoost: Prokhorenkova et al., 2018), so a tree is a
few comparisons and one look-up, and stores as three small arrays.

Each tree learns from a window: a run of consecutive records, which wraps around the end. The
records are in random order, so this is a subsample that needs no copying.
"""

from typing import NamedTuple

import numpy as np

from micad.checks.conditional.discretizer import RANKS
from micad.checks.conditional.parameters import P
from micad.core.kernels import kernel, kernel_step
from micad.core.plain import stored

_PRIOR_RECORDS = 4  # with a gradient of 0 in every leaf, which is an L2 penalty
_MIN_CANDIDATES = 6  # the fewest predictors offered to a tree, where there are that many
_NEGLIGIBLE_RESIDUAL = 1e-3  # boosting stops once gradients would be clipped below this

# The two columns of a histogram.
_SUM = 0
_COUNT = 1


class _Buffers(NamedTuple):
    """The work space of the kernels that grow trees."""

    histogram: np.ndarray  # (leaves x RANKS, 2): the sum and the count of gradients
    cut_gains: np.ndarray  # (RANKS,)
    gradients: np.ndarray  # (window,)
    node_starts: np.ndarray  # (window,): where each record's node starts in the histogram
    steps: np.ndarray  # (records,): the newest tree's predictions
    leaf_of_record: np.ndarray  # (records,)

    @classmethod
    def allocate(cls, records: int, window: int, depth: int) -> "_Buffers":
        """Return uninitialised buffers for trees of this depth."""
        return cls(
            histogram=np.empty((RANKS * 2**depth, 2), np.float32),
            cut_gains=np.empty(RANKS, np.float32),
            gradients=np.empty(window, np.float32),
            node_starts=np.empty(window, np.uint32),
            steps=np.empty(records),
            leaf_of_record=np.empty(records, np.uint8),
        )


@stored
class BoostedTrees:
    """A regression model that is a constant plus a sum of oblivious trees.

    Attributes:
        baseline: The constant, which is the median target.
        columns: The predictor that each level tests, shaped (trees, depth).
        cuts: The rank above which a record goes right, in the same shape.
        leaves: The value of each leaf, shaped (trees, 2 ** depth).
    """

    baseline: float
    columns: np.ndarray
    cuts: np.ndarray
    leaves: np.ndarray

    @classmethod
    def fit(cls, ranks: np.ndarray, y: np.ndarray, max_trees: int, depth: int) -> "BoostedTrees":
        """Fit trees until they stop helping, and keep as many as do best out of bag.

        Args:
            ranks: The predictors, shaped (predictors, records), with the records in random order.
            y: The target of each record.
            max_trees: The most trees to grow.
            depth: The number of levels of each tree.
        """
        random = np.random.default_rng(0)
        candidates = _draw_candidates(random, max_trees, len(ranks))
        window_starts = random.integers(len(y), size=max_trees)
        window = min(int(P.subsample * len(y)), P.tree_records)
        wrapped_ranks = np.concatenate([ranks, ranks[:, :window]], axis=1)
        buffers = _Buffers.allocate(len(y), window, depth)

        baseline = float(np.median(y))
        residuals = y - baseline
        columns = np.zeros((max_trees, depth), np.int32)
        cuts = np.zeros((max_trees, depth), np.uint8)
        leaves = np.zeros((max_trees, 2**depth), np.float32)
        gains = np.zeros(max_trees)
        for first in range(0, max_trees, P.patience):
            limit = P.huber_limit * float(np.median(np.abs(residuals[: P.screening_records])))
            if limit < _NEGLIGIBLE_RESIDUAL:
                break
            trees = slice(first, first + P.patience)
            _grow_trees(
                wrapped_ranks,
                residuals,
                window_starts[trees],
                candidates[trees],
                limit,
                P.learning_rate,
                columns[trees],
                cuts[trees],
                leaves[trees],
                gains[trees],
                buffers,
            )
            if gains[trees].sum() <= 0:
                break
        best_count = int(np.append(0, gains.cumsum()).argmax())
        return cls(baseline, columns[:best_count], cuts[:best_count], leaves[:best_count])

    def predict(self, ranks: np.ndarray) -> np.ndarray:
        """Return the prediction for each record of `ranks`, shaped (predictors, records)."""
        predictions = np.full(ranks.shape[1], self.baseline)
        leaf_of_record = np.empty(ranks.shape[1], np.uint8)
        ranks = np.ascontiguousarray(ranks)
        _add_predictions(ranks, self.columns, self.cuts, self.leaves, leaf_of_record, predictions)
        return predictions


def _draw_candidates(random: np.random.Generator, trees: int, predictors: int) -> np.ndarray:
    """Return the random predictors on which each tree may split, shaped (trees, candidates)."""
    count = max(int(P.subsample * predictors), min(predictors, _MIN_CANDIDATES))
    shuffled = np.argsort(random.random((trees, predictors)), axis=1)
    return np.ascontiguousarray(shuffled[:, :count])


@kernel
def _add_predictions(
    ranks: np.ndarray,
    columns: np.ndarray,
    cuts: np.ndarray,
    leaves: np.ndarray,
    leaf_of_record: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the trees' prediction for each record to `out`. `leaf_of_record` is work space."""
    for tree in range(len(columns)):
        for i in range(len(out)):
            leaf_of_record[i] = 0
        for level in range(columns.shape[1]):
            column = ranks[columns[tree, level]]
            cut = cuts[tree, level]
            for i in range(len(out)):
                # Each level appends one bit to the leaf's number.
                leaf_of_record[i] = leaf_of_record[i] + leaf_of_record[i] + (column[i] > cut)
        leaf_values = leaves[tree]
        for i in range(len(out)):
            out[i] += leaf_values[leaf_of_record[i]]


@kernel
def _grow_trees(
    ranks: np.ndarray,
    residuals: np.ndarray,
    window_starts: np.ndarray,
    candidates: np.ndarray,
    limit: float,
    learning_rate: float,
    columns: np.ndarray,
    cuts: np.ndarray,
    leaves: np.ndarray,
    gains: np.ndarray,
    buffers: _Buffers,
) -> None:
    """Grow several trees in turn, and subtract the predictions of each from `residuals`.

    Args:
        ranks: The predictors, with the first window of records repeated at the end.
        residuals: What the earlier trees leave unexplained of each record.
        window_starts: The first record of each tree's window.
        candidates: The predictors on which each tree may split.
        limit: The size at which gradients are clipped.
        learning_rate: The factor on the leaves' values.
        columns, cuts, leaves: Receive the trees, as `BoostedTrees` stores them.
        gains: Receives each tree's fall in loss on the records outside its window.
        buffers: Work space.
    """
    records = len(residuals)
    window = len(buffers.gradients)
    gradients = buffers.gradients
    steps = buffers.steps
    for tree in range(len(columns)):
        start = window_starts[tree]
        for i in range(window):
            row = start + i - records if start + i >= records else start + i
            gradients[i] = min(max(residuals[row], -limit), limit)
        _choose_splits(ranks, start, candidates[tree], columns[tree], cuts[tree], buffers)
        _set_leaf_values(leaves[tree], learning_rate, buffers)

        for i in range(records):
            steps[i] = 0
        new = slice(tree, tree + 1)
        _add_predictions(ranks, columns[new], cuts[new], leaves[new], buffers.leaf_of_record, steps)
        gain = 0.0
        for i in range(records):
            from_start = i - start if i >= start else i - start + records
            if from_start >= window:
                # The fall in Huber's loss is about the step times the gradient halfway along it.
                gain += steps[i] * min(max(residuals[i] - steps[i] / 2, -limit), limit)
            residuals[i] -= steps[i]
        gains[tree] = gain


@kernel_step
def _choose_splits(
    ranks: np.ndarray,
    start: int,
    candidates: np.ndarray,
    columns: np.ndarray,
    cuts: np.ndarray,
    buffers: _Buffers,
) -> None:
    """Fill one tree's `columns` and `cuts` with the best split of each level.

    The tree's window begins at `start`. Afterwards `buffers.node_starts` tells each record's leaf.
    """
    histogram = buffers.histogram
    gradients = buffers.gradients
    node_starts = buffers.node_starts
    window = len(gradients)
    for i in range(window):
        node_starts[i] = 0
    for level in range(len(columns)):
        nodes = 1 << level
        best_gain = -1.0
        for column in candidates:
            values = ranks[column][start : start + window]
            for cell in range(nodes * RANKS):
                histogram[cell, _SUM] = 0
                histogram[cell, _COUNT] = 0
            for i in range(window):
                slot = np.uint32(node_starts[i] + values[i])
                histogram[slot, _SUM] += gradients[i]
                histogram[slot, _COUNT] += np.float32(1)
            cut = _best_cut(histogram, nodes, buffers.cut_gains)
            if buffers.cut_gains[cut] > best_gain:
                best_gain = buffers.cut_gains[cut]
                columns[level] = column
                cuts[level] = cut
        values = ranks[columns[level]][start : start + window]
        for i in range(window):
            node_starts[i] = 2 * node_starts[i] + RANKS * (values[i] > cuts[level])


@kernel_step
def _best_cut(histogram: np.ndarray, nodes: int, gains: np.ndarray) -> int:
    """Return the cut of one predictor that gains most over all the `nodes` of a level.

    `histogram` has RANKS rows for each node, and is overwritten by its running sums. `gains`
    receives the gain of every cut, which is the sum over both sides of sum² / (count + prior).
    """
    for cut in range(RANKS):
        gains[cut] = 0
    for node in range(nodes):
        running = histogram[node * RANKS : (node + 1) * RANKS]
        for cut in range(1, RANKS):
            running[cut, _SUM] += running[cut - 1, _SUM]
            running[cut, _COUNT] += running[cut - 1, _COUNT]
        total = running[RANKS - 1, _SUM]
        count = running[RANKS - 1, _COUNT]
        for cut in range(RANKS):
            left = running[cut, _SUM]
            left_count = running[cut, _COUNT]
            right = total - left
            left_gain = left * left / (left_count + _PRIOR_RECORDS)
            right_gain = right * right / (count - left_count + _PRIOR_RECORDS)
            gains[cut] += left_gain + right_gain
    best = 0
    for cut in range(RANKS):
        if gains[cut] > gains[best]:
            best = cut
    return best


@kernel_step
def _set_leaf_values(leaves: np.ndarray, learning_rate: float, buffers: _Buffers) -> None:
    """Set each of one tree's `leaves` to the shrunken mean gradient of its records."""
    totals = buffers.histogram
    gradients = buffers.gradients
    node_starts = buffers.node_starts
    for leaf in range(len(leaves)):
        totals[leaf, _SUM] = 0
        totals[leaf, _COUNT] = 0
    for i in range(len(gradients)):
        totals[node_starts[i] // RANKS, _SUM] += gradients[i]
        totals[node_starts[i] // RANKS, _COUNT] += 1
    for leaf in range(len(leaves)):
        leaves[leaf] = learning_rate * totals[leaf, _SUM] / (totals[leaf, _COUNT] + _PRIOR_RECORDS)
