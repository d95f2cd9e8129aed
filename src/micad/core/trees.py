"""Decision trees as plain arrays: one walker for our own forests and for scikit-learn's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from micad.core.kernels import kernel
from micad.core.plain import stored

_LANES = 512  # records that descend side by side
_STEPS = 3  # that each takes before those in a leaf drop out


@stored
class Trees:
    """A record goes to a node's first child if its value lies in the node's interval, and else to
    the node after that child. A leaf is its own first child, and its interval holds every value."""

    roots: np.ndarray
    links: np.ndarray  # (nodes, 2): the column tested, and the first child
    intervals: np.ndarray  # (nodes, 2): the least and the greatest value

    @classmethod
    def join(cls, links: Sequence[np.ndarray], intervals: Sequence[np.ndarray]) -> "Trees":
        """Join trees whose nodes are each numbered from 0."""
        sizes = [len(each) for each in links]
        roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        joined = np.concatenate(links).astype(np.int32)
        joined[:, 1] += np.repeat(roots, sizes)
        return cls(roots, joined, np.concatenate(intervals))

    @classmethod
    def from_sklearn(cls, estimators: Sequence[Any], dtype: type) -> "Trees":
        """Export trees for values of `dtype`. They must have been grown with `max_leaf_nodes`,
        which puts a node's two children side by side."""
        limits = np.iinfo(dtype) if np.issubdtype(dtype, np.integer) else np.finfo(dtype)
        links: list[np.ndarray] = []
        intervals: list[np.ndarray] = []
        for tree in (each.tree_ for each in estimators):
            leaf = tree.children_left < 0
            child = np.where(leaf, np.arange(tree.node_count), tree.children_left)
            links.append(np.column_stack([np.maximum(tree.feature, 0), child]))
            cuts = np.where(leaf, limits.max, tree.threshold)
            intervals.append(np.column_stack([np.full(len(cuts), limits.min), cuts]).astype(dtype))
        return cls.join(links, intervals)

    def leaves(self, columns: np.ndarray, trees: slice = slice(None)) -> np.ndarray:
        """Return each record's leaf, shaped (trees, records), for (columns, records) of values."""
        out = np.repeat(self.roots.astype(np.uint32)[trees, None], columns.shape[1], axis=1)
        lanes = np.empty(_LANES, np.uint32)
        _descend(np.ascontiguousarray(columns), self.links, self.intervals, lanes, out)
        return out


@kernel
def _descend(
    columns: np.ndarray, links: np.ndarray, bounds: np.ndarray, lanes: np.ndarray, out: np.ndarray
) -> None:
    """Records step down together and without branches, so that their memory reads overlap."""
    for tree in range(len(out)):
        at = out[tree]
        for first in range(0, len(at), _LANES):
            moving = min(_LANES, len(at) - first)
            for k in range(moving):
                lanes[k] = first + k
            while moving:
                still = 0
                for k in range(moving):
                    i = lanes[k]
                    node = last = at[i]
                    for _ in range(_STEPS):
                        value, last = columns[np.uint32(links[node, 0]), i], node
                        outside = (value < bounds[node, 0]) | (value > bounds[node, 1])
                        node = np.uint32(links[node, 1] + outside)
                    at[i], lanes[np.uint32(still)] = node, i
                    still += int(node != last)
                moving = still
