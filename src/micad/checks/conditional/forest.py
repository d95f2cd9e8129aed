"""Extremely randomised trees (Geurts et al., 2006), used to find a record's like.

A tree keeps its records' codes in leaf order, so that every node is a range of them. The share of
a code is read at three widths: in the leaf, and in ancestors of up to 32 and up to 256 records.
"""

import numpy as np

from micad.core.kernels import kernel
from micad.core.plain import stored

WIDTHS = 3
_MIDDLE, _WIDE = 32, 256
_MOST_ROWS = 12_000  # that one tree sees
_TRIAL_ROWS = 192  # on which a split is judged


@stored
class Forest:
    """`nodes` holds (column, lowest bin, further bins, first child); a leaf's child is itself."""

    roots: np.ndarray
    nodes: np.ndarray
    ranges: np.ndarray  # (nodes, WIDTHS, 2): start and length in `members`
    members: np.ndarray

    @classmethod
    def fit(
        cls, bins: np.ndarray, nominal: np.ndarray, classes: np.ndarray, codes: np.ndarray
    ) -> "Forest":
        """Split records to separate `classes`, and keep their `codes`.

        `bins` is shaped (predictors, records). A `nominal` predictor has one bin split off.
        """
        random = np.random.default_rng(0)
        size = min(len(codes), _MOST_ROWS)
        trees = int(np.clip(100_000 / len(codes), 10, 24))
        smallest = max(5, size // 800)
        trials = int(np.clip(len(bins), 6, 18 if len(codes) <= 6000 else 10))
        classes = classes.astype(np.int32)
        roots, nodes, ranges, members = [0], [], [], []
        for tree in range(trees):
            rows = random.permutation(len(codes))[:size].astype(np.int32)
            grown = np.zeros((2 * size, 4), np.int32)
            spans = np.zeros((2 * size, WIDTHS, 2), np.int32)
            tally = np.zeros(2 * classes.max() + 2, np.int32)
            count = _grow(bins, nominal, classes, rows, smallest, trials, tree, grown, spans, tally)
            grown[:count, 3] += roots[-1]
            spans[:count, :, 0] += tree * size
            nodes.append(grown[:count].copy())
            ranges.append(spans[:count].copy())
            members.append(codes[rows].astype(np.int32))
            roots.append(roots[-1] + count)
        parts = (np.concatenate(part) for part in (nodes, ranges, members))
        return cls(np.array(roots[:-1], np.int32), *parts)

    def shares(self, bins: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return the share of each record's code among its like, shaped (WIDTHS, records)."""
        out = np.zeros((WIDTHS, len(codes)))
        _count(self._leaves(bins), self.ranges, self.members, codes.astype(np.int32), out)
        return out / len(self.roots)

    def table(self, bins: np.ndarray, weights: np.ndarray, codes: int) -> np.ndarray:
        """Return the shares of all codes, summed over the widths, shaped (records, codes)."""
        out = np.zeros((bins.shape[1], codes))
        _spread(self._leaves(bins), self.ranges, self.members, weights / len(self.roots), out)
        return out

    def _leaves(self, bins: np.ndarray) -> np.ndarray:
        return descend(np.ascontiguousarray(bins), self.roots, self.nodes)


@kernel
def descend(bins: np.ndarray, roots: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Return each record's leaf in each tree. Records go down side by side, without branching."""
    records = bins.shape[1]
    leaves = np.empty((len(roots), records), np.uint32)
    active = np.empty(512, np.uint32)
    for tree in range(len(roots)):
        at = leaves[tree]
        for first in range(0, records, 512):
            left = min(512, records - first)
            for k in range(left):
                active[k] = first + k
                at[first + k] = roots[tree]
            while left:
                still = 0
                for k in range(left):
                    i = active[k]
                    node = at[i]
                    offset = np.uint8(bins[np.uint32(nodes[node, 0]), i] - nodes[node, 1])
                    at[i] = nodes[node, 3] + (offset > nodes[node, 2])
                    active[np.uint32(still)] = i
                    still += int(at[i] != node)
                left = still
    return leaves


@kernel
def _count(
    leaves: np.ndarray, ranges: np.ndarray, members: np.ndarray, codes: np.ndarray, out: np.ndarray
) -> None:
    for tree in range(len(leaves)):
        for i in range(len(codes)):
            leaf, code = leaves[tree, i], codes[i]
            for width in range(WIDTHS):
                start, size = np.uint64(ranges[leaf, width, 0]), np.uint64(ranges[leaf, width, 1])
                same = np.int32(0)
                for k in range(start, start + size):
                    same = np.int32(same + (members[k] == code))
                out[width, i] += same / size


@kernel
def _spread(
    leaves: np.ndarray, ranges: np.ndarray, members: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(out)):
        for tree in range(len(leaves)):
            for width in range(WIDTHS):
                start, size = ranges[leaves[tree, i], width, 0], ranges[leaves[tree, i], width, 1]
                share = weight[width] / size
                for k in range(start, start + size):
                    out[i, members[k]] += share


@kernel
def _purity(
    column: np.ndarray, low: int, more: int, rows: np.ndarray, labels: np.ndarray, tally: np.ndarray
) -> float:
    """Gini's measure of a split, or -1 where it leaves one side empty."""
    outside = squares = outside_squares = 0
    for k in range(len(rows)):
        side = int(np.uint8(column[np.uint32(rows[k])] - low) > more)
        slot = np.uint32(2 * labels[k] + side)
        rise = 2 * tally[slot] + 1
        tally[slot] += 1
        outside += side
        squares += rise
        outside_squares += rise * side
    for k in range(len(rows)):
        tally[np.uint32(2 * labels[k])] = tally[np.uint32(2 * labels[k] + 1)] = 0
    inside = len(rows) - outside
    if inside == 0 or outside == 0:
        return -1.0
    # Leaving out each record's match with itself takes away the reward for splitting off one.
    inside_pairs = (squares - outside_squares - inside) / max(inside - 1, 1)
    return inside_pairs + (outside_squares - outside) / max(outside - 1, 1)


@kernel
def _grow(
    bins: np.ndarray,
    nominal: np.ndarray,
    classes: np.ndarray,
    rows: np.ndarray,
    smallest: int,
    trials: int,
    seed: int,
    nodes: np.ndarray,
    ranges: np.ndarray,
    tally: np.ndarray,
) -> int:
    """Grow one tree breadth first, putting `rows` in leaf order. Return its number of nodes."""
    state = seed * 7919 + 1
    labels = np.empty(_TRIAL_ROWS, np.int32)
    spare = np.empty(len(rows), np.int32)
    for width in range(WIDTHS):
        ranges[0, width, 1] = len(rows)
    node, count = 0, 1
    while node < count:
        start, size = ranges[node, 0, 0], ranges[node, 0, 1]
        own = rows[start : start + size]
        tried = own[:_TRIAL_ROWS]
        for k in range(len(tried)):
            labels[k] = classes[tried[k]]
        mixed = False
        for row in own:
            if classes[row] != labels[0]:
                mixed = True
                break
        best, done = -1.0, 0
        for _ in range(4 * trials if mixed and size > smallest else 0):
            state = (state * 6364136223846793005 + 1442695040888963407) & 0x7FFFFFFFFFFFFFFF
            column = ((state >> 47) * len(bins)) >> 16
            one = int(bins[column, tried[(((state >> 35) & 4095) * len(tried)) >> 12]])
            other = int(bins[column, tried[(((state >> 23) & 4095) * len(tried)) >> 12]])
            low, more = (one, 0) if nominal[column] else (0, (one + other) // 2)
            purity = _purity(bins[column], low, more, tried, labels, tally)
            if purity > best:
                best, nodes[node, 0], nodes[node, 1], nodes[node, 2] = purity, column, low, more
            done += purity >= 0
            if done == trials:
                break
        if best < 0:
            nodes[node, 1], nodes[node, 2], nodes[node, 3] = 0, 255, node
            for width in range(WIDTHS):
                ranges[node, width, 1] = min(ranges[node, width, 1], _WIDE)
        else:
            inside = outside = 0
            for k in range(size):
                row = own[k]
                side = np.uint8(bins[nodes[node, 0], row] - nodes[node, 1]) > nodes[node, 2]
                own[inside] = spare[outside] = row
                outside += side
                inside += 1 - side
            for k in range(outside):
                own[inside + k] = spare[k]
            nodes[node, 3] = count
            for child in range(2):
                first, length = (start + inside, outside) if child else (start + 0, inside)
                for width in range(WIDTHS):
                    narrows = width == 0 or size > (_MIDDLE if width == 1 else _WIDE)
                    ranges[count, width, 0] = first if narrows else ranges[node, width, 0]
                    ranges[count, width, 1] = length if narrows else ranges[node, width, 1]
                count += 1
        node += 1
    return count
