"""JSON: one object a line, or a list of objects."""

import io
import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from micad.config import InputError
from micad.config.reading import ReadingSettings
from micad.reading.cells import Block, Choices, from_objects
from micad.reading.limits import BLOCK_CELLS, MAX_LINE, check_width, in_blocks
from micad.reading.text_files import find_encoding, text_blocks

# A list, alone or as the first list in an envelope such as {"count": 2, "data": [...]}.
_LIST = re.compile(r'\s*(\{[^\[]*"\s*:\s*)?\[(?(1)(?=\s*\{))')
_BETWEEN = re.compile(r"[\s,]*")


def read_json(path: Path, options: ReadingSettings, choices: Choices) -> Iterator[Block]:
    """Yield the objects as rows. A line that is no object is a fault, kept in the first column."""
    encoding = options.encoding or find_encoding(path)
    pieces = map(bytes.decode, text_blocks(path, encoding, lines=False))
    first = next(pieces, "")
    line, _, rest = first.strip().partition("\n")
    one_a_line = ".jsonl" in path.suffixes or (rest and _parse(line) is not None)
    opening = _LIST.match(first)
    whole = {} if opening or one_a_line else _parse(first) or {}
    if whole and all(isinstance(value, dict | list) for value in whole.values()):
        raise InputError("The file holds its table by column. Export one object for each record.")
    if opening and not (opening[1] and one_a_line):
        choices.update(format="json", encoding=encoding)
        objects = _listed(first[opening.end() :], pieces, enveloped=bool(opening[1]))
    else:
        choices.update(format="jsonl", encoding=encoding)
        objects = _lines(text_blocks(path, encoding))
    names: dict[str, None] = {}
    for gathered in in_blocks(objects):
        names |= dict.fromkeys(chain(*(each for each in gathered if isinstance(each, dict))))
        check_width(len(names))
        if not names:
            raise InputError("No line holds a JSON object. Export one a line, or a list of them.")
        size = BLOCK_CELLS // len(names)  # objects may each have few of many names
        for start in range(0, len(gathered), size):
            records, faults = gathered[start : start + size], {}
            for place, record in enumerate(records):
                if isinstance(record, tuple):
                    records[place] = {next(iter(names)): record[1]}
                    reason = f"line {record[0]} is not a JSON object"
                    faults[place] = ("the line is not a JSON object", reason)
            columns = [from_objects([record.get(name) for record in records]) for name in names]
            yield Block(list(names), columns, faults)


def _lines(blocks: Iterator[bytes]) -> Iterator[Any]:
    """Yield each filled line's object, or else its number and its text."""
    for number, line in enumerate(chain.from_iterable(map(io.BytesIO, blocks)), 1):
        if text := line.decode().strip():
            yield (number, text) if (record := _parse(text)) is None else record


def _listed(text: str, pieces: Iterator[str], *, enveloped: bool) -> Iterator[dict[str, Any]]:
    """Yield a list's objects one by one, so that the whole list is never in memory."""
    decoder, place, count = json.JSONDecoder(), 0, 0
    while True:
        place = _BETWEEN.match(text, place).end()  # type: ignore[union-attr]
        if text.startswith("]", place):
            if re.search(r"\[\s*\{" if enveloped else r"\S", text[place + 1 :]):
                raise InputError("The file holds more than one list. Export the records alone.")
            return
        try:
            record, place = decoder.raw_decode(text, place)
        except (ValueError, RecursionError):
            if len(text) - place < MAX_LINE and (more := next(pieces, "")):
                text, place = text[place:] + more, 0
                continue
            record = None
        count += 1
        if not isinstance(record, dict):
            raise InputError(f"Item {count:,} is cut short or no JSON object. Export it again.")
        yield record


def _parse(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line.rstrip().rstrip(","))
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
