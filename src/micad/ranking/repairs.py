"""Putting the confident repairs into a copy of a table."""

import pandas as pd

from micad.reading.names import align
from micad.schemas.findings import as_text
from micad.schemas.recipe import Recipe

CONFIDENT = 0.9


def confident(found: pd.DataFrame) -> pd.DataFrame:
    """Return the surest repair of each cell that has a confident one. No `expected` is a blank."""
    sure = found[(found["confidence"] >= CONFIDENT) & found["variable"].notna()]
    sure = sure.sort_values("confidence", ascending=False, kind="stable")
    return sure.drop_duplicates(["row", "variable"]).sort_values("row", kind="stable")


def corrected(
    table: pd.DataFrame, records: pd.DataFrame, recipe: Recipe, changes: pd.DataFrame
) -> pd.DataFrame:
    """Return a copy of `table`, which was read as `records`, with the changes in it."""
    columns = {column.name: column for column in recipe.columns}
    names, result = align(map(str, table.columns), columns, recipe.settings.rename), table.copy()
    for name, own in changes.groupby("variable"):
        place, decimal = names.index(name), columns[name].decimal
        result.isetitem(place, repaired(table.iloc[:, place], records[name], own, decimal).array)
    return result


def repaired(
    cells: pd.Series, values: pd.Series, changes: pd.DataFrame, decimal: str | None
) -> pd.Series:
    """Return a copy of a column's `cells`, whose typed `values` are given, with these changes.

    A change has the place of its `row`, and what is `expected` as text. Where another cell holds
    that value it is copied, so that the repair is written as the column writes it.
    """
    first = pd.Series(range(len(values)), values.to_numpy()).loc[lambda s: ~s.index.duplicated()]
    wanted = changes["expected"].astype("str")
    typed = _as_type(wanted, values)
    donors = first.reindex(typed.to_numpy()).to_numpy()
    is_text = cells.dtype == object or isinstance(cells.dtype, pd.StringDtype)
    texts = wanted.str.replace(".", decimal or ".") if values.dtype.kind == "f" else wanted
    fresh = texts.astype(object).where(wanted.notna(), None) if is_text else _as_type(wanted, cells)
    new = [
        own if pd.isna(donor) or pd.isna(value) else cells.iloc[int(donor)]
        for own, donor, value in zip(fresh, donors, typed, strict=True)
    ]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.cat.add_categories(
            pd.Index(new).dropna().unique().difference(cells.cat.categories)
        )
    result = cells.copy()
    try:
        result.iloc[changes["row"].to_numpy()] = pd.array(new, cells.dtype)
    except (TypeError, ValueError):  # a blank among whole numbers, or a leading zero
        result = cells.convert_dtypes() if pd.isna(new).all() else cells.astype(object)
        result.iloc[changes["row"].to_numpy()] = new
    return result


def _as_type(texts: pd.Series, like: pd.Series) -> pd.Series:
    """Each text as a value of the column's type, or as it is if it is none."""
    if like.dtype.kind == "M":
        typed = pd.to_datetime(texts, errors="coerce", format="ISO8601")
    elif like.dtype.kind in "fiu":
        typed = pd.to_numeric(texts, errors="coerce")
        typed = typed.mask(
            typed.astype(float).map(as_text, "ignore").ne(texts) & texts.str.match(r"0\d")
        )
    else:
        return texts.astype(object)
    return typed.astype(object).where(typed.notna() | texts.isna(), texts)
