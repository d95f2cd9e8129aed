"""The values behind a flag, each beside what was expected of it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from micad.checks.base import Batch
from micad.checks.expectations import Cell
from micad.core.wording import Expectation, expectation

_WORTH_A_CELL = 0.05  # of the record's `micad_score`


def cells_of(batch: Batch, found: pd.DataFrame, top: np.ndarray) -> pd.DataFrame:
    """Return a row for each suspect value of the records in `found`, the `top` variable first.

    What the values that are not listed contribute goes to the top one, so that a record's
    contributions add up to its `micad_score`. `words` is the expectation as a reason gives it.
    """
    rows, places = found["row"].unique(), batch.expectations.places
    shares = batch.judgement.contributions[:, rows]
    totals = dict(zip(rows, sum(shares, np.zeros(len(rows))), strict=True))
    suspect = ((shares > 0) & (shares >= _WORTH_A_CELL * shares.sum(axis=0))) | batch.every
    names = list(places)
    listed: dict[Cell, None] = dict.fromkeys((row, top[row]) for row in rows)
    for row, name, about in found[["row", "variable", "about"]].to_numpy():
        listed |= dict.fromkeys(
            (row, each) for each in (name, *(about or ())) if isinstance(each, str)
        )
    listed |= dict.fromkeys((rows[k], names[v]) for v, k in zip(*np.nonzero(suspect), strict=True))

    modelled = [cell for cell in listed if cell[1] in places]
    known = dict(zip(modelled, batch.expectations.of(modelled), strict=True))
    for row, name in listed.keys() - known.keys():
        (value,) = batch.expectations.values(name, [row])
        known[row, name] = Expectation(name, value, None, None, None, "unknown")
    own = found[found["counted"].isna() & (found["points"] > 0)].dropna(
        subset=["variable", "expected"]
    )
    for row, name, expected, *ends in own[
        ["row", "variable", "expected", "low", "high"]
    ].to_numpy():
        low, high = (None if np.isnan(end) else end for end in ends)
        known[row, name] = replace(
            known[row, name], expected=expected, low=low, high=high, aspect="value", unsure=False
        )

    def field(name: str, dtype: Any, kind: type = object) -> pd.Series:
        values = (getattr(known[cell], name) for cell in listed)
        return pd.Series([each if isinstance(each, kind) else None for each in values], dtype=dtype)

    contributions = batch.judgement.contributions
    cells = pd.DataFrame(
        {
            "row": np.array([row for row, _ in listed], dtype=np.int64),
            "variable": field("variable", "str"),
            "value": field("value", object),
            "expected": field("expected", object),
            "low": field("low", float, float),
            "high": field("high", float, float),
            "contribution": np.array(
                [contributions[places[n], row] if n in places else 0.0 for row, n in listed], float
            ),
            "low_date": field("low", "datetime64[us]", pd.Timestamp),
            "high_date": field("high", "datetime64[us]", pd.Timestamp),
            "words": pd.array([_words(known[cell]) for cell in listed], dtype="str"),
        }
    )
    is_top = cells.index < len(rows)
    unlisted = cells["row"].map(totals) - cells.groupby("row")["contribution"].transform("sum")
    cells["contribution"] += np.where(is_top & (unlisted > 1e-12), unlisted.astype(float), 0)
    order = np.lexsort((-cells["contribution"], ~is_top, cells["row"]))
    return cells.take(order).reset_index(drop=True)


def _words(known: Expectation) -> str:
    return "" if known.aspect == "unknown" else expectation(known)
