"""Contracts for the tables that a run writes. docs/outputs.md describes their columns."""

from collections.abc import Iterable

import numpy as np
from pandera.pandas import Check, Column, DataFrameSchema

VERDICT_SO_FAR = "verdict so far"  # a column of review.xlsx: the verdict when it was downloaded

_FINITE = Check(np.isfinite, name="finite")
_ROW = Column("int64", Check.ge(0))
_SHARE = Column(float, Check.in_range(0, 1))

SCORES = DataFrameSchema(
    {
        "row": _ROW,
        "score": Column(float, _FINITE),
        "p_value": _SHARE,
        "flagged": Column(bool),
        "top_variable": Column(str),
        "reason": Column(str),
        "micad_score": Column(float, [_FINITE, Check.ge(0)]),
        "rarity": Column(float, [_FINITE, Check.ge(0)]),
        "learnt": Column(float, _FINITE, required=False),
        "other": Column(float, _FINITE),
        "peer_group": Column(str),
        "peer_score": Column(float, [_FINITE, Check.ge(0)]),
    },
    checks=Check(lambda rows: rows["flagged"] == (rows["reason"] != ""), name="flags have reasons"),
    name="scores",
)

CELLS = DataFrameSchema(
    {
        "row": _ROW,
        "variable": Column(str),
        "value": Column(str, nullable=True),
        "expected": Column(str, nullable=True),
        "low": Column(float, nullable=True),
        "high": Column(float, nullable=True),
        "contribution": Column(float, [_FINITE, Check.ge(0)]),
        "low_date": Column("datetime64[us]", nullable=True),
        "high_date": Column("datetime64[us]", nullable=True),
        "exact": Column(bool),
    },
    checks=Check(lambda cells: ~(cells["low"] > cells["high"]), name="ranges are in order"),
    strict=True,
    name="cells",
)

ENTITIES = DataFrameSchema(
    {
        "entity": Column(str),
        "kind": Column(str, Check.isin(["lean", "burst"])),
        "variable": Column(str, nullable=True),
        "records": Column("int64", Check.ge(1)),
        "effect": Column(float),
        "p_value": _SHARE,
        "evidence": Column(str),
    },
    name="entities",
)

REPEATS = DataFrameSchema({"row": _ROW, "first_row": _ROW}, name="repeats")


def id_name(name: str, ours: Iterable[str]) -> str:
    """Return the id column's name in an output, changed if it is `row` or one of `ours`."""
    return f"{name} (id)" if name in {"row", *ours} else name
