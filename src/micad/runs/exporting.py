"""The table of `[publish]`: runs' findings, and later their verdicts, in the user's database."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow.parquet as pq

from micad.config import DEFAULT_FEED, InputError, given_settings
from micad.config.operations import PublishSettings
from micad.reading.locations import redact, scrub_error
from micad.runs.sources import with_secrets
from micad.schemas.findings import FINDINGS, as_text
from micad.store.cases import SPEAKS_FOR_ROW
from micad.store.changes import outdated_rows
from micad.store.decisions import last_verdict
from micad.store.feeds import Feed
from micad.store.files import FORMAT_VERSION
from micad.store.runs import Run
from micad.store.stage_files import UNPUBLISHED

if TYPE_CHECKING:  # it takes a tenth of a second, and most runs need no database
    import sqlalchemy as sa

log = logging.getLogger("micad")

_MARK = "micad_format"  # the column by which micad knows a table for its own
_TEXTS = ("check", "variable", "value", "expected", "group", "message")
_NUMBERS = ("confidence", "evidence", "at_stake")
_ADDED_COLUMNS = ("feed", "level")  # which a table of format 2 lacks
_ROWS_AT_ONCE = 5000


def export_findings(
    run: Run, findings: Path, settings: PublishSettings, supersedes: list[str]
) -> int:
    """Write a run's findings in one transaction, and return their number.

    They replace the feed's rows of this run, of the runs `supersedes`, and of the same content if
    this run has judged all of that.
    """
    manifest = run.manifest
    about_run = {
        "feed": run.feed.name,
        "run": run.name,
        "batch": manifest.input_hash,
        "source": run.table_name,
        "scored_at": manifest.created,
        _MARK: FORMAT_VERSION,
    }
    with (
        _transaction(run.feed, settings, manifest.config) as (database, table),
        pq.ParquetFile(findings) as file,
    ):
        replaced: sa.ColumnElement[bool] = table.c.run.in_([run.name, *supersedes])
        if not manifest.rows.get("unchanged"):
            replaced |= table.c.batch == manifest.input_hash
        database.execute(table.delete().where(replaced & (table.c.feed == run.feed.name)))
        id_column = next((n for n in file.schema_arrow.names if n not in FINDINGS.columns), "")
        for part in file.iter_batches(_ROWS_AT_ONCE):
            rows = [about_run | _row(finding, id_column) for finding in part.to_pylist()]
            database.execute(table.insert(), rows)
        _delete_outdated(run.feed, database, table)
        _update_verdicts(run.feed, database, table)
        return file.metadata.num_rows


def export_restored_runs(feed: Feed, settings: PublishSettings) -> None:
    """Write again the findings of the superseded runs that a migration has restored."""
    for folder in feed.run_folders():
        if (folder / UNPUBLISHED).exists():
            export_findings(Run(feed, folder), folder / "findings.parquet", settings, [])
            (folder / UNPUBLISHED).unlink()


def export_verdicts(feed: Feed, settings: PublishSettings, config: Path | None) -> None:
    """Bring the verdicts in the feed's table up to date, if the settings name a table."""
    if settings.url:
        with _transaction(feed, settings, config) as (database, table):
            _update_verdicts(feed, database, table)


class VerdictExporter:
    """Each call exports a feed's verdicts if there are new ones, and logs a failure."""

    def __init__(self, feed: Feed, config: Path | None) -> None:
        self._feed = feed
        self._config = config
        self._last_seen = 0

    def __call__(self) -> None:
        with self._feed.workspace.database() as database:
            latest = last_verdict(database)
        if latest == self._last_seen:
            return
        self._last_seen = latest
        try:
            settings = given_settings(self._config, feed=self._feed.name)
            export_verdicts(self._feed, settings.publish, self._config)
        except (InputError, OSError) as error:
            log.error("The verdicts were not exported, and the next night tries again: %s", error)


def _row(finding: dict[str, Any], id_column: str) -> dict[str, Any]:
    """Return the table's columns for one row of `findings.parquet`."""
    row = {"row": finding["row"], "level": finding.get("level")}  # format 2 had no levels
    for name in _NUMBERS:  # MariaDB holds no infinity
        is_finite = finding[name] is not None and math.isfinite(finding[name])
        row[name] = finding[name] if is_finite else None
    texts = {name: finding[name] for name in _TEXTS}
    texts["record_id"] = as_text(finding.get(id_column))
    for name, text in texts.items():
        row[name] = text.replace("\0", "") if text else text  # PostgreSQL cannot hold it
    return row


