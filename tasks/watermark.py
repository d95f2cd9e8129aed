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
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from micad.config import InputError, suggestion
from micad.config.operations import NightlySettings
from micad.schemas.columns import match_key
from micad.store.files import FORMAT_VERSION, write_text
from micad.store.layout import Workspace
from micad.store.runs import Run

WATERMARK = "watermark.json"
_OVERLAP = {"time": 3600, "number": 1000}
_DAY = 86_400  # seconds; more than any time zone lies from UTC


class Watermark(BaseModel):
    """`taken` counts, by a hash of the columns `key`, the records that the next query may repeat.

    Times are seconds since 1970. `since` is where the next query starts, and never goes back.
    """

    format_version: int = FORMAT_VERSION
    column: str
    kind: Literal["time", "number"] | None = None
    since: float | None = None
    key: list[str] = []
    taken: dict[int, int] = {}


class Increment:
    """One night's query, the filter for its rows, and the watermark that follows from them."""

    def __init__(self, workspace: Workspace, nightly: NightlySettings, id: str | None) -> None:
        path, column = workspace.folder("history") / WATERMARK, str(nightly.watermark)
        self._nightly, self._id, self._last = nightly, id, Watermark(column=column)
        remedy = "Delete that file to take every record of the query anew."
        try:
            if path.exists():
                self._last = Watermark.model_validate_json(path.read_bytes())
        except ValueError:
            raise InputError(f"The watermark in {path} is damaged. {remedy}") from None
        if self._last.column != column:
            raise InputError(f"The watermark in {path} is on '{self._last.column}'. {remedy}")
        self._next = self._last.model_copy()
        self._hashes, self._places = array("Q"), array("d")

    def query(self, url: str) -> str:
        from sqlalchemy import make_url

        query, since = str(self._nightly.query).strip().rstrip(";"), self._last.since
        if since is None:
            return query
        bound = str(math.floor(since))
        if self._last.kind == "time":  # a day compares rightly with stamps, and with any ISO text
            bound = f"'{datetime.fromtimestamp(since, UTC):%Y-%m-%d}'"
        dialect = make_url(url.replace("postgres://", "postgresql://")).get_dialect()()
        column = "q." + dialect.identifier_preparer.quote(self._last.column)
        return f"select * from (\n{query}\n) q where {column} >= {bound} or {column} is null"

    def new_rows(self, names: list[str], rows: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
        """Yield the rows not yet taken. A record is its id, or else all its values, at one mark."""
        column = self._last.column
        if column not in names:
            hint = suggestion(column, names) or " Add it to nightly.query."
            raise InputError(f"The query has no column '{column}' for the watermark.{hint}")
        ids = [name for name in names if self._id and match_key(name) == match_key(self._id)]
        self._next.key = key = ids or [name for name in names if name != column]
        if lost := [name for name in self._last.key if name not in names]:
            raise InputError(
                f"The query no longer has '{lost[0]}', by which records were told apart. Select it "
                "for one more night."
            )
        old, new = ([names.index(name) for name in each] for each in (self._last.key, key))
        taken, at = Counter(self._last.taken), names.index(column)
        for row in rows:
            place = self._place(row[at])
            self._places.append(place)
            self._hashes.append(known := _hash(place, [row[k] for k in new]))
            known = known if old == new else _hash(place, [row[k] for k in old])
            if taken[known]:
                taken[known] -= 1
            else:
                yield row

    def save(self, run: Run) -> None:
        """Leave the next watermark in the run, until that is complete."""
        places, mark = np.array(self._places), self._next
        timed = mark.kind == "time"
        # One record that is dated in the future must not carry the watermark past the others.
        past = places[places <= (datetime.now(UTC).timestamp() if timed else math.inf)]
        if len(past) and mark.kind:
            given = self._nightly.overlap
            overlap = _OVERLAP[mark.kind] if given is None else given
            since = float(past.max()) - overlap - _DAY * timed
            mark.since = since if mark.since is None else max(since, mark.since)
        edge = -math.inf if mark.since is None else mark.since - (2 * _DAY if timed else 1)
        mark.taken = Counter(np.array(self._hashes)[~(places < edge)].tolist())
        write_text(run.work / WATERMARK, mark.model_dump_json())

    def _place(self, value: Any) -> float:
        """NaN for a blank, or for a time that cannot be read: such a record is read every night."""
        if isinstance(value, str | date):
            try:
                # Without its dashes, ISO text would not sort beside the query's bound.
                time = datetime.fromisoformat(str(value) if str(value)[4:5] == "-" else "")
            except ValueError:
                if str(value).strip() in ("", "infinity", "-infinity"):
                    return math.nan
                raise InputError(
                    f"The watermark '{self._last.column}' holds '{value}'. It takes numbers, time "
                    "stamps, or ISO text such as 2025-03-01 12:00:00."
                ) from None
            self._next.kind = "time"
            return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
        if value is None:
            return math.nan
        self._next.kind = "number"
        return float(value)


def move_watermark(workspace: Workspace, run: Run) -> None:
    write_text(workspace.folder("history") / WATERMARK, (run.work / WATERMARK).read_text("utf-8"))


def _hash(place: float, values: list[Any]) -> int:
    return int.from_bytes(blake2b(repr((place, values)).encode(), digest_size=8).digest())
