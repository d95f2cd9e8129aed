"""The export stage: a run's findings, and later their verdicts, in a table for BI tools."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow.parquet as pq

from micad.config import InputError, Settings, given_settings
from micad.reading.locations import redact, scrub
from micad.schemas.findings import FINDINGS, as_text
from micad.store.database import transaction
from micad.store.decisions import last_verdict
from micad.store.files import FORMAT_VERSION
from micad.store.layout import Workspace
from micad.tasks.job import Job
from micad.tasks.request import real_source
from micad.tasks.runner import Runner, log
from micad.tasks.stage import stage

if TYPE_CHECKING:  # it takes a tenth of a second, and most runs need no database
    import sqlalchemy as sa

_MARK = "micad_format"  # the column by which micad knows a table for its own
_TEXTS = ("check", "variable", "value", "expected", "group", "message")
_NUMBERS = ("confidence", "evidence", "at_stake")
_ROWS_AT_ONCE = 5000


@stage("export", inputs=lambda job: job.settings_of("publish"))
def export(job: Job) -> str:
    """Replace what this run, this very content and the runs that it supersedes had written."""
    run, manifest = job.run, job.run.manifest
    own: dict[str, Any] = {"run": run.name, "batch": manifest.input_hash}
    own |= {
        "source": run.title.partition(" ")[2],
        "scored_at": manifest.created,
        _MARK: FORMAT_VERSION,
    }
    with (
        _connected(job.workspace, job.settings, manifest.config, job.runner) as (database, table),
        pq.ParquetFile(run.folder / "findings.parquet") as file,
    ):
        earlier = table.c.run.in_([run.name, *manifest.supersedes])
        database.execute(table.delete().where(earlier | (table.c.batch == manifest.input_hash)))
        id = next((name for name in file.schema_arrow.names if name not in FINDINGS.columns), "")
        for part in file.iter_batches(_ROWS_AT_ONCE):
            database.execute(table.insert(), [own | _row(each, id) for each in part.to_pylist()])
        _write_verdicts(job.workspace, database, table)
        return f"{file.metadata.num_rows:,} findings written to {table.fullname}"


def export_verdicts(
    workspace: Workspace, settings: Settings, config: Path | None, runner: Runner
) -> None:
    """Bring the table's verdicts up to date, if the settings name a table."""
    if settings.publish.url:
        with _connected(workspace, settings, config, runner) as (database, table):
            _write_verdicts(workspace, database, table)


def exporting_verdicts(
    workspace: Workspace, config: Path | None, runner: Runner
) -> Callable[[], None]:
    """Return a step to repeat, which exports the verdicts whenever there are new ones."""
    seen: int | None = None

    def step() -> None:
        nonlocal seen
        with transaction(workspace.root) as database:
            before, seen = seen, last_verdict(database)
        try:
            if seen and seen != before:
                export_verdicts(workspace, given_settings(config, {}), config, runner)
        except (InputError, OSError) as error:
            log.error("The verdicts were not exported, and the next night tries again: %s", error)

    return step


def _row(finding: dict[str, Any], id: str) -> dict[str, Any]:
    texts = {name: finding[name] for name in _TEXTS} | {"record_id": as_text(finding.get(id))}
    return {name: finding[name] for name in ("row", *_NUMBERS)} | {
        name: text and text.replace("\0", "")  # PostgreSQL's text cannot hold it
        for name, text in texts.items()
    }


def _write_verdicts(workspace: Workspace, database: "sa.Connection", table: "sa.Table") -> None:
    import sqlalchemy as sa

    with transaction(workspace.root) as cases:
        runs = {name for (name,) in cases.execute("select name from runs")}
        decided = cases.execute(
            "select run, row, verdict from records join sightings on record = id"
            " where verdict is not null"
        )
        ours = {(run, row): verdict for run, row, verdict in decided}
    c = table.c
    shown = database.execute(sa.select(c.run, c.row, c.verdict).where(c.verdict.is_not(None)))
    theirs = {(run, row): verdict for run, row, verdict in shown if run in runs}
    changes = [
        {"of_run": key[0], "of_row": key[1], "verdict": ours.get(key)}
        for key in ours.keys() | theirs.keys()
        if ours.get(key) != theirs.get(key)
    ]
    if changes:
        record = (c.run == sa.bindparam("of_run")) & (c.row == sa.bindparam("of_row"))
        database.execute(table.update().where(record), changes)


@contextmanager
def _connected(
    workspace: Workspace, settings: Settings, config: Path | str | None, runner: Runner
) -> Iterator[tuple["sa.Connection", "sa.Table"]]:
    """Yield one transaction, and the table, which is made if it is not there."""
    import sqlalchemy as sa

    from micad.reading.databases import engine_for

    url = real_source(str(settings.publish.url), runner, config)
    schema, _, name = settings.publish.table.rpartition(".")
    table = sa.Table(
        name,
        sa.MetaData(schema=schema or None),
        sa.Column("run", sa.String(80), nullable=False),
        sa.Column("batch", sa.String(64), nullable=False, index=True),
        sa.Column("source", sa.UnicodeText),
        sa.Column("scored_at", sa.DateTime(timezone=True)),
        sa.Column("row", sa.BigInteger, nullable=False),
        *(sa.Column(each, sa.UnicodeText) for each in ("record_id", *_TEXTS)),
        *(sa.Column(each, sa.Double) for each in _NUMBERS),
        sa.Column("verdict", sa.String(16)),
        sa.Column(_MARK, sa.Integer, nullable=False),
        sa.Index(None, "run", "row"),
    )
    connected = False
    try:
        with workspace.lock("export"), engine_for(url, create=True).begin() as database:
            connected, inspector = True, sa.inspect(database)
            if not inspector.has_table(name, table.schema):
                table.create(database)
            elif all(each["name"] != _MARK for each in inspector.get_columns(name, table.schema)):
                raise InputError(
                    f"The table {table.fullname} was not made by micad, so it is left alone. Set "
                    "publish.table to a new name."
                )
            yield database, table
    except sa.exc.DBAPIError as error:
        cause = f"Cannot write {table.fullname} in {redact(url)}: {scrub(error.orig or error, url)}"
        if not connected or error.connection_invalidated or "database is locked" in cause:
            raise ConnectionError(cause) from None
        raise InputError(f"{cause}. Check publish.url, and what that user may do.") from None
