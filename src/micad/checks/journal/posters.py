"""Entries by someone who seldom posts to one of their accounts."""

from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Roles
from micad.checks.journal.lines import (
    FEWEST_IN_GROUP,
    JournalCheck,
    findings_on_entries,
    strongest_of_each_entry,
)
from micad.checks.journal.pairings import SELDOM, KeyCounts, Pairings, pair_keys
from micad.core.plain import stored
from micad.schemas.journal_facts import OfOnePoster, SeldomPoster

_PSEUDOCOUNT = 0.5  # Jeffreys' prior


@stored
class Posters(JournalCheck):
    """Finds a stranger's entry on an account that is nearly always posted by the same people.

    Attributes:
        pairings: The reference's pairs of a user and an account.
        entries: The number of entries on each account.
        by_strangers: How many of those were made by someone who seldom posts there.
        by_user: The number of each user's pairings.
    """

    name = "user"

    pairings: Pairings
    entries: KeyCounts
    by_strangers: KeyCounts
    by_user: KeyCounts

    @classmethod
    def needed_roles(cls) -> list[str]:
        """Return the entry, the account and the user."""
        return ["document", "account", "user"]

    @classmethod
    def fit_lines(cls, roles: Roles, lines: pd.DataFrame, are_whole: bool) -> Self:
        """Count each user's entries on each account."""
        pairs = _user_pairs(lines)
        pairings = Pairings.fit(pairs)
        is_seldom = pairings.entries.at(pairs["pair_key"]) <= SELDOM
        return cls(
            roles,
            pairings,
            entries=KeyCounts.of(
                pairs.drop_duplicates(["entry_key", "account_key"])["account_key"]
            ),
            by_strangers=KeyCounts.of(pairs["account_key"][is_seldom]),
            by_user=KeyCounts.of(pairs["user_key"]),
        )

    def judge(self, lines: pd.DataFrame) -> pd.DataFrame:
        """Return findings on that user's lines of each such entry.

        evidence = -log P(an entry on the account is a stranger's), by Good and Turing.
        """
        pairs = _user_pairs(lines)
        is_busy = pairs.groupby("user_key")["entry_key"].transform("nunique") >= FEWEST_IN_GROUP
        is_new_colleague = is_busy & (self.by_user.at(pairs["user_key"]) == 0)
        pairs = self.pairings.seldom_among(pairs[~is_new_colleague])
        entries = self.entries.at(pairs["account_key"])
        # The user's own entries are left out, so that two do not excuse each other.
        by_strangers = self.by_strangers.at(pairs["account_key"]) - pairs["count"]
        evidence = np.log((entries + 1) / (by_strangers + _PSEUDOCOUNT))
        pairs = pairs.assign(entries=entries, evidence=evidence)
        leaders = strongest_of_each_entry(pairs[pairs["evidence"] > STRONG])

        by_user = leaders.groupby("user_key")["user"]
        is_grouped = by_user.transform("size") >= FEWEST_IN_GROUP
        causes = by_user.transform("min")[is_grouped].astype(object).map(OfOnePoster)
        leaders = leaders.assign(cause=causes.reindex(leaders.index))
        facts = [
            SeldomPoster(
                pair["entry"], pair["user"], pair["account"], pair["entries"], pair["others"]
            )
            for pair in leaders.to_dict("records")
        ]
        concerned = lines.merge(leaders[["entry_key", "user_key"]])
        return findings_on_entries(self.name, concerned, leaders, facts, variable=self.roles.user)


def _user_pairs(lines: pd.DataFrame) -> pd.DataFrame:
    """Return an entry's first line for each user and account, with their `pair_key`."""
    lines = lines[(lines["user_key"] != 0) & (lines["account_key"] != 0)]
    pairs = lines.assign(pair_key=pair_keys(lines["user_key"], lines["account_key"]))
    return pairs.drop_duplicates(["entry_key", "pair_key"])
