"""Turning a file's bytes into text, a block of whole lines at a time."""

import gzip
import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

import chardet

from micad.config import InputError
from micad.reading.limits import MAX_LINE, check_packing

_BLOCK = 8_000_000
_EVIDENCE = 65_536
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def find_encoding(path: Path) -> str:
    """Return the encoding of `path`, judged by its start and its first part that is not ASCII."""
    with _open(path) as stream:
        evidence = part = stream.read(_EVIDENCE) + stream.readline(_EVIDENCE)
        while part.isascii() and (part := stream.read(_EVIDENCE) + stream.readline(_EVIDENCE)):
            check_packing(stream.tell(), path.stat().st_size)
    evidence += b"" if part is evidence else part
    found = chardet.detect(evidence, include_encodings=_ENCODINGS, max_bytes=4 * _EVIDENCE)
    if found["encoding"] is None:
        raise InputError(
            "The file is neither text, Parquet nor a workbook. Export it as one of these, "
            "or set reading.encoding if it is text."
        )
    return found["encoding"].lower()


def text_blocks(path: Path, encoding: str) -> Iterator[str]:
    """Yield the text of `path` in blocks that end with a line; every line end becomes `\\n`."""
    try:
        with _open(path) as stream, io.TextIOWrapper(stream, encoding) as text:
            while block := text.read(_BLOCK):
                rest = text.readline(MAX_LINE)
                if len(rest) + len(block) - block.rfind("\n") > MAX_LINE:
                    raise InputError(
                        f"A line is longer than the limit of {MAX_LINE:,} characters. "
                        "Export the table with one record a line."
                    )
                check_packing(stream.tell(), path.stat().st_size)
                block = (block + rest).removeprefix("\ufeff")
                yield block if block.endswith("\n") else block + "\n"
    except (UnicodeError, LookupError):
        raise InputError(
            f"The file cannot be read as {encoding}. Set reading.encoding to its encoding, "
            "such as 'cp1250', or save it as UTF-8."
        ) from None


def _open(path: Path) -> IO[bytes]:
    with path.open("rb") as stream:
        packed = stream.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if packed else path.open("rb")
