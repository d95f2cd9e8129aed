"""How a batch's records relate to those that its feed has had before.

A *place* names one version of a record in a feed's history: the number of its batch's entry, and
its row there.
"""

from typing import Any

import pandas as pd
from pandera.pandas import Check, Column, DataFrameSchema

_ROW_BITS = 40

# A row for each record of a batch that the feed knew already. The others are new.
VERSIONS = DataFrameSchema(
    {
        "row": Column("int64", Check.ge(0)),
        "former": Column("int64"),  # the place of the record's version so far
        "record": Column("int64"),  # the place of its first version, which names it for good
        "since": Column("int64"),  # that of its first with this party, money and invoice number
        "counts": Column(bool),  # False where the former version stays the one that counts
        "is_revised": Column(bool),  # whether it, or another line of its document, has changed
    },
    name="versions",
)

# `changes.parquet`: a row for each cell in which a record differs from its former version.
CHANGES = DataFrameSchema(
    {
        "row": Column("int64", Check.ge(0)),
        "variable": Column(str),
        "before": Column(str, nullable=True),
        "after": Column(str, nullable=True),
        "money": Column(float, nullable=True),  # the change of the whole record's
        "worth": Column(float, nullable=True),  # the new version's money
        "former_run": Column(str),
        "former_row": Column("int64", Check.ge(0)),
    },
    name="changes",
)


def empty(schema: DataFrameSchema) -> pd.DataFrame:
    """Return a table with the schema's columns, and no rows."""
    types = {name: str(column.dtype) for name, column in schema.columns.items()}
    return pd.DataFrame(columns=list(types)).astype(
        {name: "str" if "str" in kind else kind for name, kind in types.items()}
    )


def place_of(entry: Any, row: Any) -> Any:
    """Return the place of each `row` of the entry with this number."""
    return entry * 2**_ROW_BITS + row


def entry_of(place: Any) -> Any:
    """Return the number of each place's entry."""
    return place // 2**_ROW_BITS


def row_of(place: Any) -> Any:
    """Return the row of each place."""
    return place % 2**_ROW_BITS
