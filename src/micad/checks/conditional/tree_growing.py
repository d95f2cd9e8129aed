"""Growing one extremely randomised tree of a `Forest`."""

from typing import NamedTuple

import numpy as np

from micad.checks.conditional.parameters import P
from micad.core.kernels import kernel, kernel_step

_Int = int | np.int64  # within a kernel, the two are one type

# The most records in each neighbourhood of a leaf. 0 stands for the leaf itself.
NEIGHBOURHOODS = np.array([0, *P.ancestors])

# The last axis of `ranges`.
START = 0
SIZE = 1

# The columns of `nodes`. A record goes to the first child if its rank is from _LOW to _HIGH.
_COLUMN = 0
_FIRST_CHILD = 1
_LOW = 2
_HIGH = 3
_MAX_RANK = 255  # ranks are bytes

# The rows of `tally`. A label numbers the classes that occur among a node's sampled records.
_LABEL_OF_RECORD = 0
_LABEL_SIZE = 1
_LABEL_INSIDE = 2  # how many of a label's records a split sends to the first child

_SAMPLED_RECORDS = 192  # a split is judged on at most this many of a node's records
_DRAWS_A_TRIAL = 4  # a draw that leaves one side empty is repeated, this often on average at most

# Knuth's linear congruential generator, kept to 63 bits.
_MULTIPLIER = 6364136223846793005
_INCREMENT = 1442695040888963407
_STATE_MASK = 0x7FFFFFFFFFFFFFFF


class GrownTree(NamedTuple):
    """One tree, with its nodes numbered from 0."""

    links: np.ndarray  # as in `Trees`
    intervals: np.ndarray  # as in `Trees`
    ranges: np.ndarray  # as in `Forest`


