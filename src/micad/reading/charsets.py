"""Detecting a text file's encoding, and noticing where Windows-1252 was the wrong guess."""

import re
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
# Code pages whose words, read as Windows-1252, consist of letters and so look harmless.
_LATIN_CODE_PAGES = ["cp1252", "cp1250", "cp1254", "cp1257"]
# What other encodings look like in Windows-1252.
_GARBLED_WORD = re.compile(
    r"^(?=.*[À-ÿ])[^a-zA-Z]{2,}$"  # a word of accents alone
    r"|(?=.{0,2}[À-ÿ])[^a-zA-Z]{3}"  # three in a row
    r"|[a-z][£¥³¹¼¾¿ŸŠŽŒƒ‡ˆ‰†‹›][a-z]"  # a sign among letters
    r"|[ÂÃÄÅ][^a-zA-ZÀ-ÿ]"  # the two bytes of a UTF-8 character
    r"|^Ý|[a-z]þ"  # a Turkish İ or ş
)
# These bound the work on each column of a block.
_CELLS_TO_LOOK_AT = 200
_CHARACTERS_TO_LOOK_AT = 500
# Rules of thumb.
_MAX_GARBLED_SHARE = 0.25  # of the words that are not ASCII
# Another code page must be `_MARGIN + _MARGIN_FOR_ONE_WORD / words` times as likely, since a few
# words can look foreign by chance.
_MARGIN = 1.5
_MARGIN_FOR_ONE_WORD = 8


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
    """Raise InputError if a block that was read as Windows-1252 seems to be in another encoding."""
    words = _non_ascii_words(block)
    garbled = [word for word in words if _GARBLED_WORD.search(word)]
    if len(garbled) > _MAX_GARBLED_SHARE * len(words):
        raise InputError(
            f"The text is garbled when read as Windows-1252, as in '{garbled[0][:30]}'. Set "
            "reading.encoding to the file's encoding, such as 'cp1251', 'gbk' or 'utf-8'."
        )
    if words:
        _check_language(words)


def _non_ascii_words(block: RowBlock) -> list[str]:
    """Return the distinct words that are not ASCII in a block's names and cells, sorted."""
    texts = list(block.names)
    for cells in filter(is_text, block.arrays):
        non_ascii = cells.filter(pc.invert(pc.string_is_ascii(cells)))
        texts += pc.unique(non_ascii)[:_CELLS_TO_LOOK_AT].to_pylist()
    words = set()
    for text in texts:
        words.update(re.findall(r"(?:[a-zA-Z]|[^\0-\x7f\xa0])+", text[:_CHARACTERS_TO_LOOK_AT]))
    return sorted(word for word in words if not word.isascii())


def _check_language(words: list[str]) -> None:
    """Raise InputError if the words are far likelier in a language of another Latin code page."""
    import chardet

    text = " ".join(words)
    data = text.encode("cp1252")
    guesses = chardet.detect_all(data, ignore_threshold=True, include_encodings=_LATIN_CODE_PAGES)
    ranking = [(guess["encoding"], guess["confidence"]) for guess in guesses if guess["encoding"]]
    if not ranking:
        return
    decoded = {encoding: data.decode(encoding, "replace") for encoding, _ in ranking}
    confidence_as_read = max(
        (confidence for encoding, confidence in ranking if decoded[encoding] == text), default=0
    )
    best, best_confidence = ranking[0]
    margin = _MARGIN + _MARGIN_FOR_ONE_WORD / len(words)
    if decoded[best] == text or best_confidence <= margin * confidence_as_read:
        return
    for word, likelier in zip(words, decoded[best].split(" "), strict=True):
        if word != likelier:
            raise InputError(
                f"'{word[:30]}' in Windows-1252 is more likely '{likelier[:30]}' in {best}. Set "
                f"reading.encoding to 'cp{best[-4:]}' if so, or else to 'cp1252'."
            )
