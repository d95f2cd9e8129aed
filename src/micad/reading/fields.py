"""Cutting delimited text into rows, and rows into fields."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from micad.reading.cells import matches, text_bytes
from micad.reading.limits import MAX_CELL, check_width

_QUOTED = '"[^"]*(?:""[^"]*)*"'
_WELL_QUOTED = re.compile(rf"(?<![^,;|\s]){_QUOTED}(?![^,;|\s])".encode())


class Rows(NamedTuple):
    """Whole rows, each with its line end; the line on which each starts; which lack a quote."""

    texts: pa.Array
    lines: np.ndarray
    unclosed: np.ndarray

    def take(self, start: int, stop: int | None = None) -> "Rows":
        return Rows(*(part[start:stop] for part in self))


def with_doubled_quotes(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Rewrite backslash escapes as CSV's doubled quotes, if more quotes then pair up."""

    def doubled(text: bytes) -> bytes:
        return b"\\".join(part.replace(b'\\"', b'""') for part in text.split(b"\\\\"))

    escaped = False
    for text in blocks:
        if not escaped and b"\\" in text and (place := text.find(b'\\"')) >= 0:
            near = text[text.rfind(b"\n", 0, place) + 1 : place + 100_000]
            before, after = (_WELL_QUOTED.sub(b"", t).count(b'"') for t in (near, doubled(near)))
            escaped = after < before
        yield doubled(text) if escaped else text


def split_rows(blocks: Iterable[bytes], separator: str, line: int = 1) -> Iterator[Rows]:
    """Yield the rows of blocks of lines. A stray quote costs its own line, not those after it."""
    mark, pad = f"\\x{ord(separator):02x}", " *" * (separator != " ")
    field = f'(?:{pad}{_QUOTED}{pad}|{pad}(?:[^" {mark}\\n][^{mark}\\n]*)?)'
    row = f"{field}(?:{mark}{field})*\\n"
    whole = re.compile(row.replace("*", "*+").encode())
    closed = re.compile(row.replace(_QUOTED, f"{_QUOTED}[^{mark}\\n]*").replace("*", "*+").encode())
    data = b""
    for text in chain(blocks, [b""]):
        data += text
        bounds = np.append(0, np.flatnonzero(np.frombuffer(data, np.uint8) == 10) + 1)
        starts, unclosed = np.ones(len(bounds), bool), np.zeros(len(bounds), bool)
        end, quoted = len(bounds) - 1, b'"' in data
        for odd in np.flatnonzero(~matches(_strings(data, bounds), row)) if quoted else ():
            if not starts[odd]:
                continue
            if found := whole.match(data, bounds[odd]):
                starts[odd + 1 : bounds.searchsorted(found.end())] = False
            elif text and len(data) - bounds[odd] < 4 * MAX_CELL:
                end = int(odd)  # the next block may close the quote
                break
            else:
                unclosed[odd] = not closed.match(data, bounds[odd], bounds[odd + 1])
        places = np.flatnonzero(starts[:end])
        texts = _strings(data, bounds[np.append(places, end)])
        spaced = quoted and pad and b" " in data  # a search for one byte is far quicker
        if spaced and pc.match_substring_regex(texts, f'(^|{mark}) +"').true_count:
            texts = pc.replace_substring_regex(texts, f"(^|{mark}) *({_QUOTED})", r"\1\2")
        if unclosed.any():
            bare = pc.utf8_rtrim(texts.filter(unclosed[places]), "\n").to_pylist()
            cells = (t.replace('"', '""').replace(separator, f'"{separator}"') for t in bare)
            mended = pa.array([f'"{inner}"\n' for inner in cells])
            texts = pc.replace_with_mask(texts, unclosed[places], mended)
        if end:
            yield Rows(texts, line + places, unclosed[places])
        data, line = data[bounds[end] :], line + end


def split_fields(
    texts: pa.Array, separator: str, width: int
) -> Iterator[tuple[np.ndarray, list[pa.Array]]]:
    """Yield the places and the columns of the rows of `width` fields, then of each other width."""
    check_width(width)
    columns, others = _parse(texts, separator, width)
    yield np.delete(np.arange(len(texts)), list(chain(*others.values()))), columns
    for other, places in others.items():
        check_width(other)
        yield np.array(places), _parse(texts.take(places), separator, other)[0]


def count_fields(texts: pa.Array, separator: str) -> np.ndarray:
    """Return how many fields each row has."""
    counts = np.ones(len(texts), int)
    for width, places in _parse(texts, separator, 1)[1].items():
        counts[places] = width
    return counts


def _parse(
    texts: pa.Array, separator: str, width: int
) -> tuple[list[pa.Array], dict[int, list[int]]]:
    """Return the columns of the rows that have `width` fields, and the other rows by width."""
    others = defaultdict(list)

    def note(row: csv.InvalidRow) -> str:
        others[row.actual_columns].append(row.number - 1)
        return "skip"

    names, (data, _) = [str(place) for place in range(width)], text_bytes(texts)
    table = csv.read_csv(
        pa.BufferReader(pa.py_buffer(data)),
        csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=note,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns], others


def _strings(data: bytes, bounds: np.ndarray) -> pa.Array:
    offsets = pa.py_buffer(bounds.astype(np.int32))
    return pa.StringArray.from_buffers(len(bounds) - 1, offsets, pa.py_buffer(data))
