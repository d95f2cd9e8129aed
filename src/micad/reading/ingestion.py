"""The ingest stage: from sources to a file of records and a file of rejected rows."""

import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow.parquet as pq
from pydantic import BaseModel

from micad.config import InputError, Settings
from micad.reading.cells import Sift
from micad.reading.chunks import ChunkWriter
from micad.reading.names import require, resolve
from micad.reading.roles import describe, recall
from micad.reading.screening import Counts, Screen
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
        spool = Spool(settings, stored, folder)
        spool.read(sources, sift, spread)
        if columns is None:
            settings = resolve(settings, spool.samples)
            found = describe(spool.samples, settings)
        else:
            names = dict.fromkeys([*stored, *spool.samples, *filter(None, [settings.label])])
            settings = resolve(settings, names)
            found = recall(columns, spool.samples, settings)
        _require_columns(spool, columns or found, settings, stored)

        types = {name: sample.types for name, sample in spool.samples.items()}
        screen = Screen(found, types, settings, named=len(spool.parts) > 1)
        unique = any(rules.unique for rules in settings.columns.values())  # one must see all rows
        if spread and len(spool.parts) > 1 and not unique:
            counts = _screen_apart(screen, spool.parts, folder, spread)
        else:
            counts = screen.write(spool.parts, folder / "records", folder / "rejected", progress)
        shutil.move(folder / "rejected", rejected)
        _check_share(counts.causes, spool.rows, settings, rejected)
        if columns is None:
            _check_labels(counts.labels, settings)
        (folder / "records").replace(records)
    return Ingested(
        columns=found,
        read=spool.rows,
        accepted=spool.rows - counts.causes.total(),
        rejected=counts.causes.total(),
        causes=dict(counts.causes.most_common()),
        choices=spool.choices,
        strays=dict(+counts.strays),
    )


def _screen_apart(screen: Screen, parts: list[Part], folder: Path, spread: Spread) -> Counts:
    (folder / "records").mkdir()
    work = [
        partial(
            screen.write, [part], folder / f"records/{k:06}.parquet", folder / str(k), kept=True
        )
        for k, part in enumerate(parts)
    ]
    counts = Counts(*(sum(each, Counter()) for each in zip(*spread(work), strict=True)))
    with ChunkWriter(folder / "rejected", screen.rejected) as rejected:
        for k in range(len(parts)):
            rejected.write(pq.read_table(folder / str(k)))
        rejected.add_metadata(counts.reason_fields().as_metadata())
    return counts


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


def _check_share(causes: Counter[str], read: int, settings: Settings, rejected: Path) -> None:
    faults = Counter({cause: count for cause, count in causes.items() if cause not in SET_ASIDE})
    limit = settings.reading.max_rejected_share
    if faults.total() > limit * read or causes.total() == read:
        cause, rows = (faults or causes).most_common()[0]
        raise InputError(
            f"{causes.total():,} of {read:,} rows were rejected, and the limit is "
            f"{limit:.0%}. The main cause, in {rows:,} of them: {cause}. They are in {rejected}. "
            "Mend the export, correct the column's kind, format or rules in the settings, "
            "or raise reading.max_rejected_share."
        )


def _check_labels(labels: Counter[float], settings: Settings) -> None:
    """A value that no record has is far more often a slip than a table without anomalies."""
    for key, count in (("positive", labels[1]), ("negative", labels[0])):
        value = getattr(settings, key)
        if settings.label is not None and value is not None and not count:
            raise InputError(
                f"No record has '{value}' in the label '{settings.label}'. "
                f"Set '{key}' to one of that column's values."
            )
