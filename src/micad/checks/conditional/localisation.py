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
    """The erroneous variable of each record that had several suspects."""

    records: np.ndarray
    erroneous: np.ndarray
    alternative: np.ndarray  # whose repair does about as well; or NOBODY
    left: np.ndarray  # (variables, records): the evidence after the repair

    def gather(self, shares: np.ndarray, left: np.ndarray) -> None:
        """Move to the erroneous variable, in place, the shares that its repair takes away."""
        before = shares[:, self.records]
        after = np.minimum(before, left)
        after[self.erroneous, np.arange(len(self.records))] = sum(before - after)
        shares[:, self.records] = after


def localise(
    raw: np.ndarray,
    evidence: np.ndarray,
    offset: float,
    weights: np.ndarray,
    repair: Repair,
    weigh: Callable[[np.ndarray], np.ndarray],
) -> Localisation | None:
    """`weigh` returns the evidence in encoded records. Those under the offset are spared."""
    worth = offset - P.margin
    several = (evidence > worth).sum(axis=0) > 1
    records = np.flatnonzero(several & (evidence.max(axis=0) > offset))
    if not len(records):
        return None
    evidence = evidence[:, records]
    suspects = np.argsort(-evidence, axis=0, kind="stable")[: P.suspects]
    rank, record = np.nonzero(np.take_along_axis(evidence, suspects, 0) > worth)
    variable, trial = suspects[rank, record], np.arange(len(rank))

    repaired, further = raw[:, records[record]], np.zeros(len(trial))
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
    (best, second), each = np.argsort(-odds, axis=0, kind="stable")[:2], np.arange(len(records))
    other, after = suspects[second, each], left[:, trials[best, each]]
    cleared = after[other, each] < np.minimum(evidence[other, each] - P.margin, P.margin)
    close = odds[best, each] - odds[second, each] < P.margin
    alternative = np.where(cleared & close, other, NOBODY)
    return Localisation(records, suspects[best, each], alternative, after)
