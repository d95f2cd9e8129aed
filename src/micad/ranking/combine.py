"""One score from all checks: evidence becomes points, and each cell counts once."""

import numpy as np
import pandas as pd

from micad.checks.base import STRONG
from micad.checks.conditional.discretizer import places_in
from micad.core.plain import stored

_LEAD_IN = 2.4  # the evidence below the bar from which a finding starts to count
_SHARPNESS = 1.5


def strong_evidence(rate: float) -> float:
    """By Markov's inequality, at most `rate` of sound records reach log(1 / rate)."""
    return STRONG + float(np.log(0.01 / rate))


@stored
class Ranker:
    """A record is flagged above `threshold`, which one finding reaches at the evidence `bar`.

    `scores` are those of the reference's records, sorted, each judged out of fold.
    """

    threshold: float
    bar: float
    scores: np.ndarray

    @property
    def unit(self) -> float:
        """The points of a finding at the bar. Classic MICAD's threshold can be 0."""
        return self.threshold or 1.0

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        known = self.scores
        return (len(known) - places_in(known, scores) + 1) / (len(known) + 1)

    def points(self, evidence: np.ndarray) -> np.ndarray:
        """unit x softplus(evidence - bar + lead-in) / softplus(lead-in): next to 0, then linear."""
        above = _SHARPNESS * (evidence - self.bar + _LEAD_IN)
        return self.unit * np.logaddexp(0, above) / np.logaddexp(0, _SHARPNESS * _LEAD_IN)

    def combine(self, found: pd.DataFrame, records: int) -> tuple[pd.DataFrame, np.ndarray]:
        """Return the findings with `points`, strongest first in each record, and what they add
        to each record's score beyond the checks' own terms.

        A cell's points go to one finding. A check that names the kind of fault comes before
        MICAD, which can only say that the value is unlikely.
        """
        counted = found["counted"].to_numpy()
        points = found["weight"].to_numpy() * self.points(found["evidence"].to_numpy())
        points = np.where(np.isnan(counted), points, counted)
        subject = pd.factorize(found["variable"].fillna("\n" + found["check"]))[0]
        rows = found["row"].to_numpy()
        cell = pd.factorize(rows * (subject.max(initial=0) + 1) + subject)[0]
        most = np.zeros(cell.max(initial=-1) + 1)
        np.maximum.at(most, cell, points)
        names_the_fault = np.isnan(counted) & (points > self.unit)
        order = np.lexsort((-points, ~names_the_fault, cell))
        leads = order[np.diff(cell[order], prepend=-1) != 0]
        kept = np.zeros(len(found))
        kept[leads] = most[cell[leads]]
        added = np.bincount(rows, kept - np.nan_to_num(counted), records)
        found = found.assign(points=kept, alone=points)
        return found.take(np.lexsort((-points, -kept, rows))), added
