"""Turning a number into codes: a blank, one of its point masses, or a bin of its working scale."""

import numpy as np

from micad.checks.conditional.parameters import P
from micad.checks.conditional.working_scale import WorkingScale
from micad.core.kernels import kernel
from micad.core.plain import stored

RANKS = 64  # the number of values that a predictor takes in the trees

# Bin edges, in z, for the stretches without reference values: even steps to 8, and geometric ones
# beyond. They are shifted by half a step, so that none lies on the median.
_HALF_GRID = np.append(np.arange(0.25, 8, 0.25), 8 * 1.5 ** np.arange(50))
_GRID = np.concatenate([-_HALF_GRID[::-1], [0], _HALF_GRID]) + 0.125
_OUTER_BOUND = 1e3  # the outermost bins end at this multiple of their edge, in place of infinity

_MIN_SCALE_VALUES = 5  # with fewer distinct values, the scale is fitted on the point masses too
_MIN_REPEATS = 3  # a bin whose one value occurs this often stands for exactly that value
_MIN_MASS_RECORDS = 5  # the fewest records of a point mass, however small the table
_DOMINANT_SHARE = 0.7  # a value with more of the records is a point mass, whatever is beside it
_RANGE_QUANTILES = (0.01, 0.99)  # the range that caps a number's typical size
_PREDICTOR_QUANTILES = (0.001, 0.999)  # as a predictor, z is clipped at 1 beyond these
_MAX_RANKS_A_CODE = 3  # so that one common value does not use up the ranks
_MAX_DECIMALS = 12
_WRITTEN_SHARE = 0.97  # of the values must fit a number of decimals; the others may be errors


@stored
class Discretizer:
    """The codes of one number: 0 is a blank, then come the point masses, then the bins in order.

    Attributes:
        masses: The point masses, which are values far more common than those beside them.
        mass_tolerances: For each point mass, the distance within which a value counts as it.
        scale: The working scale.
        bounds: In z, the lower end of each bin and then the upper end of the last.
        only_value: For each bin, the one value that it holds over and over; else NaN.
        predictor_limits: The least and the greatest z where the number is a predictor.
        decimals: The number of decimals in which nearly all values are written.
        rank_of_code: For each code, its rank from 0 to RANKS - 1.
    """

    masses: np.ndarray
    mass_tolerances: np.ndarray
    scale: WorkingScale
    bounds: np.ndarray
    only_value: np.ndarray
    predictor_limits: np.ndarray
    decimals: int
    rank_of_code: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray) -> "Discretizer":
        """Return the discretizer for a number's reference values, in which NaN is a blank."""
        values = values[~np.isnan(values)]
        if not len(values):
            values = np.zeros(1)
        masses = _point_masses(values)
        tolerances = _mass_tolerances(values, masses)
        is_off_masses = (np.abs(values - masses[:, None]) > tolerances[:, None]).all(axis=0)
        binned = values[is_off_masses]

        distinct, counts = np.unique(binned, return_counts=True)
        scale = WorkingScale.fit(binned if len(distinct) >= _MIN_SCALE_VALUES else values)
        edges = _bin_edges(distinct, counts, scale)
        z = scale.to_z(values)
        limits = np.quantile(z, _PREDICTOR_QUANTILES) + np.array([-1, 1])
        discretizer = cls(
            masses=masses,
            mass_tolerances=tolerances,
            scale=scale,
            bounds=np.concatenate([edges[:1] * _OUTER_BOUND, edges, edges[-1:] * _OUTER_BOUND]),
            only_value=_only_values(distinct, counts, edges, scale),
            predictor_limits=limits.clip(-P.predictor_z_limit, P.predictor_z_limit),
            decimals=_count_decimals(binned if len(binned) else values),
            rank_of_code=np.empty(0),
        )
        discretizer.rank_of_code = discretizer._fit_ranks(discretizer.codes(values, z))
        return discretizer

    @property
    def first_bin(self) -> int:
        """The code of the lowest bin."""
        return 1 + len(self.masses)

    @property
    def middles(self) -> np.ndarray:
        """The middle of each bin, in z."""
        return (self.bounds[1:] + self.bounds[:-1]) / 2

    def codes(self, values: np.ndarray, z: np.ndarray | None = None) -> np.ndarray:
        """Return the code of each value. Pass their `z` if it is at hand, to save work."""
        if z is None:
            z = self.scale.to_z(values)
        codes = searchsorted(self.bounds[1:-1], z)
        codes += self.first_bin
        for index, mass in enumerate(self.masses):
            codes[np.abs(values - mass) <= self.mass_tolerances[index]] = 1 + index
        codes[np.isnan(values)] = 0
        return codes

    def _fit_ranks(self, codes: np.ndarray) -> np.ndarray:
        """Return the rank of every code, given the `codes` of the filled reference values.

        Ranks rise with the value, and 0 is a blank. Where there are too many codes, each takes
        room in proportion to the root of its count, so that the tails keep their detail. A code
        that does not occur gets the rank of the nearest that does.
        """
        positions = np.append(self.scale.to_z(self.masses), self.middles)
        counts = np.bincount(codes - 1, minlength=len(positions))
        ascending = np.argsort(positions, kind="stable")
        occurring = ascending[counts[ascending] > 0]
        if len(occurring) < RANKS:
            ranks = np.arange(len(occurring), dtype=float)
        else:
            room = np.sqrt(counts[occurring])
            room = np.minimum(room, _MAX_RANKS_A_CODE * room.sum() / RANKS)
            ranks = (room.cumsum() - room) / room.sum() * (RANKS - 1)
        nearest = np.interp(positions, positions[occurring], np.arange(len(occurring)))
        return np.append(0, 1 + ranks[np.rint(nearest).astype(int)]).astype(np.uint8)


