"""One score from all checks: evidence becomes points, and each cell counts once."""

import numpy as np
import pandas as pd

from micad.core.plain import stored
from micad.schemas.findings import STRONG, Level, level_ranks

_DEFAULT_RATE = 0.01  # the false_alarm_rate at which STRONG evidence flags a record
# The shape of the curve from evidence to points. Both were chosen on the tuning tables.
_LEAD_IN = 2.4  # the evidence below the bar from which a finding starts to count
_SHARPNESS = 1.5  # how quickly the curve turns from flat to linear
_FOR_A_LEVEL = 0.5  # the share of the threshold that a finding needs by itself to keep its level


def strong_evidence(rate: float) -> float:
    """Return the evidence that flags a record, for this false-alarm rate.

    By Markov's inequality, at most `rate` of sound records reach log(1 / rate).
    """
    return STRONG + float(np.log(_DEFAULT_RATE / rate))


@stored
class Ranker:
    """Turns the evidence of findings into points on the scale of the score.

    Attributes:
        threshold: The score above which a record is flagged.
        bar: The evidence at which one finding alone reaches the threshold.
        scores: Those of the reference's records, sorted, each judged out of fold.
    """

    threshold: float
    bar: float
    scores: np.ndarray

    @property
    def unit(self) -> float:
        """The points of a finding at the bar. Classic MICAD's threshold can be 0."""
        return self.threshold or 1.0

    def points(self, evidence: np.ndarray) -> np.ndarray:
        """Return the points for this evidence: next to 0 well below the bar, and then linear.

        points = unit x softplus(evidence - bar + lead-in) / softplus(lead-in)
        """
        above = _SHARPNESS * (evidence - self.bar + _LEAD_IN)
        return self.unit * np.logaddexp(0, above) / np.logaddexp(0, _SHARPNESS * _LEAD_IN)

    def combine(self, findings: pd.DataFrame, records: int) -> tuple[pd.DataFrame, np.ndarray]:
        """Give points to the findings on so many `records`, counting each cell once.

        Returns:
            The findings by record, the strongest of the highest level first, with two more columns:
            `points`, and `alone`, the points that each would have if no other were on its cell.
            And what they add to each record's score, beyond the checks' own terms.
        """
        rows = findings["row"].to_numpy()
        counted = findings["counted"].to_numpy()
        has_own_term = ~np.isnan(counted)
        by_evidence = findings["weight"].to_numpy() * self.points(findings["evidence"].to_numpy())
        alone = np.where(has_own_term, counted, by_evidence)

        levels = findings["level"].where(alone > _FOR_A_LEVEL * self.unit, Level.UNUSUAL.value)
        ranks = level_ranks(levels)

        # Within a level, a check that names the kind of fault comes before MICAD, which can only
        # say that the value is unlikely.
        names_the_fault = ~has_own_term & (alone > self.unit)
        points = _once_per_cell(
            _cell_codes(findings), alone, precedence=2 * ranks - names_the_fault
        )

        added = np.bincount(rows, points - np.nan_to_num(counted), records)
        findings = findings.assign(points=points, alone=alone, level=levels)
        return findings.take(np.lexsort((-alone, -points, ranks, points == 0, rows))), added


def _cell_codes(findings: pd.DataFrame) -> np.ndarray:
    """Return a code for each finding's cell. One check's findings on a whole record share one."""
    # No column's name begins with a line break, so a check's cannot be taken for one.
    columns = pd.factorize(findings["variable"].fillna("\n" + findings["check"]))[0]
    return pd.factorize(findings["row"].to_numpy() * (columns.max(initial=0) + 1) + columns)[0]


def _once_per_cell(cells: np.ndarray, points: np.ndarray, precedence: np.ndarray) -> np.ndarray:
    """Return each cell's highest points on one of its findings, and 0 on the others.

    That finding is the strongest of those with the lowest number for their `precedence`.
    """
    highest = np.zeros(cells.max(initial=-1) + 1)
    np.maximum.at(highest, cells, points)
    order = np.lexsort((-points, precedence, cells))
    leaders = order[np.diff(cells[order], prepend=-1) != 0]
    result = np.zeros(len(cells))
    result[leaders] = highest[cells[leaders]]
    return result
