"""The ingest stage: from sources to a file of records and a file of rejected rows."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow.parquet as pq
from pydantic import BaseModel

from micad.config import InputError, Settings
from micad.reading.chunks import ChunkWriter
from micad.reading.databases import Sift
from micad.reading.names import require, resolve
from micad.reading.roles import describe, recall
from micad.reading.screening import Screen
from micad.reading.spool import Part, Spool, Spread
from micad.reading.totals import SET_ASIDE
from micad.schemas.columns import Column


class Ingested(BaseModel):
    """What was read, and how. `choices` has an entry for each source, under its redacted name."""

    columns: list[Column]
    read: int
    accepted: int
    rejected: int
    causes: dict[str, int]
    choices: dict[str, dict[str, Any]]
    strays: dict[str, int] = {}  # by column, the cells that could not be read as its kind


def ingest(
    sources: Sequence[str],
    settings: Settings,
    records: Path,
    rejected: Path,
    *,
    columns: Sequence[Column] | None = None,
    progress: Callable[[int], None] | None = None,
    sift: Sift | None = None,
    spread: Spread | None = None,
) -> Ingested:
    """Read `sources` as one table, and write its `records` and its `rejected` rows as Parquet.

    With a model's `columns`, the table is read in their kinds and formats. `progress` is called
    with the number of rows done so far. If too many rows are refused, only `rejected` is written.
    With `spread`, several files are read by workers, and `records` is a folder of files.
    """
    for path in (records, rejected):
        path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".reading-", dir=records.parent) as scratch:
        folder, stored = Path(scratch), [column.name for column in columns or ()]
        spool = Spool(settings.for_workers(), stored, folder)
        spool.read(sources, sift, spread)
        if columns is None:
            settings = resolve(settings, spool.samples)
            found = describe(spool.samples, settings)
        else:
            names = dict.fromkeys([*stored, *spool.samples, *filter(None, [settings.label])])
            settings = resolve(settings, names)
            found = recall(columns, spool.samples, settings)
        _require_columns(spool, columns or found, settings, stored)

        make = partial(Screen, found, spool.types, settings.for_workers())
        screen, size = make(), settings.compute.chunk_rows
        if spread and len(spool.parts) > 1:
            _screen_apart(make, screen, spool.parts, folder, size, spread)
        else:
            files = folder / "records", folder / "rejected"
            _screen(screen, spool.parts, *files, size, len(spool.parts) > 1, progress)
        shutil.move(folder / "rejected", rejected)
        _check_share(screen, settings, rejected)
        if columns is None:
            _check_labels(screen, settings)
        (folder / "records").replace(records)
    return Ingested(
        columns=found,
        read=screen.read,
        accepted=screen.read - screen.causes.total(),
        rejected=screen.causes.total(),
        causes=dict(screen.causes.most_common()),
        choices=spool.choices,
        strays=dict(+screen.strays),
    )


def _screen(
    screen: Screen,
    parts: list[Part],
    records: Path,
    rejected: Path,
    size: int,
    named: bool,
    progress: Callable[[int], None] | None = None,
) -> None:
    with (
        ChunkWriter(records, screen.records, size) as good,
        ChunkWriter(rejected, screen.rejected, size) as bad,
    ):
        for part in parts:
            for accepted, refused in screen.split(part, named=named):
                good.write(accepted)
                bad.write(refused)
                if progress:
                    progress(screen.read + len(accepted[0]) + len(refused[0]))


def _screen_apart(
    make: Callable[[], Screen],
    whole: Screen,
    parts: list[Part],
    folder: Path,
    size: int,
    spread: Spread,
) -> None:
    (folder / "records").mkdir()
    files = [
        (folder / "records" / f"{k:06}.parquet", folder / f"rejected-{k}")
        for k in range(len(parts))
    ]
    starts = accumulate((part.rows for part in parts), initial=0)
    pieces = [
        partial(_screen_one, make, replace(part, kept=True), start, *own, size)
        for part, start, own in zip(parts, starts, files, strict=False)
    ]
    with ChunkWriter(folder / "rejected", whole.rejected, size) as bad:
        for screen, (_, rejected) in zip(spread(pieces), files, strict=True):
            whole.merge(screen)
            bad.write(pq.read_table(rejected))


def _screen_one(
    make: Callable[[], Screen], part: Part, start: int, records: Path, rejected: Path, size: int
) -> Screen:
    screen = make()
    screen.read = start
    _screen(screen, [part], records, rejected, size, named=True)
    return screen


def _require_columns(
    spool: Spool, columns: Sequence[Column], settings: Settings, stored: list[str]
) -> None:
    """Every file must have every variable, and every column that the settings insist on."""
    insisted = {settings.id, *(name for name, rules in settings.columns.items() if rules.required)}
    needed = [c.name for c in columns if c.role == "variable" or c.name in insisted]
    parts = [part for part in spool.parts if part.rows]
    expected = stored or parts[0].names
    for part in parts:
        require([name for name in needed if name in expected], expected, part.names, part.name)
    require(needed, list(spool.samples), parts[0].names, parts[0].name)


def _check_share(screen: Screen, settings: Settings, rejected: Path) -> None:
    faults = {cause: n for cause, n in screen.causes.most_common() if cause not in SET_ASIDE}
    count, limit = sum(faults.values()), settings.reading.max_rejected_share
    if count > limit * screen.read or screen.causes.total() == screen.read:
        cause, rows = next(iter((faults or screen.causes).items()))
        raise InputError(
            f"{screen.causes.total():,} of {screen.read:,} rows were rejected, and the limit is "
            f"{limit:.0%}. The main cause, in {rows:,} of them: {cause}. They are in {rejected}. "
            "Mend the export, correct the column's kind, format or rules in the settings, "
            "or raise reading.max_rejected_share."
        )


def _check_labels(screen: Screen, settings: Settings) -> None:
    """A value that no record has is far more often a slip than a table without anomalies."""
    for key, count in (("positive", screen.anomalies), ("negative", screen.normals)):
        value = getattr(settings, key)
        if settings.label is not None and value is not None and not count:
            raise InputError(
                f"No record has '{value}' in the label '{settings.label}'. "
                f"Set '{key}' to one of that column's values."
            )
