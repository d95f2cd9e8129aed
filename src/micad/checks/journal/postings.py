"""Amounts that are far larger than is usual between their accounts."""

from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Level, NotApplicable, Roles
from micad.checks.journal.lines import JournalCheck, findings_on_entries, strongest_of_each_entry
from micad.checks.journal.pairings import pair_keys
from micad.checks.tails import LEAST_RATIO, describe_tails, tail_evidence
from micad.core.plain import stored
from micad.schemas.columns import ROW
from micad.schemas.journal_facts import UnusualPosting

_FEWEST_PEERS = 8  # chosen on the tuning tables and on synthetic journals


@stored
class Postings(JournalCheck):
    """Finds the lines that lie far above their peers, beyond a gap.

    A line's peers are on the same side of the same account, against the same counter account. Where
    those are few, they are against any.

    Attributes:
        keys: The hash of each group of peers.
        groups: By name, an array with a value for each group. See `describe_tails`.
    """

    name = "posting"

    keys: np.ndarray
    groups: dict[str, np.ndarray]

    @classmethod
    def needed_roles(cls) -> list[str]:
        """Return the entry, the account and the money."""
        return ["document", "account", "money"]

    @classmethod
    def fit_lines(cls, roles: Roles, lines: pd.DataFrame, are_whole: bool) -> Self:
        """Learn the ordinary sizes of each group of peers."""
        lines = _with_peer_keys(lines)
        members = [lines.assign(key=lines["side_key"])]
        if are_whole:
            members.append(lines.assign(key=lines["pair_key"])[lines["counter_key"] != 0])
        sizes = pd.concat([table[["key", "size"]] for table in members])
        groups = describe_tails(sizes, _FEWEST_PEERS)
        if groups.empty:
            raise NotApplicable(f"it needs an account with {_FEWEST_PEERS} lines to learn from")
        arrays = {name: groups[name].to_numpy() for name in groups}
        return cls(roles, groups.index.to_numpy(np.uint64), arrays)

    def judge(self, lines: pd.DataFrame) -> pd.DataFrame:
        """Return findings on an entry's most unusual line, its counterpart and its large lines."""
        lines = _with_peer_keys(lines)
        groups = pd.DataFrame(self.groups, pd.Index(self.keys))
        is_paired = lines["pair_key"].isin(groups.index)
        keys = np.where(is_paired, lines["pair_key"], lines["side_key"])
        judged = lines.assign(key=keys, is_paired=is_paired).join(groups, on="key", how="inner")
        suspects = judged[judged["size"] > LEAST_RATIO * judged["ceiling"]]
        suspects = suspects.assign(
            evidence=tail_evidence(suspects),
            at_stake=(suspects["size"] - suspects["median"]).round(2),
        )
        leaders = strongest_of_each_entry(suspects[suspects["evidence"] > STRONG])
        facts = [
            UnusualPosting(
                line["entry"],
                round(line["value"], 2),
                line["account"],
                line["counter"] if line["is_paired"] else None,
                line["peers"],
                round(line["median"], 2),
                round(line["ceiling"], 2),
                line["above"],
            )
            for line in leaders.to_dict("records")
        ]
        rows = [
            *judged[ROW][judged["size"] > LEAST_RATIO * judged["median"]],
            *leaders["counter_row"],
        ]
        concerned = lines[lines[ROW].isin(rows)]
        return findings_on_entries(
            self.name, concerned, leaders, facts, self.amount_columns(concerned), Level.LIKELY
        )


def _with_peer_keys(lines: pd.DataFrame) -> pd.DataFrame:
    """Return the lines that have an account and an amount, with these further columns.

    size:  The value without its sign.
    counter, counter_key, counter_row:  The account, its key and the row of the largest line on the
        other side of the entry. The key is 0 if there is none.
    side_key:  A hash of the account and the side.
    pair_key:  A hash of those and the counter account.
    """
    lines = lines[(lines["account_key"] != 0) & (lines["value"].abs() > 0)]
    lines = lines.assign(size=lines["value"].abs(), is_debit=lines["value"] > 0)
    # A number may come again in another year or book, so the lines must share their date too.
    entries = pair_keys(lines["entry_key"], lines["dated"].to_numpy().view(np.uint64))
    sides = pair_keys(entries, lines["is_debit"])
    largest_first = np.lexsort((lines["account_key"], -lines["size"]))
    largest = largest_first[~pd.Index(sides[largest_first]).duplicated()]
    places = pd.Index(sides[largest]).get_indexer(pair_keys(entries, ~lines["is_debit"]))
    has_counter = places >= 0
    counters = lines.take(largest[places])
    counter_keys = np.where(has_counter, counters["account_key"], np.uint64(0))
    side_keys = pair_keys(lines["account_key"], lines["is_debit"])
    return lines.assign(
        counter=counters["account"].array,
        counter_key=counter_keys,
        counter_row=np.where(has_counter, counters[ROW], -1),
        side_key=side_keys,
        pair_key=pair_keys(side_keys, counter_keys),
    )
