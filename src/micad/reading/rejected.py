"""The file of rejected rows: what each reason means, and reading the rows back as records.

The file's columns are `row`, `reason` and the table's own cells as text. Its Parquet metadata
holds a `ReasonFields`, so that nobody has to interpret the wording of a reason.
"""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel

from micad.reading.cells import to_plain_array, to_series
from micad.reading.values import convert_cells
from micad.schemas.columns import CAUSE, CAUSE_COLUMN, ROW, Column, own_columns, written_name

_METADATA_KEY = "micad.reasons"

# The reasons under which formats 1 and 2 stored rows that are no records. Never reword these.
_NON_RECORDS_IN_OLD_FORMATS = [
    "a totals row",
    "a note below the table",
    "a row of dashes below the header",
    "a row of units below the header",
    "a further row of the header",
    "a repeat of the header",
]


class ReasonFields(BaseModel):
    """What the reasons in one file of rejected rows stand for.

    Attributes:
        non_records: The reasons of rows that are no records, such as totals and notes.
        columns: The column at fault, for each reason that is a broken rule. Where a row breaks
            rules on several columns, it is the first that the reason names.
    """

    non_records: list[str] = []
    columns: dict[str, str] = {}

    def as_metadata(self) -> dict[str, str]:
        """Return these fields as the key-value metadata of a Parquet file."""
        return {_METADATA_KEY: self.model_dump_json()}


def read_rejected(path: Path, columns: Sequence[Column]) -> pd.DataFrame:
    """Return the rejected rows as records, as far as their cells can be read.

    Totals, notes and other rows that are no records are left out.

    Args:
        path: The file of rejected rows, which in a run's folder is `rejected.parquet`.
        columns: The columns with which the table was ingested, in their order.

    Returns:
        ROW, CAUSE, CAUSE_COLUMN, and for each column its values and its cells as written.
    """
    table = pq.read_table(path)
    fields = _read_reason_fields(path, table["reason"], columns)
    is_non_record = pc.is_in(table["reason"], pa.array(fields.non_records, pa.string()))
    table = table.filter(pc.invert(is_non_record))

    rule_reasons = pa.array(list(fields.columns), pa.string())
    rule_columns = pa.array(list(fields.columns.values()), pa.string())
    arrays = {
        ROW: table["row"],
        CAUSE: table["reason"],
        CAUSE_COLUMN: rule_columns.take(pc.index_in(table["reason"], rule_reasons)),
    }
    own_cells = table.drop_columns(["row", "reason"]).columns
    for column, cells in zip(own_columns(columns), own_cells, strict=True):
        values, _ = convert_cells(to_plain_array(cells), column)
        arrays[column.name] = values
        arrays[written_name(column.name)] = cells
    series = {name: to_series(array) for name, array in arrays.items()}
    return pd.DataFrame(series, pd.RangeIndex(len(table)), copy=False)


def _read_reason_fields(
    path: Path, reasons: pa.ChunkedArray, columns: Sequence[Column]
) -> ReasonFields:
    """Return the fields that the file stores, or else those that its `reasons` imply."""
    metadata = pq.read_metadata(path).metadata or {}
    stored = metadata.get(_METADATA_KEY.encode())
    if stored is not None:
        return ReasonFields.model_validate_json(stored)

    # In formats 1 and 2, the reason for a broken rule starts with the column's name in quotes.
    fields = ReasonFields(non_records=_NON_RECORDS_IN_OLD_FORMATS)
    distinct_reasons = pc.unique(reasons)
    for column in columns:
        names_column = pc.starts_with(distinct_reasons, f"'{column.name}' ")
        for reason in distinct_reasons.filter(names_column).to_pylist():
            fields.columns[reason] = column.name
    return fields
