"""Reading the result of a SQL query."""

import re
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from micad.config import InputError
from micad.config.reading import ReadingSettings
from micad.reading.blocks import Choices, RowBlock, Sift, group_into_blocks, header_block
from micad.reading.cells import from_objects
from micad.reading.locations import redact, scrub_error

_ROWS_PER_FETCH = 500  # few, since their size is unknown until they have come
# Drivers share no error codes, so a failure to connect is classified by their words.
_PERMANENT_FAILURE = re.compile(
    r"(?i)authentication|does not exist|access denied|login failed|no password"
    r"|unknown database"
)
_LOCKED = re.compile(r"(?i)database is locked|lock (wait )?timeout")
_ENDING = re.compile(r";(?=(?:[\s;]|--[^\n]*+|/\*(?>.*?\*/))*+\Z)", re.DOTALL)

LOCK_SECONDS = 30
# By dialect. On MySQL a change of a table's definition needs no commit, so the session is set.
_READ_ONLY = {
    "sqlite": "PRAGMA query_only = ON",
    **dict.fromkeys(("postgresql", "oracle"), "SET TRANSACTION READ ONLY"),
    **dict.fromkeys(("mysql", "mariadb"), "SET SESSION TRANSACTION READ ONLY"),
}
_LIMITED_WAITING = {
    "postgresql": "SET LOCAL lock_timeout = '{0}s'",
    "mssql": "SET LOCK_TIMEOUT {0}000",
    **dict.fromkeys(
        ("mysql", "mariadb"), "SET lock_wait_timeout = {0}, innodb_lock_wait_timeout = {0}"
    ),
}


def read_query(
    source: str, options: ReadingSettings, sift: Sift | None, choices: Choices
) -> Iterator[RowBlock]:
    """Yield the rows of `options.query`, in a transaction that is never committed.

    Raises ConnectionError if a retry could succeed, and otherwise InputError.

    Args:
        source: The database's URL.
        options: The settings, which hold the query.
        sift: A filter on the rows, if only some are wanted.
        choices: Receives the format and the query.
    """
    if not options.query:
        raise InputError("A database needs a query. Set reading.query to a SELECT statement.")
    choices.update(format="sql", query=options.query)
    connected = False
    try:
        with engine_for(source).connect() as connection:
            connected = True
            yield from _stream_blocks(connection, options.query, sift)
    except sa.exc.DBAPIError as error:
        cause = scrub_error(error.orig or error, source)
        if _is_transient(error, connected=connected):
            raise ConnectionError(f"Cannot reach {redact(source)}: {cause}.") from None
        remedy = "reading.query" if connected else "the URL and the password"
        raise InputError(f"The database refused: {cause}. Check {remedy}.") from None
    except sa.exc.ResourceClosedError:
        raise InputError("The query returns no table. Set reading.query to a SELECT.") from None


def limit_waiting(connection: sa.Connection) -> None:
    """Have a statement fail that waits too long for a lock. SQLite's own limit is shorter."""
    if statement := _LIMITED_WAITING.get(connection.dialect.name):
        connection.exec_driver_sql(statement.format(LOCK_SECONDS))


def is_locked(error: sa.exc.DBAPIError) -> bool:
    """Return True if a statement failed because another session holds a lock."""
    return _LOCKED.search(str(error.orig)) is not None


def _stream_blocks(connection: sa.Connection, query: str, sift: Sift | None) -> Iterator[RowBlock]:
    """Run the query, and yield its rows as they arrive."""
    with _execute(connection, _without_ending(query), sift) as result:
        names = list(result.keys())
        yield header_block(names)
        all_rows = chain.from_iterable(result.partitions(_ROWS_PER_FETCH))
        for rows in group_into_blocks(sift.new_rows(names, all_rows) if sift else all_rows):
            yield RowBlock(names, [from_objects(cells) for cells in zip(*rows, strict=True)])


