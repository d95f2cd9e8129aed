"""A journal's lines as its checks see them, and what those checks have in common."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import (
    Batch,
    CheckAcross,
    Level,
    NotApplicable,
    Outcome,
    Reference,
    Roles,
    Shuffle,
    Subject,
    findings,
    written,
)
from micad.core.encoding import cell_hashes
from micad.core.plain import stored
from micad.schemas.columns import ROW
from micad.schemas.facts import Facts
from micad.schemas.journal_facts import OfOneEntry
from micad.schemas.recipe import Recipe

FEWEST_ENTRIES = 20  # from which a share of them says anything
BALANCED_SHARE = 0.9  # of a journal's entries, which leaves room for its faults
FEWEST_IN_GROUP = 5  # entries with one cause, for one case; fewer are as quickly decided singly

_HALF_A_CENT = 0.005
_FLOAT_ERROR = 1e-14  # of an entry's turnover
_LEAD = 0.1  # the evidence by which an entry's leading line comes before its others

# What a check lacks without each role, in words that follow "it needs".
_NEEDS = {
    "document": "the column of entry numbers (`document` in the settings)",
    "account": "the column of accounts (`account` in the settings)",
    "money": "the money (`amount`, or `debit` and `credit`, in the settings)",
    "date": "the date that an entry bears (`date` in the settings)",
    "entered": "a second date, on which each entry was made",
    "user": "who made each entry (`user` in the settings)",
}


def lines_of(records: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """Return the records that have an entry number, in these columns. A lacking role is blank.

    ROW
    entry, account, user:  As written.
    entry_key, account_key, user_key:  Their hashes, which are 0 for a blank.
    amount:  Positive for a debit, in the line's own currency.
    currency
    value:  The same as `Amounts.comparable`, by which lines are compared and ranked.
    dated, entered:  The days.
    """
    table = pd.DataFrame({ROW: records[ROW]})
    for name, column in (
        ("entry", roles.document),
        ("account", roles.account),
        ("user", roles.user),
    ):
        if column in records:
            table[name] = written(records, str(column))
            # An entry's number may be text in a column that was typed as numbers.
            table[f"{name}_key"] = cell_hashes(table[name] if name == "entry" else records[column])
        else:
            table[name] = pd.Series(None, table.index, dtype="str")
            table[f"{name}_key"] = np.uint64(0)
    if roles.money:
        amounts = roles.money.of(records)
        table["amount"] = amounts.signed * roles.money.direction
        table["currency"] = pd.array(amounts.currency, dtype="str")
        table["value"] = amounts.comparable * roles.money.direction
    else:
        table = table.assign(amount=np.nan, currency="", value=np.nan)
    for name, column in (("dated", roles.date), ("entered", roles.entered)):
        days = records[column] if column in records else pd.Series(pd.NaT, table.index)
        table[name] = days.to_numpy("datetime64[D]").astype("datetime64[s]")
    return table[table["entry_key"] != 0].reset_index(drop=True)


def entry_totals(lines: pd.DataFrame, is_converted: bool) -> pd.DataFrame:
    """Return each testable entry's `debits`, `credits`, `gap` and `balances`, by its key.

    An entry in several currencies `is_mixed`. It is tested in the base currency if the table
    `is_converted` by a column of its own, and otherwise not at all.
    """
    codes = pd.Series(pd.factorize(lines["currency"])[0], lines.index).groupby(lines["entry_key"])
    is_mixed = codes.transform("min") != codes.transform("max")
    amounts = lines["amount"].mask(is_mixed, lines["value"])
    sides = pd.DataFrame(
        {"debits": amounts.clip(lower=0), "credits": -amounts.clip(upper=0), "mixed": is_mixed}
    )
    totals = sides.groupby(lines["entry_key"]).sum()
    totals["is_mixed"] = totals["mixed"] > 0
    totals["gap"] = totals["debits"] - totals["credits"]
    # Each converted line was rounded by itself.
    rounding = _HALF_A_CENT * (1 + totals["mixed"]) + _FLOAT_ERROR * totals["debits"]
    totals["balances"] = totals["gap"].abs() <= rounding
    is_testable = (totals["debits"] + totals["credits"] > 0) & (is_converted | ~totals["is_mixed"])
    return totals[is_testable]


def entries_balance(lines: pd.DataFrame, roles: Roles) -> bool:
    """Return True if there are enough entries, and nearly all of them balance."""
    balances = entry_totals(lines, bool(roles.money and roles.money.converted))["balances"]
    return len(balances) >= FEWEST_ENTRIES and bool(balances.mean() >= BALANCED_SHARE)


def findings_on_entries(
    check: str,
    lines: pd.DataFrame,
    leaders: pd.DataFrame,
    facts: Sequence[Facts],
    variable: str | np.ndarray | None,
    level: Level = Level.UNUSUAL,
) -> pd.DataFrame:
    """Return a finding on each line that is concerned. Those of one entry are one case.

    Args:
        check: The name under which the findings are shown.
        lines: The lines that are concerned, if their entry has a leader.
        leaders: For each entry, the line that leads its case, with the `evidence`. It may have the
            money `at_stake`, and a wider `cause` than the entry.
        facts: Those of each leader, which all of its entry's lines share.
        variable: The column that is at fault, in all `lines` or in each.
    """
    places = pd.Index(leaders["entry_key"]).get_indexer(lines["entry_key"])
    rows = lines[ROW].to_numpy()[places >= 0]
    variables = np.broadcast_to(np.asarray(variable, object), len(lines))[places >= 0]
    places = places[places >= 0]
    leaders = leaders.reindex(columns=[ROW, "entry", "evidence", "at_stake", "cause"])
    causes = [
        cause if isinstance(cause, Facts) else OfOneEntry(entry)
        for cause, entry in zip(leaders["cause"], leaders["entry"], strict=True)
    ]
    is_leader = leaders[ROW].to_numpy()[places] == rows
    return findings(
        check,
        rows,
        leaders["evidence"].to_numpy()[places] + np.where(is_leader, _LEAD, 0),
        subject=Subject.DOCUMENT.value,
        level=level,
        facts=[facts[place] for place in places],
        cause_facts=[causes[place] for place in places],
        at_stake=np.where(is_leader, leaders["at_stake"].to_numpy()[places], np.nan),
        variable=variables,
    )


def strongest_of_each_entry(suspects: pd.DataFrame) -> pd.DataFrame:
    """Return each entry's suspect line with the most `evidence`; on a tie, the first."""
    in_order = suspects.sort_values(["evidence", ROW], ascending=[False, True], kind="stable")
    return in_order.drop_duplicates("entry_key")


