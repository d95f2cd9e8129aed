"""Entries that post two busy accounts against each other, as no other entry does."""

from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, NotApplicable, Roles
from micad.checks.journal.lines import (
    JournalCheck,
    findings_on_entries,
    require_whole_entries,
    strongest_of_each_entry,
)
from micad.checks.journal.pairings import KeyCounts, Pairings, pair_keys
from micad.core.plain import stored
from micad.schemas.columns import ROW
from micad.schemas.journal_facts import UnusualPair

# Both were chosen on the tuning tables.
_FEWEST_ENTRIES = 500  # of a reference; a shorter one has yet to show many ordinary pairs
_FEWEST_ON_ACCOUNT = 30  # entries of each of the two accounts

_MOST_LINES = 20  # a longer entry, such as the opening balances, pairs accounts by accident
_PSEUDOCOUNT = 0.5  # Jeffreys' prior


@stored
class AccountPairs(JournalCheck):
    """Finds the accounts that are never posted against each other, in either direction.

    Attributes:
        pairings: The reference's pairs of a debited and a credited account.
        entries: The number of entries on each account.
        novelties: For each account, how many entries gave it a counterpart that no other did.
        has_long_entries: True if the reference has entries that are too long to count.
    """

    name = "pair"

    pairings: Pairings
    entries: KeyCounts
    novelties: KeyCounts
    has_long_entries: bool

    @classmethod
    def needed_roles(cls) -> list[str]:
        """Return the entry, the account, and the money, which tells the sides apart."""
        return ["document", "account", "money"]

    @classmethod
    def fit_lines(cls, roles: Roles, lines: pd.DataFrame, are_whole: bool) -> Self:
        """Count the reference's pairs of accounts."""
        require_whole_entries(are_whole)
        pairs = _account_pairs(lines)
        if pairs["entry_key"].nunique() < _FEWEST_ENTRIES:
            raise NotApplicable(f"it needs {_FEWEST_ENTRIES} entries with both sides to learn from")
        pairings = Pairings.fit(pairs)
        once = pairs[pairings.entries.at(pairs["pair_key"]) == 1]
        novel = once.melt("entry_key", ["account_key", "account_key_credit"], value_name="key")
        return cls(
            roles,
            pairings,
            entries=KeyCounts.of(
                lines.drop_duplicates(["entry_key", "account_key"])["account_key"]
            ),
            novelties=KeyCounts.of(novel.drop_duplicates(["entry_key", "key"])["key"]),
            has_long_entries=bool(lines["entry_key"].value_counts().max() > _MOST_LINES),
        )

    def judge(self, lines: pd.DataFrame) -> pd.DataFrame:
        """Return findings on the two lines of each entry's most surprising new pair."""
        pairs = self.pairings.seldom_among(_account_pairs(lines))
        pairs = pairs[pairs["others"] == 0]
        debited, credited = pairs["account_key"], pairs["account_key_credit"]
        surprises = [self._surprise(side, pairs["is_own"]) for side in (debited, credited)]
        pairs = pairs.assign(
            debited_entries=self.entries.at(debited),
            credited_entries=self.entries.at(credited),
            evidence=np.mean(surprises, axis=0),
        )
        is_busy = pairs[["debited_entries", "credited_entries"]].min(axis=1) >= _FEWEST_ON_ACCOUNT
        leaders = strongest_of_each_entry(pairs[is_busy & (pairs["evidence"] > STRONG)])
        facts = [
            UnusualPair(
                pair["entry"],
                pair["account"],
                pair["account_credit"],
                pair["debited_entries"],
                pair["credited_entries"],
                _MOST_LINES if self.has_long_entries else None,
            )
            for pair in leaders.to_dict("records")
        ]
        concerned = lines[lines[ROW].isin([*leaders[ROW], *leaders[ROW + "_credit"]])]
        return findings_on_entries(
            self.name, concerned, leaders, facts, variable=self.roles.account
        )

    def _surprise(self, accounts: pd.Series, is_own: pd.Series) -> np.ndarray:
        """Return -log P(an entry gives the account a new counterpart), by Good and Turing."""
        novelties = self.novelties.at(accounts) - is_own.to_numpy()
        return np.log((self.entries.at(accounts) + 1) / (novelties + _PSEUDOCOUNT))


def _account_pairs(lines: pd.DataFrame) -> pd.DataFrame:
    """Return each entry's pairs of a debit and a credit, whose columns end in `_credit`.

    A pair of accounts comes once for an entry. Its `pair_key` is the same in either direction.
    """
    is_short = lines.groupby("entry_key")[ROW].transform("size") <= _MOST_LINES
    lines = lines[is_short & (lines["account_key"] != 0)]
    # A number may come again in another year or book, so the lines must share their date too.
    shared = ["entry_key", "dated"]
    columns = [*shared, ROW, "account", "account_key"]
    debits = lines.loc[lines["amount"] > 0, [*columns, "entry"]]
    credits = lines.loc[lines["amount"] < 0, columns]
    pairs = debits.merge(credits, on=shared, suffixes=("", "_credit"))
    pairs = pairs[pairs["account_key"] != pairs["account_key_credit"]]
    accounts = np.sort(pairs[["account_key", "account_key_credit"]].to_numpy(np.uint64), axis=1)
    pairs = pairs.assign(pair_key=pair_keys(accounts[:, 0], accounts[:, 1]))
    return pairs.drop_duplicates(["entry_key", "pair_key"])
