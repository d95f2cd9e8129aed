"""Conditional frequency tables: how often each code goes with each value of one key predictor."""

from typing import NamedTuple

import numpy as np

from micad.checks.conditional.discretizer import searchsorted
from micad.checks.conditional.parameters import P
from micad.core.plain import stored

_KEY_STRIDE = 2.0**20  # a pair is stored as key x this + code; no feature has so many codes


class TableKey(NamedTuple):
    """A predictor that is worth a frequency table."""

    predictor: int  # its position among the feature's predictors
    prior: float  # the strength of the table's prior, in records


@stored
class FrequencyTable:
    """p(code | key) = (count(key, code) + prior marginal(code)) / (count(key) + prior).

    Attributes:
        predictor: The position, among the feature's predictors, of the one whose codes are keys.
        prior: The strength of the prior, in records.
        pairs: The packed pairs of key and code that occur, sorted, and then infinity.
        counts: The number of records with each pair.
        starts: Where each key's pairs start in `pairs`, and then where the last one's end.
        totals: The number of records with each key. A last 0 stands for all unseen keys.
    """

    predictor: int
    prior: float
    pairs: np.ndarray
    counts: np.ndarray
    starts: np.ndarray
    totals: np.ndarray

    @classmethod
    def fit(
        cls, predictor: int, prior: float, keys: np.ndarray, codes: np.ndarray
    ) -> "FrequencyTable":
        """Return the table that counts the records' `codes` by their `keys`."""
        pairs, counts = np.unique(_pack(keys, codes), return_counts=True)
        totals = np.append(np.bincount(keys), 0)
        starts = pairs.searchsorted(np.arange(len(totals) + 1) * _KEY_STRIDE)
        return cls(predictor, prior, np.append(pairs, np.inf), np.append(counts, 0), starts, totals)

    def probabilities(
        self, keys: np.ndarray, codes: np.ndarray, marginal: np.ndarray
    ) -> np.ndarray:
        """Return p(code | key) for each record. `marginal` has the overall share of every code."""
        pairs = _pack(keys, codes)
        positions = searchsorted(self.pairs, pairs)
        pair_counts = self.counts[positions] * (self.pairs[positions] == pairs)
        key_counts = self.totals.take(keys, mode="clip")
        return (pair_counts + self.prior * marginal[codes]) / (key_counts + self.prior)

    def pmf(self, keys: np.ndarray, marginal: np.ndarray) -> np.ndarray:
        """Return p(code | key) of every code for each record, shaped (records, codes)."""
        keys = np.minimum(keys, len(self.totals) - 1)
        ends = self.starts[keys + 1]
        lengths = ends - self.starts[keys]
        # List the pairs of every record's key, one record after the other.
        rows = np.repeat(np.arange(len(keys)), lengths)
        positions = np.arange(len(rows)) + (ends - lengths.cumsum())[rows]
        codes = (self.pairs[positions] % _KEY_STRIDE).astype(int)

        counts = np.zeros((len(keys), len(marginal)))
        counts[rows, codes] = self.counts[positions]
        return (counts + self.prior * marginal) / (self.totals[keys, None] + self.prior)


def choose_keys(candidates: dict[int, np.ndarray], codes: np.ndarray) -> list[TableKey]:
    """Return the few predictors whose tables best predict `codes`, each with its best prior.

    Args:
        candidates: Each record's key under every candidate, by its position among the predictors.
        codes: The target's code in each record.
    """
    codes = codes[: P.weighing_records]
    marginal = (np.bincount(codes) - 0.5) / len(codes)  # half of the record itself is left out
    gain_of_key = {}
    for predictor, keys in candidates.items():
        gains = _leave_one_out_gains(keys[: len(codes)], codes, marginal)
        if gains.max() > P.table_gain:
            gain_of_key[TableKey(predictor, P.table_priors[gains.argmax()])] = gains.max()
    best_first = sorted(gain_of_key, key=lambda key: (-gain_of_key[key], key.predictor))
    return best_first[: P.max_tables]


def _leave_one_out_gains(keys: np.ndarray, codes: np.ndarray, marginal: np.ndarray) -> np.ndarray:
    """Return a table's mean gain in log likelihood over `marginal`, for each of the priors."""
    pairs, counts = np.unique(_pack(keys, codes), return_counts=True)
    pair_keys, pair_codes = np.divmod(pairs.astype(int), int(_KEY_STRIDE))
    others_with_key = np.bincount(pair_keys, counts)[pair_keys] - 1
    priors = np.array(P.table_priors)[:, None]
    ratios = ((counts - 1) / marginal[pair_codes] + priors) / (others_with_key + priors)
    # Mixing in a little of the marginal bounds what the reference's own errors can cost.
    return np.log((1 - P.stray) * ratios + P.stray) @ counts / len(codes)


def _pack(keys: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return one float for each pair of key and code, which sorts by key and then by code."""
    return keys * _KEY_STRIDE + codes
