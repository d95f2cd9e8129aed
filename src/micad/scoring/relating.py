"""Joining the related tables to a run's file of records, and keeping the versions that it used."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from micad.config import IngestSettings
from micad.data.related.joining import SAMPLE_ROWS, Joins
from micad.data.related.tables import RelatedTable, read_table
from micad.reading import ChunkWriter, Ingested
from micad.schemas.columns import ROW, Column
from micad.store.files import atomic, remove
from micad.store.records import count_parts, read_arrow_part, read_part, to_frame
from micad.store.stage_files import RECORDS, TABLES


def join_tables(
    folder: Path,
    ingested: Ingested,
    sources: dict[str, str],
    settings: IngestSettings,
    model_columns: Sequence[Column] | None,
) -> None:
    """Add the tables' columns to the records in a run's `folder`, and to their description.

    Args:
        sources: Where each table is read from, with any password.
        model_columns: Those of the model that is to judge the records. Without one, the keys and
            the predictors are found now.
    """
    records, work = folder / RECORDS, folder / "work"
    tables = [
        read_table(name, source, settings.tables[name], work) for name, source in sources.items()
    ]
    if model_columns is None:
        sample = read_part(records, 0)
        sample = sample[:: len(sample) // SAMPLE_ROWS + 1]
        joins = Joins.find(tables, sample, ingested.columns, settings)
    else:
        joins = Joins.of_model(tables, model_columns)
    _keep(tables, folder / TABLES)
    if joins.columns:
        _rewrite(records, joins)
    ingested.columns, ingested.tables = [*ingested.columns, *joins.columns], joins.uses()


def _keep(tables: list[RelatedTable], folder: Path) -> None:
    """Store the tables as this run read them, for the audit tests."""
    remove(folder)
    with atomic(folder) as draft:
        draft.mkdir()
        for table in tables:
            values = table.records[[column.name for column in table.columns]]
            values.to_parquet(draft / f"{table.name}.parquet", index=False)


def _rewrite(records: Path, joins: Joins) -> None:
    """Replace a file or folder of records by one file, with the joined columns."""
    keys = {name for lookup in joins.lookups.values() for name in lookup.on}
    joined = records.with_name(f"joined-{records.name}")
    with atomic(joined) as draft:
        rows = len(read_arrow_part(records, 0, [ROW]))
        with ChunkWriter(draft, rows=max(rows, 1)) as writer:
            for number in range(count_parts(records)):
                part = read_arrow_part(records, number)
                values = joins.joined(
                    to_frame(part.select([n for n in keys if n in part.schema.names]))
                )
                for name in (column.name for column in joins.columns):
                    part = part.append_column(name, pa.array(values[name], from_pandas=True))
                writer.write(part)
        if not rows:  # the stages are then given one empty part
            pq.write_table(part, draft)
    remove(records)
    joined.rename(records)
