"""Cases: what a person decides on. One record's findings, or the findings of one cause."""

import pandas as pd

_MEMBER_COLUMNS = ["row", "group", "cause", "level"]


def queue_of(found: pd.DataFrame, scores: pd.Series) -> pd.DataFrame:
    """Return a row for each case, the best first.

    A flagged record is in the case of its strongest finding. A cause that flags no record is a
    case too, after all others.

    Args:
        found: Worded findings.
        scores: Those of the flagged records, by row.

    Returns:
        The case's leading `row` and its `score`; its `cause` and `group`, which are null for a
        record on its own; the sum `at_stake`; and all its `rows`.
    """
    findings = found.sort_values(["row", "points"], ascending=[True, False], kind="stable")
    members = pd.concat([_flagged_members(findings, scores), _unflagged_members(findings, scores)])
    members = members.astype({"score": float, "at_stake": float})
    members = members.sort_values(["score", "row"], ascending=[False, True], kind="stable")

    case_keys = members["cause"].fillna("row " + members["row"].astype("str")).to_numpy()
    by_case = members.groupby(case_keys, sort=False)
    rows, places = members["row"].to_numpy(), by_case.indices
    rows_by_case = [rows[places[key]].tolist() for key in pd.unique(case_keys)]
    leaders = by_case.head(1).reset_index(drop=True)
    return leaders.assign(
        at_stake=by_case["at_stake"].sum(min_count=1).to_numpy(),
        rows=pd.Series(rows_by_case, dtype=object),
    )


def _flagged_members(findings: pd.DataFrame, scores: pd.Series) -> pd.DataFrame:
    """Return each flagged record with the cause of its strongest finding, and its largest stake."""
    findings = findings[findings["row"].isin(scores.index)]
    # A cell's points go to one of its findings, and another may be the one that knows the money.
    cell_points = findings.groupby(["row", "variable"], dropna=False)["points"].transform("max")
    with_stake = findings[cell_points > 0].dropna(subset="at_stake")
    with_stake = with_stake.sort_values("at_stake", key=abs, ascending=False)
    stakes = with_stake.drop_duplicates("row").set_index("row")["at_stake"]
    members = findings.drop_duplicates("row")[_MEMBER_COLUMNS]
    return members.assign(score=members["row"].map(scores), at_stake=members["row"].map(stakes))


def _unflagged_members(findings: pd.DataFrame, scores: pd.Series) -> pd.DataFrame:
    """Return, with a score of 0, all the records of each cause that has an unflagged one."""
    causes = findings["cause"][~findings["row"].isin(scores.index)].dropna()
    members = findings.loc[findings["cause"].isin(causes), _MEMBER_COLUMNS]
    return members.drop_duplicates(["row", "cause"]).assign(score=0.0)
