"""Turning a column's cells into the values of its kind."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.arrays import fullmatch, is_numeric, to_mask
from micad.reading.blanks import without_missing_marks
from micad.reading.cells import as_text, tidy
from micad.reading.dates import parse_dates
from micad.reading.numerals import parse_numbers
from micad.reading.placeholders import means_none, without_placeholders
from micad.reading.yes_no import respell_yes_no
from micad.schemas.columns import Column


def convert_cells(cells: pa.Array, column: Column) -> tuple[pa.Array, np.ndarray]:
    """Return a plain array's cells as values of the column's kind, and the positions of the strays.

    A stray is a filled cell that cannot be read as a number or a date, such as `tbc`. Its value is
    null, as is that of a blank or a placeholder.
    """
    no_strays = np.empty(0, int)
    cells = tidy(cells)
    if column.kind == "id":
        return cells, no_strays
    if column.yes_no and not (column.kind == "number" and is_numeric(cells)):
        cells = respell_yes_no(as_text(cells), column.yes_no)

    if column.kind == "number":
        values = tidy(parse_numbers(cells, column.decimal, column.units))
    elif column.kind == "date":
        values = parse_dates(cells, column.day_first, local_time=column.local_time)
    elif column.kind == "category":
        categories = without_missing_marks(as_text(cells))
        if column.digits:
            categories = _without_number_format(categories)
        return categories, no_strays
    else:
        return as_text(cells), no_strays
    strays = _find_strays(cells, values, dates=column.kind == "date")
    return without_placeholders(values, column.placeholders), strays


def _find_strays(cells: pa.Array, values: pa.Array, *, dates: bool) -> np.ndarray:
    """Return the positions of the filled cells that gave no value and do not mean "none"."""
    if values.null_count <= cells.null_count:
        return np.empty(0, int)
    unread = np.flatnonzero(to_mask(pc.and_(values.is_null(), cells.is_valid())))
    return unread[~means_none(as_text(cells.take(unread)), dates=dates)]


def _without_number_format(codes: pa.Array) -> pa.Array:
    """Return codes without what a number format added: 98178.0 and 98,178 become 98178."""
    if pc.all(pc.ascii_is_decimal(codes)).as_py():
        return codes
    codes = pc.replace_substring_regex(codes, r"^([\d,. ]+)[.,]00?$", r"\1")
    is_grouped = fullmatch(codes, r"[1-9]\d{0,2}([,.\pZ]\d{3})+")
    return pc.if_else(is_grouped, pc.replace_substring_regex(codes, r"\D", ""), codes)
