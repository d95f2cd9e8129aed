"""The range of each group's values, and the evidence against a value that lies far outside it."""

import numpy as np
import pandas as pd

from micad.checks.base import STRONG
from micad.core.plain import stored

# These were chosen on the tuning tables.
_FEWEST_VALUES = 6  # of a group that has a range
_TRIMMED_ONE_IN = 100  # values at each end, beside the outermost, that may be faults themselves
_PRIOR_VALUES = 5  # the worth of all groups together in one group's spread
_LEAST_SPREAD = 0.15  # in logs, so that a fixed price may change
_SPREADS_BEYOND = 4  # the end of the range, for STRONG evidence
_MOST_EVIDENCE = STRONG + 5


@stored
class Ranges:
    """The usual positive values of each group that has enough of them.

    Attributes:
        keys: The groups, sorted. Each array below has an entry for each.
        counts: How many values it has.
        low, median, high: Of their logs. The outermost values are left out, so that a value does
            not vouch for itself.
        spread: The mean distance of the logs from their median, within that range.
        tail: The mean excess of the largest tenth of those logs (Hill's estimate). The fewer
            they are, the nearer it lies to the `spread`.
    """

    keys: np.ndarray
    counts: np.ndarray
    low: np.ndarray
    median: np.ndarray
    high: np.ndarray
    spread: np.ndarray
    tail: np.ndarray

    @classmethod
    def fit(cls, keys: np.ndarray, values: np.ndarray) -> "Ranges":
        """Return the ranges of the positive `values`, given the key of each one's group."""
        is_positive = (values > 0) & np.isfinite(values)
        keys, logs = keys[is_positive], np.log(values[is_positive])
        logs = logs[np.lexsort((logs, keys))]
        groups, counts = np.unique(keys, return_counts=True)
        is_large = counts >= _FEWEST_VALUES
        logs, groups, counts = logs[is_large.repeat(counts)], groups[is_large], counts[is_large]

        starts, trimmed = counts.cumsum() - counts, 1 + counts // _TRIMMED_ONE_IN
        low, high = logs[starts + trimmed], logs[starts + counts - 1 - trimmed]
        median = logs[starts + (counts - 1) // 2]
        group = np.arange(len(groups)).repeat(counts)
        logs = np.clip(logs, low[group], high[group])
        distances = np.abs(logs - median[group])
        overall = distances.sum() / max(len(distances), 1)
        spread = (np.bincount(group, distances) + _PRIOR_VALUES * overall) / (
            counts + _PRIOR_VALUES
        )
        # Beyond the ninth decile, the values that were trimmed have no excess of their own.
        in_tail = np.maximum(counts // 10 - trimmed, 0)
        excess = np.maximum(logs - logs[starts + counts - 1 - trimmed - in_tail][group], 0)
        tail = (np.bincount(group, excess) + _PRIOR_VALUES * spread) / (in_tail + _PRIOR_VALUES)
        return cls(groups, counts, low, median, high, *np.maximum([spread, tail], _LEAST_SPREAD))

    def judge(self, keys: np.ndarray, values: np.ndarray, least_factor: float) -> pd.DataFrame:
        """Return a row for each positive value whose group has a range, indexed by its place.

        The tail beyond the range is taken as exponential in the log, with the `tail` as its scale
        above and the `spread` below.

        Args:
            least_factor: By which a value must lie beyond the range for STRONG evidence, however
                small the spread.

        Returns:
            The `evidence` against the value, whether it `is_high`, and its group's `count`,
            `spread` and `usual` value.
        """
        places = np.flatnonzero(np.isin(keys, self.keys) & (values > 0) & np.isfinite(values))
        group, logs = self.keys.searchsorted(keys[places]), np.log(values[places])
        gaps = np.maximum(logs - self.high[group], self.low[group] - logs)
        is_high = logs > self.median[group]
        spread = np.where(is_high, self.tail[group], self.spread[group])
        needed = np.maximum(_SPREADS_BEYOND * spread, np.log(least_factor))
        columns = {
            "evidence": np.minimum(STRONG + (gaps - needed) / spread, _MOST_EVIDENCE),
            "is_high": is_high,
            "spread": spread,
            "count": self.counts[group],
            "usual": np.exp(self.median[group]).round(6),
        }
        return pd.DataFrame(columns, index=places)
