"""How often two things meet in an entry: two accounts, or a user and an account."""

from typing import Self

import numpy as np
import pandas as pd

from micad.core.encoding import combine_hashes
from micad.core.plain import stored

SELDOM = 2  # the most entries of a pairing that is no habit. Chosen on the tuning tables


@stored
class KeyCounts:
    """A count for each of some hashes, `keys`."""

    keys: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, keys: pd.Series) -> Self:
        """Return how often each of the `keys` occurs."""
        return cls(*np.unique(keys.to_numpy(np.uint64), return_counts=True))

    def at(self, keys: pd.Series) -> np.ndarray:
        """Return the count of each of the `keys`, which is 0 for an unknown one."""
        return np.append(self.counts, 0)[pd.Index(self.keys).get_indexer(keys)]


@stored
class Pairings:
    """The pairings of a reference. Tables of pairings have a `pair_key` and an `entry_key`.

    Attributes:
        entries: The number of entries of each pairing.
        seldom: The seldom pairings, each combined with its entry. By these an entry of the
            reference is known again, so that it does not vouch for itself.
    """

    entries: KeyCounts
    seldom: np.ndarray

    @classmethod
    def fit(cls, pairs: pd.DataFrame) -> Self:
        """Count a table of pairings, which has each once for each of its entries."""
        entries = KeyCounts.of(pairs["pair_key"])
        return cls(entries, _with_entry(pairs[entries.at(pairs["pair_key"]) <= SELDOM]))

    def seldom_among(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Return those of a batch's pairings that are seldom in it and the reference together.

        They gain `is_own`, which is True for an entry of the reference, and `others`, the number
        of the reference's other entries with that pairing.
        """
        counts = self.entries.at(pairs["pair_key"])
        pairs = pairs.assign(count=counts)[counts <= SELDOM]
        pairs = pairs.assign(is_own=np.isin(_with_entry(pairs), self.seldom))
        new_counts = (~pairs["is_own"]).groupby(pairs["pair_key"]).transform("sum")
        pairs = pairs.assign(others=pairs["count"] - pairs["is_own"])
        return pairs[pairs["count"] + new_counts <= SELDOM]


def pair_keys(first: pd.Series | np.ndarray, second: pd.Series | np.ndarray) -> np.ndarray:
    """Return one hash for each pair of hashes, in this order."""
    parts = [np.asarray(first, np.uint64), np.asarray(second, np.uint64)]
    return combine_hashes(parts, len(first))


def _with_entry(pairs: pd.DataFrame) -> np.ndarray:
    """Return a hash of each pairing together with its entry."""
    return pair_keys(pairs["pair_key"], pairs["entry_key"])
