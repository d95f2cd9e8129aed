"""A number's point masses, its working scale `z`, and the bins into which that is cut."""

import numpy as np

from micad.checks.conditional.parameters import P
from micad.core.kernels import kernel
from micad.core.plain import stored
from micad.core.space import centre_and_spread

RANKS = 64  # the values that a predictor takes in the trees
# Edges for the gaps and tails: even steps to z = 8, and geometric ones beyond. None lies at 0.
_HALF_GRID = np.append(np.arange(0.25, 8, 0.25), 8 * 1.5 ** np.arange(50))
_GRID = np.concatenate([-_HALF_GRID[::-1], [0], _HALF_GRID]) + 0.125


@stored
class Scale:
    """z = (asinh(x / knee) - centre) / spread. With a knee of 0, x is taken as it is."""

    knee: float
    centre: float
    spread: float

    @classmethod
    def fit(cls, values: np.ndarray) -> "Scale":
        """Use asinh where it lessens the skew."""
        sizes, knee = np.abs(values[values != 0]), 0.0
        if len(sizes):
            low, middle = np.quantile(sizes, [P.knee_quantile, 0.5])
            knee = float(max(low / 2, 1e-6 * middle))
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
class Discretizer:
    """Codes for a number: 0 is a blank, then come the point masses, then the bins in order."""

    masses: np.ndarray
    trifles: np.ndarray  # a value this near to a point mass counts as that mass
    scale: Scale
    bounds: np.ndarray  # in z: the lower end of each bin, and the upper end of the last
    only_value: np.ndarray  # of each bin that holds one value over and over; else NaN
    limits: np.ndarray  # of z, where the number is a predictor
    decimals: int
    rank_of_code: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray) -> "Discretizer":
        known = values[~np.isnan(values)]
        known = known if len(known) else np.zeros(1)
        masses = _point_masses(known)
        typical = np.median(np.abs(known[known != 0])) if known.any() else 0
        typical = min(typical, np.ptp(np.quantile(known, [0.01, 0.99])))
        trifles = typical * np.where(masses == 0, P.zero_trifle, P.trifle)
        rest = known[(np.abs(known - masses[:, None]) > trifles[:, None]).all(axis=0)]
        distinct, counts = np.unique(rest, return_counts=True)
        scale = Scale.fit(rest if len(distinct) > 4 else known)
        edges = _edges(distinct, counts, scale)
        bins = np.searchsorted(edges, scale.to_z(distinct))
        alone = (np.bincount(bins)[bins] == 1) & (counts > 2)
        only_value = np.full(len(edges) + 1, np.nan)
        only_value[bins[alone]] = distinct[alone]
        z, bounds = scale.to_z(known), np.concatenate([edges[:1] * 1e3, edges, edges[-1:] * 1e3])
        limits = np.quantile(z, [0.001, 0.999]) + np.array([-1, 1])
        limits = limits.clip(-P.predictor_z_limit, P.predictor_z_limit)
        decimals = _decimals(rest if len(rest) else known)
        found = cls(masses, trifles, scale, bounds, only_value, limits, decimals, np.empty(0))
        found.rank_of_code = found._ranks(found.codes(known, z))
        return found

    @property
    def first_bin(self) -> int:
        return 1 + len(self.masses)

    @property
    def middles(self) -> np.ndarray:
        return (self.bounds[1:] + self.bounds[:-1]) / 2

    def codes(self, values: np.ndarray, z: np.ndarray | None = None) -> np.ndarray:
        """Return the code of each value. `z` saves work where it is at hand."""
        codes = places_in(self.bounds[1:-1], self.scale.to_z(values) if z is None else z)
        codes += self.first_bin
        for place, mass in enumerate(self.masses):
            codes[np.abs(values - mass) <= self.trifles[place]] = place + 1
        codes[np.isnan(values)] = 0
        return codes

    def _ranks(self, codes: np.ndarray) -> np.ndarray:
        """Merge codes in proportion to the roots of their counts, so that tails keep detail."""
        middles = np.append(self.scale.to_z(self.masses), self.middles)
        counts = np.bincount(codes - 1, minlength=len(middles))
        order = np.argsort(middles, kind="stable")
        used = order[counts[order] > 0]
        ranks = np.arange(len(used), dtype=float)
        if len(used) >= RANKS:
            share = np.sqrt(counts[used])
            share = np.minimum(share, 3 * share.sum() / RANKS)
            ranks = (share.cumsum() - share) / share.sum() * (RANKS - 1)
        nearest = np.rint(np.interp(middles, middles[used], np.arange(len(used)))).astype(int)
        return np.append(0, 1 + ranks[nearest]).astype(np.uint8)


def places_in(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`np.searchsorted`, several times faster for having no branches."""
    _search(edges, values, out := np.zeros(len(values), np.int32))
    return out


@kernel
def _search(edges: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    size = len(edges)
    while size:
        half = size // 2
        for i in range(len(values)):
            out[i] += (size - half) * (edges[np.uint32(out[i] + half)] < values[i])
        size = half


def _skew(values: np.ndarray) -> float:
    """Bowley's skew on two pairs of quantiles, which a few gross errors do not move."""
    low, lower, middle, upper, high = np.quantile(values, [0.03, 0.15, 0.5, 0.85, 0.97])
    width = high - low + upper - lower
    return abs(high + low + upper + lower - 4 * middle) / width if width > 0 else 0.0


def _point_masses(values: np.ndarray) -> np.ndarray:
    """Values that are far more common than those beside them, such as 0 for overtime."""
    distinct, counts = np.unique(values, return_counts=True)
    padded = np.pad(counts, 1)
    stands_out = counts >= P.mass_contrast * np.maximum(padded[:-2], padded[2:])
    stands_out |= (counts > 0.7 * len(values)) | (len(distinct) <= 2)
    return distinct[stands_out & (counts >= max(P.mass_share * len(values), 5))][: P.max_masses]


def _edges(distinct: np.ndarray, counts: np.ndarray, scale: Scale) -> np.ndarray:
    """Cuts at quantiles, around common values, and on the grid wherever no value is near."""
    if len(distinct) < 2:
        return _GRID
    z = scale.to_z(distinct)
    step = max(counts.sum() / P.quantile_bins, P.min_bin_records)
    common = counts >= step / 2
    cut = (np.diff((counts.cumsum() // step)[:-1], prepend=0) > 0) | common[:-1] | common[1:]
    grid = scale.from_z(_GRID)
    after = np.clip(np.searchsorted(distinct, grid), 1, len(distinct) - 1)
    apart = np.minimum(np.abs(grid - distinct[after - 1]), np.abs(grid - distinct[after]))
    clear = apart > np.median(np.diff(distinct)) / 2
    clear[[0, -1]] = True
    cut[after[~clear] - 1] = True
    return np.unique(np.concatenate([(z[:-1] + z[1:])[cut] / 2, _GRID[clear]]))


def _decimals(values: np.ndarray) -> int:
    """The number of decimals in which nearly all values are written."""
    some = values[: P.screening_records]
    fits = (k for k in range(12) if np.isclose(some, some.round(k), 1e-12, 0).mean() > 0.97)
    return next(fits, 12)
