"""A record's values and its id, as a case shows them."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from micad.schemas.columns import CAUSE, CAUSE_COLUMN, LABEL, ROW, WRITTEN, Column, written_name
from micad.schemas.findings import as_text
from micad.wording import show

_INTERNAL_COLUMNS = (ROW, LABEL, CAUSE, CAUSE_COLUMN)
_LACKS_CENTS = re.compile(r"-?\d[\d,]*(\.\d)?")


def shown_values(
    columns: list[Column], records: pd.DataFrame, money_columns: Collection[str]
) -> list[dict[str, str]]:
    """Return each record's values as they read best, by column.

    A cell that could not be read is given as it was written, and an id with all its characters.
    """
    id_columns = {column.name for column in columns if column.kind == "id"}
    texts = {}
    for name in records:
        if name in _INTERNAL_COLUMNS or name.startswith(WRITTEN):
            continue
        values = records[name].to_numpy(object, na_value=None)
        if written_name(name) in records:
            as_written = records[written_name(name)].to_numpy(object, na_value=None)
            values = np.where(pd.isna(values), as_written, values)
        if name in id_columns:
            texts[name] = [as_text(value) or "blank" for value in values]
        else:
            texts[name] = [show(value, name) for value in values]
        if name in money_columns:
            texts[name] = list(map(with_cents, texts[name]))
    return [dict(zip(texts, row, strict=True)) for row in zip(*texts.values(), strict=True)]


def with_cents(shown: str) -> str:
    """Return a shown number with at least two decimals, as `96.10`; any other text as it is."""
    if not _LACKS_CENTS.fullmatch(shown):
        return shown
    whole, _, decimals = shown.partition(".")
    return f"{whole}.{decimals:0<2}"


def ids_by_row(records: pd.DataFrame, id_column: str | None) -> dict[int, str | None]:
    """Return each record's id as text, by its ROW. It is None if blank, or if there are no ids."""
    if id_column not in records:
        return dict.fromkeys(records[ROW])
    return dict(zip(records[ROW], map(as_text, records[id_column]), strict=True))
