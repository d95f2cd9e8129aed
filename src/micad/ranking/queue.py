"""Cases: what a person decides on. One record's findings, or the findings of one cause."""

import numpy as np
import pandas as pd

from micad.schemas.findings import Level, leading_findings, level_ranks

_MEMBER_COLUMNS = ["row", "group", "cause", "level"]


def queue_of(found: pd.DataFrame, scores: pd.Series) -> pd.DataFrame:
    """Return a row for each case, by level, then by the money at stake, then by score.

    A flagged record is in the case of its leading finding. A cause that flags no record is a
    case too, after all others.

    Args:
        found: Worded findings.
        scores: Those of the flagged records, by row.

    Returns:
        The case's leading `row` and its `level` and `score`; its `cause` and `group`, which are
        null for a record on its own; the sum `at_stake`; and all its `rows`.
    """
    findings = found.sort_values(["row", "points"], ascending=[True, False], kind="stable")
    members = pd.concat([_flagged_members(findings, scores), _unflagged_members(findings, scores)])
    members = members.astype({"score": float, "at_stake": float})
    ranks = level_ranks(members["level"])
    members = members.take(np.lexsort((members["row"], -members["score"], ranks)))

    case_keys = members["cause"].fillna("row " + members["row"].astype("str")).to_numpy()
    by_case = members.groupby(case_keys, sort=False)
    rows, places = members["row"].to_numpy(), by_case.indices
    rows_by_case = [rows[places[key]].tolist() for key in pd.unique(case_keys)]
    leaders = by_case.head(1).reset_index(drop=True)
    cases = leaders.assign(
        at_stake=by_case["at_stake"].sum(min_count=1).to_numpy(),
        rows=pd.Series(rows_by_case, dtype=object),
    )
    # What is surely wrong and cannot be priced, such as a year typed as 2207, must not sink.
    unpriced = np.where(cases["level"] == Level.WRONG, np.inf, 0.0)
    money = np.where(cases["at_stake"].isna(), unpriced, cases["at_stake"].abs())
    order = np.lexsort((-money, level_ranks(cases["level"]), cases["score"] == 0))
    return cases.take(order).reset_index(drop=True)


def _flagged_members(findings: pd.DataFrame, scores: pd.Series) -> pd.DataFrame:
    """Return each flagged record with the cause of its leading finding, and its stake.

    That is the largest among its surest findings: a duplicate's money, and no guess beside it.
    """
    findings = findings[findings["row"].isin(scores.index)]
    # A cell's points go to one of its findings, and another may be the one that knows the money.
    cell_points = findings.groupby(["row", "variable"], dropna=False)["points"].transform("max")
    with_stake = findings[cell_points > 0].dropna(subset="at_stake")
    order = np.lexsort((-with_stake["at_stake"].abs(), level_ranks(with_stake["level"])))
    with_stake = with_stake.take(order)
    stakes = with_stake.drop_duplicates("row").set_index("row")["at_stake"]
    members = leading_findings(findings)[_MEMBER_COLUMNS]
    return members.assign(score=members["row"].map(scores), at_stake=members["row"].map(stakes))


def _unflagged_members(findings: pd.DataFrame, scores: pd.Series) -> pd.DataFrame:
    """Return, with a score of 0, each unflagged record under each of its causes."""
    members = findings.loc[~findings["row"].isin(scores.index), _MEMBER_COLUMNS]
    members = members.dropna(subset="cause").drop_duplicates(["row", "cause"])
    return members.assign(score=0.0, level=Level.UNUSUAL.value)
