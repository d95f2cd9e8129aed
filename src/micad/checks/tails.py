"""The largest values of each group, and the evidence against those that lie beyond a gap."""

import numpy as np
import pandas as pd

# These were chosen on the tuning tables and on synthetic journals.
LEAST_RATIO = 2.5  # of a value that lies apart to the largest of the rest
_MOST_APART = 4  # of a group's largest values, which may all be faults and must not hide each other
_PEERS_FOR_ONE_APART = 10  # beyond the first
_TAIL_VALUES = 10  # the largest of the rest, whose spacing tells how heavy the tail is
_PRIOR_SCALE = 0.4  # of that tail, in logs
_PRIOR_VALUES = 3  # the weight of that prior
_ALLOWANCE = 0.5  # taken off the evidence, since real tails are heavier than a few values show


def describe_tails(members: pd.DataFrame, fewest: int) -> pd.DataFrame:
    """Return these columns for each `key` that has at least the `fewest` of the positive `size`s.

    peers:  The number of values.
    smallest, median:  Of them.
    above:  How many of the largest lie apart from the rest, beyond a gap.
    ceiling:  The largest of the rest.
    tail_values, tail_scale:  Hill's estimate of the tail: the mean log excess of so many of the
        largest of the rest over the next, with a prior.
    """
    members = members[members.groupby("key")["size"].transform("size") >= fewest]
    members = members.sort_values("size", ascending=False, ignore_index=True)
    keys, sizes = members["key"], members["size"]
    by_key = sizes.groupby(keys)
    ranks = by_key.cumcount() + 1
    peers = by_key.transform("size")

    may_be_apart = ranks <= np.minimum(1 + peers // _PEERS_FOR_ONE_APART, _MOST_APART)
    is_over_gap = may_be_apart & (sizes > LEAST_RATIO * by_key.shift(-1))
    above = ranks.where(is_over_gap, 0).groupby(keys).transform("max")
    is_tail = (ranks > above) & (ranks <= above + 1 + np.minimum(_TAIL_VALUES, peers // 3))
    tail = np.log(sizes[is_tail]).groupby(keys[is_tail])
    excess = tail.sum() - tail.size() * tail.min()
    tail_values = tail.size() - 1 + _PRIOR_VALUES
    return pd.DataFrame(
        {
            "peers": by_key.size(),
            "smallest": by_key.min(),
            "median": by_key.median(),
            "above": above.groupby(keys).first(),
            "ceiling": sizes[is_tail].groupby(keys[is_tail]).max(),
            "tail_values": tail_values,
            "tail_scale": (excess + _PRIOR_VALUES * _PRIOR_SCALE) / tail_values,
        }
    )


def tail_evidence(members: pd.DataFrame) -> pd.Series:
    """Return -log P(a sound `size` lies so far above its group's ceiling), less an allowance.

    One sound value in peers + 1 is the largest. Its log excess is exponential, with a scale that
    is known from k values, and so P(excess > x) = (1 + x / (k scale)) ** -k.

    Args:
        members: Each `size`, beside its group's columns of `describe_tails`.
    """
    excess = np.log(members["size"] / members["ceiling"])
    k = members["tail_values"]
    of_excess = k * np.log1p(excess / (k * members["tail_scale"]))
    return np.log((members["peers"] + 1) / members["above"].clip(lower=1)) + of_excess - _ALLOWANCE
