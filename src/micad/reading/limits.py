"""The stated limits on input, and the refusals that go with them."""

from collections.abc import Iterable, Iterator
from typing import Any

from micad.config import InputError

MAX_COLUMNS = 5_000
MAX_CELL = 1_000_000  # characters
MAX_LINE = 16_000_000  # characters
MAX_WORKBOOK = 2_000_000_000  # bytes, unpacked
MAX_SHEET = 30_000_000  # cells from the first filled one to the last, blank or not
MAX_SHEET_TEXT = 500_000_000  # bytes, with each repeat counted
MAX_PACKING = 200  # unpacked size over packed size, for what unpacks to more than SMALL bytes
SMALL = 100_000_000

BLOCK_CELLS = 1_500_000
BLOCK_BYTES = 16_000_000


def block_rows(width: int) -> int:
    """How many rows of `width` columns are read at once."""
    return min(max(BLOCK_CELLS // max(width, 1), 1_000), 100_000)


def in_blocks(rows: Iterable[Any]) -> Iterator[list[Any]]:
    """Gather rows of Python objects, or dictionaries, into lists of bounded cells and bytes."""
    block: list[Any] = []
    size = width = 0
    for row in rows:
        block.append(row)
        cells = row.values() if isinstance(row, dict) else row
        sizes = [len(c) if type(c) in (str, bytes) else 8 for c in cells]
        size, width = size + sum(sizes), max(width, len(sizes))
        if size > BLOCK_BYTES or len(block) * width > BLOCK_CELLS:
            yield block
            block, size = [], 0
    if block:
        yield block


def check_width(width: int) -> None:
    """Refuse a table with too many columns."""
    if width > MAX_COLUMNS:
        raise InputError(
            f"The table has {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Export fewer columns, with one record a row."
        )


def check_packing(unpacked: int, packed: int) -> None:
    """Refuse a file that swells far more than a table does."""
    if unpacked > max(SMALL, MAX_PACKING * packed):
        raise InputError(
            f"The file unpacks to more than {MAX_PACKING} times its size, which is the limit. "
            "If it is a real table, pass it as plain CSV."
        )


def check_workbook(unpacked: int, packed: int) -> None:
    """Refuse a workbook that is too large to be loaded whole."""
    check_packing(unpacked, packed)
    if unpacked > MAX_WORKBOOK:
        raise InputError(
            f"The workbook unpacks to more than the limit of {MAX_WORKBOOK:,} bytes. "
            "Export the sheet as CSV."
        )
