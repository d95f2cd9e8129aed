"""Reading a related table, and the form in which its keys are compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from micad import reading
from micad.config import InputError, Settings
from micad.config.tables import TableSettings
from micad.core.as_written import written
from micad.schemas.columns import Column

MOST_RECORDS = 5_000_000  # of a related table, which is held in memory


@dataclass(frozen=True)
class RelatedTable:
    """A table's typed `records` and `columns`. Its `version` is a hash of its content."""

    name: str
    records: pd.DataFrame
    columns: list[Column]
    version: str
    rejected: int = 0


def read_table(
    name: str, source: str, settings: TableSettings, scratch: Path | None
) -> RelatedTable:
    """Return the table at a path or URL, read as any other. `scratch` holds its files meanwhile."""
    with TemporaryDirectory(prefix=".table-", dir=scratch) as folder:
        records, rejected = Path(folder, "records"), Path(folder, "rejected")
        try:
            ingested = reading.ingest([source], _own(settings), records, rejected)
        except InputError as error:
            raise InputError(f"The related table '{name}' cannot be read. {error}") from None
        if ingested.accepted > MOST_RECORDS:
            raise InputError(
                f"The related table '{name}' has {ingested.accepted:,} records, and the limit is "
                f"{MOST_RECORDS:,}. Narrow it to those that this feed refers to."
            )
        version = reading.fingerprint(source) or reading.fingerprint(records)
        table = pd.read_parquet(records)
    return RelatedTable(name, table, ingested.columns, str(version), ingested.rejected)


def table_of_frame(name: str, frame: object, settings: TableSettings) -> RelatedTable:
    """Return a table that is held in memory, read as any other."""
    given = reading.as_frame(frame)
    columns = reading.infer_columns(given, _own(settings))
    records = reading.conform(given, columns, _own(settings)).reset_index(drop=True)
    return RelatedTable(name, records, columns, version="")


def key_texts(records: pd.DataFrame, names: Sequence[str]) -> pd.Series:
    """Return each record's key in these columns, or null where any is blank.

    Letter case, stray spaces and the form of a number do not count: 0123, 123 and 123.0 are one.
    """
    keys = None
    for name in names:
        codes, distinct = pd.factorize(records[name])
        texts = written(pd.DataFrame({name: distinct}), name).str.strip().str.lower()
        texts = texts.str.replace(r"^0*(\d+)(?:\.0+)?$", r"\1", regex=True)
        column = pd.Series(texts.array.take(codes, allow_fill=True), records.index, "str")
        keys = column if keys is None else keys + "\n" + column
    return pd.Series(np.nan, records.index, "str") if keys is None else keys


def _own(settings: TableSettings) -> Settings:
    """Return the settings under which a related table is read: none of its feed's."""
    return Settings(reading=settings.reading, columns=settings.columns)