def _execute(connection: sa.Connection, query: str, sift: Sift | None) -> sa.CursorResult[Any]:
    """Return the query's result, narrowed to the sift's bound where the database can do that."""
    streaming = {"stream_results": True}
    if sift and sift.bound is not None:
        column = "q." + connection.dialect.identifier_preparer.quote(sift.column)
        inner, column = (part.replace(":", r"\:") for part in (query, column))
        narrowed = sa.text(
            f"select * from (\n{inner}\n) q where {column} >= :bound or {column} is null"
        )
        bound = sa.bindparam("bound", sift.bound, type_=sa.types.NULLTYPE)  # typed by the driver
        _begin_reading(connection)
        try:
            return connection.execute(narrowed.bindparams(bound), execution_options=streaming)
        except sa.exc.DBAPIError as error:
            # Not every query can be a subquery: on MariaDB, none that names a column twice.
            if _is_transient(error, connected=True):
                raise
            connection.rollback()
    _begin_reading(connection)
    # Without parameters, the % and : in the user's query mean what SQL says.
    return connection.exec_driver_sql(query, execution_options={**streaming, "no_parameters": True})


def _begin_reading(connection: sa.Connection) -> None:
    """Start a transaction that can change nothing, and that waits for no lock for long."""
    if statement := _READ_ONLY.get(connection.dialect.name):
        connection.exec_driver_sql(statement)
    limit_waiting(connection)
    if connection.dialect.driver == "psycopg":
        _fetch_dates_as_text(connection)


def _without_ending(query: str) -> str:
    """Return the query without its last semicolon, and the comments after that."""
    for ending in _ENDING.finditer(query):
        if query.count("'", 0, ending.start()) % 2 == 0:  # or else it lies in a text
            return query[: ending.start()]
    return query


def _is_transient(error: sa.exc.DBAPIError, *, connected: bool) -> bool:
    """Return True if a retry could succeed: the database was out of reach, locked, or hung up."""
    if error.connection_invalidated or is_locked(error):
        return True
    return not connected and not _PERMANENT_FAILURE.search(str(error.orig))


def _fetch_dates_as_text(connection: sa.Connection) -> None:
    """Make psycopg hand over dates as text. It would fail the whole query on `infinity`."""
    from psycopg.types.string import TextLoader

    connection.exec_driver_sql("SET LOCAL datestyle = ISO")
    driver: Any = connection.connection.driver_connection
    for type_name in ("date", "timestamp", "timestamptz"):
        driver.adapters.register_loader(type_name, TextLoader)


def engine_for(source: str, *, create: bool = False) -> sa.Engine:
    """Return a SQLAlchemy engine without a pool, or raise InputError if the URL is unusable.

    Args:
        source: The database's URL.
        create: Whether a database that is a file may be missing. Connecting then creates it.
    """
    try:
        url = sa.make_url(source)
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
        if url.drivername in ("mysql", "mariadb") and not find_spec("MySQLdb"):
            url = url.set(drivername=f"{url.drivername}+pymysql")
        engine = sa.create_engine(url, poolclass=sa.NullPool)
    except ImportError as error:
        raise InputError(
            f"The driver '{error.name}' is missing. Install it: micad's extras postgres and "
            "mariadb have theirs."
        ) from None
    except sa.exc.NoSuchModuleError:
        raise InputError(
            f"The SQLAlchemy dialect '{url.drivername}' is missing. Install its package."
        ) from None
    except (sa.exc.ArgumentError, ValueError) as error:
        raise InputError(
            f"The URL is not valid: {scrub_error(error, source)}. Correct it."
        ) from None
    if not create and _names_a_file(engine.name, url) and not Path(url.database or "").is_file():
        raise InputError("There is no such database file. Check the path.")
    return engine


def _names_a_file(dialect: str, url: sa.URL) -> bool:
    """Return True if the URL's database is the path of an SQLite or DuckDB file."""
    if dialect == "sqlite":
        return "uri" not in url.query
    # An empty name, or one with a colon such as :memory: or md:sales, is no path. C:\ is one.
    return dialect == "duckdb" and not re.match(r"\w{2,}:|:|$", url.database or "")
