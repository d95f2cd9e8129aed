"""Cases: what a person decides on. One record's findings, or the findings of one group."""

import pandas as pd


def queue_of(found: pd.DataFrame, scores: pd.Series) -> pd.DataFrame:
    """Return a row a case, best first: its leading `row`, `score`, `group`, `at_stake` and `rows`.

    `scores` has the flagged records, by row. Each is in the case of its strongest finding. A
    group that flags no record is a case too, after all others.
    """
    found = found.sort_values(["row", "points"], ascending=[True, False], kind="stable")
    flagging = found[found["row"].isin(scores.index)]
    stakes = flagging[flagging["points"] > 0].dropna(subset="at_stake")
    stakes = stakes.sort_values("at_stake", key=abs, ascending=False)
    leads = flagging.drop_duplicates("row")[["row", "group"]]
    leads = leads.assign(
        score=leads["row"].map(scores),
        at_stake=leads["row"].map(stakes.drop_duplicates("row").set_index("row")["at_stake"]),
    )
    quiet = found[found["group"].notna() & ~found["row"].isin(scores.index)]
    quiet = found[found["group"].isin(quiet["group"])]
    members = pd.concat([leads, quiet[["row", "group"]].drop_duplicates().assign(score=0.0)])
    members = members.astype({"score": float, "at_stake": float})
    members = members.sort_values(["score", "row"], ascending=[False, True], kind="stable")
    name = members["group"].fillna("\n" + members["row"].astype("str")).to_numpy()
    by_case = members.groupby(name, sort=False)
    cases = by_case.head(1).reset_index(drop=True)
    rows = members["row"].to_numpy()
    places = by_case.indices
    return cases.assign(
        at_stake=by_case["at_stake"].sum(min_count=1).to_numpy(),
        rows=pd.Series([rows[places[each]].tolist() for each in pd.unique(name)], dtype=object),
    )
