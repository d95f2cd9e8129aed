"""Turning a file's bytes into text, a block of whole lines at a time."""

import gzip
import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

import numpy as np

from micad.config import InputError
from micad.reading.limits import MAX_LINE_CHARACTERS, check_compression

_BLOCK_CHARACTERS = 8_000_000  # trades memory against the overhead of each block
_GZIP_SIGNATURE = b"\x1f\x8b"


def open_unpacked(path: Path) -> IO[bytes]:
    """Open a file for reading bytes, through gzip if it is compressed."""
    with path.open("rb") as stream:
        is_compressed = stream.read(len(_GZIP_SIGNATURE)) == _GZIP_SIGNATURE
    return cast(IO[bytes], gzip.open(path)) if is_compressed else path.open("rb")


def text_blocks(path: Path, encoding: str, *, whole_lines: bool = True) -> Iterator[bytes]:
    """Yield a text file in blocks of UTF-8, in which every line end is `\\n`.

    Args:
        path: The file, which may be gzipped.
        encoding: The name of its Python codec.
        whole_lines: Whether each block must end with a line end.
    """
    lines_read = 0
    try:
        # An undecodable byte becomes a surrogate, on which `encode` fails at a known place.
        with (
            open_unpacked(path) as stream,
            io.TextIOWrapper(stream, encoding, "surrogateescape") as text,
        ):
            while block := text.read(_BLOCK_CHARACTERS):
                rest_of_line = text.readline(MAX_LINE_CHARACTERS) if whole_lines else ""
                _check_line_length(len(block) - block.rfind("\n") + len(rest_of_line))
                check_compression(stream.tell(), path.stat().st_size)
                data = (block + rest_of_line).removeprefix("\ufeff").encode()
                lines_read += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
                if whole_lines and not data.endswith(b"\n"):
                    data += b"\n"
                yield data
    except (UnicodeError, LookupError) as error:
        where = "The file"
        if isinstance(error, UnicodeEncodeError):
            line_number = lines_read + error.object.count("\n", 0, error.start) + 1
            where = f"Line {line_number}"
        raise InputError(
            f"{where} cannot be read as {encoding}. Set reading.encoding to the file's encoding, "
            "such as 'cp1250', or save it as UTF-8."
        ) from None


def _check_line_length(characters: int) -> None:
    """Raise InputError if a line of this length is past the limit."""
    if characters > MAX_LINE_CHARACTERS:
        raise InputError(
            f"A line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters. "
            "Export the table with one record a line."
        )
