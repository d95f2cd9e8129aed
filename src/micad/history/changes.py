"""What changed between two versions of a record, and which changes are worth a look."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Level, findings, joined
from micad.core.as_written import written
from micad.data.money import Money
from micad.data.roles import Roles
from micad.reading.vocabulary import is_named
from micad.schemas.columns import ROW
from micad.schemas.facts import ChangedAfterwards
from micad.schemas.stages import EarlierCase
from micad.schemas.versions import CHANGES, empty, row_of
from micad.wording import display

CHECK = "changed"
# The change is a fact, and no estimate. How common it is in its batch then decides on its level.
_EVIDENCE = 2 * STRONG
_PAID = ("payment", "invoice line", "journal line", "payroll")  # what is final once it is entered


def cell_changes(
    old: pd.DataFrame,
    new: pd.DataFrame,
    differences: pd.DataFrame,
    money: Money | None,
    former_runs: Sequence[str],
) -> pd.DataFrame:
    """Return the CHANGES between records side by side, by row. The ROW of `old` may be a place."""
    of_records = pd.DataFrame(
        {
            "row": new[ROW],
            "money": (money.of(new).base - money.of(old).base).round(2) if money else np.nan,
            "worth": money.of(new).base if money else np.nan,
            "former_run": pd.array(former_runs, dtype="str"),
            "former_row": row_of(old[ROW]),
        }
    )
    tables = [
        of_records[differs].assign(
            variable=name,
            before=_shown(old, str(name), differs.to_numpy(), money),
            after=_shown(new, str(name), differs.to_numpy(), money),
        )
        for name, differs in differences.items()
        if differs.any()
    ]
    if not tables:
        return empty(CHANGES)
    table = pd.concat(tables).sort_values("row", kind="stable", ignore_index=True)
    return CHANGES.validate(table[list(CHANGES.columns)])


def _shown(records: pd.DataFrame, name: str, chosen: np.ndarray, money: Money | None) -> pd.Series:
    """Return the `chosen` cells of a column as they were written, or as sums of money."""
    texts = written(records, name, chosen)
    if money is None or name not in (money.amount, money.debit, money.credit, money.unit_price):
        return texts
    amounts = records[name][chosen].map(display.money, na_action="ignore")
    return amounts.astype("str").fillna(texts)


def findings_on_changes(
    changes: pd.DataFrame, earlier_cases: Sequence[EarlierCase], roles: Roles
) -> pd.DataFrame:
    """Return a finding on each amount or bank account that was filled in, and is now another.

    There is none where a case had asked for that change. Their `row` is a value of ROW.
    """
    amounts = roles.money.amount_columns if roles.money else []
    dismissed = {case.row for case in earlier_cases if case.verdict == "normal"}
    asked_for = [case for case in earlier_cases if case.verdict != "normal"]
    changes = changes.dropna(subset="before")

    of_money = changes[changes["variable"].isin(amounts) & (changes["money"] != 0)]
    of_money = of_money[~of_money["money"].abs().lt(roles.materiality)].drop_duplicates("row")
    about_money = [case.row for case in asked_for if case.is_about(amounts) or case.stake]
    tables = [_findings(of_money[~of_money["row"].isin(about_money)], dismissed, roles, "money")]
    for name, of_column in changes.groupby("variable"):
        if is_named(str(name), "bank_account"):
            about_it = [case.row for case in asked_for if case.is_about([str(name)])]
            of_column = of_column[~of_column["row"].isin(about_it)]
            tables.append(_findings(of_column, dismissed, roles, "worth"))
    return joined(tables)


def _findings(changes: pd.DataFrame, dismissed: set[int], roles: Roles, stake: str) -> pd.DataFrame:
    """Return a finding for each of these CHANGES, whose column `stake` has the money at stake."""
    was_dismissed = changes["row"].isin(dismissed)
    cells = changes[["variable", "before", "after"]].to_numpy(object, na_value=None)
    facts = [
        ChangedAfterwards(variable, before, after, is_dismissed)
        for (variable, before, after), is_dismissed in zip(cells, was_dismissed, strict=True)
    ]
    was_final = was_dismissed | (roles.record in _PAID)
    return findings(
        CHECK,
        changes["row"].to_numpy(),
        _EVIDENCE,
        level=np.where(was_final, Level.LIKELY.value, Level.UNUSUAL.value).tolist(),
        variable=changes["variable"].tolist(),
        facts=facts,
        at_stake=changes[stake].to_numpy(),
    )
