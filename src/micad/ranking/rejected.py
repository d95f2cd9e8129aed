"""A rejected row is a case too: a rule must not take a record out of sight."""

import numpy as np
import pandas as pd

from micad.checks.base import CERTAIN, Roles, findings, written
from micad.ranking.combine import Ranker
from micad.ranking.judging import by_expected_loss
from micad.schemas.columns import CAUSE, ROW


def rejected_findings(
    ranker: Ranker, roles: Roles, rows: pd.DataFrame
) -> tuple[pd.DataFrame, pd.Series]:
    """Return a finding for each row, and by ROW the score that gives it its place in the queue."""
    rows = rows.reset_index(drop=True)
    causes = rows[CAUSE].astype("str")
    variables = pd.Series(None, rows.index, dtype=object)
    values = pd.Series(None, rows.index, dtype="str")
    for name in rows if len(rows) else ():
        if len(own := np.flatnonzero(causes.str.startswith(f"'{name}' "))):
            variables[own], values[own] = name, written(rows, name, own)
    found = findings(
        "rule",
        rows.index,
        CERTAIN,
        variable=variables,
        message="The row was rejected: " + causes + (" (" + values.str[:80] + ")").fillna(""),
        group="The row was rejected: " + causes.where(variables.notna(), "it could not be read"),
        at_stake=rows[roles.amount].where(variables == roles.amount) if roles.amount else np.nan,
    )
    found, _ = ranker.combine(found, len(rows))
    scores = found["points"].to_numpy()
    if roles.amount:
        scores = by_expected_loss(scores, found, ranker, roles.materiality)
    found = found.assign(row=rows[ROW], value=values, held=None).drop(columns="alone")
    return found, pd.Series(scores, rows[ROW])
