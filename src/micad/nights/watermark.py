"""Taking each record of a query once.

A night reads from the watermark less the overlap, and drops the records that earlier nights took.
So those that share the watermark's value, or were committed late, are neither lost nor repeated.
"""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np

from micad.config import IngestSettings, InputError, suggestion
from micad.config.operations import NightlySettings
from micad.config.settings import ROLE_SETTINGS
from micad.reading.vocabulary import is_named
from micad.runs.sources import without_secrets
from micad.schemas.columns import Column, match_key
from micad.schemas.stages import NewRows, Watermark
from micad.store.feeds import Feed
from micad.store.files import FORMAT_VERSION, digest, write_text
from micad.store.runs import Run

WATERMARK = "watermark.json"
_HOUR, _STEPS = 3600, 1000  # the default overlap of times, in seconds, and of other numbers
_EPOCH_SECONDS = (1e9, 4e9)  # from 2001 to 2096
_FEWEST_TO_LEAP = 5  # new rows, for most of them to show that a sequence has leapt
_MOST_STRAYS = 1000  # rows beyond the watermark, which are read again every night
_DAY = 86_400  # seconds; more than any time zone lies from UTC


def read_watermark(feed: Feed, nightly: NightlySettings) -> Watermark:
    """Return the watermark of this source and query; before their first night, one for all rows.

    Each has its own, since one that another query has moved would hide rows.
    """
    column = str(nightly.watermark)
    query = digest([without_secrets(str(nightly.source)), str(nightly.query).split(), column])
    watermarks = _stored_watermarks(feed)
    watermark = watermarks.get(query) or watermarks.get(None)  # format 2 did not note its query
    if watermark is None or watermark.column != column:
        watermark = Watermark(format_version=FORMAT_VERSION, column=column)
    return watermark.model_copy(update={"query": query, "others": []})


def move_watermark(run: Run) -> None:
    """Make the watermark that a completed run's rows lead to the feed's own, for its query."""
    moved = Watermark.model_validate_json((run.work / WATERMARK).read_bytes())
    others = _stored_watermarks(run.feed).values()
    moved.others = [other for other in others if other.query not in (moved.query, None)]
    write_text(run.feed.folder("history") / WATERMARK, moved.model_dump_json())


def _stored_watermarks(feed: Feed) -> dict[str | None, Watermark]:
    """Return the feed's watermarks, by the hash of each one's query."""
    path = feed.folder("history") / WATERMARK
    if not path.exists():
        return {}
    try:
        last = Watermark.model_validate_json(path.read_bytes())
    except ValueError:
        raise InputError(
            f"The watermark in {path} is damaged. Delete that file to read the whole query anew."
        ) from None
    return {one.query: one.model_copy(update={"others": []}) for one in (*last.others, last)}


def mere_watermark(columns: list[Column], name: str | None, settings: IngestSettings) -> str | None:
    """Return the watermark's column if it only says when a row was stored, and otherwise None.

    It says more if it is the id, has a role or a weight, or is named as the date of a payment is.
    """
    column = next((c for c in columns if name and match_key(c.name) == match_key(name)), None)
    if column is None or column.role in ("id", "label"):
        return None
    configured = [*(getattr(settings, role) for role in ROLE_SETTINGS), *settings.weights]
    is_stamp = is_named(column.name, "stamp", "extracted", "entered")
    is_own_date = column.kind == "date" and is_named(column.name, "date") and not is_stamp
    return None if is_own_date or column.name in configured else column.name


def without_watermark(columns: list[Column], name: str, settings: IngestSettings) -> list[Column]:
    """Return the columns with a `mere_watermark` left out, as a number that counts the rows is."""
    left_out = {"kind": "id", "role": "left out", "running_number": True, "note": "the watermark"}
    mere = mere_watermark(columns, name, settings)
    return [column.replace(**left_out) if column.name == mere else column for column in columns]


