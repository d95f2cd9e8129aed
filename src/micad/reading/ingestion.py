"""The ingest stage: from sources to a file of records and a file of rejected rows.

It makes two passes. `spool.py` reads and samples the sources, `roles.py` then settles each
column's kind, and `screening.py` converts the rows.
"""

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
from micad.reading.blocks import Sift
from micad.reading.chunks import ChunkWriter
from micad.reading.labels import ANOMALY, NORMAL
from micad.reading.missing_columns import require_columns
from micad.reading.names import resolve_column_names
from micad.reading.roles import describe_columns, recall_columns
from micad.reading.screening import ScreenCounts, Screener
from micad.reading.spool import Spool, SpooledTable, Spread
from micad.schemas.columns import Column
from micad.schemas.tables import TableUse


class Ingested(BaseModel):
    """What was read, and how.

    Attributes:
        columns: Each column's kind, role and format.
        read: The number of rows, which is the sum of `accepted`, `rejected` and `unchanged`.
        accepted: The number of records.
        rejected: The number of rejected rows, totals and notes included.
        unchanged: The number of those that were taken out, as their feed has judged them before.
        causes: The number of rejected rows for each cause, the commonest first.
        choices: How each source was read, under its redacted name.
        strays: The number of cells that are not of their column's kind, by column.
        tables: How each related table was used.
    """

    columns: list[Column]
    read: int
    accepted: int
    rejected: int
    unchanged: int = 0
    causes: dict[str, int]
    choices: dict[str, dict[str, Any]]
    strays: dict[str, int] = {}
    tables: list[TableUse] = []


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
    """Read the sources as one table, write its records and rejected rows, and return a summary.

    If too many rows are rejected, only those are written, and InputError is raised.

    Args:
        sources: Paths or URLs.
        settings: The user's settings.
        records: The Parquet file for the records. It is a folder of files if workers wrote them.
        rejected: The Parquet file for the rejected rows.
        columns: A model's columns, in whose kinds and formats the table is then read.
        progress: Is called now and then with the number of rows done so far.
        sift: A filter on a query's rows, if only some are wanted.
        spread: If given, workers share the work on several files, or on a large Parquet file.
    """
    for path in (records, rejected):
        path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".reading-", dir=records.parent) as scratch:
        folder = Path(scratch)
        spool = Spool(settings, [column.name for column in columns or ()], folder)
        spool.read(sources, sift, spread)
        settings, table_columns = _settle_columns(spool, settings, columns)

        draft_records = folder / "records"
        draft_rejected = folder / "rejected"
        cell_types = {name: sample.cell_types for name, sample in spool.samples.items()}
        has_several_tables = len(spool.tables) > 1
        screener = Screener(table_columns, cell_types, settings, name_tables=has_several_tables)
        # A `unique` rule must see all rows in one process.
        has_unique_rule = any(rules.unique for rules in settings.columns.values())
        if spread and has_several_tables and not has_unique_rule:
            counts = _screen_on_workers(
                screener, spool.tables, draft_records, draft_rejected, spread
            )
        else:
            counts = screener.screen(spool.tables, draft_records, draft_rejected, progress)

        shutil.move(draft_rejected, rejected)
        _check_rejected_share(counts, spool.row_count, settings, rejected)
        if columns is None:
            _check_labels(counts.labels, settings)
        draft_records.replace(records)
    return Ingested(
        columns=table_columns,
        read=spool.row_count,
        accepted=spool.row_count - counts.causes.total(),
        rejected=counts.causes.total(),
        causes=dict(counts.causes.most_common()),
        choices=spool.choices,
        strays={name: count for name, count in counts.strays.items() if count},
    )


