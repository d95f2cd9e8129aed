"""The values behind a flag, each beside what was expected of it."""

from dataclasses import replace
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
    places = batch.expectations.places
    modelled = [(row, name) for row, name in cells if name in places]
    by_cell = dict(zip(modelled, batch.expectations.of(modelled), strict=True))
    for row, name in cells:
        if name not in places:
            (value,) = batch.expectations.values(name, [row])
            by_cell[row, name] = Expectation(name, value, None, None, None, aspect="unknown")

    repairs = findings[findings["counted"].isna() & (findings["points"] > 0)]
    repairs = repairs[["row", "variable", "expected", "low", "high"]]
    for row, name, expected, low, high in repairs.dropna(
        subset=["variable", "expected"]
    ).to_numpy():
        by_cell[row, name] = replace(
            by_cell[row, name],
            expected=expected,
            low=None if np.isnan(low) else low,
            high=None if np.isnan(high) else high,
            aspect="value",
            unsure=False,
        )
    return [by_cell[cell] for cell in cells]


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
