"""Entries whose debits and credits differ, and the line that is likely to be wrong."""

from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import CERTAIN, Level, NotApplicable, Roles, findings
from micad.checks.journal.lines import (
    BALANCED_SHARE,
    FEWEST_ENTRIES,
    JournalCheck,
    entries_balance,
    entry_totals,
    findings_on_entries,
    require_whole_entries,
)
from micad.core.plain import stored
from micad.schemas.columns import ROW
from micad.schemas.journal_facts import ManyUnbalanced, Unbalanced

_DECIMALS = 3  # the most that a currency has

# Log odds that a line is the wrong one. They are judgements, and were not fitted.
_SLIP = 5  # mending it undoes a slip of the hand, or fills a blank
_OTHER_SIDE = -4  # mending it moves it to the other side, and changes its size too
_CLEAR_LEAD = 2  # over the next line, for the reason to name it

_LEAST_SPREAD = 0.1  # of an account's log sizes, so that a fixed amount has a finite density
_DEGREES = 4  # of freedom of the t distribution of those logs, whose tails are heavy


@stored
class Balance(JournalCheck):
    """Finds the entries that do not balance, in a journal whose entries do.

    Attributes:
        accounts: The keys of the reference's accounts.
        centres, spreads: For each, the median of its lines' log sizes, and their mean distance.
    """

    name = "balance"

    accounts: np.ndarray
    centres: np.ndarray
    spreads: np.ndarray

    @classmethod
    def needed_roles(cls) -> list[str]:
        """Return the entry and the money. Accounts only help to tell which line is wrong."""
        return ["document", "money"]

    @classmethod
    def fit_lines(cls, roles: Roles, lines: pd.DataFrame, are_whole: bool) -> Self:
        """Learn each account's usual size of line."""
        require_whole_entries(are_whole)
        if not entries_balance(lines, roles):
            raise NotApplicable(
                f"it needs {FEWEST_ENTRIES} entries to learn from, "
                f"of which {BALANCED_SHARE:.0%} balance"
            )
        lines = lines[lines["value"].abs() > 0]
        logs, accounts = np.log(lines["value"].abs()), lines["account_key"]
        centres = logs.groupby(accounts).median()
        distances = (logs - accounts.map(centres)).abs().groupby(accounts)
        # One line at a distance of 1 is added, so that an account of few lines is vague.
        spreads = ((distances.sum() + 1) / distances.size()).clip(lower=_LEAST_SPREAD)
        return cls(roles, centres.index.to_numpy(), centres.to_numpy(), spreads.to_numpy())

    def judge(self, lines: pd.DataFrame) -> pd.DataFrame:
        """Return findings on all lines of each such entry, led by the likeliest to be wrong."""
        assert self.roles.money
        totals = entry_totals(lines, bool(self.roles.money.converted))
        broken = totals[~totals["balances"]]
        if broken.empty:
            return findings()
        lines = lines.join(broken, on="entry_key", how="inner")
        lines = lines.assign(amount=lines["amount"].mask(lines["is_mixed"], lines["value"]))
        lines = lines.assign(mended=(lines["amount"].fillna(0) - lines["gap"]).round(_DECIMALS))
        leaders = _likeliest_lines(lines.assign(odds=self._odds_of_blame(lines)))

        sizes = lines[["amount", "value"]].abs().groupby(lines["entry_key"]).sum()
        rates = leaders["entry_key"].map(sizes["value"] / sizes["amount"])
        leaders = leaders.assign(evidence=CERTAIN, at_stake=(leaders["gap"] * rates).abs().round(2))
        facts = [_facts_of(leader) for leader in leaders.to_dict("records")]
        if len(broken) >= max(FEWEST_ENTRIES, (1 - BALANCED_SHARE) * len(totals)):
            # One line stands for each entry, so that half of a batch is not flagged.
            leaders = leaders.assign(cause=ManyUnbalanced())
            lines = leaders
        return findings_on_entries(
            self.name, lines, leaders, facts, self.amount_columns(lines), Level.WRONG
        )

    def _odds_of_blame(self, lines: pd.DataFrame) -> np.ndarray:
        """Return the log odds, up to a constant, that each line should have its `mended` amount."""
        amounts, mended = lines["amount"].to_numpy(), lines["mended"].to_numpy()
        is_slip = np.array([_is_slip(*pair) for pair in zip(amounts, mended, strict=True)], bool)
        is_repeated = lines.duplicated(["entry_key", "account_key", "amount"]).to_numpy()
        is_slip |= is_repeated & (mended == 0)
        odds = np.select([is_slip, amounts * mended < 0], [_SLIP, _OTHER_SIDE], 0.0)

        rates = (lines["value"] / lines["amount"]).to_numpy()
        as_mended = self._log_density(lines["account_key"], mended * rates)
        as_written = self._log_density(lines["account_key"], amounts * rates)
        return odds + np.nan_to_num(as_mended - as_written)

    def _log_density(self, accounts: pd.Series, values: np.ndarray) -> np.ndarray:
        """Return how usual each size is for its account, up to a constant; NaN where unknown."""
        places = pd.Index(self.accounts).get_indexer(accounts)
        centres = np.append(self.centres, np.nan)[places]
        spreads = np.append(self.spreads, np.nan)[places]
        deviations = (np.log(np.where(values == 0, np.nan, np.abs(values))) - centres) / spreads
        return -(_DEGREES + 1) / 2 * np.log1p(deviations**2 / _DEGREES)


def _likeliest_lines(lines: pd.DataFrame) -> pd.DataFrame:
    """Return each entry's line of best `odds`, with the count of `lines` and `stands_out`."""
    ranked = lines.sort_values(["odds", ROW], ascending=[False, True])
    by_entry = ranked.groupby("entry_key")["odds"]
    stands_out = ranked["odds"] - by_entry.shift(-1) >= _CLEAR_LEAD
    ranked = ranked.assign(lines=by_entry.transform("size"), stands_out=stands_out)
    return ranked.drop_duplicates("entry_key")


def _facts_of(line: dict) -> Unbalanced:
    """Return the facts of an entry, from its row of `_likeliest_lines`."""
    sides = round(line["debits"], _DECIMALS), round(line["credits"], _DECIMALS)
    if not (line["stands_out"] and line["account_key"]):
        return Unbalanced(line["entry"], line["lines"], *sides)
    amount = float(np.nan_to_num(line["amount"]))
    return Unbalanced(line["entry"], line["lines"], *sides, line["account"], amount, line["mended"])


def _is_slip(amount: float, mended: float) -> bool:
    """Return True for a blank, the wrong side, a moved point, or exchanged or mistyped digits."""
    if np.isnan(amount) or amount == -mended:
        return True
    if amount * mended <= 0:
        return False
    written, meant = (f"{abs(number):.2f}".replace(".", "") for number in (amount, mended))
    if written.strip("0") == meant.strip("0"):
        return True
    if len(written) != len(meant):
        return False
    differing = sum(one != other for one, other in zip(written, meant, strict=True))
    return differing == 1 or (differing == 2 and sorted(written) == sorted(meant))
