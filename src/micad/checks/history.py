"""Earlier records for the checks across records, and how a finding names another record."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from micad.schemas.columns import KEY, ROW, RUN
from micad.schemas.facts import REFERENCE_RUN

ID = "__id__"  # a record's id, in what a check collects
DATE = "__date__"  # and its date, by which a batch's history is filed
FORMER_KEY = "__former_key__"  # the KEY that it has in the files of releases without documents
MOST_RELATED = 20  # other records that one finding lists; a person reads no more


def with_history(
    records: pd.DataFrame, reference: pd.DataFrame, earlier: Iterable[pd.DataFrame]
) -> pd.DataFrame:
    """Return the reference and the `earlier` batches, oldest first, with each record once.

    A record whose KEY comes again in a later batch, or among `records`, is that same record in an
    overlapping extract. Equal records within one batch all stay.
    """
    tables = [reference.assign(**{RUN: REFERENCE_RUN}), *earlier]
    history = pd.concat(tables, ignore_index=True).reindex(columns=[*records, RUN])
    if FORMER_KEY in records:
        former_keys = pd.concat([records[FORMER_KEY], reference[FORMER_KEY]])
        history = history[~history[KEY].isin(former_keys)].reset_index(drop=True)
    run_order = pd.Series(pd.factorize(history[RUN])[0])
    is_newest = run_order == run_order.groupby(history[KEY]).transform("max")
    return history[is_newest & ~history[KEY].isin(records[KEY])].reset_index(drop=True)


def related(record: Mapping[str, Any], values: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Return an entry of a finding's `related`. Its `run` is null for a record of the same batch.

    Args:
        record: What a check collected of the other record: ROW, and perhaps RUN and ID.
        values: Some of its values to show, by column.
    """
    run, record_id = record.get(RUN), record.get(ID)
    return {
        "run": run if isinstance(run, str) else None,
        "row": int(record[ROW]),
        "id": None if pd.isna(record_id) else str(record_id),
        "values": json.dumps(values, ensure_ascii=False) if values else None,
    }