def searchsorted(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return how many of the sorted `edges` lie below each value; 0 for NaN.

    This is `np.searchsorted(edges, values)`, several times faster for having no branches.
    """
    places = np.zeros(len(values), np.int32)
    _binary_search(edges, values, places)
    return places


@kernel
def _binary_search(edges: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Add to `out`, which starts at 0, the number of edges below each value."""
    size = len(edges)
    while size:
        half = size // 2
        for i in range(len(values)):
            is_above = edges[np.uint32(out[i] + half)] < values[i]
            out[i] += (size - half) * is_above
        size = half


def _point_masses(values: np.ndarray) -> np.ndarray:
    """Return the values that are far more common than those beside them, such as 0 overtime."""
    distinct, counts = np.unique(values, return_counts=True)
    padded = np.pad(counts, 1)
    neighbour_counts = np.maximum(padded[:-2], padded[2:])
    stands_out = counts >= P.mass_contrast * neighbour_counts
    stands_out |= counts > _DOMINANT_SHARE * len(values)
    stands_out |= len(distinct) <= 2
    is_common = counts >= max(P.mass_share * len(values), _MIN_MASS_RECORDS)
    return distinct[stands_out & is_common][: P.max_masses]


def _mass_tolerances(values: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Return, for each point mass, the distance within which a value counts as that mass."""
    typical_size = np.median(np.abs(values[values != 0])) if values.any() else 0
    # A year is large, but differs little from the next.
    typical_size = min(typical_size, np.ptp(np.quantile(values, _RANGE_QUANTILES)))
    return typical_size * np.where(masses == 0, P.zero_tolerance, P.mass_tolerance)


def _bin_edges(distinct: np.ndarray, counts: np.ndarray, scale: WorkingScale) -> np.ndarray:
    """Return the edges between bins, in z, from a number's sorted values and their counts.

    Edges lie at quantiles, on both sides of a common value, and on the grid where no value is near.
    """
    if len(distinct) < 2:
        return _GRID
    bin_records = max(counts.sum() / P.quantile_bins, P.min_bin_records)
    is_common = counts >= bin_records / 2
    fills_a_bin = np.diff((counts.cumsum() // bin_records)[:-1], prepend=0) > 0
    cut_after = fills_a_bin | is_common[:-1] | is_common[1:]

    grid = scale.from_z(_GRID)
    next_value = np.clip(np.searchsorted(distinct, grid), 1, len(distinct) - 1)
    to_nearest_value = np.minimum(
        np.abs(grid - distinct[next_value - 1]), np.abs(grid - distinct[next_value])
    )
    is_clear = to_nearest_value > np.median(np.diff(distinct)) / 2
    is_clear[[0, -1]] = True
    # A grid point that is close to a value moves to midway between the two values around it.
    cut_after[next_value[~is_clear] - 1] = True

    z = scale.to_z(distinct)
    midpoints = (z[:-1] + z[1:])[cut_after] / 2
    return np.unique(np.concatenate([midpoints, _GRID[is_clear]]))


def _only_values(
    distinct: np.ndarray, counts: np.ndarray, edges: np.ndarray, scale: WorkingScale
) -> np.ndarray:
    """Return, for each bin, the value that is alone in it and recurs; else NaN."""
    bins = np.searchsorted(edges, scale.to_z(distinct))
    is_alone = (np.bincount(bins)[bins] == 1) & (counts >= _MIN_REPEATS)
    only_values = np.full(len(edges) + 1, np.nan)
    only_values[bins[is_alone]] = distinct[is_alone]
    return only_values


def _count_decimals(values: np.ndarray) -> int:
    """Return the number of decimals in which nearly all values are written."""
    sample = values[: P.screening_records]
    for decimals in range(_MAX_DECIMALS):
        if np.isclose(sample, sample.round(decimals), rtol=1e-12, atol=0).mean() > _WRITTEN_SHARE:
            return decimals
    return _MAX_DECIMALS