@stored
class JournalCheck(CheckAcross):
    """A check that sees all the lines of an entry together.

    Attributes:
        roles: What the columns mean.
    """

    roles: Roles

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        """Return the fitted check, or None unless the table is a journal.

        Raises:
            NotApplicable: If the journal lacks what the check needs.
        """
        roles = reference.roles
        is_declared = roles.record == "journal line"
        if not (is_declared or (roles.document and roles.account and roles.money)):
            return None
        lines, are_whole = _reference_lines(reference.recipe, roles)
        if not (is_declared or (are_whole and entries_balance(lines, roles))):
            return None
        lacking = [_NEEDS[role] for role in cls.needed_roles() if not getattr(roles, role)]
        if lacking:
            raise NotApplicable(f"it needs {' and '.join(lacking)}")
        return cls.fit_lines(roles, lines, are_whole)

    @classmethod
    def needed_roles(cls) -> list[str]:
        """Return the fields of `Roles` without which the check cannot run."""
        raise NotImplementedError

    @classmethod
    def fit_lines(cls, roles: Roles, lines: pd.DataFrame, are_whole: bool) -> Self:
        """Return the check fitted on the reference's `lines`, or raise NotApplicable.

        Args:
            are_whole: False if the lines are a sample, in which entries lack some of theirs.
        """
        raise NotImplementedError

    def judge(self, lines: pd.DataFrame) -> pd.DataFrame:
        """Return the findings on the lines of whole entries."""
        raise NotImplementedError

    def amount_columns(self, lines: pd.DataFrame) -> np.ndarray:
        """Return the name of the column that holds each line's amount."""
        money = self.roles.money
        assert money
        sides = np.array([money.amount or money.debit, money.amount or money.credit], object)
        return sides[(lines["amount"] < 0).to_numpy(int)]

    def collect(self, batch: Batch) -> pd.DataFrame:
        """Return `lines_of` the batch."""
        return lines_of(batch.records, self.roles)

    def compare(self, recipe: Recipe, records: pd.DataFrame, history: pd.DataFrame) -> Outcome:
        """Return the findings on the collected lines."""
        return Outcome(self.judge(records))

    def shuffles(self) -> list[Shuffle]:
        """Split a large batch by entry."""
        return [Shuffle(_entry_keys, self.compare)]


def require_whole_entries(are_whole: bool) -> None:
    """Raise NotApplicable unless the reference has all the lines of its entries."""
    if not are_whole:
        raise NotApplicable("it needs whole entries, and the model kept a sample of their lines")


def _reference_lines(recipe: Recipe, roles: Roles) -> tuple[pd.DataFrame, bool]:
    """Return the most lines that a recipe has, and whether they are consecutive and no sample."""
    names = [roles.document, roles.account, roles.date, roles.entered, roles.user]
    if roles.money:
        names += roles.money.columns
    table = recipe.longest_with([name for name in names if name and name in recipe.reference])
    return lines_of(table, roles), table is recipe.population or len(table) == recipe.records


def _entry_keys(lines: pd.DataFrame) -> np.ndarray:
    """Return the hash of each line's entry."""
    return lines["entry_key"].to_numpy(np.uint64)
