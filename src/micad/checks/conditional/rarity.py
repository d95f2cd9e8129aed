"""How rare a record is as a whole. Dates are left out, since they move on.

Models of single variables learn a cluster of like anomalies as normal; a wide neighbourhood does
not. A gentle term orders the records in which no value stands out, and a steep one flags those
that lie far out in several variables at once.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from micad.checks.conditional.axis import Scale
from micad.checks.conditional.neighbourhood import Neighbourhood
from micad.core.encoding import Variable
from micad.core.plain import stored

_FEWEST_OF_A_GROUP = 10


@stored
class Rarity:
    """`near` is on the numbers' own scale, and `wide` on their working one."""

    near: Neighbourhood
    usual: float  # the reference's median log distance in `near`
    high: float  # its ninth decile
    wide: Neighbourhood
    reach: float  # the ninth decile of the distances in `wide`
    group_reach: list[np.ndarray]  # the same for each level, since a small group is far by nature

    @classmethod
    def fit(cls, variables: list[Variable], raw: np.ndarray, weights: np.ndarray) -> "Rarity":
        """Fit on records in random order."""
        kinds = np.array([variable.kind for variable in variables])
        numbers, levels = (
            np.flatnonzero((kinds == kind) & (weights > 0)) for kind in ("number", "category")
        )
        relative = weights / np.median(weights[weights > 0])
        known = [values[~np.isnan(values)] for values in raw[numbers, :20_000]]
        known = [values if len(values) else np.zeros(1) for values in known]
        costs = np.array([relative[k] * _mismatch_cost(raw[k]) for k in levels], np.float32)

        def neighbourhood(
            scales: list[Scale], limit: float, subsets: list[int], size: int
        ) -> Neighbourhood:
            stretch, empty = np.sqrt(relative[numbers]), np.empty(0)
            found = Neighbourhood(
                numbers, levels, scales, stretch, costs, limit, np.array(subsets), empty, empty
            )
            found.settle(raw[:, :size])
            return found

        size = 2048 if raw.shape[1] <= 10_000 else 512
        near = neighbourhood([_plain_scale(each) for each in known], 15, [32, 64, 256], size)
        wide = neighbourhood([_working_scale(each) for each in known], 12, [4], 64)
        usual, high = np.quantile(_log_distances(near, raw[:, :3000]), [0.5, 0.9])
        (distances,) = wide.distances(raw)
        by_group = [_group_reach(raw[k], distances, len(variables[k].keys)) for k in levels]
        return cls(near, usual, high, wide, float(np.quantile(distances, 0.9)), by_group)

    def scores(self, raw: np.ndarray) -> np.ndarray:
        logs = _log_distances(self.near, raw)
        apart = (logs - self.usual) / (self.high - self.usual + 0.02)
        gentle = 0.3 * expit(2 * (apart - 0.5)) + 0.06 * np.logaddexp(0, 2 * (logs - self.high))
        reach = np.full(raw.shape[1], self.reach)
        for place, by_level in zip(self.wide.levels, self.group_reach, strict=True):
            reach = np.maximum(reach, by_level[np.nan_to_num(raw[place], nan=-1).astype(int)])
        far = np.maximum(self.wide.distances(raw)[0] / (reach + 1) - 1.7, 0)
        # One extreme number is a matter for its own model, which knows when it is to be expected.
        several = far > 0
        far[several] *= np.clip(self.wide.second_furthest(raw[:, several]) - 3, 0, 1)
        # Distances say the more, the more of the variables are numbers.
        numeric = len(self.near.numbers) / max(len(self.near.points), 1)
        return max(numeric**2, 0.2) * gentle + 8 * far


def _log_distances(near: Neighbourhood, raw: np.ndarray) -> np.ndarray:
    logs = np.log(near.distances(raw) + 0.02)
    return sum(logs, np.zeros(raw.shape[1])) / len(logs)


def _plain_scale(values: np.ndarray) -> Scale:
    """The median, and a standard deviation that a few sentinels cannot inflate."""
    centre = float(np.median(values))
    apart = values - centre
    if not apart.any():
        return Scale(0, centre, 0.01 * (abs(centre) or 1))
    most = 2.5 * np.quantile(np.abs(apart[apart != 0]), 0.9)
    return Scale(0, centre, max(float(np.std(np.clip(apart, -most, most))), 1e-100))


def _working_scale(values: np.ndarray) -> Scale:
    """A robust scale, on which the other values of a mostly constant number are not far out."""
    scale = Scale.fit(values)
    apart = np.abs(scale.to_z(values))
    if 0 < np.mean(apart > 0) < 0.6:
        scale.spread *= max(float(np.quantile(apart[apart > 0], 0.9)) / 2, 1)
    return scale


def _mismatch_cost(values: np.ndarray) -> float:
    """Less for a category of many levels, where records differ as a rule."""
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return 3 * min(1.0, 5 * float(shares @ shares))


def _group_reach(levels: np.ndarray, distances: np.ndarray, count: int) -> np.ndarray:
    """Each level's median distance; 0 for a rare level, and last of all for a new one."""
    groups = pd.Series(distances).groupby(levels)
    medians = groups.median()[groups.size() >= _FEWEST_OF_A_GROUP]
    return medians.reindex(np.arange(count + 1.0), fill_value=0).to_numpy(np.float32)
