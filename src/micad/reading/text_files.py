"""Turning a file's bytes into text, a block of whole lines at a time."""

import gzip
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

import numpy as np
import pyarrow.compute as pc

from micad.config import InputError
from micad.reading.cells import Block, is_text
from micad.reading.limits import MAX_LINE, check_packing

_BLOCK = 8_000_000
_EVIDENCE = 65_536
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
# What other encodings look like in Windows-1252: a word of accents alone, three in a row,
# a sign among letters, the two bytes of a UTF-8 character, or a Turkish İ or ş.
_GARBLED = re.compile(
    r"^(?=.*[À-ÿ])[^a-zA-Z]{2,}$|(?=.{0,2}[À-ÿ])[^a-zA-Z]{3}"
    r"|[a-z][£¥³¹¼¾¿ŸŠŽŒƒ‡ˆ‰†‹›][a-z]|[ÂÃÄÅ][^a-zA-ZÀ-ÿ]|^Ý|[a-z]þ"
)
_LATIN = ["cp1252", "cp1250", "cp1254", "cp1257"]  # in which any word is letters alone


def find_encoding(path: Path) -> str:
    """Return the encoding of `path`, judged by its start and its first part that is not ASCII."""
    import chardet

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


def text_blocks(path: Path, encoding: str, *, lines: bool = True) -> Iterator[bytes]:
    """Yield `path` as blocks of UTF-8, of whole `lines` by default; line ends become `\\n`."""
    passed = 0
    try:
        with _open(path) as stream, io.TextIOWrapper(stream, encoding, "surrogateescape") as text:
            while block := text.read(_BLOCK):
                rest = text.readline(MAX_LINE) if lines else ""
                if len(rest) + len(block) - block.rfind("\n") > MAX_LINE:
                    raise InputError(
                        f"A line is longer than the limit of {MAX_LINE:,} characters. "
                        "Export the table with one record a line."
                    )
                check_packing(stream.tell(), path.stat().st_size)
                data = (block + rest).removeprefix("\ufeff").encode()
                passed += int(np.count_nonzero(np.frombuffer(data, np.uint8) == 10))
                yield data + b"\n" if lines and not data.endswith(b"\n") else data
    except (UnicodeError, LookupError) as error:
        where = "The file"
        if isinstance(error, UnicodeEncodeError):  # at the surrogate that stands for a bad byte
            where = "Line " + str(passed + error.object.count("\n", 0, error.start) + 1)
        raise InputError(
            f"{where} cannot be read as {encoding}. Set reading.encoding to the file's encoding, "
            "such as 'cp1250', or save it as UTF-8."
        ) from None


def check_garbling(block: Block) -> None:
    """Refuse a block that was taken for Windows-1252 if garbled words run through it."""
    foreign = list(block.names)
    for cells in filter(is_text, block.arrays):
        foreign += pc.unique(cells.filter(pc.invert(pc.string_is_ascii(cells))))[:200].to_pylist()
    found = (re.findall(r"(?:[a-zA-Z]|[^\0-\x7f\xa0])+", cell[:500]) for cell in foreign)
    words = {word for some in found for word in some if not word.isascii()}
    garbled = sorted(filter(_GARBLED.search, words))
    if 4 * len(garbled) > len(words):
        raise InputError(
            f"The text is garbled when read as Windows-1252, as in '{garbled[0][:30]}'. Set "
            "reading.encoding to the file's encoding, such as 'cp1251', 'gbk' or 'utf-8'."
        )
    if words:
        _check_language(sorted(words))


def _check_language(words: list[str]) -> None:
    """Refuse words that are far likelier in a language of another Latin code page."""
    import chardet

    text = " ".join(words)
    data = text.encode("cp1252")
    guesses = chardet.detect_all(data, ignore_threshold=True, include_encodings=_LATIN)
    reads = [
        (g["confidence"], e, data.decode(e, "replace")) for g in guesses if (e := g["encoding"])
    ]
    western = max((confidence for confidence, _, read in reads if read == text), default=0)
    for confidence, encoding, read in reads[:1]:
        # One word can look foreign by chance, so the margin falls as the words grow in number.
        if read != text and confidence > (1.5 + 8 / len(words)) * western:
            ours, theirs = next(p for p in zip(words, read.split(" "), strict=True) if p[0] != p[1])
            raise InputError(
                f"'{ours[:30]}' in Windows-1252 is more likely '{theirs[:30]}' in {encoding}. Set "
                f"reading.encoding to 'cp{encoding[-4:]}' if so, or else to 'cp1252'."
            )


def starts_as_json(path: Path) -> bool:
    """Whether the file opens with a JSON object, or a list of them."""
    with _open(path) as stream:
        return re.match(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"', stream.read(1_000)) is not None


def _open(path: Path) -> IO[bytes]:
    with path.open("rb") as stream:
        packed = stream.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if packed else path.open("rb")
