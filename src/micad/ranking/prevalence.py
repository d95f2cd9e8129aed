"""How common each kind of finding is in its batch, and what follows from that.

A kind is a check, a variable, a pattern, and the level that the check claims. What fires on many
records is a fact about the table, or a change in it, and says little against any one record. So
each level has an allowance, and only the strongest findings of a kind that exceeds it keep their
level. Those that exceed the last allowance flag no record, and are one case together.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from micad.ranking.combine import Ranker
from micad.ranking.documents import DOCUMENT_KEY
from micad.schemas.findings import (
    CLOSE_NUMBER,
    FAR_OFF,
    NONE_LIKELY,
    PER_KEY,
    SAME_NUMBER,
    Level,
    Subject,
    main_variables,
)

# The columns of worded findings that `Prevalence.measure` reads.
COLUMNS = ["row", "check", "variable", "about", "pattern", "level", "held"]
COLUMNS += ["subject", "value", "evidence", "points", "cause", DOCUMENT_KEY]
_KIND = ["check", "variable", "pattern", "level"]
_BY_DEFINITION = ["rule", "balance", "duplicate"]  # checks whose `wrong` rests on nothing learnt

_FEW = 10  # findings of one kind, which are never too many, however small the batch
_EXAMPLES = 3  # that keep their level in any kind, so that a frequent fault makes the headline
_DEVIATIONS = 3  # by which a Poisson count may exceed its mean, about once in a thousand batches
# The share of a batch in which a kind may be `wrong`, and `likely`. A contradiction can be as
# common as mistakes are. What lacks only an explanation is a habit far sooner. Both were chosen on
# the tuning tables.
_WRONG_SHARE, _LIKELY_SHARE = 0.03, 0.0001
_PERVASIVE_SHARE = 0.1  # beyond which nobody would review records one by one, whatever the level
_FEWEST_PERVASIVE = 100  # findings; the feed check leaves so small a batch to its records


@dataclass(frozen=True)
class Prevalence:
    """What the findings of each common kind need, to keep a level and to flag their records.

    Attributes:
        cuts: A row for each kind. `wrong`, `likely` and `flag` are the evidence that a finding
            must exceed for that, which is -infinity where all of the kind may.
    """

    cuts: pd.DataFrame

    @classmethod
    def measure(
        cls, findings: pd.DataFrame, records: int, ranker: Ranker, false_alarm_rate: float
    ) -> "Prevalence":
        """Count the worded `findings` on a whole batch of so many `records`."""
        strengths = _strengths_by_kind(findings[findings["pattern"] != NONE_LIKELY], ranker)
        pervasive = max(_PERVASIVE_SHARE * records, _FEWEST_PERVASIVE)
        limited = [
            kind
            for kind, evidence in strengths.items()
            if _comes_with_time(*kind[-2:]) or len(evidence) > pervasive
        ]
        counts = np.array([len(strengths[kind]) for kind in limited])
        may_flag = _allowance_to_flag(counts, false_alarm_rate * records)
        rows = [
            (
                *kind,
                _cut(evidence, _FEW + _WRONG_SHARE * records, _EXAMPLES),
                _cut(evidence, _FEW + _likely_share(pattern=kind[2]) * records, _EXAMPLES),
                _cut(evidence, may_flag) if kind in limited else -np.inf,
            )
            for kind, evidence in strengths.items()
        ]
        return cls(pd.DataFrame(rows, columns=[*_KIND, "wrong", "likely", "flag"], dtype=object))

    def applied(self, findings: pd.DataFrame) -> pd.DataFrame:
        """Return worded findings with the levels that they keep, and without points if too common.

        Those have True under the further column `is_common`.
        """
        kinds = _kinds(findings)
        cuts = kinds.merge(self.cuts, on=_KIND, how="left").set_axis(findings.index)
        evidence = findings["evidence"].mask(_is_certain(findings), np.inf)
        falls_short = {
            name: (evidence <= cuts[name].astype(float)) for name in ("wrong", "likely", "flag")
        }
        # A value that is one of many unlikely ones is as common as they are together.
        falls_short["flag"] |= findings["pattern"] == NONE_LIKELY
        is_common = falls_short["flag"] & findings["held"].isna() & (findings["points"] > 0)
        level = findings["level"]
        level = level.mask((level == Level.WRONG) & falls_short["wrong"], Level.LIKELY.value)
        level = level.mask((level == Level.LIKELY) & falls_short["likely"], Level.UNUSUAL.value)

        return findings.assign(
            level=level.mask(is_common, Level.UNUSUAL.value),
            points=findings["points"].mask(is_common, 0.0),
            is_common=is_common,
        )


def _kinds(findings: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that tell each finding's kind, as text without blanks."""
    return findings.assign(variable=main_variables(findings))[_KIND].astype(object).fillna("")


