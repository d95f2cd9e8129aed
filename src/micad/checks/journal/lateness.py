"""Entries that were made long after the date that they bear."""

from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, NotApplicable, Roles
from micad.checks.journal.lines import (
    FEWEST_ENTRIES,
    FEWEST_IN_GROUP,
    JournalCheck,
    findings_on_entries,
    strongest_of_each_entry,
)
from micad.core.plain import stored
from micad.schemas.journal_facts import LateEntry, LateForOneDay

_CLOSING_DAYS = 45  # a month, and two weeks to close it. No shorter delay is late
# A delay is late beyond so many times the one that this share of the entries keep. The share leaves
# room for late entries in the reference; the factor was chosen on synthetic journals.
_USUAL_SHARE = 0.97
_TIMES_USUAL = 4
_EVIDENCE_AT_LIMIT = STRONG + 1
_TAIL_POWER = 2  # the share of sound delays is taken to fall with their square


@stored
class Lateness(JournalCheck):
    """Finds the entries whose delay is far beyond the journal's habit.

    Attributes:
        usual_days: The delay that nearly all of the reference's entries keep.
    """

    name = "late"

    usual_days: int

    @classmethod
    def needed_roles(cls) -> list[str]:
        """Return the entry and its two dates."""
        return ["document", "date", "entered"]

    @classmethod
    def fit_lines(cls, roles: Roles, lines: pd.DataFrame, are_whole: bool) -> Self:
        """Learn the usual delay."""
        delays = _delays(lines).groupby(lines["entry_key"]).max().dropna()
        if len(delays) < FEWEST_ENTRIES:
            raise NotApplicable(f"it needs {FEWEST_ENTRIES} entries with both dates to learn from")
        return cls(roles, max(int(delays.quantile(_USUAL_SHARE, "higher")), 0))

    def judge(self, lines: pd.DataFrame) -> pd.DataFrame:
        """Return a finding on each late line. Many late entries of one date are one case."""
        limit = max(_CLOSING_DAYS, _TIMES_USUAL * self.usual_days)
        times_limit = _delays(lines) / limit
        late = lines[times_limit > 1]
        evidence = _EVIDENCE_AT_LIMIT + _TAIL_POWER * np.log(times_limit[late.index])
        sizes = late["value"].abs().groupby(late["entry_key"]).transform("max")
        leaders = strongest_of_each_entry(late.assign(evidence=evidence, at_stake=sizes))

        counts = leaders.groupby("dated")["dated"].transform("size")
        causes = [
            LateForOneDay(day.date()) if count >= FEWEST_IN_GROUP else None
            for day, count in zip(leaders["dated"], counts, strict=True)
        ]
        facts = [
            LateEntry(
                line["entry"],
                line["dated"].date(),
                line["entered"].date(),
                self.usual_days,
                _USUAL_SHARE,
            )
            for line in leaders.to_dict("records")
        ]
        leaders = leaders.assign(cause=causes)
        return findings_on_entries(self.name, late, leaders, facts, variable=self.roles.entered)


def _delays(lines: pd.DataFrame) -> pd.Series:
    """Return the days from each line's date to when it was entered; NaN if either is blank."""
    return (lines["entered"] - lines["dated"]).dt.days
