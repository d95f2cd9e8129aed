"""Extremely randomised trees (Geurts et al., 2006), used to find the records like a given one.

A tree keeps its records' codes in leaf order, so that every node is a range of them. The share of
a code is read in several neighbourhoods: the record's leaf, and the leaf's largest ancestors of up
to `P.ancestors` records.
"""

from itertools import pairwise
from math import ceil

import numpy as np

from micad.checks.conditional.parameters import P
from micad.checks.conditional.tree_growing import NEIGHBOURHOODS, SIZE, START, grow_tree
from micad.core.kernels import kernel
from micad.core.plain import stored
from micad.core.space import weighted_sum
from micad.core.trees import Trees

MAX_CODES = 1 << 16  # codes are stored in 16 bits
_VECTOR = 32  # the number of codes that the processor compares at once


@stored
class Forest:
    """Trees that estimate a code's probability by its share among similar records.

    Attributes:
        trees: The splits.
        ranges: Shaped (nodes, neighbourhoods, 2): the start and the size of each of a node's
            neighbourhoods, in its tree's row of `members`.
        members: The codes of each tree's records in leaf order, shaped (trees, records + padding).
    """

    trees: Trees
    ranges: np.ndarray
    members: np.ndarray

    @classmethod
    def fit(
        cls,
        ranks: np.ndarray,
        is_nominal: np.ndarray,
        codes: np.ndarray,
        ordered: bool,
        trial: bool = False,
    ) -> "Forest":
        """Grow trees whose splits separate the records' codes.

        Args:
            ranks: The predictors, shaped (predictors, records).
            is_nominal: For each predictor, True if its ranks have no order.
            codes: The target's code in each record.
            ordered: True if the codes are a number's bins, so that neighbours may be merged.
            trial: Grow only a part of the trees, to see whether a forest is worth its cost.
        """
        classes = (_merge_bins(codes) if ordered else codes).astype(np.int32)
        tree_count = int(
            np.clip(P.forest_work // len(codes), P.min_forest_trees, P.max_forest_trees)
        )
        if trial:
            tree_count //= P.trial_part
        size = min(len(codes), P.forest_records)
        random = np.random.default_rng(0)
        members = np.zeros((tree_count, size + _VECTOR), np.uint16)
        grown = []
        for index in range(tree_count):
            rows = random.permutation(len(codes))[:size].astype(np.int32)
            grown.append(grow_tree(ranks, is_nominal, classes, rows, seed=index * size + 1))
            members[index, :size] = codes[rows]
        trees = Trees.join([tree.links for tree in grown], [tree.intervals for tree in grown])
        return cls(trees, np.concatenate([tree.ranges for tree in grown]), members)

    def probabilities(
        self,
        ranks: np.ndarray,
        codes: np.ndarray,
        enough: np.ndarray,
        weights: np.ndarray,
        parts: tuple[int, ...] = P.screening_parts,
    ) -> np.ndarray:
        """Return the share of each record's code among its like, shaped (neighbourhoods, records).

        To save time, a record whose code is likely enough under the first trees skips the others.

        Args:
            ranks: The predictors, shaped (predictors, records).
            codes: The code of each record.
            enough: For each record, the weighted share from which it skips the remaining trees.
            weights: The weight of each neighbourhood in that share.
            parts: Records are tested after one in so many trees. The remaining trees could lower
                a share by no more than that factor.
        """
        checkpoints = sorted({ceil(len(self.members) / part) for part in (*parts, 1)})
        shares = np.zeros((len(NEIGHBOURHOODS), len(codes)))
        # These three, and `ranks`, shrink to the records that are still in doubt.
        rows = np.arange(len(codes))
        codes = codes.astype(np.uint16)
        sums = np.zeros_like(shares)
        for start, end in pairwise([0, *checkpoints]):
            trees = slice(start, end)
            leaves = self.trees.leaves(ranks, trees)
            _add_code_shares(leaves, self.ranges, self.members[trees], codes, sums)
            means = sums / end
            if start == 0:
                shares = means
            else:
                shares[:, rows] = means
            in_doubt = np.flatnonzero(weighted_sum(weights, means) < enough[rows])
            rows = rows[in_doubt]
            codes = codes[in_doubt]
            ranks = ranks.take(in_doubt, axis=1)
            sums = sums.take(in_doubt, axis=1)
        return shares

    def pmf(self, ranks: np.ndarray, weights: np.ndarray, code_count: int) -> np.ndarray:
        """Return the shares of all codes among each record's like, shaped (records, codes).

        The neighbourhoods are summed with these `weights`.
        """
        pmf = np.zeros((ranks.shape[1], code_count))
        weights_a_tree = weights / len(self.trees.roots)
        _add_all_shares(self.trees.leaves(ranks), self.ranges, self.members, weights_a_tree, pmf)
        return pmf


def _merge_bins(bins: np.ndarray) -> np.ndarray:
    """Return each record's class, where neighbouring bins form classes of about equal size."""
    counts = np.bincount(bins)
    records_below_middle = counts.cumsum() - counts / 2
    return (records_below_middle * P.forest_classes / len(bins))[bins].astype(np.int32)


@kernel
def _add_code_shares(
    leaves: np.ndarray, ranges: np.ndarray, members: np.ndarray, codes: np.ndarray, out: np.ndarray
) -> None:
    """Add, for every tree, the share of each record's code in each of its neighbourhoods.

    `leaves` is shaped (trees, records), and `out` is shaped (neighbourhoods, records).
    """
    for tree in range(len(leaves)):
        for neighbourhood in range(len(out)):
            for i in range(len(codes)):
                leaf = leaves[tree, i]
                code = codes[i]
                start = np.uint64(ranges[leaf, neighbourhood, START])
                size = ranges[leaf, neighbourhood, SIZE]
                # Whole vectors are compared and then masked, which spares the loop its remainder.
                padded_size = np.uint64((size + _VECTOR - 1) & -_VECTOR)
                matches = np.uint16(0)
                for k in range(padded_size):
                    is_match = (members[tree, start + k] == code) & (np.uint16(k) < size)
                    matches = np.uint16(matches + is_match)
                out[neighbourhood, i] += matches / size


@kernel
def _add_all_shares(
    leaves: np.ndarray,
    ranges: np.ndarray,
    members: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the weighted share of every code, in every tree and neighbourhood of each record.

    `leaves` is shaped (trees, records), and `out` is shaped (records, codes).
    """
    for i in range(len(out)):
        for tree in range(len(leaves)):
            for neighbourhood in range(len(weights)):
                start = ranges[leaves[tree, i], neighbourhood, START]
                size = ranges[leaves[tree, i], neighbourhood, SIZE]
                share = weights[neighbourhood] / size
                pmf = out[i]
                for code in members[tree][start : start + size]:
                    pmf[code] += share
