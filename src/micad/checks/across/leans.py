"""Entities whose values of one variable lie to one side of what is expected."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, softmax

from micad.schemas.facts import Burst, Lean

LEAST_RECORDS = 8  # of an entity that is tested; a mean of fewer is too far from normal
ALPHA = 0.1  # the p-value up to which a lean or a burst is listed

# Residuals are in standard deviations. These limits were chosen on the tuning tables.
_CLIP = 2.5  # residuals are clipped here, so that a few gross errors make no lean
_GROSS = 4 * _CLIP  # a record beyond this is left out of a lean's size in percent
_LEAST_EFFECT = 0.3  # a smaller lean is not worth a look, however significant
_LEAST_VARIANCE = 0.25  # of one record's residual
_FEWEST_ENTITIES = 5  # that are tested, for their median to be the usual level
_LEAST_CHANGE = 0.005  # which would read as 0%

# The prior of how much sound entities differ by nature: exponential, on a grid of spreads.
_NATURAL_SPREADS = np.geomspace(0.02, 2, 50)
_MEAN_SPREAD = 0.1
_LEANING_SHARE = 0.02  # of entities, which have a further variance of 1


class Lead(NamedTuple):
    """A lean or a burst of one entity.

    Attributes:
        entity: The entity's code.
        effect: A lean's mean residual beside other entities', or a burst's rate over the usual.
        p_value: Not corrected for the number of tests.
        facts: What a finding says of it.
    """

    entity: int
    effect: float
    p_value: float
    facts: Lean | Burst


@dataclass
class _EntitySums:
    """Sums over each entity's records of one variable, by the entity's code.

    Attributes:
        records: How many there are.
        residuals, squares: Of the clipped residuals, and of their squares.
        above: How many residuals are positive.
        with_ratio: How many have a usable ratio of the actual to the expected value.
        log_ratios: Of the logarithms of those ratios.
    """

    records: np.ndarray
    residuals: np.ndarray
    squares: np.ndarray
    above: np.ndarray
    with_ratio: np.ndarray
    log_ratios: np.ndarray

    @classmethod
    def of(cls, entities: np.ndarray, residuals: np.ndarray, ratios: np.ndarray) -> "_EntitySums":
        """Add up the records that have a residual, by their `entities`."""
        is_judged = ~np.isnan(residuals)
        entities, residuals, ratios = entities[is_judged], residuals[is_judged], ratios[is_judged]
        clipped = np.clip(residuals, -_CLIP, _CLIP)
        has_ratio = np.isfinite(ratios) & (ratios > 0) & (np.abs(residuals) <= _GROSS)
        return cls(
            records=np.bincount(entities).astype(float),
            residuals=np.bincount(entities, clipped),
            squares=np.bincount(entities, clipped**2),
            above=np.bincount(entities, clipped > 0),
            with_ratio=np.bincount(entities, has_ratio),
            log_ratios=np.bincount(entities, np.log(np.where(has_ratio, ratios, 1))),
        )

    def take(self, entities: np.ndarray) -> "_EntitySums":
        """Return the sums of some entities."""
        return _EntitySums(**{name: sums[entities] for name, sums in vars(self).items()})

    @property
    def means(self) -> np.ndarray:
        """Each entity's mean residual."""
        return self.residuals / self.records


def find_leans(
    variable: str, entities: np.ndarray, residuals: np.ndarray, ratios: np.ndarray
) -> tuple[list[Lead], int]:
    """Return the leans in one variable, and the number of entities tested.

    Args:
        entities: The code of each record's entity.
        residuals: Each record's standardised residual; NaN where it was not judged.
        ratios: Each record's actual over its expected value.
    """
    all_sums = _EntitySums.of(entities, residuals, ratios)
    present = np.flatnonzero(all_sums.records > 0)
    tested = np.flatnonzero(all_sums.records >= LEAST_RECORDS)
    if not len(tested) or len(present) < 2:
        return [], 0
    sums = all_sums.take(tested)
    # What all entities share, such as a rise in prices, is nobody's lean.
    peers = sums if len(tested) >= _FEWEST_ENTITIES else all_sums.take(present)
    effects = sums.means - np.median(peers.means)
    noise = _variances_of_means(sums)
    p_values = _p_values(effects, noise + noise.mean() / len(tested))

    leads = []
    leans = (p_values <= ALPHA) & (np.abs(effects) >= _LEAST_EFFECT)
    changes = _relative_changes(sums)
    for place in np.flatnonzero(leans).tolist():
        effect = float(effects[place])
        records, above = int(sums.records[place]), int(sums.above[place])
        agreeing = above if effect > 0 else records - above
        # A share would mislead where the ratios do not go the way of the effect.
        is_telling = changes[place] * np.sign(effect) >= _LEAST_CHANGE
        change = float(changes[place]) if is_telling else None
        lean = Lean(variable, records, effect, change, agreeing)
        leads.append(Lead(int(tested[place]), effect, p_values[place], lean))
    return leads, len(tested)


def _variances_of_means(sums: _EntitySums) -> np.ndarray:
    """Return the variance of each entity's mean residual."""
    scatter = np.maximum(sums.squares - sums.residuals * sums.means, 0)
    pooled = max(scatter.sum() / (sums.records - 1).sum(), _LEAST_VARIANCE)
    # An entity's own variance counts only where it exceeds everybody's by its standard error.
    individual = scatter / (sums.records - 1) / (1 + np.sqrt(2 / sums.records))
    return np.maximum(individual, pooled) / sums.records


def _relative_changes(sums: _EntitySums) -> np.ndarray:
    """Return each entity's lean as a share of the expected value; NaN where most lack a ratio."""
    mean_logs = sums.log_ratios / np.maximum(sums.with_ratio, 1)
    usual = 0.0
    if len(sums.records) >= _FEWEST_ENTITIES and sums.with_ratio.any():
        usual = np.median(mean_logs[sums.with_ratio > 0])
    return np.where(sums.with_ratio < sums.records / 2, np.nan, np.expm1(mean_logs - usual))


def _p_values(effects: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return two-sided p-values of effects with the variances `noise`.

    Sound entities also differ by nature, by an unknown spread, for which the median of its
    posterior is taken. A few entities are allowed to lean far, so that those that we look for do
    not widen it.
    """
    log_posterior = np.log(_NATURAL_SPREADS) - _NATURAL_SPREADS / _MEAN_SPREAD
    for place, spread in enumerate(_NATURAL_SPREADS):
        sound = (1 - _LEANING_SHARE) * _normal_density(effects, noise + spread**2)
        leaning = _LEANING_SHARE * _normal_density(effects, noise + spread**2 + 1)
        log_posterior[place] += np.log(sound + leaning).sum()
    spread = _NATURAL_SPREADS[np.searchsorted(softmax(log_posterior).cumsum(), 0.5)]
    return 2 * ndtr(-np.abs(effects) / np.sqrt(noise + spread**2))


def _normal_density(values: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the density of normal distributions around 0, up to a constant factor."""
    return np.exp(-(values**2) / (2 * variances)) / np.sqrt(variances)
