"""Earlier records for the checks across records, and how a finding names another record."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from micad.schemas.columns import KEY, ROW, RUN

ID = "__id__"  # a record's id, in what a check collects
DATE = "__date__"  # and its date, by which a batch's history is filed
REFERENCE = "reference"  # in place of a run's name, for the records that a model was fitted on
MOST_RELATED = 20


def with_history(
    records: pd.DataFrame, reference: pd.DataFrame, earlier: Iterable[pd.DataFrame]
) -> pd.DataFrame:
    """Return the reference and the `earlier` batches, oldest first, with each record once.

    A record whose KEY comes again in a later batch, or among `records`, is that same record in an
    overlapping extract. Equal records within one batch all stay.
    """
    tables = [reference.assign(**{RUN: REFERENCE}), *earlier]
    history = pd.concat(tables, ignore_index=True).reindex(columns=[*records, RUN])
    order = pd.Series(pd.factorize(history[RUN])[0])
    newest = order == order.groupby(history[KEY]).transform("max")
    return history[newest & ~history[KEY].isin(records[KEY])].reset_index(drop=True)


def related(record: Mapping[str, Any], values: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Return an entry of a finding's `related`. `run` is null for a record of the same batch."""
    run, name = record.get(RUN), record.get(ID)
    return {
        "run": run if isinstance(run, str) else None,
        "row": int(record[ROW]),
        "id": None if pd.isna(name) else str(name),
        "values": json.dumps(values, ensure_ascii=False) if values else None,
    }


def name_of(record: Mapping[str, Any]) -> str:
    """Return `C0042`, or `row 17 of the reference`."""
    entry = related(record)
    earlier = " of an earlier batch" if entry["id"] else f" of run {entry['run']}"
    where = {None: "", REFERENCE: " of the reference"}.get(entry["run"], earlier)
    return (entry["id"] or f"row {entry['row']}") + where
