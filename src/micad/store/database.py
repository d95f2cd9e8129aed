"""The workspace's SQLite database: cases, what people decided, and who may log in."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

from filelock import FileLock

from micad.config import InputError
from micad.store.files import FORMAT_VERSION

DATABASE = "review/micad.db"
Database = sqlite3.Connection
AMONG = "in (select value from json_each(?))"  # any number of values, as one JSON parameter


@contextmanager
def transaction(root: Path, *, write: bool = False) -> Iterator[Database]:
    """Yield a connection to a workspace's database. What is written is on disk once it ends."""
    path = root / DATABASE
    for folder in (root, path.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            _prepare(connection, path)
            if write:  # a scan is quicker through a small cache, and a night's inserts are not
                connection.execute("pragma cache_size = -65536")
            with connection:
                connection.execute("begin immediate" if write else "begin")
                yield connection
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise
        raise InputError(f"The verdicts in {path} are damaged. Restore that file.") from None


def now() -> str:
    return datetime.now(UTC).isoformat()


def _prepare(connection: Database, path: Path) -> None:
    version = connection.execute("pragma user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise InputError(f"The verdicts in {path} were stored by a newer micad. Upgrade micad.")
    connection.execute("pragma synchronous = full")
    if not version:
        schema = files("micad.store").joinpath("schema.sql").read_text()
        with FileLock(path.with_suffix(".lock")):  # changing the journal waits for nobody
            connection.executescript(
                f"pragma journal_mode = wal; begin immediate; {schema}"
                f"pragma user_version = {FORMAT_VERSION}; commit"
            )
