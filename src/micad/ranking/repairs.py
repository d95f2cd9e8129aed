"""Putting the confident repairs into a copy of a table."""

from typing import Any

import pandas as pd

from micad.reading.imitating import written_like
from micad.reading.names import align_names
from micad.schemas.columns import Column
from micad.schemas.findings import as_text
from micad.schemas.recipe import Recipe

CONFIDENT = 0.9  # the confidence from which a repair is made unasked, as docs/checks.md promises


def confident_repairs(found: pd.DataFrame) -> pd.DataFrame:
    """Return the surest repair of each cell that has a confident one, in the order of the rows.

    Erasing a value is no repair, so a finding that expects nothing gives none.
    """
    repairs = found[found["confidence"] >= CONFIDENT].dropna(subset=["variable", "expected"])
    repairs = repairs.sort_values("confidence", ascending=False, kind="stable")
    return repairs.drop_duplicates(["row", "variable"]).sort_values("row", kind="stable")


def corrected(
    table: pd.DataFrame, records: pd.DataFrame, recipe: Recipe, changes: pd.DataFrame
) -> pd.DataFrame:
    """Return a copy of the user's `table` with the `changes` in it.

    Args:
        records: The table as it was read, with typed values.
        changes: A `row`, a `variable` and what is `expected` there, as text.
    """
    columns = {column.name: column for column in recipe.columns}
    names = align_names(map(str, table.columns), columns, recipe.settings.rename)
    result = table.copy()
    for name, its_changes in changes.groupby("variable"):
        place = names.index(name)
        cells = repaired(table.iloc[:, place], records[name], its_changes, columns[name])
        result.isetitem(place, cells.array)
    return result


def repaired(
    cells: pd.Series, values: pd.Series, changes: pd.DataFrame, column: Column
) -> pd.Series:
    """Return a copy of one column's `cells` with the `changes` in it.

    Where another cell holds the expected value it is copied, so that the repair is written as the
    column writes it.

    Args:
        cells: The column as the user has it.
        values: The same column as it was read, with typed values.
        changes: The place of a `row`, and what is `expected` there, as text.
    """
    expected = changes["expected"].astype("str")
    typed = _as_type(expected, like=values)
    first_places = pd.Series(range(len(values)), values.to_numpy())
    first_places = first_places[~first_places.index.duplicated()]
    donors = first_places.reindex(typed.to_numpy()).to_numpy()
    written_anew = _as_cells(expected, cells, values, column)
    replacements = [
        anew if pd.isna(donor) or pd.isna(value) else cells.iloc[int(donor)]
        for anew, donor, value in zip(written_anew, donors, typed, strict=True)
    ]
    return _with_replacements(cells, changes["row"].to_numpy(), replacements)


def _as_cells(texts: pd.Series, cells: pd.Series, values: pd.Series, column: Column) -> pd.Series:
    """Return expected texts in the type of `cells`; if that is text, written as those are."""
    holds_text = cells.dtype == object or isinstance(cells.dtype, pd.StringDtype)
    if not holds_text:
        return _as_type(texts, like=cells)
    if column.kind in ("number", "date"):
        texts = written_like(texts, cells, values, column)
    return texts.astype(object).where(texts.notna(), None)


def _with_replacements(cells: pd.Series, rows: Any, replacements: list[Any]) -> pd.Series:
    """Return a copy of `cells` with these replacements, in a wider type if they need one."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        levels = pd.Index(replacements).dropna().unique()
        cells = cells.cat.add_categories(levels.difference(cells.cat.categories))
    result = cells.copy()
    try:
        result.iloc[rows] = pd.array(replacements, cells.dtype)
    except (TypeError, ValueError):  # a blank among whole numbers, or a leading zero
        result = cells.convert_dtypes() if pd.isna(replacements).all() else cells.astype(object)
        result.iloc[rows] = replacements
    return result


def _as_type(texts: pd.Series, like: pd.Series) -> pd.Series:
    """Return each text as a value of the type of the column `like`, or unchanged if it is none."""
    if like.dtype.kind == "M":
        typed = pd.to_datetime(texts, errors="coerce", format="ISO8601")
    elif like.dtype.kind in "fiu":
        typed = pd.to_numeric(texts, errors="coerce")
        # A code such as 0123 stays text, since as a number it would lose its zero.
        reads_differently = typed.astype(float).map(as_text, na_action="ignore").ne(texts)
        typed = typed.mask(reads_differently & texts.str.match(r"0\d"))
    else:
        return texts.astype(object)
    return typed.astype(object).where(typed.notna() | texts.isna(), texts)
