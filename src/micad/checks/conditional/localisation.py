"""Error localisation by repair.

One wrong value makes its neighbours look wrong too. So each suspect is put right in turn, and the
one whose repair leaves the least evidence behind is named.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from micad.checks.conditional.parameters import P
from micad.core.engine import NO_VARIABLE

# Takes a variable's index and encoded records. Returns the records with that variable repaired,
# and for each record the further log odds that this is the right repair.
Repair = Callable[[int, np.ndarray], tuple[np.ndarray, np.ndarray]]

_LEFTOVER_WEIGHT = 2  # evidence that a repair leaves counts this much against it
_UNWEIGHTED_PENALTY = 2 * P.margin  # of two like suspects, the one that has a weight is named


@dataclass
class Localisation:
    """Which value of each record is the wrong one.

    Attributes:
        erroneous: The index of the variable that is most likely wrong.
        alternative: The index of a variable whose repair does about as well; or NOBODY.
        evidence_left: The evidence after the repair, shaped (variables, records).
    """

    erroneous: np.ndarray
    alternative: np.ndarray
    evidence_left: np.ndarray

    def reassign(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Return contributions in which the erroneous variable has all that its repair removes.

        `before` and `after` are the contributions around the repair, as (variables, records).
        """
        contributions = np.minimum(before, after)
        # The built-in sum adds the rows in order, and so rounds alike in any batch.
        removed = sum(before - contributions)
        contributions[self.erroneous, np.arange(len(self.erroneous))] = removed
        return contributions


def rows_to_localise(evidence: np.ndarray, offset: float) -> np.ndarray:
    """Return the positions of the records with a value above the offset, and another near it."""
    rows = np.flatnonzero(evidence.max(axis=0) > offset)
    suspect_counts = (evidence[:, rows] > offset - P.margin).sum(axis=0)
    return rows[suspect_counts > 1]


def localise(
    raw: np.ndarray,
    evidence: np.ndarray,
    offset: float,
    weights: np.ndarray,
    repair: Repair,
    evidence_of: Callable[[np.ndarray], np.ndarray],
) -> Localisation:
    """Return the wrong value of each record, found by trying the repair of each suspect.

    Args:
        raw: Encoded records that have two suspects or more, shaped (variables, records).
        evidence: The evidence against their values, in the same shape.
        offset: The evidence from which a value counts towards the score.
        weights: The weight of each variable.
        repair: Puts the expected value in place of one variable.
        evidence_of: Returns the evidence against the values of encoded records.
    """
    # `candidates` has each record's variables with the most evidence, as (candidates, records).
    # Those that are suspect get a trial, which is a copy of the record with that value repaired.
    suspect_from = offset - P.margin
    candidates = np.argsort(-evidence, axis=0, kind="stable")[: P.suspects]
    is_tried = np.take_along_axis(evidence, candidates, axis=0) > suspect_from
    _, trial_rows = np.nonzero(is_tried)
    trial_variables = candidates[is_tried]
    evidence_left, repair_odds = _try_repairs(
        raw[:, trial_rows], trial_variables, repair, evidence_of
    )

    leftover = sum(np.logaddexp(0, evidence_left - suspect_from))  # softplus, summed over variables
    odds = np.full(candidates.shape, -np.inf)
    odds[is_tried] = (
        evidence[trial_variables, trial_rows] + repair_odds - _LEFTOVER_WEIGHT * leftover
    )
    odds[weights[candidates] == 0] -= _UNWEIGHTED_PENALTY
    trial_of_candidate = np.zeros(candidates.shape, dtype=int)
    trial_of_candidate[is_tried] = np.arange(len(trial_rows))

    rows = np.arange(raw.shape[1])
    best, second = np.argsort(-odds, axis=0, kind="stable")[:2]
    after_best = evidence_left[:, trial_of_candidate[best, rows]]
    # The runner-up is an alternative if it is nearly as likely, and the best repair clears it.
    runner_up = candidates[second, rows]
    cleared_below = np.minimum(evidence[runner_up, rows] - P.margin, P.margin)
    is_cleared = after_best[runner_up, rows] < cleared_below
    is_close = odds[best, rows] - odds[second, rows] < P.margin
    return Localisation(
        erroneous=candidates[best, rows],
        alternative=np.where(is_cleared & is_close, runner_up, NO_VARIABLE),
        evidence_left=after_best,
    )


def _try_repairs(
    trials: np.ndarray,
    variables: np.ndarray,
    repair: Repair,
    evidence_of: Callable[[np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Repair one of `variables` in each of the encoded records `trials`, in place.

    Returns:
        The evidence against the other values afterwards, shaped (variables, trials), and the
        further log odds of each repair.
    """
    repair_odds = np.zeros(len(variables))
    for variable in np.unique(variables):
        is_repaired = variables == variable
        trials[:, is_repaired], repair_odds[is_repaired] = repair(variable, trials[:, is_repaired])
    evidence_left = evidence_of(trials)
    evidence_left[variables, np.arange(len(variables))] = -np.inf
    return evidence_left, repair_odds
