"""The result of a SQL query."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from micad.config import InputError
from micad.config.reading import ReadingSettings
from micad.reading.cells import Block, Choices, Sift, from_objects
from micad.reading.limits import in_blocks
from micad.reading.locations import redact, scrub

_LASTING = re.compile(r"(?i)authentication|does not exist|access denied|login failed|no password")


def read_query(
    source: str, options: ReadingSettings, sift: Sift | None, choices: Choices
) -> Iterator[Block]:
    """Yield the rows of `options.query`. The transaction is never committed."""
    if not options.query:
        raise InputError("A database needs a query. Set reading.query to a SELECT statement.")
    choices.update(format="sql", query=options.query)
    connected = False
    try:
        with engine_for(source).connect() as connection:
            connected = True
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("PRAGMA query_only = ON")
            if connection.dialect.driver == "psycopg":
                _dates_as_text(connection)
            # Without parameters, the % and : in the user's query mean what SQL says.
            streaming = connection.execution_options(stream_results=True, no_parameters=True)
            with streaming.exec_driver_sql(options.query) as result:
                names = list(result.keys())
                yield Block(names, [from_objects([])] * len(names))
                every = chain.from_iterable(result.partitions(500))
                for rows in in_blocks(sift(names, every) if sift else every):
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


def _dates_as_text(connection: sa.Connection) -> None:
    """Leave dates to the reader: psycopg fails the whole query on `infinity` or the year 10000."""
    from psycopg.types.string import TextLoader

    connection.exec_driver_sql("SET LOCAL datestyle = ISO")
    driver: Any = connection.connection.driver_connection
    for kind in ("date", "timestamp", "timestamptz"):
        driver.adapters.register_loader(kind, TextLoader)


def engine_for(source: str, *, create: bool = False) -> sa.Engine:
    """Without `create`, a database that is a file must be there."""
    try:
        url = sa.make_url(source)
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
        engine = sa.create_engine(url, poolclass=sa.NullPool)
    except ImportError as error:
        raise InputError(
            f"The driver '{error.name}' is missing. Install it; micad[postgres] has PostgreSQL's."
        ) from None
    except sa.exc.NoSuchModuleError:
        raise InputError(
            f"The SQLAlchemy dialect '{url.drivername}' is missing. Install its package."
        ) from None
    except (sa.exc.ArgumentError, ValueError) as error:
        raise InputError(f"The URL is not valid: {scrub(error, source)}. Correct it.") from None
    # These would create the file. A name with a colon, such as :memory: or md:sales, is none.
    name = url.database or ""
    in_file = engine.name == "sqlite" and "uri" not in url.query
    in_file |= engine.name == "duckdb" and not re.match(r"\w{2,}:|:|$", name)
    if in_file and not create and not Path(name).is_file():
        raise InputError("There is no such database file. Check the path.")
    return engine
