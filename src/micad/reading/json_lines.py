"""JSON Lines: one object a line."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from micad.config import InputError
from micad.config.reading import ReadingSettings
from micad.reading.cells import Block, from_objects
from micad.reading.limits import check_width
from micad.reading.text_files import find_encoding, text_blocks


def read_json_lines(
    path: Path, options: ReadingSettings, choices: dict[str, Any]
) -> Iterator[Block]:
    """Yield the objects as rows. A line that is no object is a fault, kept in the first column."""
    encoding = options.encoding or find_encoding(path)
    choices.update(format="jsonl", encoding=encoding)
    names: dict[str, Any] = {}
    number = 0
    for text in text_blocks(path, encoding):
        records: list[dict[str, Any]] = []
        broken, faults = {}, {}
        for line in io.StringIO(text):
            number += 1
            if not line.strip():
                continue
            record = _parse(line)
            if record is None:
                broken[len(records)] = line.strip()
                reason = f"line {number} is not a JSON object"
                faults[len(records)] = ("the line is not a JSON object", reason)
            records.append(record or {})
            names.update(records[-1])
        check_width(len(names))
        if records and not names:
            raise InputError("No line holds a JSON object. Export JSON Lines: one object a line.")
        for place, line in broken.items():
            records[place][next(iter(names))] = line
        columns = [from_objects([record.get(name) for record in records]) for name in names]
        yield Block(list(names), columns, faults)


def _parse(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
