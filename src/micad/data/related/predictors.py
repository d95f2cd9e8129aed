"""Which columns of a related table MICAD takes as predictors. Each costs time in every batch."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from micad.reading.vocabulary import is_named, is_plainly_named
from micad.schemas.columns import Column

_MOST_PREDICTORS = 3  # of one table, apart from those that have a role
_LEAST_EXPLAINED = 0.25  # of the variance of the ranks of one of our numbers or dates
_MOST_LEVELS = 50  # of a category; with more, it tells no more than the key


def predictors(
    sample: pd.DataFrame, ours: list[Column], joined: list[Column], with_roles: Collection[str]
) -> set[str]:
    """Return the names of those of one table's `joined` columns that are to be variables.

    They are the ones that tell most about one of our own numbers or dates, and those that have a
    role in the settings or may be given one that our columns leave open.
    """
    usable = [
        column
        for column in joined
        if column.kind != "text" and sample[column.name].notna().mean() > 0.5
        if sample[column.name].nunique() > 1
    ]
    variables = [column for column in ours if column.role == "variable"]
    ranks = sample[[c.name for c in variables if c.kind in ("number", "date")]].rank()
    # A key that is a variable says all that its table's categories do.
    key = {column.joins for column in joined} & {c.name for c in variables if c.kind == "category"}
    is_key_enough = any(sample[name].nunique() <= _MOST_LEVELS for name in key)
    shares = {
        column.name: _explained(ranks, sample[column.name], column)
        for column in usable
        if not (column.kind == "category" and is_key_enough)
    }
    best = sorted(shares, key=lambda name: -shares[name])[:_MOST_PREDICTORS]
    chosen = {name for name in best if shares[name] >= _LEAST_EXPLAINED}
    return chosen | {c.name for c in usable if c.name in with_roles or role_to_fill(c, ours)}


def _explained(ranks: pd.DataFrame, values: pd.Series, column: Column) -> float:
    """Return the largest share of the variance of any of `ranks` that a column explains."""
    with np.errstate(all="ignore"):
        if column.kind != "category":
            shares = ranks.corrwith(values.rank()) ** 2
        elif values.nunique() <= _MOST_LEVELS:
            shares = ranks.groupby(values).transform("mean").var() / ranks.var()
        else:
            return 0.0
    return float(np.nan_to_num(shares.max()))


def role_to_fill(column: Column, ours: list[Column]) -> str | None:
    """Return the role `currency` or `entity`, if a joined category has it and `ours` lack it."""
    name = column.own_name
    if column.kind != "category":
        return None
    if is_named(name, "currency") and not any(is_named(own.name, "currency") for own in ours):
        return "currency"
    is_party = is_plainly_named(name, "party") and not is_named(name, "detail")
    return "entity" if is_party and not any(is_named(own.name, "party") for own in ours) else None
