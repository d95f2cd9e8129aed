"""The result of a SQL query."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from micad.config import InputError
from micad.config.reading import ReadingSettings
from micad.reading.cells import Block, from_objects
from micad.reading.limits import block_rows
from micad.reading.locations import redact, scrub

_LASTING = re.compile(r"(?i)authentication|does not exist|access denied|login failed|no password")


def read_query(source: str, options: ReadingSettings, choices: dict[str, Any]) -> Iterator[Block]:
    """Yield the rows of `options.query`. The transaction is never committed."""
    if not options.query:
        raise InputError("A database needs a query. Set reading.query to a SELECT statement.")
    choices.update(format="sql", query=options.query)
    connected = False
    try:
        with _engine(source).connect() as connection:
            connected = True
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("PRAGMA query_only = ON")
            # Without parameters, the % and : in the user's query mean what SQL says.
            streaming = connection.execution_options(stream_results=True, no_parameters=True)
            with streaming.exec_driver_sql(options.query) as result:
                names = list(result.keys())
                yield Block(names, [from_objects([])] * len(names))
                for rows in result.partitions(block_rows(len(names))):
                    yield Block(names, [from_objects(cells) for cells in zip(*rows, strict=True)])
    except sa.exc.DBAPIError as error:
        cause = scrub(error.orig or error, source)
        dropped = error.connection_invalidated or "database is locked" in cause
        if dropped or not (connected or _LASTING.search(str(error.orig))):
            raise ConnectionError(f"Cannot reach {redact(source)}: {cause}.") from None
        remedy = "reading.query" if connected else "the URL and the password"
        raise InputError(f"The database refused: {cause}. Check {remedy}.") from None
    except sa.exc.ResourceClosedError:
        raise InputError("The query returns no table. Set reading.query to a SELECT.") from None


def _engine(source: str) -> sa.Engine:
    try:
        url = sa.make_url(source)
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
        engine = sa.create_engine(url, poolclass=sa.NullPool)
    except ImportError as error:
        raise InputError(
            f"The driver '{error.name}' is missing. Install it; micad[postgres] has PostgreSQL's."
        ) from None
    except (sa.exc.ArgumentError, ValueError) as error:
        raise InputError(f"The URL is not valid: {scrub(error, source)}. Correct it.") from None
    # SQLite would create the file.
    if (
        engine.name == "sqlite"
        and "uri" not in url.query
        and not Path(url.database or "").is_file()
    ):
        raise InputError("There is no such database file. Check the path.")
    return engine
