"""From findings with points to flags and scores, and the findings that are worth showing."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from micad.ranking.combine import Ranker

# The share of the threshold from which a finding on a flagged record is listed. A weaker one
# would distract from what flagged the record.
_WORTH_LISTING = 0.3
_TIE_BREAK = 1e-6  # keeps records in order where their chance of a fault is 1 to the last digit


@dataclass
class Flagging:
    """The outcome for each record, once the findings that were held back no longer count.

    Attributes:
        scores: Before money is weighed. That of an unflagged record is at most the threshold.
        flagged: True for each record to check.
        findings: Those that were not held back, with their points anew, the strongest first.
    """

    scores: np.ndarray
    flagged: np.ndarray
    findings: pd.DataFrame


def worth_showing(findings: pd.DataFrame, wanted: np.ndarray, ranker: Ranker) -> pd.DataFrame:
    """Return the strongest and the weighty findings on each `wanted` record.

    Those that run through a column flag no record, and are all returned too.
    """
    is_weighty = findings["points"] >= _WORTH_LISTING * ranker.unit
    flags_alone = findings["alone"] > ranker.unit
    is_strongest = ~findings["row"].duplicated()
    is_listed = wanted[findings["row"]] & (is_weighty | flags_alone | is_strongest)
    findings = findings[is_listed | (findings["weight"] == 0)]
    # A check that saw a value both alone and across records says it once.
    cells = findings.groupby(["row", "check", "variable"])["source"]
    return findings[findings["variable"].isna() | (findings["source"] == cells.transform("first"))]


def flag_records(
    ranker: Ranker, shown: pd.DataFrame, terms: np.ndarray, added: np.ndarray
) -> Flagging:
    """Score and flag each record without the findings that are held back.

    Args:
        shown: The findings that are worth showing. `held` is not null for those held back.
        terms: For each record, the sum of the checks' own terms of the score.
        added: For each record, what all its findings added to that sum.
    """
    count = len(terms)
    is_held = shown["held"].notna()
    held = shown[is_held]
    # A cell's points may pass from a held finding to another, so all that are shown count anew.
    _, added_by_shown = ranker.combine(shown, count)
    held_terms = np.bincount(held["row"], held["counted"].fillna(0), count)
    remaining, added_by_remaining = ranker.combine(shown[~is_held], count)
    scores = terms + (added - (added_by_shown + held_terms)) + added_by_remaining

    has_finding = np.isin(np.arange(count), remaining["row"][remaining["points"] > 0])
    flagged = (scores > ranker.threshold) & has_finding
    scores = np.where(flagged, scores, np.minimum(scores, ranker.threshold))
    return Flagging(scores, flagged, remaining)


def by_expected_loss(
    scores: np.ndarray, findings: pd.DataFrame, ranker: Ranker, materiality: float
) -> np.ndarray:
    """Return scores that order flagged records by the money that they are expected to lose.

    score = threshold + unit x log(1 + loss / materiality), and loss = P(fault) x money at stake.
    P is a half at the threshold. A finding that bears on no money counts as just material.
    """
    least_stake = materiality or 1.0
    stakes = np.full(len(scores), least_stake)
    np.fmax.at(stakes, findings["row"].to_numpy(), findings["at_stake"].abs().to_numpy())
    excess = np.maximum(scores - ranker.threshold, 0) / ranker.unit
    relative_loss = expit(excess) * stakes / least_stake
    return ranker.threshold + ranker.unit * np.log1p(relative_loss) + _TIE_BREAK * excess
