"""From findings with points to flags and scores, and the findings that are worth showing."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from micad.ranking.combine import Ranker

# The share of the threshold from which a finding on a flagged record is listed. A weaker one
# would distract from what flagged the record.
_WORTH_LISTING = 0.3


@dataclass
class Flagging:
    """The outcome for each record, once the findings that were held back no longer count.

    Attributes:
        scores: That of an unflagged record is at most the threshold.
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