def _settle_columns(
    spool: Spool, settings: Settings, model_columns: Sequence[Column] | None
) -> tuple[Settings, list[Column]]:
    """Return the settings with names spelt as in the table, and the table's columns.

    The columns are inferred, or recalled from the model. A missing one raises InputError.
    """
    model_names = [column.name for column in model_columns or ()]
    if model_columns is None:
        settings = resolve_column_names(settings, spool.samples)
        columns = describe_columns(spool.samples, settings)
    else:
        label = [settings.label] if settings.label else []  # a batch need not have it
        settings = resolve_column_names(
            settings, dict.fromkeys([*model_names, *spool.samples, *label])
        )
        columns = recall_columns(model_columns, spool.samples, settings)
    _check_tables_have_columns(spool, model_columns or columns, settings, model_names)
    return settings, columns


def _check_tables_have_columns(
    spool: Spool, columns: Sequence[Column], settings: Settings, model_names: list[str]
) -> None:
    """Raise InputError unless every file has the variables, the id and the required columns."""
    required = {settings.id, *(name for name, rules in settings.columns.items() if rules.required)}
    needed = [
        column.name for column in columns if column.role == "variable" or column.name in required
    ]
    tables = [table for table in spool.tables if table.row_count]
    first = tables[0]
    expected = model_names or first.column_names
    needed_as_expected = [name for name in needed if name in expected]
    for table in tables:
        require_columns(needed_as_expected, expected, table.column_names, table.name)
    # The first file may be the one that lacks a column which later ones have.
    require_columns(needed, list(spool.samples), first.column_names, first.name)


def _screen_on_workers(
    screener: Screener, tables: list[SpooledTable], records: Path, rejected: Path, spread: Spread
) -> ScreenCounts:
    """Screen each table as a job of its own, and return the counts of all.

    Args:
        screener: Screens the rows.
        tables: The stored rows.
        records: A new folder, which gets a file of records for each table.
        rejected: The one file for the rejected rows, beside which the workers put theirs.
        spread: Runs the jobs.
    """
    records.mkdir()
    jobs = []
    rejected_parts = []
    for number, table in enumerate(tables):
        records_part = records / f"{number:06}.parquet"
        rejected_part = rejected.with_name(f"rejected-{number}")
        jobs.append(partial(screener.screen, [table], records_part, rejected_part, keep_files=True))
        rejected_parts.append(rejected_part)
    counts = ScreenCounts()
    for table_counts in spread(jobs):
        counts.merge(table_counts)
    with ChunkWriter(rejected, screener.rejected_schema) as writer:
        for rejected_part in rejected_parts:
            writer.write(pq.read_table(rejected_part))
        writer.add_metadata(counts.reason_fields().as_metadata())
    return counts


def _check_rejected_share(
    counts: ScreenCounts, row_count: int, settings: Settings, rejected: Path
) -> None:
    """Raise InputError if no record is left, or too many were rejected. Totals do not count."""
    faults = counts.causes.copy()
    for cause in counts.non_record_causes:
        del faults[cause]
    limit = settings.reading.max_rejected_share
    rejected_count = counts.causes.total()
    if faults.total() > limit * row_count or rejected_count == row_count:
        cause, cause_count = (faults or counts.causes).most_common()[0]
        raise InputError(
            f"{rejected_count:,} of {row_count:,} rows were rejected, and the limit is "
            f"{limit:.0%}. The main cause, in {cause_count:,} of them: {cause}. They are in "
            f"{rejected}. Mend the export, correct the column's kind, format or rules in the "
            "settings, or raise reading.max_rejected_share."
        )


def _check_labels(label_counts: Counter[float], settings: Settings) -> None:
    """Raise InputError if no record has the value of `positive` or `negative`, a likely typo."""
    if settings.label is None:
        return
    for setting, label in (("positive", ANOMALY), ("negative", NORMAL)):
        value = getattr(settings, setting)
        if value is not None and not label_counts[label]:
            raise InputError(
                f"No record has '{value}' in the label '{settings.label}'. "
                f"Set '{setting}' to one of that column's values."
            )
