"""The workspace's SQLite database: batches, cases, what people decided, and who may log in."""

import errno
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

from filelock import FileLock

from micad.config import InputError
from micad.store.files import FORMAT_VERSION

DATABASE = "review/micad.db"
AMONG = "in (select value from json_each(?))"  # like `in (...)`, for a list of any length
_WAIT_SECONDS = 60  # for another writer, such as a run that records its cases
_OLDEST_SQLITE = (3, 35)  # which brought `returning`
_ERRNOS = {sqlite3.SQLITE_FULL: errno.ENOSPC, sqlite3.SQLITE_IOERR: errno.EIO}


class DatabaseFailure(OSError):
    """The disk under the database is full, or has failed. It is handled as for any other file."""


class Database(sqlite3.Connection):
    """A connection whose methods take a statement's values as further arguments."""

    def do(self, sql: str, *values: Any) -> sqlite3.Cursor:
        """Execute a statement. Lists and dictionaries among the values are passed as JSON."""
        bound = [json.dumps(value) if type(value) in (list, dict) else value for value in values]
        return self.execute(sql, bound)

    def rows(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        """Return all rows of a query."""
        return self.do(sql, *values).fetchall()

    def row(self, sql: str, *values: Any) -> Any:
        """Return the first row, or None."""
        return self.do(sql, *values).fetchone()

    def value(self, sql: str, *values: Any) -> Any:
        """Return the first value of the first row, or None."""
        row = self.row(sql, *values)
        return row[0] if row else None

    def column(self, sql: str, *values: Any) -> list[Any]:
        """Return the first value of each row."""
        return [row[0] for row in self.rows(sql, *values)]

    def pairs(self, sql: str, *values: Any) -> dict[Any, Any]:
        """Return each row's second value, by its first."""
        return {row[0]: row[1] for row in self.rows(sql, *values)}

    def distinct(self, table: str, column: str, feeds: list[str]) -> list[str]:
        """Return a column's distinct texts in these feeds, in order, but for an empty one.

        It steps through an index from value to value, where `select distinct` would read it all.
        """
        least_after = f"select min({column}) from {table} where feed = ?1 and {column} >"
        query = (
            f"with recursive seen(last) as ({least_after} '' union all select ({least_after} last)"
            " from seen where last not null) select * from seen where last not null"
        )
        return sorted({value for feed in feeds for value in self.column(query, feed)})

    def insert(self, table: str, **row: Any) -> int:
        """Add a row, and return its number."""
        return self.do(_insertion(table, row), *row.values()).lastrowid or 0

    def update(self, table: str, id: int, **columns: Any) -> None:
        """Change some columns of the row with this `id`."""
        changes = ", ".join(f"{name} = ?" for name in columns)
        self.do(f"update {table} set {changes} where id = ?", *columns.values(), id)

    def upsert(self, table: str, **row: Any) -> None:
        """Add a row, or update the one that has its primary key."""
        updates = ", ".join(f"{name} = excluded.{name}" for name in row)
        self.do(f"{_insertion(table, row)} on conflict do update set {updates}", *row.values())


@contextmanager
def connection(root: Path) -> Iterator[Database]:
    """Yield a connection to a workspace's database as it is, outside any transaction."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise InputError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and micad needs 3.35 or later. "
            "Use a Python from python.org, uv or conda-forge."
        )
    path = root / DATABASE
    for folder in (root, path.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with closing(Database(path, timeout=_WAIT_SECONDS, isolation_level=None)) as database:
            database.row_factory = sqlite3.Row
            database.do("pragma synchronous = full")
            yield database
    except sqlite3.DatabaseError as error:
        primary_code = error.sqlite_errorcode & 0xFF
        if primary_code in _ERRNOS:
            raise DatabaseFailure(_ERRNOS[primary_code], str(error), str(path)) from None
        if primary_code not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise
        raise InputError(f"The verdicts in {path} are damaged. Restore that file.") from None


@contextmanager
def transaction(root: Path, *, write: bool = False) -> Iterator[Database]:
    """Yield a connection inside a transaction. What is written is on disk once it ends."""
    with connection(root) as database, database:
        version = database.value("pragma user_version")
        if version > FORMAT_VERSION:
            raise InputError(
                f"The verdicts in {root / DATABASE} were stored by a newer micad. Upgrade micad."
            )
        if not version:
            _create_tables(database, root / DATABASE)
        if write:  # a scan is quicker through a small cache, and a night's inserts are not
            database.do("pragma cache_size = -65536")
        database.do("begin immediate" if write else "begin")
        yield database


def schema() -> str:
    """Return the statements that make the current format's tables, where they are missing."""
    return files("micad.store").joinpath("schema.sql").read_text()


def now() -> str:
    """Return the time in UTC, in the form in which the database keeps times."""
    return datetime.now(UTC).isoformat()


def _create_tables(database: Database, path: Path) -> None:
    """Set up an empty database."""
    with FileLock(path.with_suffix(".lock")):  # a change of journal mode does not wait its turn
        database.executescript(
            f"pragma journal_mode = wal; begin immediate; {schema()}"
            f"pragma user_version = {FORMAT_VERSION}; commit"
        )


def _insertion(table: str, row: dict[str, Any]) -> str:
    """Return the statement that inserts a row with these columns."""
    marks = ", ".join("?" for _ in row)
    return f"insert into {table} ({', '.join(row)}) values ({marks})"
