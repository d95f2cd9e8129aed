"""Blame by repair. One wrong value makes its neighbours look wrong too, so each suspect is put
right in turn, and the one whose repair leaves the least behind is the culprit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from micad.core.engine import NOBODY

_SUSPECTS = 4
_TOO_CLOSE = 2.0  # the lead in log odds under which two suspects cannot be told apart

# Takes a variable and records; returns the repaired values, and what their look adds to the blame.
Repair = Callable[[int, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass
class Blame:
    """For the records that had several suspects: the culprit, its rival, and what it leaves."""

    records: np.ndarray
    culprit: np.ndarray
    rival: np.ndarray
    left: np.ndarray  # (variables, records): the evidence once the culprit is put right

    def gather(self, shares: np.ndarray, left: np.ndarray) -> None:
        """Move to the culprit, in place, the shares of the score that its repair takes away."""
        before = shares[:, self.records]
        after = np.minimum(before, left)
        after[self.culprit, np.arange(len(self.records))] = sum(before - after)
        shares[:, self.records] = after


def find_culprits(
    raw: np.ndarray,
    evidence: np.ndarray,
    offset: float,
    weights: np.ndarray,
    repair: Repair,
    weigh: Callable[[np.ndarray], np.ndarray],
) -> Blame | None:
    """Settle the records with several suspects. `weigh` returns the evidence in encoded records."""
    worth = offset - 2
    records = np.flatnonzero(
        ((evidence > worth).sum(axis=0) > 1) & (evidence.max(axis=0) > worth + 1)
    )
    if not len(records):
        return None
    evidence = evidence[:, records]
    suspects = np.argsort(-evidence, axis=0, kind="stable")[:_SUSPECTS]
    rank, record = np.nonzero(np.take_along_axis(evidence, suspects, 0) > worth)
    variable, trial = suspects[rank, record], np.arange(len(rank))

    repaired, clues = raw[:, records[record]], np.zeros(len(trial))
    for suspect in np.unique(variable):
        own = variable == suspect
        repaired[suspect, own], clues[own] = repair(suspect, repaired[:, own])
    left = weigh(repaired)
    left[variable, trial] = -np.inf

    odds = np.full(suspects.shape, -np.inf)
    remaining = sum(np.logaddexp(0, left - worth))
    odds[rank, record] = evidence[variable, record] + clues - 2 * remaining
    # Between two that cannot be told apart, the one that counts is named.
    odds -= 2 * _TOO_CLOSE * (weights[suspects] == 0)
    trials = np.zeros(suspects.shape, dtype=int)
    trials[rank, record] = trial
    best, second = np.argsort(-odds, axis=0, kind="stable")[:2]
    each = np.arange(len(records))
    culprit, other, after = (
        suspects[best, each],
        suspects[second, each],
        left[:, trials[best, each]],
    )
    cleared = after[other, each] < np.minimum(evidence[other, each] - 2, 2)
    close = odds[best, each] - odds[second, each] < _TOO_CLOSE
    return Blame(records, culprit, np.where(cleared & close, other, NOBODY), after)
