"""Reading JSON: one object a line, or a list of objects."""

import io
import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from micad.config import InputError
from micad.config.reading import ReadingSettings
from micad.reading.blocks import BLOCK_CELLS, Choices, Fault, RowBlock, group_into_blocks
from micad.reading.cells import from_objects
from micad.reading.charsets import find_encoding
from micad.reading.limits import MAX_LINE_CHARACTERS, check_width
from micad.reading.text_files import open_unpacked, text_blocks

# The start of a list, alone or as the first in an envelope such as {"count": 2, "data": [...]}.
_LIST_START = re.compile(r'\s*(?P<envelope>\{[^\[]*"\s*:\s*)?\[(?(envelope)(?=\s*\{))')
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_OBJECT_START = rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"'
_BYTES_TO_LOOK_AT = 1_000

_Object = dict[str, Any]


class _BadLine(NamedTuple):
    """A line that holds no JSON object."""

    number: int
    text: str


def starts_as_json(path: Path) -> bool:
    """Return True if the file opens with a JSON object, or with a list of them."""
    with open_unpacked(path) as stream:
        return re.match(_OBJECT_START, stream.read(_BYTES_TO_LOOK_AT)) is not None


def read_json(path: Path, options: ReadingSettings, choices: Choices) -> Iterator[RowBlock]:
    """Yield a file's objects as rows, and note in `choices` how they were read.

    Each block has a column for every key that was seen so far.
    """
    encoding = options.encoding or find_encoding(path)
    file_format, items = _open_items(path, encoding)
    choices.update(format=file_format, encoding=encoding)
    names: dict[str, None] = {}  # an ordered set
    for group in group_into_blocks(items):
        objects = [item for item in group if isinstance(item, dict)]
        names |= dict.fromkeys(chain.from_iterable(objects))
        check_width(len(names))
        if not names:
            raise InputError("No line holds a JSON object. Export one a line, or a list of them.")
        max_rows = BLOCK_CELLS // len(names)  # each object may have few of many names
        for start in range(0, len(group), max_rows):
            yield _to_block(group[start : start + max_rows], list(names))


def _open_items(path: Path, encoding: str) -> tuple[str, Iterator[_Object | _BadLine]]:
    """Return a file's format, `json` for a list or else `jsonl`, and an iterator over its items."""
    texts = map(bytes.decode, text_blocks(path, encoding, whole_lines=False))
    first_text = next(texts, "")
    first_line, _, later_lines = first_text.strip().partition("\n")
    has_object_lines = ".jsonl" in path.suffixes or (
        bool(later_lines) and _parse_object(first_line) is not None
    )
    list_start = _LIST_START.match(first_text)
    if list_start:
        in_envelope = bool(list_start["envelope"])
        if not (in_envelope and has_object_lines):
            rest = first_text[list_start.end() :]
            return "json", _items_of_list(rest, texts, in_envelope=in_envelope)
    elif not has_object_lines and _is_table_by_column(first_text):
        raise InputError("The file holds its table by column. Export one object for each record.")
    return "jsonl", _items_of_lines(text_blocks(path, encoding))


def _is_table_by_column(text: str) -> bool:
    """Return True if the text is one object whose values are all lists or objects."""
    content = _parse_object(text)
    if not content:
        return False
    return all(isinstance(value, dict | list) for value in content.values())


def _to_block(items: list[_Object | _BadLine], names: list[str]) -> RowBlock:
    """Return the items as a block. A bad line is a fault, with its text in the first column."""
    records = []
    faults = {}
    for position, item in enumerate(items):
        if isinstance(item, _BadLine):
            reason = f"line {item.number} is not a JSON object"
            faults[position] = Fault("the line is not a JSON object", reason)
            item = {names[0]: item.text}
        records.append(item)
    columns = [from_objects([record.get(name) for record in records]) for name in names]
    return RowBlock(names, columns, faults)


def _items_of_lines(blocks: Iterator[bytes]) -> Iterator[_Object | _BadLine]:
    """Yield the object on each line that is not empty, or a `_BadLine` if it holds none."""
    lines = chain.from_iterable(map(io.BytesIO, blocks))
    for number, line in enumerate(lines, 1):
        text = line.decode().strip()
        if text:
            record = _parse_object(text)
            yield _BadLine(number, text) if record is None else record


def _items_of_list(
    text: str, later_texts: Iterator[str], *, in_envelope: bool
) -> Iterator[_Object]:
    """Yield a list's objects one by one, so that the whole list is never in memory.

    Args:
        text: What has been read of the file after the list's opening bracket.
        later_texts: The rest of the file, in pieces.
        in_envelope: Whether the list lies in an object, whose other keys may follow it.
    """
    decoder = json.JSONDecoder()
    position = 0
    item_count = 0
    while True:
        position = _BETWEEN_ITEMS.match(text, position).end()  # type: ignore[union-attr]
        if text.startswith("]", position):
            if re.search(r"\[\s*\{" if in_envelope else r"\S", text[position + 1 :]):
                raise InputError("The file holds more than one list. Export the records alone.")
            return
        try:
            item, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError):
            # The item may go on in the next piece.
            may_go_on = len(text) - position < MAX_LINE_CHARACTERS
            next_text = next(later_texts, "") if may_go_on else ""
            if next_text:
                text = text[position:] + next_text
                position = 0
                continue
            item = None
        item_count += 1
        if not isinstance(item, dict):
            raise InputError(
                f"Item {item_count:,} is cut short or no JSON object. Export it again."
            )
        yield item


def _parse_object(text: str) -> _Object | None:
    """Return the JSON object in a text, which may end with a comma, or None if it holds none."""
    try:
        content = json.loads(text.rstrip().rstrip(","))
    except (ValueError, RecursionError):
        return None
    return content if isinstance(content, dict) else None
