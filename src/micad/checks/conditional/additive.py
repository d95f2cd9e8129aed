"""A robust linear model, with shrunk effects for the levels of large categories."""

from dataclasses import dataclass

import numpy as np

from micad.core.kernels import kernel
from micad.core.plain import stored

_ROUNDS = 7
_INNER_FOLDS = 5


@dataclass
class Estimate:
    """What the model says of some records. `effects` and `support` have a row for each group."""

    centre: np.ndarray
    effects: np.ndarray
    support: np.ndarray  # the weight of reference records behind each effect
    doubt: np.ndarray  # the variance of the effects, given their support


@stored
class Additive:
    """`totals` and `counts` hold each level's weighted sum of residuals, and its weight."""

    intercept: float
    slopes: np.ndarray
    totals: list[np.ndarray]
    counts: list[np.ndarray]
    shrinkage: np.ndarray
    variances: np.ndarray

    def estimate(self, terms: np.ndarray, keys: np.ndarray) -> Estimate:
        """`terms` is shaped (terms, records) and `keys` (groups, records)."""
        totals, counts = np.empty(keys.shape), np.empty(keys.shape)
        for group, key in enumerate(keys):
            totals[group], counts[group] = self.totals[group][key], self.counts[group][key]
        return self.combine(terms, totals, counts)

    def combine(self, terms: np.ndarray, totals: np.ndarray, counts: np.ndarray) -> Estimate:
        shrinkage = self.shrinkage[:, None]
        effects = totals / (counts + shrinkage)
        centre = linear(terms, self.slopes, self.intercept)
        doubt = np.zeros(len(centre))
        for group, effect in enumerate(effects):
            centre += effect
            doubt += self.variances[group] * shrinkage[group] / (counts[group] + shrinkage[group])
        return Estimate(centre, effects, counts, doubt)


def fit_additive(
    terms: np.ndarray, keys: np.ndarray, sizes: list[int], y: np.ndarray, robust: bool
) -> tuple[Additive, Estimate]:
    """Fit by backfitting. Return the model, and estimates whose effects leave the record out."""
    design = np.vstack([terms, np.ones(len(y))])
    weights = 1 / (1 + (y / 4) ** 2) if robust else np.ones(len(y))
    effects = np.zeros(keys.shape)
    shrinkage, variances = np.ones(len(keys)), np.zeros(len(keys))
    noise = 1.0
    for _ in range(_ROUNDS if robust else 3 if len(keys) else 1):
        weighted = design * weights
        gram = weighted @ design.T
        gram[np.diag_indices(len(terms))] += 1e-4 + noise * (2 + len(terms) / 2)
        residuals = y - effects.sum(axis=0)
        solution = np.linalg.solve(gram, weighted @ residuals)
        residuals -= solution @ design
        for group, key in enumerate(keys):
            residuals += effects[group]
            counts = np.bincount(key, weights, sizes[group])
            totals = np.bincount(key, weights * residuals, sizes[group])
            squares = float(weights @ residuals**2)
            variances[group], shrinkage[group] = _variance_between(totals, counts, squares)
            effects[group] = (totals / (counts + shrinkage[group]))[key]
            residuals -= effects[group]
        size = max(
            np.median(np.abs(residuals[:4000])) * 1.5,
            0.2 * np.mean(np.minimum(np.abs(residuals), 1)),
            1e-6,
        )
        noise = min(size**2, 1.0) if robust else 1.0
        if robust:
            weights = 1 / (1 + (residuals / (3 * size)) ** 2)

    model = Additive(float(solution[-1]), solution[:-1], [], [], shrinkage, variances)
    inner = np.arange(len(y)) % _INNER_FOLDS
    apart = np.empty((2, *keys.shape))
    for group, key in enumerate(keys):
        slots = key * _INNER_FOLDS + inner
        amounts = weights * (residuals + effects[group]), weights
        for kept, amount, left in zip((model.totals, model.counts), amounts, apart, strict=True):
            kept.append(np.bincount(key, amount, sizes[group]).astype(np.float32))
            left[group] = kept[-1][key] - np.bincount(slots, amount)[slots]
    return model, model.combine(terms, apart[0], np.maximum(apart[1], 0))


def _variance_between(
    totals: np.ndarray, counts: np.ndarray, squares: float
) -> tuple[float, float]:
    """The variance of the levels' true means, and the weight of records that halves an effect."""
    seen = counts > 0
    between = float((totals[seen] ** 2 / counts[seen]).sum())
    spare = counts.sum() - np.minimum(counts[seen], 1).sum()
    within = max((squares - between + 5 * squares / counts.sum()) / (spare + 5), 1e-12)
    variance = max((between - seen.sum() * within) / counts.sum(), within / 500)
    return variance, max(within / variance, 1e-3)


@kernel
def linear(terms: np.ndarray, slopes: np.ndarray, intercept: float) -> np.ndarray:
    """A matrix product that rounds each record alike, whatever else is in its batch."""
    out = np.empty(terms.shape[1])
    for i in range(len(out)):
        out[i] = intercept
    for term in range(len(slopes)):
        slope, values = slopes[term], terms[term]
        for i in range(len(out)):
            out[i] += slope * values[i]
    return out
