"""Extremely randomised trees (Geurts et al., 2006), used to find a record's like.

A tree keeps its records' codes in leaf order, so that every node is a range of them. The share of
a code is read at several widths: in the leaf, and in its widest ancestors up to `P.ancestors`.
"""

from itertools import pairwise

import numpy as np

from micad.checks.conditional.parameters import P
from micad.core.kernels import kernel
from micad.core.plain import stored
from micad.core.space import mix
from micad.core.trees import Trees

MOST_CODES = 1 << 16
FOREST_WIDTHS = np.array([0, *P.ancestors])
_TRIAL_ROWS = 192  # on which a split is judged
_VECTOR = 32  # codes that are compared at once


@stored
class Forest:
    """`ranges` is shaped (nodes, widths, 2): a start and a length in its tree's `members`."""

    trees: Trees
    ranges: np.ndarray
    members: np.ndarray

    @classmethod
    def fit(
        cls,
        ranks: np.ndarray,
        nominal: np.ndarray,
        codes: np.ndarray,
        ordered: bool,
        trial: bool = False,
    ) -> "Forest":
        """Split records to separate their codes; `ordered` ones in runs of about equal counts.

        `ranks` is shaped (predictors, records). A `nominal` predictor has one rank split off.
        A `trial` has a part of the trees, to see whether a forest is worth its cost.
        """
        counts, random = np.bincount(codes), np.random.default_rng(0)
        runs = (counts.cumsum() - counts / 2) * P.forest_classes / len(codes)
        classes = (runs[codes] if ordered else codes).astype(np.int32)
        size, widths = min(len(codes), P.forest_records), FOREST_WIDTHS
        limits = (
            max(P.min_split, size // P.forest_leaves),
            int(np.clip(len(ranks), *P.split_trials)),
        )
        work = [np.zeros(each, np.int32) for each in (classes.max() + 1, (3, _TRIAL_ROWS), size)]
        wanted = int(np.clip(P.forest_work // len(codes), *P.forest_trees))
        wanted //= P.trial_part if trial else 1
        nodes, ranges, members = [], [], np.zeros((wanted, size + _VECTOR), np.uint16)
        for tree in range(wanted):
            rows = random.permutation(len(codes))[:size].astype(np.int32)
            grown = np.zeros((2 * size, 4), np.int32)
            spans = np.zeros((2 * size, len(widths), 2), np.uint16)
            spans[0], seed = (0, size), tree * size + 1
            count = _grow(ranks, nominal, classes, rows, seed, *limits, widths, grown, spans, *work)
            nodes.append(grown[:count].copy())
            ranges.append(spans[:count].copy())
            members[tree, :size] = codes[rows]
        trees = Trees.join([n[:, :2] for n in nodes], [n[:, 2:].astype(np.uint8) for n in nodes])
        return cls(trees, np.concatenate(ranges), members)

    def probabilities(
        self,
        ranks: np.ndarray,
        codes: np.ndarray,
        enough: np.ndarray,
        weights: np.ndarray,
        parts: tuple[int, ...] = P.screening_parts,
    ) -> np.ndarray:
        """Return the share of each record's code among its like, shaped (widths, records).

        A record whose weighted share in one of these `parts` of the trees is `enough` is spared
        the others. They could lower it by no more than that factor.
        """
        ends = sorted({-(-len(self.members) // part) for part in (*parts, 1)})
        out, rows = np.zeros((len(FOREST_WIDTHS), len(codes))), np.arange(len(codes))
        sums, codes = out.copy(), codes.astype(np.uint16)
        for start, end in pairwise([0, *ends]):
            trees = slice(start, end)
            _count(self.trees.leaves(ranks, trees), self.ranges, self.members[trees], codes, sums)
            out[:, rows if start else slice(None)] = shares = sums / end
            left = np.flatnonzero(mix(weights, shares) < enough[rows])
            rows, codes, ranks = rows[left], codes[left], ranks.take(left, axis=1)
            sums = sums.take(left, axis=1)
        return out

    def pmf(self, ranks: np.ndarray, weights: np.ndarray, codes: int) -> np.ndarray:
        """Return the weighted shares of all codes, shaped (records, codes)."""
        out, weights = np.zeros((ranks.shape[1], codes)), weights / len(self.trees.roots)
        _spread(self.trees.leaves(ranks), self.ranges, self.members, weights, out)
        return out


@kernel
def _count(
    leaves: np.ndarray, ranges: np.ndarray, members: np.ndarray, codes: np.ndarray, out: np.ndarray
) -> None:
    """Whole vectors are compared and then masked, which spares the loop its remainder."""
    for tree in range(len(leaves)):
        for width in range(len(out)):
            for i in range(len(codes)):
                leaf, code, same = leaves[tree, i], codes[i], np.uint16(0)
                start, size = np.uint64(ranges[leaf, width, 0]), ranges[leaf, width, 1]
                for k in range(np.uint64((size + _VECTOR - 1) & -_VECTOR)):
                    match = (members[tree, start + k] == code) & (np.uint16(k) < size)
                    same = np.uint16(same + match)
                out[width, i] += same / size


@kernel
def _spread(
    leaves: np.ndarray, ranges: np.ndarray, members: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(out)):
        for tree in range(len(leaves)):
            for width in range(len(weight)):
                start, size = ranges[leaves[tree, i], width, 0], ranges[leaves[tree, i], width, 1]
                share, row = weight[width] / size, out[i]
                for code in members[tree][start : start + size]:
                    row[code] += share


@kernel
def _purity(
    column: np.ndarray, low: int, high: int, rows: np.ndarray, work: np.ndarray, classes: int
) -> float:
    """Gini's measure of a split, or -1 where it leaves one side empty.

    `work` has each row's class, each class's size, and zeros in which to count those inside.
    """
    for k in range(len(rows)):
        work[2, np.uint32(work[0, k])] += np.uint8(column[np.uint32(rows[k])] - low) <= high - low
    inside = pairs_inside = pairs_outside = 0
    for label in range(classes):
        one, other, work[2, label] = work[2, label], work[1, label] - work[2, label], 0
        inside += one
        # Leaving out each record's match with itself takes away the reward for splitting off one.
        pairs_inside += one * (one - 1)
        pairs_outside += other * (other - 1)
    if inside == 0 or inside == len(rows):
        return -1.0
    return pairs_inside / max(inside - 1, 1) + pairs_outside / max(len(rows) - inside - 1, 1)


@kernel
def _grow(
    ranks: np.ndarray,
    nominal: np.ndarray,
    classes: np.ndarray,
    rows: np.ndarray,
    state: int,
    smallest: int,
    trials: int,
    widths: np.ndarray,
    nodes: np.ndarray,
    ranges: np.ndarray,
    labels: np.ndarray,
    work: np.ndarray,
    spare: np.ndarray,
) -> int:
    """Grow one tree breadth first, putting `rows` in leaf order. Return its number of nodes.

    A node is (column, first child, least rank, greatest rank), as in `Trees`. `state` seeds
    Knuth's linear congruential generator.
    """
    node, count = 0, 1
    while node < count:
        start, size = np.int64(ranges[node, 0, 0]), np.int64(ranges[node, 0, 1])
        own = rows[start : start + size]
        tried = own[:_TRIAL_ROWS]
        present = 0  # the classes of the tried rows are numbered anew, in `labels` from 1
        for k in range(len(tried) if size > smallest else 0):
            if not labels[classes[tried[k]]]:
                work[1, present], present = 0, present + 1
                labels[classes[tried[k]]] = present
            work[0, k] = labels[classes[tried[k]]] - 1
            work[1, work[0, k]] += 1
        for row in tried:
            labels[classes[row]] = 0
        mixed = present > 1
        for k in range(len(tried), size if present == 1 else 0):
            mixed |= classes[own[k]] != classes[own[0]]
        best, done = -1.0, 0
        for _ in range(4 * trials if mixed else 0):
            state = (state * 6364136223846793005 + 1442695040888963407) & 0x7FFFFFFFFFFFFFFF
            column = ((state >> 47) * len(ranks)) >> 16
            one = int(ranks[column, tried[(((state >> 35) & 4095) * len(tried)) >> 12]])
            other = int(ranks[column, tried[(((state >> 23) & 4095) * len(tried)) >> 12]])
            low, high = one * nominal[column], one if nominal[column] else (one + other) // 2
            purity = _purity(ranks[column], low, high, tried, work, int(present))
            if purity > best:
                best, nodes[node, 0], nodes[node, 2], nodes[node, 3] = purity, column, low, high
            done += purity >= 0
            if done == trials:
                break
        if best < 0:
            nodes[node, 1], nodes[node, 2], nodes[node, 3] = node, 0, 255
            for width in range(len(widths)):
                ranges[node, width, 1] = min(ranges[node, width, 1], widths[-1])
        else:
            inside = outside = 0
            for k in range(size):
                row = own[k]
                rank = ranks[nodes[node, 0], row]
                side = (rank < nodes[node, 2]) | (rank > nodes[node, 3])
                own[inside] = spare[outside] = row
                outside += side
                inside += 1 - side
            for k in range(outside):
                own[inside + k] = spare[k]
            nodes[node, 1] = count
            for child in range(2):
                first, length = (start + inside, outside) if child else (start, inside)
                for width in range(len(widths)):
                    narrows = size > widths[width]
                    ranges[count, width, 0] = first if narrows else ranges[node, width, 0]
                    ranges[count, width, 1] = length if narrows else ranges[node, width, 1]
                count += 1
        node += 1
    return count
