"""Error localisation by repair. One wrong value makes its neighbours look wrong too, so each
suspect is put right in turn, and the one whose repair leaves the least behind is named."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from micad.checks.conditional.parameters import P
from micad.core.engine import NOBODY

# Takes a variable and records; returns the records repaired, and further log odds for the repair.
Repair = Callable[[int, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass
class Localisation:
    """The erroneous variable of each record."""

    erroneous: np.ndarray
    alternative: np.ndarray  # whose repair does about as well; or NOBODY
    left: np.ndarray  # (variables, records): the evidence after the repair

    def gathered(self, shares: np.ndarray, left: np.ndarray) -> np.ndarray:
        """Return the shares, of which the erroneous variable has those that its repair removes."""
        after = np.minimum(shares, left)
        after[self.erroneous, np.arange(len(self.erroneous))] = sum(shares - after)
        return after


def with_several_suspects(evidence: np.ndarray, offset: float) -> np.ndarray:
    """Return the records that call for localisation. Those under the offset are spared it."""
    records = np.flatnonzero(evidence.max(axis=0) > offset)
    return records[(evidence[:, records] > offset - P.margin).sum(axis=0) > 1]


def localise(
    raw: np.ndarray,
    evidence: np.ndarray,
    offset: float,
    weights: np.ndarray,
    repair: Repair,
    weigh: Callable[[np.ndarray], np.ndarray],
) -> Localisation:
    """`weigh` returns the evidence in encoded records."""
    worth = offset - P.margin
    suspects = np.argsort(-evidence, axis=0, kind="stable")[: P.suspects]
    rank, record = np.nonzero(np.take_along_axis(evidence, suspects, 0) > worth)
    variable, trial = suspects[rank, record], np.arange(len(rank))

    repaired, further = raw[:, record], np.zeros(len(trial))
    for suspect in np.unique(variable):
        own = variable == suspect
        repaired[:, own], further[own] = repair(suspect, repaired[:, own])
    left = weigh(repaired)
    left[variable, trial] = -np.inf

    # log odds = the suspect's evidence - 2 sum(softplus(evidence left - worth))
    odds, trials = np.full(suspects.shape, -np.inf), np.zeros(suspects.shape, dtype=int)
    remaining = sum(np.logaddexp(0, left - worth))
    odds[rank, record] = evidence[variable, record] + further - 2 * remaining
    odds -= 2 * P.margin * (weights[suspects] == 0)  # of two alike, the one that counts is named
    trials[rank, record] = trial
    (best, second), each = np.argsort(-odds, axis=0, kind="stable")[:2], np.arange(raw.shape[1])
    other, after = suspects[second, each], left[:, trials[best, each]]
    cleared = after[other, each] < np.minimum(evidence[other, each] - P.margin, P.margin)
    close = odds[best, each] - odds[second, each] < P.margin
    alternative = np.where(cleared & close, other, NOBODY)
    return Localisation(suspects[best, each], alternative, after)
