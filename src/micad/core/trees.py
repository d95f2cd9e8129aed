"""Decision trees as plain arrays: one walker for micad's own forests and for scikit-learn's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from micad.core.kernels import kernel
from micad.core.plain import stored

# The columns of `Trees.links`.
COLUMN = 0
FIRST_CHILD = 1

# The columns of `Trees.intervals`.
_LOW = 0
_HIGH = 1

_LANES = 512  # the records that descend side by side
_STEPS = 3  # the steps that each takes before those that have reached a leaf drop out


@stored
class Trees:
    """The nodes of several trees, numbered together.

    A record goes to a node's first child if its value lies in the node's interval, and else to the
    node after that child. A leaf is its own first child, and its interval holds every value.

    Attributes:
        roots: The first node of each tree.
        links: Shaped (nodes, 2): the column that a node tests, and its first child.
        intervals: Shaped (nodes, 2): the least and the greatest value that go to the first child.
    """

    roots: np.ndarray
    links: np.ndarray
    intervals: np.ndarray

    @classmethod
    def join(cls, links: Sequence[np.ndarray], intervals: Sequence[np.ndarray]) -> "Trees":
        """Join single trees, given each one's links and intervals with nodes numbered from 0."""
        sizes = [len(of_tree) for of_tree in links]
        roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        all_links = np.concatenate(links).astype(np.int32)
        all_links[:, FIRST_CHILD] += np.repeat(roots, sizes)
        return cls(roots, all_links, np.concatenate(intervals))

    @classmethod
    def from_sklearn(cls, estimators: Sequence[Any], dtype: type) -> "Trees":
        """Convert scikit-learn's fitted trees, for use on values of `dtype`.

        They must have been grown with `max_leaf_nodes`, which puts a node's children side by side.
        """
        limits = np.iinfo(dtype) if np.issubdtype(dtype, np.integer) else np.finfo(dtype)
        links: list[np.ndarray] = []
        intervals: list[np.ndarray] = []
        for estimator in estimators:
            tree = estimator.tree_
            is_leaf = tree.children_left < 0
            columns = np.maximum(tree.feature, 0)  # a leaf's is negative
            first_children = np.where(is_leaf, np.arange(tree.node_count), tree.children_left)
            links.append(np.column_stack([columns, first_children]))
            lows = np.full(tree.node_count, limits.min)
            highs = np.where(is_leaf, limits.max, tree.threshold)
            intervals.append(np.column_stack([lows, highs]).astype(dtype))
        return cls.join(links, intervals)

    def leaves(self, columns: np.ndarray, trees: slice = slice(None)) -> np.ndarray:
        """Return each record's leaf in each of the chosen `trees`, shaped (trees, records).

        `columns` has the records' values, shaped (columns, records).
        """
        nodes = np.repeat(self.roots.astype(np.uint32)[trees, None], columns.shape[1], axis=1)
        lanes = np.empty(_LANES, np.uint32)
        _descend(np.ascontiguousarray(columns), self.links, self.intervals, lanes, nodes)
        return nodes


@kernel
def _descend(
    columns: np.ndarray,
    links: np.ndarray,
    intervals: np.ndarray,
    lanes: np.ndarray,
    nodes: np.ndarray,
) -> None:
    """Move every entry of `nodes`, shaped (trees, records), down to the record's leaf.

    Records step down together and without branches, so that their memory reads overlap. `lanes` is
    work space, which lists the records that are still moving.
    """
    for tree in range(len(nodes)):
        node_of_record = nodes[tree]
        for first in range(0, len(node_of_record), _LANES):
            moving = min(_LANES, len(node_of_record) - first)
            for lane in range(moving):
                lanes[lane] = first + lane
            while moving:
                still_moving = 0
                for lane in range(moving):
                    record = lanes[lane]
                    node = node_of_record[record]
                    previous = node
                    for _ in range(_STEPS):
                        previous = node
                        value = columns[np.uint32(links[node, COLUMN]), record]
                        is_outside = (value < intervals[node, _LOW]) | (
                            value > intervals[node, _HIGH]
                        )
                        node = np.uint32(links[node, FIRST_CHILD] + is_outside)
                    node_of_record[record] = node
                    # A record in a leaf is overwritten by the next one.
                    lanes[np.uint32(still_moving)] = record
                    still_moving += int(node != previous)
                moving = still_moving
