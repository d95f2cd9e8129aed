"""The workspace's SQLite database: cases, what people decided, and who may log in."""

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
AMONG = "in (select value from json_each(?))"  # takes a list of any length


class Database(sqlite3.Connection):
    """Takes a statement's values as arguments, and lists and dictionaries as JSON."""

    def do(self, sql: str, *values: Any) -> sqlite3.Cursor:
        return self.execute(sql, [json.dumps(v) if type(v) in (list, dict) else v for v in values])

    def rows(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        return self.do(sql, *values).fetchall()

    def row(self, sql: str, *values: Any) -> Any:
        """Return the first row, or None."""
        return self.do(sql, *values).fetchone()

    def value(self, sql: str, *values: Any) -> Any:
        """Return the first value of the first row, or None."""
        return (row := self.row(sql, *values)) and row[0]

    def column(self, sql: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.rows(sql, *values)]

    def pairs(self, sql: str, *values: Any) -> dict[Any, Any]:
        return {row[0]: row[1] for row in self.rows(sql, *values)}

    def insert(self, table: str, **row: Any) -> int:
        """Return the new row's number."""
        names, marks = ", ".join(row), ", ".join("?" * len(row))
        sql = f"insert into {table} ({names}) values ({marks})"
        return self.do(sql, *row.values()).lastrowid or 0


@contextmanager
def transaction(root: Path, *, write: bool = False) -> Iterator[Database]:
    """Yield a connection to a workspace's database. What is written is on disk once it ends."""
    path = root / DATABASE
    for folder in (root, path.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with closing(Database(path, timeout=60, isolation_level=None)) as database, database:
            database.row_factory = sqlite3.Row
            _prepare(database, path)
            if write:  # a scan is quicker through a small cache, and a night's inserts are not
                database.do("pragma cache_size = -65536")
            database.do("begin immediate" if write else "begin")
            yield database
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise
        raise InputError(f"The verdicts in {path} are damaged. Restore that file.") from None


def now() -> str:
    return datetime.now(UTC).isoformat()


def _prepare(database: Database, path: Path) -> None:
    version = database.value("pragma user_version")
    if version > FORMAT_VERSION:
        raise InputError(f"The verdicts in {path} were stored by a newer micad. Upgrade micad.")
    database.do("pragma synchronous = full")
    if not version:
        schema = files("micad.store").joinpath("schema.sql").read_text()
        with FileLock(path.with_suffix(".lock")):  # changing the journal waits for nobody
            database.executescript(
                f"pragma journal_mode = wal; begin immediate; {schema}"
                f"pragma user_version = {FORMAT_VERSION}; commit"
            )
