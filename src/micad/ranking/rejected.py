"""A rejected row is a case too: a rule must not take a record out of sight."""

import numpy as np
import pandas as pd

from micad.core.as_written import written
from micad.data.money import Money
from micad.ranking.combine import Ranker
from micad.schemas.columns import CAUSE, CAUSE_COLUMN, ROW
from micad.schemas.facts import RejectedRow
from micad.schemas.findings import CERTAIN, Level, findings
from micad.wording import worded


def rejected_findings(
    ranker: Ranker, money: Money | None, rows: pd.DataFrame
) -> tuple[pd.DataFrame, pd.Series]:
    """Return a worded finding for each row, and by ROW the score that places it in the queue.

    Args:
        rows: Rejected rows, as `reading.rejected.read_rejected` returns them.
    """
    rows = rows.reset_index(drop=True)
    variables = rows[CAUSE_COLUMN].astype(object)
    values = pd.Series(None, rows.index, dtype="str")
    for name in variables.dropna().unique():
        places = np.flatnonzero(variables == name)
        values[places] = written(rows, name, places)

    problems = rows[CAUSE].astype("str")
    cells = values.to_numpy(object, na_value=None)
    # Rows that break one rule have one cause, and so have all that could not be read.
    rules = problems.where(variables.notna()).to_numpy(object, na_value=None)
    causes = {rule: RejectedRow(rule) for rule in set(rules)}
    stakes, has_rate = np.full(len(rows), np.nan), np.ones(len(rows), bool)
    if money:
        amounts = money.of(rows)
        stakes = np.where(variables.isin(money.amount_columns), amounts.comparable, np.nan)
        has_rate = np.isfinite(amounts.rate)
    table = findings(
        "rule",
        rows.index,
        CERTAIN,
        level=Level.WRONG,
        variable=variables,
        facts=list(map(RejectedRow, problems.tolist(), cells)),
        cause_facts=[causes[rule] for rule in rules],
        at_stake=stakes,
    )
    table, _ = ranker.combine(table, len(rows))
    scores = table["points"].to_numpy()
    table = worded(table.drop(columns="alone"))
    table["at_stake"] = table["at_stake"].where(has_rate)
    table = table.assign(row=rows[ROW], value=values, held=None, in_reason=True)
    return table, pd.Series(scores, rows[ROW])
