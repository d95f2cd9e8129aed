"""What becomes of a record's case when the record comes again: it goes on, or it is mended."""

from collections import defaultdict
from collections.abc import Collection

import pandas as pd

from micad.data.roles import Roles
from micad.schemas.columns import Column
from micad.schemas.stages import EarlierCase

Fault = tuple[str, str | None]  # a finding's check and variable

# These judge a value by the rest of its record alone, so a change in any other can mend it.
_BY_THE_REST = (
    "value",
    "rarity",
    "rule",
    "dependency",
    "order",
    "swap",
    "missing",
    "currency",
    "related",
)


def continue_cases(
    cases: list[EarlierCase],
    findings: pd.DataFrame,
    flagged_rows: set[int],
    columns: list[Column],
    roles: Roles,
) -> tuple[list[EarlierCase], list[EarlierCase]]:
    """Return the earlier cases whose keys the new versions take, and those that are mended.

    The others stay as they are.

    Args:
        findings: Those on the new versions, with the ones that are `held` back.
        columns: As the new versions were judged.
    """
    shown = findings[findings["row"].isin([case.row for case in cases]) & findings["held"].isna()]
    faults, flagging = defaultdict(set), defaultdict(set)
    names = ["row", "check", "variable", "points"]
    for row, check, variable, points in shown[names].to_numpy(object, na_value=None):
        faults[row].add((check, variable))
        if points > 0:
            flagging[row].add((check, variable))

    going_on, mended = [], []
    for case in cases:
        if _is_mended(case, faults[case.row], columns, roles):
            mended.append(case)
        elif case.row in flagged_rows and _keeps_its_key(case, flagging[case.row], roles):
            going_on.append(case)
    return going_on, mended


def _keeps_its_key(case: EarlierCase, faults: Collection[Fault], roles: Roles) -> bool:
    """Return True if a new version that is flagged for these faults stays in the earlier case.

    An undecided case takes whatever is found now. A verdict holds only for the faults that it was
    given on, and a dismissal only while those values and the money stay as they were.
    """
    if case.cause_only:  # its key is that of a cell
        return False
    if case.verdict is None or not case.is_revised:
        return True
    if not set(faults) <= set(case.findings):
        return False
    money = roles.money.columns if roles.money else []
    watched = {variable for _, variable in faults}.union(money)
    return case.verdict == "anomaly" or watched.isdisjoint(case.changed)


def _is_mended(
    case: EarlierCase, faults: Collection[Fault], columns: list[Column], roles: Roles
) -> bool:
    """Return True if the new version lacks the case's faults, through a change that bears on them.

    A finding can also go because the model or the history has moved on, which mends nothing.

    Args:
        faults: Those of the new version, whether or not they flag it.
    """
    variables_at_fault = {variable for _, variable in faults} - {None}
    if case.verdict == "normal" or not case.is_revised:
        return False
    if any(fault in faults or fault[1] in variables_at_fault for fault in case.faults):
        return False
    numbers = {column.name for column in columns if column.kind == "number"}
    money = roles.money.columns if roles.money else []
    role_columns = {roles.entity, roles.date, roles.reference, roles.document, *money}

    def bears_on(check: str, variable: str | None) -> bool:
        if variable in case.changed:
            return True
        if check in _BY_THE_REST:
            is_one_sum = variable in numbers and not numbers.isdisjoint(case.changed)
            return bool(case.changed) and (case.by_same_model or is_one_sum or variable is None)
        if check == "balance":  # which any line of the entry can mend
            return True
        is_about_payment = variable is None or variable in role_columns
        return is_about_payment and not role_columns.isdisjoint(case.changed)

    return any(bears_on(*fault) for fault in case.faults)
