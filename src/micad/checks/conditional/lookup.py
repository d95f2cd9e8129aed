"""Tables of how often each code goes with each level of one key, as division with department."""

import numpy as np

from micad.core.plain import stored

_PRIORS = np.array([0.01, 0.1, 0.5, 2, 8])
_TRIAL_ROWS = 15_000


@stored
class Lookup:
    """Counts of (key, code) pairs, smoothed by `prior` records' worth of the overall shares."""

    predictor: int
    prior: float
    pairs: np.ndarray
    counts: np.ndarray
    totals: np.ndarray

    @classmethod
    def fit(cls, predictor: int, prior: float, keys: np.ndarray, codes: np.ndarray) -> "Lookup":
        pairs, counts = np.unique(_pair(keys, codes), return_counts=True)
        return cls(
            predictor, prior, pairs, counts.astype(np.int32), np.append(np.bincount(keys), 0)
        )

    def shares(self, keys: np.ndarray, codes: np.ndarray, overall: np.ndarray) -> np.ndarray:
        """Return the chance of each record's code, given its key."""
        wanted = _pair(keys, codes)
        places = np.minimum(np.searchsorted(self.pairs, wanted), len(self.pairs) - 1)
        counts = np.where(self.pairs[places] == wanted, self.counts[places], 0)
        return (counts + self.prior * overall[codes]) / self._behind(keys)

    def table(self, keys: np.ndarray, overall: np.ndarray) -> np.ndarray:
        """Return the chances of all codes, shaped (records, codes)."""
        starts, ends = (np.searchsorted(self.pairs, _pair(keys + k, np.zeros(1))) for k in (0, 1))
        records = np.repeat(np.arange(len(keys)), ends - starts)
        places = np.arange(len(records)) + (ends - (ends - starts).cumsum())[records]
        out = np.tile(self.prior * overall, (len(keys), 1))
        out[records, self.pairs[places] & 0xFFFFFFFF] += self.counts[places]
        return out / self._behind(keys)[:, None]

    def _behind(self, keys: np.ndarray) -> np.ndarray:
        return self.totals.take(keys, mode="clip") + self.prior


def choose_keys(candidates: dict[int, np.ndarray], codes: np.ndarray) -> list[tuple[int, float]]:
    """Return up to two predictors that tell the most about `codes`, each with its best prior."""
    codes = codes[:_TRIAL_ROWS]
    overall = (np.bincount(codes)[codes] - 0.5) / len(codes)
    found = []
    for predictor, keys in candidates.items():
        keys = keys[:_TRIAL_ROWS]
        _, pair, counts = np.unique(_pair(keys, codes), return_inverse=True, return_counts=True)
        others, behind = counts[pair] - 1, np.bincount(keys)[keys] - 1
        ratios = (others / overall + _PRIORS[:, None]) / (behind + _PRIORS[:, None])
        gains = np.log(0.98 * ratios + 0.02).mean(axis=1)
        if gains.max() > 0.05:
            found.append((-gains.max(), predictor, float(_PRIORS[gains.argmax()])))
    return [(predictor, prior) for _, predictor, prior in sorted(found)[:2]]


def _pair(keys: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return keys.astype(np.int64) << 32 | codes.astype(np.int64)
