"""Records that were read in one model's columns, as another would have read them."""

import pandas as pd
import pyarrow as pa

from micad.core.as_written import written
from micad.reading.cells import to_plain_array, to_series
from micad.reading.values import convert_cells
from micad.schemas.columns import ROW, Column, written_name


def read_as(records: pd.DataFrame, theirs: list[Column], ours: list[Column]) -> pd.DataFrame:
    """Return records that were read in the columns `theirs` as if in `ours`, with their ROW.

    A column of another kind is read anew from its text, and one that they lack is blank.
    """
    records = records.reset_index(drop=True)
    kinds = {column.name: column.kind for column in theirs if column.name in records}
    blanks = pd.Series(None, records.index, dtype="str")
    table = {ROW: records[ROW]}
    for column in ours:
        name = column.name
        if kinds.get(name) == column.kind == "id":  # which one file has as text, another as numbers
            values, texts = written(records, name), blanks
        elif kinds.get(name) == column.kind:
            values, texts = records[name], records.get(written_name(name), blanks)
        else:
            texts = written(records, name) if name in kinds else blanks
            values = to_series(convert_cells(to_plain_array(pa.array(texts)), column)[0])
        table |= {name: values, written_name(name): texts}
    return pd.DataFrame(table, copy=False)
