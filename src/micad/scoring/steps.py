"""The steps from findings to outputs that the rank stage and `Detector` have in common."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from micad.core.encoding import scramble
from micad.ranking.groups import with_groups
from micad.schemas.columns import ROW, Column
from micad.schemas.facts import RejectedRow, cause_id
from micad.schemas.outputs import id_name

# About so many records stand for a batch when a cause is sought, which bounds time and memory.
_SAMPLE_ROWS = 20_000


def uniform_draws(rows: np.ndarray, seed: int = 0) -> np.ndarray:
    """Return a pseudo-random number from 0 to 1 for each row, whichever part that is in."""
    return scramble(rows.astype(np.uint64) ^ np.uint64(seed)) / 2.0**64


def even_sample(records: pd.DataFrame, batch_size: int) -> pd.DataFrame:
    """Return those of `records` that are in the sample of a batch of `batch_size` rows."""
    return records[uniform_draws(records[ROW].to_numpy()) < _SAMPLE_ROWS / max(batch_size, 1)]


def grouped_findings(
    findings: pd.DataFrame,
    columns: list[Column],
    sample: pd.DataFrame,
    batch_size: int,
    records_of: Callable[[list[int]], pd.DataFrame],
) -> pd.DataFrame:
    """Return the findings that are not held back, by row, each with its cause if it has one.

    They gain `states_cause`, which is True where a finding's message says what its group does.

    Args:
        sample: The `even_sample` of the whole batch.
        records_of: Returns the batch's records with these values of ROW.
    """
    shown = findings[findings["held"].isna()].sort_values("row", kind="stable", ignore_index=True)
    grouped = with_groups(shown, columns, sample, batch_size, records_of)
    # A cause that a check gave is the finding itself, or the rule that it breaks, or something
    # wider. The cause of rows that could not be read names no rule.
    is_from_check = grouped["cause"] == shown["cause"]
    names_rule = (shown["check"] == "rule") & (shown["cause"] != cause_id(RejectedRow(None)))
    is_own_cause = shown["message"] == shown["group"]
    return grouped.assign(states_cause=is_from_check & (is_own_cause | names_rule))


def flagged_scores(scores: pd.DataFrame, rows: np.ndarray) -> pd.Series:
    """Return the `score` of the `flagged` records, by row. `rows` has each record's row."""
    return scores["score"].set_axis(rows)[scores["flagged"].to_numpy()]


def insert_ids(table: pd.DataFrame, position: int, id_column: str, ids: pd.Series) -> None:
    """Insert a column with an id for each row of an output table, under a name that is free."""
    table.insert(position, id_name(id_column, table.columns), ids.array)