class Increment:
    """The `Sift` of one night's query, and the watermark that follows from its rows.

    Args:
        id_column: The column that names a record. Without one, a record is all its values.
    """

    def __init__(self, request: NewRows, id_column: str | None) -> None:
        self.column = request.watermark.column
        self.bound = _bound_of(request.watermark)
        self._request = request
        self._id_column = id_column
        self._last = request.watermark
        self._next = request.watermark.model_copy(update={"format_version": FORMAT_VERSION})
        self._hashes = array("Q")  # of each row that the query returned
        self._positions = array("d")  # and its watermark value as a number
        self._is_new = array("B")  # and 1 if no earlier night took it

    def new_rows(self, names: list[str], rows: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
        """Yield the rows that no earlier night took. `names` are the query's columns."""
        self._next.key = self._key_columns(names)
        last_key = [names.index(name) for name in self._last.key]
        next_key = [names.index(name) for name in self._next.key]
        watermark_place = names.index(self._last.column)
        taken, oldest = Counter(self._last.taken), _oldest_to_repeat(self._last)
        for row in rows:
            position = self._position(row[watermark_place])
            if position < oldest:  # the database could not apply the bound
                continue
            row_hash = _hash_of_row(position, [row[place] for place in next_key])
            self._positions.append(position)
            self._hashes.append(row_hash)
            if last_key != next_key:  # earlier nights knew the row by other columns
                row_hash = _hash_of_row(position, [row[place] for place in last_key])
            self._is_new.append(not taken[row_hash])
            if taken[row_hash]:
                taken[row_hash] -= 1
            else:
                yield row

    def save_next_watermark(self, folder: Path) -> None:
        """Leave the next watermark in the run's `folder`, where it waits until the run is done."""
        positions, watermark = np.array(self._positions), self._next
        is_time = watermark.kind == "time"
        # One record that is dated in the future must not carry the watermark past the others.
        is_past = positions <= (datetime.now(UTC).timestamp() if is_time else math.inf)
        if is_past.any() and watermark.kind:
            past, overlap = positions[is_past], self._request.overlap
            if overlap is None:
                overlap = _HOUR if is_time else _overlap_of_numbers(past)
            if is_time:
                since = float(past.max()) - overlap - _DAY
            else:
                since = (
                    _last_in_sequence(past, np.array(self._is_new, bool)[is_past], overlap)
                    - overlap
                )
            watermark.since = since if watermark.since is None else max(since, watermark.since)
        may_repeat = ~(positions < _oldest_to_repeat(watermark))  # as do rows without a position
        watermark.taken = Counter(np.array(self._hashes)[may_repeat].tolist())
        write_text(folder / "work" / WATERMARK, watermark.model_dump_json())

    def _key_columns(self, names: list[str]) -> list[str]:
        """Return the columns that tell records apart. Raises InputError if one is missing."""
        column = self._last.column
        if column not in names:
            hint = suggestion(column, names) or " Add it to nightly.query."
            raise InputError(f"The query has no column '{column}' for the watermark.{hint}")
        if lost := [name for name in self._last.key if name not in names]:
            raise InputError(
                f"The query no longer has '{lost[0]}', by which records were told apart. Select it "
                "for one more night."
            )
        id_key = match_key(self._id_column) if self._id_column else None
        ids = [name for name in names if match_key(name) == id_key]
        return ids or [name for name in names if name != column]

    def _position(self, value: Any) -> float:
        """Return a watermark value as a number; NaN for a blank, whose row is read every night."""
        text = "" if value is None else str(value).strip()
        if text in ("", "infinity", "-infinity") or text.startswith("0000-00-00"):  # MySQL's blank
            return math.nan
        if isinstance(value, bytes | bytearray | memoryview):
            raise InputError(
                f"The watermark '{self._last.column}' is binary. Cast it to a number in "
                "nightly.query, as with `cast(version as bigint)`."
            )
        if not isinstance(value, str | date):
            self._next.kind = "number"
            return float(value)
        try:
            # Without its dashes, ISO text would not sort beside the query's bound.
            time = datetime.fromisoformat(text if text[4:5] == "-" else "")
        except ValueError:
            raise InputError(
                f"The watermark '{self._last.column}' holds '{value}'. It takes numbers, time "
                "stamps, or ISO text such as 2025-03-01 12:00:00."
            ) from None
        self._next.kind, self._next.is_text = "time", isinstance(value, str)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _bound_of(watermark: Watermark) -> int | date | str | None:
    """Return where a query starts. A day compares rightly with stamps, and with any ISO text."""
    if watermark.since is None:
        return None
    if watermark.kind != "time":
        return math.floor(watermark.since)
    day = datetime.fromtimestamp(watermark.since, UTC).date()
    return day.isoformat() if watermark.is_text else day


def _oldest_to_repeat(watermark: Watermark) -> float:
    """Return how far back a query reaches, as its bound is rounded down to a day or a number."""
    slack = 2 * _DAY if watermark.kind == "time" else 1
    return -math.inf if watermark.since is None else watermark.since - slack


def _overlap_of_numbers(positions: np.ndarray) -> float:
    """Return an hour for seconds, milliseconds or finer units since 1970, and else some steps."""
    first, last = _EPOCH_SECONDS
    for per_second in (1, 1e3, 1e6, 1e9):
        if first <= np.median(positions) / per_second < last:
            return _HOUR * per_second
    return _STEPS


def _last_in_sequence(positions: np.ndarray, is_new: np.ndarray, overlap: float) -> float:
    """Return the highest number that is no stray.

    A stray would carry the watermark past rows that are yet to come. So a gap wider than the
    overlap is crossed only if most of the night's new rows lie beyond it. Rows beyond the result
    are not lost: they are read again, and known again.
    """
    in_order, new = np.sort(positions), np.sort(positions[is_new])
    start = new[(len(new) - 1) // 2] if len(new) >= _FEWEST_TO_LEAP else in_order[0]
    onward = in_order[in_order >= start][-_MOST_STRAYS:]
    is_before_gap = np.append(np.diff(onward) > max(overlap, 1), True)
    return float(onward[is_before_gap.argmax()])


def _hash_of_row(position: float, values: list[Any]) -> int:
    return int.from_bytes(blake2b(repr((position, values)).encode(), digest_size=8).digest())