def _delete_outdated(feed: Feed, database: "sa.Connection", table: "sa.Table") -> None:
    """Delete the findings on records that were mended, or that a later run has raised again."""
    import sqlalchemy as sa

    with feed.workspace.database() as workspace:
        outdated = outdated_rows(workspace, feed.name)
    columns = table.c
    if outdated:
        query = sa.select(columns.run, columns.row).where(columns.feed == feed.name).distinct()
        exported = outdated.intersection(map(tuple, database.execute(query)))
        if rows := [{"of_run": run, "of_row": row} for run, row in exported]:
            database.execute(table.delete().where(_is_record(table)), rows)


def _is_record(table: "sa.Table") -> "sa.ColumnElement[bool]":
    """Return the condition that a row has the parameters `of_run` and `of_row`."""
    import sqlalchemy as sa

    return (table.c.run == sa.bindparam("of_run")) & (table.c.row == sa.bindparam("of_row"))


def _update_verdicts(feed: Feed, database: "sa.Connection", table: "sa.Table") -> None:
    """Write the verdicts that differ between the workspace and the table."""
    import sqlalchemy as sa

    with feed.workspace.database() as workspace:
        runs = set(workspace.column("select name from runs where feed = ?", feed.name))
        decided = workspace.rows(
            "select run, row, verdict from records join sightings on record = id"
            f" where feed = ? and verdict is not null and {SPEAKS_FOR_ROW}",
            feed.name,
        )
    in_force = {(run, row): verdict for run, row, verdict in decided}
    columns = table.c
    query = sa.select(columns.run, columns.row, columns.verdict).where(columns.verdict.is_not(None))
    exported = {(run, row): verdict for run, row, verdict in database.execute(query) if run in runs}
    changes = [
        {"of_run": run, "of_row": row, "verdict": in_force.get((run, row))}
        for run, row in in_force.keys() | exported.keys()
        if in_force.get((run, row)) != exported.get((run, row))
    ]
    if changes:
        database.execute(table.update().where(_is_record(table)), changes)


@contextmanager
def _transaction(
    feed: Feed, settings: PublishSettings, config: Path | str | None
) -> Iterator[tuple["sa.Connection", "sa.Table"]]:
    """Yield one transaction on the user's database, and the table, which is made if it is missing.

    An error that may pass becomes a ConnectionError, and any other an InputError.
    """
    import sqlalchemy as sa

    from micad.reading.databases import engine_for, is_locked, limit_waiting

    url, table = with_secrets(str(settings.url), config), _table(settings.table)
    connected = False
    try:
        with feed.workspace.lock("export"), engine_for(url, create=True).begin() as database:
            connected = True
            limit_waiting(database)
            _prepare(database, table)
            yield database, table
    except sa.exc.DBAPIError as error:
        reason = scrub_error(error.orig or error, url)
        cause = f"Cannot write {table.fullname} in {redact(url)}: {reason}"
        if is_locked(error):
            raise ConnectionError(f"{cause}. Another session has held a lock too long.") from None
        if not connected or error.connection_invalidated:
            raise ConnectionError(cause) from None
        raise InputError(
            f"{cause}. Check publish.url, what that user may do, and the free space."
        ) from None


def _table(full_name: str) -> "sa.Table":
    """Return the definition of the table `name` or `schema.name`."""
    import sqlalchemy as sa

    schema, _, name = full_name.rpartition(".")
    return sa.Table(
        name,
        sa.MetaData(schema=schema or None),
        sa.Column("run", sa.String(80), nullable=False),
        sa.Column("batch", sa.String(64), nullable=False, index=True),
        sa.Column("source", sa.UnicodeText),
        sa.Column("scored_at", sa.DateTime(timezone=True)),
        sa.Column("row", sa.BigInteger, nullable=False),
        *(sa.Column(column, sa.UnicodeText) for column in ("record_id", *_TEXTS)),
        *(sa.Column(column, sa.Double) for column in _NUMBERS),
        sa.Column("verdict", sa.String(16)),
        sa.Column(_MARK, sa.Integer, nullable=False),
        sa.Column("feed", sa.String(40), nullable=False, server_default=DEFAULT_FEED),
        sa.Column("level", sa.String(16)),
        sa.Index(None, "run", "row"),
    )


def _prepare(database: "sa.Connection", table: "sa.Table") -> None:
    """Make the table, or add what an older one lacks. Refuse one that is not micad's."""
    import sqlalchemy as sa

    inspector = sa.inspect(database)
    if not inspector.has_table(table.name, table.schema):
        table.create(database)
        return
    columns = {column["name"] for column in inspector.get_columns(table.name, table.schema)}
    if _MARK not in columns:
        raise InputError(
            f"The table {table.fullname} was not made by micad, so it is left alone. Set "
            "publish.table to a new name."
        )
    name = database.dialect.identifier_preparer.format_table(table)
    for added in _ADDED_COLUMNS:
        if added not in columns:
            column = sa.schema.CreateColumn(table.c[added]).compile(dialect=database.dialect)
            database.exec_driver_sql(f"alter table {name} add {column}")
