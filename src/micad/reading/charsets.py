"""Detecting a text file's encoding, and noticing where Windows-1252 was the wrong guess."""

import re
from collections import Counter
from pathlib import Path
from typing import IO

import pyarrow.compute as pc

from micad.config import InputError
from micad.reading.arrays import is_text
from micad.reading.blocks import RowBlock
from micad.reading.limits import check_compression
from micad.reading.text_files import open_unpacked

# Only these can be told apart reliably. Any other needs the setting.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_PIECE_BYTES = 65_536
# What other encodings look like in Windows-1252.
_GARBLED_WORD = re.compile(
    r"^(?=.*[À-ÿ])[^a-zA-Z]{2,}$"  # a word of accents alone
    r"|(?=.{0,2}[À-ÿ])[^a-zA-Z]{3}"  # three in a row
    r"|[a-z][£¥³¹¼¾¿ŸŠŽŒƒ‡ˆ‰†‹›][a-z]"  # a sign among letters
    r"|[ÂÃÄÅ][^a-zA-ZÀ-ÿ]"  # the two bytes of a UTF-8 character
    r"|^Ý|[a-z]þ"  # a Turkish İ or ş
)
# These bound the work on each column of a block.
_CELLS_TO_LOOK_AT = 2_000
_CHARACTERS_TO_LOOK_AT = 500
# Rules of thumb.
_MAX_GARBLED_SHARE = 0.25  # of the words that are not ASCII
# Garbled words run through a text if there is one for every hundred rows, and three at least.
_MIN_GARBLED_PER_ROW = 0.01
_MIN_GARBLED_WORDS = 3


def find_encoding(path: Path) -> str:
    """Return a file's encoding, judged by its start and by its first piece that is not ASCII."""
    import chardet

    with open_unpacked(path) as stream:
        evidence = _read_piece(stream)
        if evidence.isascii():
            evidence += _next_non_ascii_piece(stream, path.stat().st_size)
    # Two pieces, each with the rest of its last line.
    detected = chardet.detect(evidence, include_encodings=_ENCODINGS, max_bytes=4 * _PIECE_BYTES)
    if detected["encoding"] is None:
        raise InputError(
            "The file is neither text, Parquet nor a workbook. Export it as one of these, "
            "or set reading.encoding if it is text."
        )
    return detected["encoding"].lower()


def _read_piece(stream: IO[bytes]) -> bytes:
    """Return the next bytes of a file, up to a line end so that no character is cut in two."""
    return stream.read(_PIECE_BYTES) + stream.readline(_PIECE_BYTES)


def _next_non_ascii_piece(stream: IO[bytes], file_bytes: int) -> bytes:
    """Return the next piece that is not all ASCII, or empty bytes if the file has none."""
    while piece := _read_piece(stream):
        check_compression(stream.tell(), file_bytes)
        if not piece.isascii():
            return piece
    return b""


def check_windows_1252(block: RowBlock) -> None:
    """Raise InputError if garbled words run through a block that was read as Windows-1252.

    A few garbled words pass, and are left to the check of formats.
    """
    words = _count_non_ascii_words(block)
    garbled = [word for word in words if _GARBLED_WORD.search(word)]
    garbled_count = sum(words[word] for word in garbled)
    are_frequent = garbled_count >= max(_MIN_GARBLED_PER_ROW * len(block), _MIN_GARBLED_WORDS)
    if are_frequent and len(garbled) > _MAX_GARBLED_SHARE * len(words):
        raise InputError(
            f"The text is garbled when read as Windows-1252, as in '{garbled[0][:30]}'. Set "
            "reading.encoding to the file's encoding, such as 'cp1250', 'cp1251', 'gbk' or "
            "'utf-8', or to 'cp1252' to read it as it is."
        )


def _count_non_ascii_words(block: RowBlock) -> Counter[str]:
    """Return how often each word that is not ASCII occurs. A name counts once for every row."""
    texts = Counter(dict.fromkeys(block.names, len(block)))
    for cells in filter(is_text, block.arrays):
        non_ascii = cells.filter(pc.invert(pc.string_is_ascii(cells)))
        for entry in non_ascii.value_counts()[:_CELLS_TO_LOOK_AT].to_pylist():
            texts[entry["values"]] += entry["counts"]
    words: Counter[str] = Counter()
    for text, count in texts.items():
        for word in re.findall(r"(?:[a-zA-Z]|[^\0-\x7f\xa0])+", text[:_CHARACTERS_TO_LOOK_AT]):
            if not word.isascii():
                words[word] += count
    return words
