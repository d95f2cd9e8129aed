"""Earlier records for the checks across records, and how a finding names another record."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from micad.schemas.columns import KEY, ROW, RUN

ID = "__id__"  # a record's id, in what a check collects
DATE = "__date__"  # and its date, by which a batch's history is chosen
SINCE = "__since__"  # the place in the feed's history at which a payment first came
FORMER_KEY = "__former_key__"  # the KEY that it has in the files of releases without documents
MOST_RELATED = 20  # other records that one finding lists; a person reads no more


@dataclass(frozen=True)
class Earlier:
    """What a check has collected of a feed's earlier records. Each table has RUN.

    Attributes:
        remembered: Those of the feed's history, each once and with SINCE; None if there are none.
        others: Those of which only the check's own columns are left, oldest first.
        has_reference: Whether the history accounts for the model's reference.
    """

    remembered: pd.DataFrame | None = None
    others: Sequence[pd.DataFrame] = ()
    has_reference: bool = False


def with_history(
    records: pd.DataFrame, tables: Sequence[pd.DataFrame], remembered: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Return the earlier records in the columns of `records`, oldest first and each once.

    Args:
        tables: Records with RUN that the feed's history does not hold, such as a model's reference.
            One whose KEY comes again in a later table is that same record in an overlapping
            extract. Equal records within one table all stay.
        remembered: Those that the history holds.
    """
    columns = [*records, RUN]
    remembered = records[:0] if remembered is None else remembered
    if not any(len(table) for table in tables):
        return remembered.reindex(columns=columns)
    others = pd.concat(tables, ignore_index=True)
    later_keys = [records[KEY], remembered[KEY]]
    if FORMER_KEY in records:
        later_keys += [
            table[FORMER_KEY] for table in (records, remembered, *tables) if FORMER_KEY in table
        ]
    run_order = pd.Series(pd.factorize(others[RUN])[0])
    is_newest = run_order == run_order.groupby(others[KEY]).transform("max")
    others = others[is_newest & ~others[KEY].isin(pd.concat(later_keys))]
    others = others.assign(**{SINCE: others[ROW]})  # as if they had come before all else
    parts = [part.reindex(columns=columns) for part in (others, remembered) if len(part)]
    return pd.concat(parts, ignore_index=True) if parts else records[:0].reindex(columns=columns)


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
