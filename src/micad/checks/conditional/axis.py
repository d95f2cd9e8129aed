"""A number's axis: its point masses, its working scale, and the cells into which it is cut."""

import numpy as np

from micad.core.plain import stored
from micad.core.space import centre_and_spread

BINS = 64
_MOST_CELLS = 200
_NEAR = np.arange(0, 8, 0.25)
_FAR = 8 * 1.5 ** np.arange(50)
_LADDER = np.concatenate([-_FAR[::-1], -_NEAR[:0:-1], _NEAR, _FAR])


@stored
class Scale:
    """A robust standardisation, after asinh(x / `knee`) where that lessens the skew."""

    knee: float
    centre: float
    spread: float

    @classmethod
    def fit(cls, values: np.ndarray) -> "Scale":
        sizes = np.abs(values[values != 0])
        knee = float(np.quantile(sizes, 0.02)) / 2 if len(sizes) else 0.0
        knee = max(knee, 1e-6 * float(np.median(sizes))) if knee else 0.0
        # Sales and refunds are amounts with a sign: few lie near 0, and their sizes are skewed.
        signed = knee and np.quantile(np.abs(values), 0.1) > np.median(sizes) / 4
        judged = np.abs(values) if signed else values
        if knee and _skew(np.arcsinh(judged / knee)) >= _skew(judged):
            knee = 0.0
        return cls(knee, *centre_and_spread(np.arcsinh(values / knee) if knee else values))

    def to_z(self, values: np.ndarray) -> np.ndarray:
        bent = np.arcsinh(values / self.knee) if self.knee else values
        return (bent - self.centre) / self.spread

    def from_z(self, z: np.ndarray) -> np.ndarray:
        bent = z * self.spread + self.centre
        return self.knee * np.sinh(np.clip(bent, -230, 230)) if self.knee else bent


@stored
class Axis:
    """Codes for a number: 0 is a blank, then come the point masses, then the cells in order."""

    masses: np.ndarray
    scale: Scale
    edges: np.ndarray  # between the cells, on the working scale
    only_value: np.ndarray  # of each cell that holds one value over and over; else NaN
    limits: np.ndarray  # of the working scale, where the number is a predictor
    bin_of_code: np.ndarray
    decimals: int

    @classmethod
    def fit(cls, values: np.ndarray) -> "Axis":
        known = values[~np.isnan(values)]
        known = known if len(known) else np.zeros(1)
        masses = _point_masses(known)
        rest = known[~np.isin(known, masses)]
        scale = Scale.fit(rest if len(np.unique(rest)) > 4 else known)
        distinct, counts = np.unique(rest, return_counts=True)
        edges = _edges(distinct, counts, scale)
        cell = np.searchsorted(edges, scale.to_z(distinct))
        alone = (np.bincount(cell)[cell] == 1) & (counts > 2) if len(cell) else counts > 0
        only_value = np.full(len(edges) + 1, np.nan)
        only_value[cell[alone]] = distinct[alone]
        low, high = np.quantile(scale.to_z(known), [0.001, 0.999])
        limits = np.clip([low - 1, high + 1], -10, 10)
        axis = cls(
            masses,
            scale,
            edges,
            only_value,
            limits,
            np.empty(0),
            _decimals(rest if len(rest) else known),
        )
        axis.bin_of_code = axis._bins(known)
        return axis

    @property
    def first_cell(self) -> int:
        return 1 + len(self.masses)

    def codes(self, values: np.ndarray, z: np.ndarray) -> np.ndarray:
        codes = np.searchsorted(self.edges, z) + self.first_cell
        for place, mass in enumerate(self.masses):
            codes[values == mass] = place + 1
        codes[np.isnan(values)] = 0
        return codes

    def bounds(self) -> np.ndarray:
        """Return the lower end of each cell, and the upper end of the last."""
        return np.concatenate([[self.edges[0] * 1e3], self.edges, [self.edges[-1] * 1e3]])

    def middles(self) -> np.ndarray:
        """Return a value on the working scale for each code but the blank."""
        bounds = self.bounds()
        return np.concatenate([self.scale.to_z(self.masses), (bounds[1:] + bounds[:-1]) / 2])

    def _bins(self, known: np.ndarray) -> np.ndarray:
        """Bins for the trees, half by rank and half by value, with bin 0 for blanks."""
        middles = self.middles()
        counts = np.bincount(self.codes(known, self.scale.to_z(known)) - 1, minlength=len(middles))
        order = np.argsort(middles, kind="stable")
        used = order[counts[order] > 0]
        if len(used) < BINS:
            levels = np.arange(len(used), dtype=float)
        else:
            share = np.sqrt(counts[used] / counts.sum())
            share = np.minimum(share, 3 * share.sum() / BINS)
            levels = (share.cumsum() - share) / share.sum() * (BINS - 1)
        nearest = np.rint(np.interp(middles, middles[used], np.arange(len(used)))).astype(int)
        return np.append(0, 1 + levels[nearest]).astype(np.uint8)


def _skew(values: np.ndarray) -> float:
    """A skew from quantiles, which a few gross errors do not move."""
    low, lower, middle, upper, high = np.quantile(values, [0.03, 0.15, 0.5, 0.85, 0.97])
    width = high - low + upper - lower
    return abs(high + low + upper + lower - 4 * middle) / width if width > 0 else 0.0


def _point_masses(values: np.ndarray) -> np.ndarray:
    """Values that are far more common than those beside them, such as 0 for overtime."""
    distinct, counts = np.unique(values, return_counts=True)
    padded = np.pad(counts, 1)
    beside = np.maximum(padded[:-2], padded[2:])
    common = counts >= max(0.04 * len(values), 5)
    stands_out = (counts >= 6 * beside) | (counts > 0.7 * len(values)) | (len(distinct) <= 2)
    return distinct[common & stands_out][:6]


def _edges(distinct: np.ndarray, counts: np.ndarray, scale: Scale) -> np.ndarray:
    """Cuts at quantiles, and at fixed steps through the gaps and the tails."""
    if len(distinct) < 2:
        return _LADDER + 0.125
    z = scale.to_z(distinct)
    step = max(counts.sum() / _MOST_CELLS, 8)
    passed = (counts.cumsum() // step)[:-1]
    heavy = counts >= step / 2
    cut = (np.diff(passed, prepend=0) > 0) | heavy[:-1] | heavy[1:]
    ladder = scale.from_z(_LADDER + 0.125)
    after = np.clip(np.searchsorted(distinct, ladder), 1, len(distinct) - 1)
    apart = np.minimum(np.abs(ladder - distinct[after - 1]), np.abs(ladder - distinct[after]))
    clear = apart > np.median(np.diff(distinct)) / 2
    clear[[0, -1]] = True
    cut[after[~clear] - 1] = True
    return np.unique(np.concatenate([(z[:-1] + z[1:])[cut] / 2, _LADDER[clear] + 0.125]))


def _decimals(values: np.ndarray) -> int:
    """The number of decimals in which nearly all values are written."""
    some = values[:2000]
    fits = (k for k in range(12) if np.isclose(some, some.round(k), 1e-12, 0).mean() > 0.97)
    return next(fits, 12)
