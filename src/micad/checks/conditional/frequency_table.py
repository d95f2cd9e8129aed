"""Conditional frequency tables: how often each code goes with each level of one key."""

import numpy as np
from scipy.sparse import csr_array

from micad.checks.conditional.parameters import P
from micad.core.plain import stored


@stored
class FrequencyTable:
    """p(code | key) = (count(key, code) + prior marginal(code)) / (count(key) + prior)."""

    predictor: int
    prior: float
    counts: list[np.ndarray]  # the parts of a sparse matrix, whose last row is for unseen keys
    totals: np.ndarray

    @classmethod
    def fit(
        cls, predictor: int, prior: float, keys: np.ndarray, codes: np.ndarray
    ) -> "FrequencyTable":
        totals = np.append(np.bincount(keys), 0)
        table = csr_array((np.ones(len(keys), int), (keys, codes)), (len(totals), codes.max() + 1))
        return cls(predictor, prior, [table.data, table.indices, table.indptr], totals)

    def probabilities(
        self, keys: np.ndarray, codes: np.ndarray, marginal: np.ndarray
    ) -> np.ndarray:
        table, rows = self._table(keys, len(marginal))
        counts = table[rows, codes] if len(codes) else 0
        return (counts + self.prior * marginal[codes]) / (self.totals[rows] + self.prior)

    def pmf(self, keys: np.ndarray, marginal: np.ndarray) -> np.ndarray:
        table, rows = self._table(keys, len(marginal))
        behind = self.totals[rows, None] + self.prior
        return (table[rows].toarray() + self.prior * marginal) / behind

    def _table(self, keys: np.ndarray, codes: int) -> tuple[csr_array, np.ndarray]:
        rows = np.minimum(keys, len(self.totals) - 1)
        return csr_array(tuple(self.counts), (len(self.totals), codes)), rows


def choose_keys(candidates: dict[int, np.ndarray], codes: np.ndarray) -> list[tuple[int, float]]:
    """Return the predictors with the best leave-one-out likelihood, each with its best prior."""
    codes, priors = codes[: P.weighing_records], np.array(P.table_priors)[:, None]
    marginal, found = (np.bincount(codes)[codes] - 0.5) / len(codes), []
    for predictor, keys in candidates.items():
        keys = keys[: len(codes)].astype(np.int64)
        _, first, counts = np.unique(keys << 32 | codes, return_index=True, return_counts=True)
        behind = np.bincount(keys)[keys[first]] - 1
        ratios = ((counts - 1) / marginal[first] + priors) / (behind + priors)
        gains = np.log((1 - P.stray) * ratios + P.stray) @ counts / len(codes)
        if gains.max() > P.table_gain:
            found.append((-gains.max(), predictor, P.table_priors[gains.argmax()]))
    return [(predictor, prior) for _, predictor, prior in sorted(found)[: P.max_tables]]