def grow_tree(
    ranks: np.ndarray, is_nominal: np.ndarray, classes: np.ndarray, rows: np.ndarray, seed: int
) -> GrownTree:
    """Return a tree that separates `classes`, and sort `rows` in place into its leaf order.

    Args:
        ranks: The predictors, shaped (predictors, records).
        is_nominal: For each predictor, True if its ranks have no order. A split on such a
            predictor takes off one rank.
        classes: The class of each record.
        rows: The records that the tree learns from, in random order.
        seed: The seed of the random splits.
    """
    size = len(rows)
    nodes = np.zeros((2 * size, 4), np.int32)
    ranges = np.zeros((2 * size, len(NEIGHBOURHOODS), 2), np.uint16)
    ranges[0, :, SIZE] = size
    node_count = _grow_nodes(
        ranks,
        is_nominal,
        classes,
        rows,
        state=seed,
        max_leaf_size=max(P.min_split, size // P.forest_leaves),
        trials=min(max(len(ranks), P.min_split_trials), P.max_split_trials),
        neighbourhoods=NEIGHBOURHOODS,
        nodes=nodes,
        ranges=ranges,
        label_of_class=np.zeros(classes.max() + 1, np.int32),
        tally=np.zeros((3, _SAMPLED_RECORDS), np.int32),
        spare_rows=np.empty(size, np.int32),
    )
    return GrownTree(
        links=nodes[:node_count, [_COLUMN, _FIRST_CHILD]].copy(order="C"),
        intervals=nodes[:node_count, [_LOW, _HIGH]].astype(np.uint8, order="C"),
        ranges=ranges[:node_count].copy(),
    )


@kernel
def _grow_nodes(
    ranks: np.ndarray,
    is_nominal: np.ndarray,
    classes: np.ndarray,
    rows: np.ndarray,
    state: int,
    max_leaf_size: int,
    trials: int,
    neighbourhoods: np.ndarray,
    nodes: np.ndarray,
    ranges: np.ndarray,
    label_of_class: np.ndarray,
    tally: np.ndarray,
    spare_rows: np.ndarray,
) -> int:
    """Fill `nodes` and `ranges` breadth first from the root, and return the number of nodes.

    Args:
        ranks, is_nominal, classes, rows: As for `grow_tree`.
        state: The state of the random generator.
        max_leaf_size: A node of this many records or fewer is not split.
        trials: The number of random splits among which the best is taken.
        neighbourhoods: NEIGHBOURHOODS.
        nodes, ranges: Receive the tree. The root's range must be set.
        label_of_class, tally, spare_rows: Work space. The first two must be zeros.
    """
    node = 0
    node_count = 1
    while node < node_count:
        start = np.int64(ranges[node, 0, START])
        size = np.int64(ranges[node, 0, SIZE])
        members = rows[start : start + size]
        is_split = False
        if size > max_leaf_size:
            sampled = members[:_SAMPLED_RECORDS]
            labels = _label_classes(classes, sampled, label_of_class, tally)
            if labels > 1 or _has_several_classes(classes, members):
                is_split, state = _choose_split(
                    ranks, is_nominal, sampled, tally, labels, trials, state, nodes[node]
                )
        if is_split:
            inside = _partition(ranks, nodes[node], members, spare_rows)
            nodes[node, _FIRST_CHILD] = node_count
            _set_child_ranges(ranges, neighbourhoods, node, node_count, start, inside)
            _set_child_ranges(
                ranges, neighbourhoods, node, node_count + 1, start + inside, size - inside
            )
            node_count += 2
        else:
            # A leaf is its own first child. Of a large one, only the first records are read.
            nodes[node, _FIRST_CHILD] = node
            nodes[node, _LOW] = 0
            nodes[node, _HIGH] = _MAX_RANK
            for k in range(len(neighbourhoods)):
                ranges[node, k, SIZE] = min(ranges[node, k, SIZE], neighbourhoods[-1])
        node += 1
    return node_count


@kernel_step
def _label_classes(
    classes: np.ndarray, sampled: np.ndarray, label_of_class: np.ndarray, tally: np.ndarray
) -> int:
    """Number the classes of the `sampled` records from 0 in `tally`, and return how many occur.

    Judging a split then costs as much as the node has classes, however many the target has.
    `label_of_class` is work space, which is all zeros before and after.
    """
    labels = 0
    for k in range(len(sampled)):
        record_class = classes[sampled[k]]
        if not label_of_class[record_class]:
            tally[_LABEL_SIZE, labels] = 0
            labels += 1
            label_of_class[record_class] = labels  # the label plus 1, since 0 means none
        label = label_of_class[record_class] - 1
        tally[_LABEL_OF_RECORD, k] = label
        tally[_LABEL_SIZE, label] += 1
    for row in sampled:
        label_of_class[classes[row]] = 0
    return labels


@kernel_step
def _has_several_classes(classes: np.ndarray, members: np.ndarray) -> bool:
    """Return True unless all the `members` have the same class."""
    differs = False
    for row in members:
        differs |= classes[row] != classes[members[0]]
    return differs


@kernel_step
def _choose_split(
    ranks: np.ndarray,
    is_nominal: np.ndarray,
    sampled: np.ndarray,
    tally: np.ndarray,
    labels: int,
    trials: int,
    state: int,
    node: np.ndarray,
) -> tuple[bool, int]:
    """Write the purest of `trials` random splits of the `sampled` records into `node`.

    Returns:
        Whether any split has records on both sides, and the random generator's new state.
    """
    best_purity = -1.0
    valid_splits = 0
    for _ in range(_DRAWS_A_TRIAL * trials):
        state = (state * _MULTIPLIER + _INCREMENT) & _STATE_MASK
        # The state's top 16 bits choose a predictor, and the next 12 and 12 choose two records.
        column = ((state >> 47) * len(ranks)) >> 16
        first_row = sampled[(((state >> 35) & 4095) * len(sampled)) >> 12]
        second_row = sampled[(((state >> 23) & 4095) * len(sampled)) >> 12]
        first_rank = np.int64(ranks[column, first_row])
        second_rank = np.int64(ranks[column, second_row])
        low = first_rank if is_nominal[column] else 0
        high = first_rank if is_nominal[column] else (first_rank + second_rank) // 2
        purity = _split_purity(ranks[column], low, high, sampled, tally, labels)
        if purity > best_purity:
            best_purity = purity
            node[_COLUMN] = column
            node[_LOW] = low
            node[_HIGH] = high
        if purity >= 0:
            valid_splits += 1
        if valid_splits == trials:
            break
    return best_purity >= 0, state


@kernel_step
def _split_purity(
    column: np.ndarray, low: _Int, high: _Int, sampled: np.ndarray, tally: np.ndarray, labels: int
) -> float:
    """Return Gini's purity of splitting off the ranks `low` to `high`; -1 if a side is empty.

    `column` has one predictor's ranks, and `tally` is as `_label_classes` left it.
    """
    for k in range(len(sampled)):
        # As an unsigned byte, a rank below `low` wraps around: one comparison tests both ends.
        is_inside = np.uint8(column[np.uint32(sampled[k])] - low) <= high - low
        tally[_LABEL_INSIDE, np.uint32(tally[_LABEL_OF_RECORD, k])] += is_inside
    inside = 0
    pairs_inside = 0
    pairs_outside = 0
    for label in range(labels):
        label_inside = tally[_LABEL_INSIDE, label]
        label_outside = tally[_LABEL_SIZE, label] - label_inside
        tally[_LABEL_INSIDE, label] = 0
        inside += label_inside
        # Leaving out each record's match with itself takes away the reward for splitting off one.
        pairs_inside += label_inside * (label_inside - 1)
        pairs_outside += label_outside * (label_outside - 1)
    outside = len(sampled) - inside
    if inside == 0 or outside == 0:
        return -1.0
    return pairs_inside / max(inside - 1, 1) + pairs_outside / max(outside - 1, 1)


@kernel_step
def _partition(
    ranks: np.ndarray, node: np.ndarray, members: np.ndarray, spare_rows: np.ndarray
) -> int:
    """Move the `members` that go to the node's first child to the front, and return their number.

    Both sides keep their order. `spare_rows` is work space.
    """
    inside = 0
    outside = 0
    for k in range(len(members)):
        row = members[k]
        rank = ranks[node[_COLUMN], row]
        is_outside = (rank < node[_LOW]) | (rank > node[_HIGH])
        # Writing to both sides, and moving on in only one, avoids an unpredictable branch.
        members[inside] = row
        spare_rows[outside] = row
        outside += is_outside
        inside += 1 - is_outside
    for k in range(outside):
        members[inside + k] = spare_rows[k]
    return inside


@kernel_step
def _set_child_ranges(
    ranges: np.ndarray, neighbourhoods: np.ndarray, parent: int, child: int, start: _Int, size: _Int
) -> None:
    """Set each neighbourhood of `child`: its parent's if that is small enough, and else itself.

    `start` and `size` are the range of the child's own records.
    """
    for k in range(len(neighbourhoods)):
        if ranges[parent, 0, SIZE] > neighbourhoods[k]:
            ranges[child, k, START] = start
            ranges[child, k, SIZE] = size
        else:
            ranges[child, k, START] = ranges[parent, k, START]
            ranges[child, k, SIZE] = ranges[parent, k, SIZE]
