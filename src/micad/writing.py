"""Writing a table as a file, in which numbers are numbers and users' text stays text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from micad.config import InputError
from micad.reading.arrays import is_text, to_mask
from micad.reading.cells import tidy, to_plain_array, to_series
from micad.reading.values import convert_cells
from micad.schemas.columns import Column

# What a spreadsheet takes for a formula: = or @ at the start, or a sign before more than a sum.
_FORMULA = r"^\s*(?:[=@]|[-+](?![\d.,\s$£€¥]*$))"
_SHEET_ROWS = 1_048_575  # Excel's limit, less the header

ReadingChoices = dict[str, Any]  # how a source was read: its format, separator, encoding or sheet


def harmless(texts: pd.Series) -> pd.Series:
    """Return the texts, with an apostrophe before any that a spreadsheet would run as a formula."""
    return texts.mask(texts.str.contains(_FORMULA), "'" + texts)


def harmless_table(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with its names and its columns of text made `harmless`."""
    names = harmless(pd.Series(table.columns, dtype="str"))
    table = table.apply(lambda column: harmless(column) if column.dtype == "str" else column)
    return table.set_axis(names, axis=1)


def write_table(
    table: pa.Table,
    columns: Sequence[Column | None],
    path: Path,
    suffix: str,
    choices: ReadingChoices,
) -> None:
    """Write the table in the format that `suffix` names, and as far as possible like its source.

    Args:
        columns: How each of its columns was read, if it was. In a format that has types, numbers
            and dates that were written as text get theirs.
    """
    if suffix == ".parquet":
        for place, column in enumerate(columns):
            values, is_left = _as_values(table[place], column)
            if values is not None and not is_left.any():  # a column has one type
                table = table.set_column(place, table.column_names[place], values)
        pq.write_table(table, path)
        return
    frame = pd.DataFrame(dict(enumerate(map(to_series, table.columns))))
    for place, column in enumerate(columns if suffix == ".xlsx" else ()):
        values, is_left = _as_values(table[place], column)
        if values is not None:
            frame[place] = _for_a_sheet(to_series(values), frame[place], is_left)
    frame.columns = table.column_names  # which may repeat
    if suffix == ".jsonl":
        exact: dict[str, Any] = {"date_format": "iso", "double_precision": 15, "force_ascii": False}
        frame.to_json(path, orient="records", lines=True, **exact)
    elif suffix == ".xlsx":
        _write_sheet(frame, path, choices.get("sheet", "Corrected"))
    else:
        _write_delimited(frame, path, "\t" if suffix == ".tsv" else ",", choices)


@contextmanager
def refusing_foreign_letters(encoding: str) -> Iterator[None]:
    """Raise InputError in place of the error that a letter is not in the source's encoding."""
    try:
        yield
    except UnicodeEncodeError as error:
        raise InputError(
            f"The source's encoding, {encoding}, has no '{error.object[error.start]}'. "
            "Write .xlsx instead."
        ) from None


def _as_values(cells: pa.ChunkedArray, column: Column | None) -> tuple[pa.Array | None, np.ndarray]:
    """Return the numbers or dates in a column of text, and a mask of the cells that are neither.

    Any other column gives None.
    """
    if not (column and column.kind in ("number", "date") and is_text(cells)) or column.yes_no:
        return None, np.zeros(0, bool)
    texts = to_plain_array(cells)
    values, _ = convert_cells(texts, column.replace(placeholders=()))
    return values, to_mask(values.is_null()) & to_mask(tidy(texts).is_valid())


def _for_a_sheet(values: pd.Series, texts: pd.Series, is_left: np.ndarray) -> pd.Series:
    """Return the values, and the texts where they are left or a sheet cannot hold the value."""
    if values.dtype.kind == "M":
        is_left = is_left | (values.dt.year <= 1900).to_numpy()
        has_times = (values.dropna() != values.dropna().dt.normalize()).any()
        values = values if has_times else values.dt.date
    return values.astype(object).mask(is_left, texts.astype(object))


def _write_sheet(frame: pd.DataFrame, path: Path, sheet_name: str) -> None:
    """Write a workbook with one sheet, in which no text becomes a formula or a link."""
    if len(frame) > _SHEET_ROWS:
        raise InputError(f"A sheet holds {_SHEET_ROWS:,} rows. Write CSV or Parquet instead.")
    options = {"strings_to_formulas": False, "strings_to_urls": False}
    with (
        path.open("wb") as file,
        pd.ExcelWriter(file, "xlsxwriter", engine_kwargs={"options": options}) as book,
    ):
        frame.to_excel(book, sheet_name=sheet_name, index=False)


def _write_delimited(
    frame: pd.DataFrame, path: Path, default_separator: str, choices: ReadingChoices
) -> None:
    """Write a text file, with the source's separator and encoding if that was one too."""
    if choices.get("format") != "csv":  # what was a formula in a CSV source was one already
        frame = harmless_table(frame)
    separator = choices.get("separator", default_separator)
    encoding = choices.get("encoding", "utf-8").replace("ascii", "utf-8")
    with refusing_foreign_letters(encoding):
        frame.to_csv(path, sep=separator, index=False, encoding=encoding)
