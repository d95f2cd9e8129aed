"""The values behind a flag, each beside what was expected of it."""

from typing import Any

import numpy as np
import pandas as pd

from micad.checks.base import Batch
from micad.checks.expectations import Cell
from micad.schemas.facts import Expectation
from micad.wording import expectation

_WORTH_LISTING = 0.05  # the share of its record's `micad_score` below which a value is noise
_ROUNDING_ERROR = 1e-12


def cells_of(batch: Batch, findings: pd.DataFrame, top_variables: np.ndarray) -> pd.DataFrame:
    """Return a row for each suspect value of the records that have `findings`.

    The columns are those of `schemas.outputs.CELLS`, and `words`: the expectation as a reason
    gives it. What the values that are not listed contribute goes to the top one, so that a
    record's contributions add up to its `micad_score`.

    Args:
        top_variables: For each record of the batch, the variable whose cell comes first.
    """
    rows = findings["row"].unique()
    cells = _suspect_cells(batch, findings, top_variables)
    table = _as_table(batch, cells, _expectations(batch, cells, findings))

    is_top = table.index < len(rows)
    micad_scores = sum(batch.judgement.contributions[:, rows], np.zeros(len(rows)))
    totals = table["row"].map(dict(zip(rows, micad_scores, strict=True)))
    unlisted = (totals - table.groupby("row")["contribution"].transform("sum")).astype(float)
    table["contribution"] += np.where(is_top & (unlisted > _ROUNDING_ERROR), unlisted, 0)
    order = np.lexsort((-table["contribution"], ~is_top, table["row"]))
    return table.take(order).reset_index(drop=True)


def _suspect_cells(batch: Batch, findings: pd.DataFrame, top_variables: np.ndarray) -> list[Cell]:
    """Return each record's top cell, then those that findings name, then MICAD's other suspects."""
    rows = findings["row"].unique()
    cells = [(row, top_variables[row]) for row in rows]
    for row, variable, about in findings[["row", "variable", "about"]].to_numpy():
        cells += [(row, name) for name in (variable, *(about or ())) if isinstance(name, str)]

    shares = batch.judgement.contributions[:, rows]
    is_suspect = (shares > 0) & (shares >= _WORTH_LISTING * shares.sum(axis=0))
    variables, records = np.nonzero(is_suspect | batch.every)
    cells += zip(rows[records], batch.variable_names[variables], strict=True)
    return list(dict.fromkeys(cells))


def _expectations(batch: Batch, cells: list[Cell], findings: pd.DataFrame) -> list[Expectation]:
    """Return what was expected of each cell: by a check that has a repair, or else by MICAD."""
    by_cell = _repairs(batch, findings)
    others = [cell for cell in cells if cell not in by_cell]
    modelled = [(row, name) for row, name in others if name in batch.expectations.places]
    by_cell.update(zip(modelled, batch.expectations.of(modelled), strict=True))
    for row, name in others:
        if (row, name) not in by_cell:
            (value,) = batch.expectations.values(name, [row])
            by_cell[row, name] = Expectation(name, value, None, None, None, aspect="unknown")
    return [by_cell[cell] for cell in cells]


def _repairs(batch: Batch, findings: pd.DataFrame) -> dict[Cell, Expectation]:
    """Return the expectations of the cells on which a check other than MICAD has one."""
    repairs = findings[findings["counted"].isna() & (findings["points"] > 0)]
    by_cell = {}
    for name, table in repairs.dropna(subset="expected").groupby("variable"):
        rows = table["row"].tolist()
        values = batch.expectations.values(name, rows)
        lows = table["low"].to_numpy(object, na_value=None)
        highs = table["high"].to_numpy(object, na_value=None)
        for row, *fields in zip(rows, values, table["expected"], lows, highs, strict=True):
            by_cell[row, name] = Expectation(name, *fields)
    return by_cell


def _as_table(batch: Batch, cells: list[Cell], expectations: list[Expectation]) -> pd.DataFrame:
    """Return the cells and their expectations as a table, in the same order."""

    def column(field: str, dtype: Any, of_type: type = object) -> pd.Series:
        """Return one field of each expectation; null where it is not `of_type`."""
        values = (getattr(cell, field) for cell in expectations)
        return pd.Series([v if isinstance(v, of_type) else None for v in values], dtype=dtype)

    places, shares = batch.expectations.places, batch.judgement.contributions
    contributions = [shares[places[name], row] if name in places else 0.0 for row, name in cells]
    words = ["" if cell.aspect == "unknown" else expectation(cell) for cell in expectations]
    return pd.DataFrame(
        {
            "row": np.array([row for row, _ in cells], dtype=np.int64),
            "variable": column("variable", "str"),
            "value": column("value", object),
            "expected": column("expected", object),
            "low": column("low", float, of_type=float),
            "high": column("high", float, of_type=float),
            "contribution": np.array(contributions, dtype=float),
            "low_date": column("low", "datetime64[us]", of_type=pd.Timestamp),
            "high_date": column("high", "datetime64[us]", of_type=pd.Timestamp),
            "exact": column("is_exact", bool),
            "words": pd.array(words, dtype="str"),
        }
    )
