"""DATEV's batches of bookings, whose first line describes the batch and gives its dates a year."""

import re
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.arrays import map_distinct
from micad.reading.blocks import RowBlock

_FIRST_LINE = r'"?(EXTF|DTVF)"?;\d+;'
_LAST_DAY_FIELD = 15  # "Datum bis", counted from 0
_DATE_COLUMN = "Belegdatum"  # written as ddmm


def is_datev(text: str) -> bool:
    """Return True if a file's text starts with DATEV's line of metadata."""
    return re.match(_FIRST_LINE, text) is not None


def last_day_of_batch(text: str) -> date | None:
    """Return the end of the period that a DATEV file's first line states, or None."""
    fields = text.partition("\n")[0].split(";")
    try:
        return date.fromisoformat(fields[_LAST_DAY_FIELD].strip('"'))
    except (IndexError, ValueError):
        return None


def add_years(block: RowBlock, last_day: date) -> None:
    """Write the block's document dates in full, each in the twelve months that end the batch."""
    if _DATE_COLUMN not in block.names:
        return

    def in_full(text: str) -> str:
        """Return ddmm as yyyy-mm-dd, and any other text as it is."""
        if not re.fullmatch(r"\d{3,4}", text):  # a spreadsheet drops the leading zero
            return text
        day, month = divmod(int(text), 100)
        year = last_day.year if month <= last_day.month else last_day.year - 1
        return f"{year}-{month:02}-{day:02}"

    position = block.names.index(_DATE_COLUMN)
    block.arrays[position] = map_distinct(
        pc.utf8_trim_whitespace(block.arrays[position]),
        lambda texts: pa.array(map(in_full, texts.to_pylist()), pa.string()),
    )
