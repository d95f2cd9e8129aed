"""The documented limits on input, which keep a damaged or hostile file from filling the memory."""

from micad.config import InputError

MAX_COLUMNS = 5_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_LINE_CHARACTERS = 16_000_000
MAX_WORKBOOK_BYTES = 2_000_000_000  # unpacked
MAX_PAGE_BYTES = 200_000_000  # of a web page, whose parsed form takes many times as much
MAX_SHEET_CELLS = 30_000_000  # from the first filled cell to the last, blank or not
MAX_SHEET_TEXT_BYTES = 500_000_000  # with each repeat of a shared text counted
MAX_COMPRESSION_RATIO = 200  # the unpacked size over the packed size
ALWAYS_UNPACKED_BYTES = 100_000_000  # up to this size, any ratio passes


def check_width(width: int) -> None:
    """Raise InputError if a table with `width` columns has too many."""
    if width > MAX_COLUMNS:
        raise InputError(
            f"The table has {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Export fewer columns, with one record a row."
        )


def check_compression(unpacked_bytes: int, packed_bytes: int) -> None:
    """Raise InputError if a file grows far more on unpacking than a real table does."""
    if unpacked_bytes > max(ALWAYS_UNPACKED_BYTES, MAX_COMPRESSION_RATIO * packed_bytes):
        raise InputError(
            f"The file unpacks to more than {MAX_COMPRESSION_RATIO} times its size, which is the "
            "limit. If it is a real table, pass it as plain CSV."
        )


def check_workbook_size(unpacked_bytes: int, packed_bytes: int) -> None:
    """Raise InputError if a workbook is too large to be loaded whole."""
    check_compression(unpacked_bytes, packed_bytes)
    if unpacked_bytes > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"The workbook unpacks to more than the limit of {MAX_WORKBOOK_BYTES:,} bytes. "
            "Export the sheet as CSV."
        )
