"""The workspace's SQLite database, which holds what people decided."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from micad.config import InputError
from micad.store.files import FORMAT_VERSION

DATABASE = "review/micad.db"
_SCHEMA = """
create table verdicts (
    seq integer primary key,
    key text not null,          -- the record's hash in its run, as review.xlsx writes it
    verdict text check (verdict in ('anomaly', 'normal')),  -- null takes a verdict back
    run text not null,
    row integer not null,
    record text not null,       -- its values, as JSON
    written text not null,      -- those that its source wrote otherwise, as JSON
    named text not null,        -- how the file of verdicts named the record
    source text not null,       -- a hash of all that this file said
    taken text not null
);
create trigger verdicts_stay before update on verdicts
    begin select raise(abort, 'append only'); end;
"""


@contextmanager
def transaction(root: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """Yield a connection to a workspace's database. What is written is on disk once it ends."""
    path = root / DATABASE
    path.parent.mkdir(mode=0o700, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            _prepare(connection, path)
            with connection:
                connection.execute("begin immediate" if write else "begin")
                yield connection
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise
        raise InputError(f"The verdicts in {path} are damaged. Restore that file.") from None


def _prepare(connection: sqlite3.Connection, path: Path) -> None:
    def version() -> int:
        return connection.execute("pragma user_version").fetchone()[0]

    if version() > FORMAT_VERSION:
        raise InputError(f"The verdicts in {path} were stored by a newer micad. Upgrade micad.")
    if not version():
        connection.execute("pragma journal_mode = wal")
        with connection:
            connection.execute("begin immediate")
            for statement in _SCHEMA.split(";\n") if not version() else ():
                connection.execute(statement)
            connection.execute(f"pragma user_version = {FORMAT_VERSION}")
