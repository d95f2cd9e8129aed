"""Gradient boosting of oblivious trees on binned predictors, with Huber's loss.

All nodes of a level share one split (as in CatBoost: Prokhorenkova et al., 2018), so a tree is a
few comparisons and one look-up, and stores as three small arrays.
"""

import numpy as np

from micad.checks.conditional.discretizer import RANKS
from micad.checks.conditional.parameters import P
from micad.core.kernels import kernel
from micad.core.plain import stored

_PRIOR = 4  # records with a gradient of 0 in every leaf, as an L2 penalty


@stored
class Boosted:
    """A sum of trees."""

    start: float
    columns: np.ndarray  # (trees, depth)
    cuts: np.ndarray
    leaves: np.ndarray  # (trees, 2 ** depth)

    @classmethod
    def fit(cls, ranks: np.ndarray, y: np.ndarray, trees: int, depth: int) -> "Boosted":
        """Fit on `ranks`, shaped (predictors, records) in random order, until it stops helping."""
        start = float(np.median(y))
        window = min(int(P.subsample * len(y)), P.tree_records)
        random = np.random.default_rng(0)
        offered = np.argsort(random.random((trees, len(ranks))), axis=1)
        offered = np.ascontiguousarray(
            offered[:, : max(int(P.subsample * len(ranks)), min(len(ranks), 6))]
        )
        offsets = random.integers(len(y), size=trees)
        model = cls(
            start,
            np.zeros((trees, depth), np.int32),
            np.zeros((trees, depth), np.uint8),
            np.zeros((trees, 1 << depth), np.float32),
        )
        wrapped = np.concatenate([ranks, ranks[:, :window]], axis=1)
        residuals, gains = y - start, np.zeros(trees)
        histogram = np.empty((RANKS << depth, 2), np.float32), np.empty(RANKS, np.float32)
        by_record = np.empty(len(y)), np.empty(len(y), np.uint8)
        work = *histogram, np.empty(window, np.float32), np.empty(window, np.uint32), *by_record
        for first in range(0, trees, P.patience):
            some = slice(first, first + P.patience)
            limit = P.huber_limit * float(np.median(np.abs(residuals[: P.screening_records])))
            if limit < 1e-3:
                break
            parts = model.columns[some], model.cuts[some], model.leaves[some], gains[some]
            drawn = offsets[some], offered[some]
            _grow(wrapped, residuals, *drawn, limit, P.learning_rate, *parts, work)
            if gains[some].sum() <= 0:
                break
        kept = int(np.append(0, gains.cumsum()).argmax())
        return cls(start, model.columns[:kept], model.cuts[:kept], model.leaves[:kept])

    def predict(self, ranks: np.ndarray) -> np.ndarray:
        out, leaf = np.full(ranks.shape[1], self.start), np.empty(ranks.shape[1], np.uint8)
        add_trees(np.ascontiguousarray(ranks), self.columns, self.cuts, self.leaves, leaf, out)
        return out


@kernel
def add_trees(
    ranks: np.ndarray,
    columns: np.ndarray,
    cuts: np.ndarray,
    leaves: np.ndarray,
    leaf: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the trees' values to `out`. `leaf` is work space."""
    for tree in range(len(columns)):
        for i in range(len(out)):
            leaf[i] = 0
        for level in range(columns.shape[1]):
            column, cut = ranks[columns[tree, level]], cuts[tree, level]
            for i in range(len(out)):
                leaf[i] = leaf[i] + leaf[i] + (column[i] > cut)
        values = leaves[tree]
        for i in range(len(out)):
            out[i] += values[leaf[i]]


@kernel
def _best_cut(sums: np.ndarray, nodes: int, gains: np.ndarray) -> int:
    """Fill `gains` from a histogram of (gradient, count) pairs, and return the best cut."""
    for cut in range(RANKS):
        gains[cut] = 0
    for node in range(nodes):
        pairs = sums[node * RANKS : (node + 1) * RANKS]
        for cut in range(1, RANKS):
            pairs[cut, 0] += pairs[cut - 1, 0]
            pairs[cut, 1] += pairs[cut - 1, 1]
        total, count = pairs[RANKS - 1, 0], pairs[RANKS - 1, 1]
        for cut in range(RANKS):
            left, size = pairs[cut, 0], pairs[cut, 1]
            right = total - left
            gains[cut] += left * left / (size + _PRIOR) + right * right / (count - size + _PRIOR)
    best = 0
    for cut in range(RANKS):
        if gains[cut] > gains[best]:
            best = cut
    return best


@kernel
def _grow(
    ranks: np.ndarray,
    residuals: np.ndarray,
    offsets: np.ndarray,
    offered: np.ndarray,
    limit: float,
    rate: float,
    columns: np.ndarray,
    cuts: np.ndarray,
    leaves: np.ndarray,
    gains: np.ndarray,
    work: tuple[np.ndarray, ...],
) -> None:
    """Grow trees, each on a window of the records, and note what it gains on the others."""
    sums, by_cut, gradient, slot, step, leaf_of = work
    records, window, depth = len(residuals), len(slot), columns.shape[1]
    for tree in range(len(columns)):
        start = offsets[tree]
        for i in range(window):
            at = start + i - records if start + i >= records else start + i
            gradient[i] = min(max(residuals[at], -limit), limit)
            slot[i] = 0
        for level in range(depth):
            best = -1.0
            for column in offered[tree]:
                values = ranks[column][start : start + window]
                for cell in range(RANKS << level):
                    sums[cell, 0] = sums[cell, 1] = 0
                for i in range(window):
                    pair = np.uint32(slot[i] + values[i])
                    sums[pair, 0] += gradient[i]
                    sums[pair, 1] += np.float32(1)
                cut = _best_cut(sums, 1 << level, by_cut)
                if by_cut[cut] > best:
                    best, columns[tree, level], cuts[tree, level] = by_cut[cut], column, cut
            values = ranks[columns[tree, level]][start : start + window]
            for i in range(window):
                slot[i] = 2 * slot[i] + RANKS * (values[i] > cuts[tree, level])
        for leaf in range(1 << depth):
            sums[leaf, 0] = sums[leaf, 1] = 0
        for i in range(window):
            sums[slot[i] // RANKS, 0] += gradient[i]
            sums[slot[i] // RANKS, 1] += 1
        for leaf in range(1 << depth):
            leaves[tree, leaf] = rate * sums[leaf, 0] / (sums[leaf, 1] + _PRIOR)
        for i in range(records):
            step[i] = 0
        last = slice(tree, tree + 1)
        add_trees(ranks, columns[last], cuts[last], leaves[last], leaf_of, step)
        gain = 0.0
        for i in range(records):
            if (i - start if i >= start else i - start + records) >= window:
                gain += step[i] * min(max(residuals[i] - step[i] / 2, -limit), limit)
            residuals[i] -= step[i]
        gains[tree] = gain