def _likely_share(pattern: str) -> float:
    """Return the share of a batch in which a kind may be `likely`.

    Two invoice numbers that match are weighed against their party's habits already, and what a
    master says of a party is no habit.
    """
    is_weighed = pattern in (SAME_NUMBER, CLOSE_NUMBER) or pattern.startswith(PER_KEY)
    return _WRONG_SHARE if is_weighed else _LIKELY_SHARE


def _comes_with_time(pattern: str, level: str) -> bool:
    """Return True for a kind that an ordinary change can cause, as a new code or pay day does.

    Time neither makes a table contradict itself, nor moves a number severalfold.
    """
    return level == Level.UNUSUAL and pattern != FAR_OFF


def _is_certain(findings: pd.DataFrame) -> pd.Series:
    """Return True for each fault by definition, such as a broken rule, however many there are."""
    return (findings["level"] == Level.WRONG) & findings["check"].isin(_BY_DEFINITION)


def _strengths_by_kind(findings: pd.DataFrame, ranker: Ranker) -> dict[tuple, np.ndarray]:
    """Return, by kind, the evidence of the findings that flag a record, the strongest first.

    A finding on all the lines of a document counts once. So do the copies of one record whose
    number is far off, and the records of one key that a related table speaks against.
    """
    shown = findings[findings["held"].isna() & (findings["points"] > 0) & ~_is_certain(findings)]
    is_strongest = shown["points"] == shown.groupby("row")["points"].transform("max")
    flagging = shown[is_strongest | (shown["points"] > ranker.threshold)]
    flagging = flagging.sort_values("evidence", ascending=False, kind="stable")
    strengths = {}
    for kind, places in _kinds(flagging).groupby(_KIND).indices.items():
        alike = flagging.take(places)
        if alike["subject"].iloc[0] == Subject.DOCUMENT:
            alike = _once_for_each(alike, DOCUMENT_KEY)
        if kind[2].startswith(PER_KEY):
            alike = _once_for_each(alike, "cause")
        if kind[2] == FAR_OFF:
            alike = _once_for_each(alike, "value", "evidence")
        strengths[kind] = alike["evidence"].to_numpy()
    return strengths


def _once_for_each(findings: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Return the first of the findings that agree in these columns, and all that have a blank."""
    keys = findings[list(columns)]
    return findings[~keys.duplicated() | keys.isna().any(axis=1)]


def _kept(counts: np.ndarray, allowance: float) -> np.ndarray:
    """Return how many findings of a kind keep their level, given how many there are.

    kept = allowance x (allowance / count)² beyond the allowance, so the commoner, the fewer.
    """
    return np.minimum(counts, np.floor(allowance**3 / np.maximum(counts, 1) ** 2))


def _cut(evidence: np.ndarray, allowance: float, fewest: int = 0) -> float:
    """Return the strongest of the sorted `evidence` that is not kept; -infinity if all is kept."""
    kept = max(int(_kept(np.array(len(evidence)), allowance)), fewest)
    return float(evidence[kept]) if kept < len(evidence) else -np.inf


def _allowance_to_flag(counts: np.ndarray, expected: float) -> float:
    """Return the largest allowance with which kinds of these `counts` keep the false-alarm rate.

    It is never under a quarter of all that the rate allows, so that many rare kinds of fault in one
    batch do not hide each other.

    Args:
        expected: The number of false alarms at that rate.
    """
    budget = max(expected + _DEVIATIONS * np.sqrt(expected), _FEW)
    for allowance in np.linspace(budget, max(budget / 4, _FEW), 100):
        if _kept(counts, allowance).sum() <= budget:
            break
    return float(allowance)
