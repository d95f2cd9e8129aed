"""Turning a column's cells into the values of its kind."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.cells import as_text, flags, is_numeric, tidy, without_marks
from micad.reading.dates import parse_dates
from micad.reading.numerals import parse_numbers
from micad.reading.placeholders import means_none, without_placeholders
from micad.reading.yes_no import respell
from micad.schemas.columns import Column


def convert(cells: pa.Array, column: Column) -> tuple[pa.Array, np.ndarray]:
    """Return the values, and the places of the filled cells that could not be read as such."""
    strays = np.empty(0, int)
    if column.kind == "id":
        return tidy(cells), strays
    cells = tidy(cells)
    if column.yes_no and not (column.kind == "number" and is_numeric(cells)):
        cells = respell(as_text(cells), column.yes_no)
    if column.kind == "number":
        values = tidy(parse_numbers(cells, column.decimal, column.units))
    elif column.kind == "date":
        values = parse_dates(cells, column.day_first)
    elif column.kind == "category":
        texts = without_marks(as_text(cells))
        return (_bare_digits(texts) if column.digits else texts), strays
    else:
        return as_text(cells), strays
    if values.null_count > cells.null_count:
        strays = np.flatnonzero(flags(pc.and_(values.is_null(), cells.is_valid())))
        strays = strays[~means_none(as_text(cells.take(strays)), dates=column.kind == "date")]
    return without_placeholders(values, column.placeholders), strays


def _bare_digits(texts: pa.Array) -> pa.Array:
    """Undo what a number format did to a code: 98178.0 and 98,178 are 98178."""
    if pc.all(pc.ascii_is_decimal(texts)).as_py():
        return texts
    texts = pc.replace_substring_regex(texts, r"^([\d,. ]+)[.,]00?$", r"\1")
    grouped = pc.match_substring_regex(texts, r"^[1-9]\d{0,2}([,.\pZ]\d{3})+$")
    return pc.if_else(grouped, pc.replace_substring_regex(texts, r"\D", ""), texts)
