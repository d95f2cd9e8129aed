"""Conditional frequency tables: how often each code goes with each level of one key."""

import numpy as np

from micad.checks.conditional.discretizer import places_in
from micad.checks.conditional.parameters import P
from micad.core.plain import stored

_CODES = 2.0**20  # more than a feature has


@stored
class FrequencyTable:
    """p(code | key) = (count(key, code) + prior marginal(code)) / (count(key) + prior)."""

    predictor: int
    prior: float
    pairs: np.ndarray  # those that occur, sorted; and a last one above all
    counts: np.ndarray
    starts: np.ndarray  # of each key's pairs; the last key stands for unseen ones
    totals: np.ndarray

    @classmethod
    def fit(
        cls, predictor: int, prior: float, keys: np.ndarray, codes: np.ndarray
    ) -> "FrequencyTable":
        pairs, counts = np.unique(_pairs(keys, codes), return_counts=True)
        totals = np.append(np.bincount(keys), 0)
        starts = pairs.searchsorted(np.arange(len(totals) + 1) * _CODES)
        return cls(predictor, prior, np.append(pairs, np.inf), np.append(counts, 0), starts, totals)

    def probabilities(
        self, keys: np.ndarray, codes: np.ndarray, marginal: np.ndarray
    ) -> np.ndarray:
        at = places_in(self.pairs, wanted := _pairs(keys, codes))
        counts = self.counts[at] * (self.pairs[at] == wanted)
        behind = self.totals.take(keys, mode="clip")
        return (counts + self.prior * marginal[codes]) / (behind + self.prior)

    def pmf(self, keys: np.ndarray, marginal: np.ndarray) -> np.ndarray:
        keys, out = np.minimum(keys, len(self.totals) - 1), np.zeros((len(keys), len(marginal)))
        sizes = self.starts[keys + 1] - self.starts[keys]
        records = np.repeat(np.arange(len(keys)), sizes)
        at = np.arange(len(records)) + (self.starts[keys + 1] - sizes.cumsum())[records]
        out[records, (self.pairs[at] % _CODES).astype(int)] = self.counts[at]
        return (out + self.prior * marginal) / (self.totals[keys, None] + self.prior)


def _pairs(keys: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return keys * _CODES + codes


def choose_keys(candidates: dict[int, np.ndarray], codes: np.ndarray) -> list[tuple[int, float]]:
    """Return the predictors with the best leave-one-out likelihood, each with its best prior."""
    codes, priors = codes[: P.weighing_records], np.array(P.table_priors)[:, None]
    marginal, found = (np.bincount(codes) - 0.5) / len(codes), []
    for predictor, keys in candidates.items():
        pairs, counts = np.unique(_pairs(keys[: len(codes)], codes), return_counts=True)
        key, code = np.divmod(pairs.astype(int), int(_CODES))
        behind = np.bincount(key, counts)[key] - 1
        ratios = ((counts - 1) / marginal[code] + priors) / (behind + priors)
        gains = np.log((1 - P.stray) * ratios + P.stray) @ counts / len(codes)
        if gains.max() > P.table_gain:
            found.append((-gains.max(), predictor, P.table_priors[gains.argmax()]))
    return [(predictor, prior) for _, predictor, prior in sorted(found)[: P.max_tables]]
