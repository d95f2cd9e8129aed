"""A column of typed records as the text that its source held."""

from typing import Any

import pandas as pd
import pyarrow as pa

from micad.reading.cells import as_text, to_plain_array
from micad.schemas.columns import written_name


def written(records: pd.DataFrame, name: str, places: Any = slice(None)) -> pd.Series:
    """Return a column, or some `places` of it, as the text that its source held; null if empty."""
    values = records[name].iloc[places]
    texts = as_text(to_plain_array(pa.array(values, from_pandas=True))).to_pandas()
    texts = texts.astype("str").set_axis(values.index)
    if written_name(name) not in records:
        return texts
    # That column holds only the cells whose text differs from their value.
    return records[written_name(name)].iloc[places].astype("str").fillna(texts)
