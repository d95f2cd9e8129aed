"""Taking numbers and categories out of a table by name, for the classical detectors."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_bool_dtype, is_numeric_dtype
from pydantic import Field

from micad.config import InputError, suggestion
from micad.schemas.columns import match_key

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Columns = Annotated[list[str], Field(min_length=1)] | None

_LARGEST = 1e100  # sums of squares stay finite
_BLOCK_CELLS = 250_000


def as_table(X: Any) -> pd.DataFrame:
    """Return `X` as a DataFrame with text for column names; an array's are '0', '1' and so on."""
    if not isinstance(X, pd.DataFrame):
        if np.ndim(X) != 2:
            raise InputError("Records must be two-dimensional. Pass a DataFrame or a 2-d array.")
        X = pd.DataFrame(X).infer_objects()
    table = X.rename(columns=str)
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise InputError(f"Two columns are named '{twice}'. Rename one of them.")
    return table


def kind_of(values: pd.Series) -> Literal["number", "category", "date"]:
    """Return what a typed column holds."""
    if values.dtype.kind in "Mm":
        return "date"
    return "number" if is_numeric_dtype(values) and not is_bool_dtype(values) else "category"


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """Return the column `name`, or raise InputError with the closest name there is."""
    if name not in table.columns:
        hint = suggestion(name, table.columns) or " Check its name, and that it is not left out."
        raise InputError(f"There is no variable '{name}' in the table.{hint}")
    return table[name]


def choose(table: pd.DataFrame, kind: str, wanted: Sequence[str] | None = None) -> list[str]:
    """Return the names of the `wanted` variables, or else of all of this kind that hold a value.

    They come sorted, so that the order of the columns has no bearing on any score.
    """
    for name in wanted or ():
        if (found := kind_of(column(table, name))) != kind:
            raise InputError(
                f"'{name}' is a {found}, and this detector needs a {kind}. "
                "Take it out of the detector's 'columns'."
            )
    names = set(wanted or (name for name in table.columns if kind_of(table[name]) == kind))
    return sorted(name for name in names if table[name].notna().any())


def numbers(table: pd.DataFrame, name: str) -> np.ndarray:
    """Return a variable as floats of bounded size, with NaN for blanks."""
    return np.clip(_floats(table, name), -_LARGEST, _LARGEST)


def filled(table: pd.DataFrame, name: str) -> np.ndarray:
    """Return a numeric variable without its blanks."""
    values = numbers(table, name)
    return values[~np.isnan(values)]


def matrix(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Return these variables as `numbers` does, shaped (records, variables)."""
    return np.array([numbers(table, name) for name in names]).reshape(-1, len(table)).T


def blocks(table: pd.DataFrame, names: Sequence[str]) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield rows of `table` and their numbers, shaped (records, variables), a little at a time."""
    step = max(_BLOCK_CELLS // max(len(names), 10), 1000)
    for start in range(0, len(table) if names else 0, step):
        rows = slice(start, start + step)
        yield rows, matrix(table.iloc[rows], names)


def categories(values: pd.Series) -> tuple[np.ndarray, dict[str, str]]:
    """Return a code for each record (-1 for a blank), and each code's key and first spelling."""
    codes, distinct = pd.factorize(values)
    texts = _texts(distinct)
    keys = match_keys(texts).dictionary_encode()
    firsts = texts.take(np.unique(keys.indices, return_index=True)[1])
    listed = (each.to_numpy(zero_copy_only=False) for each in (keys.dictionary, firsts))
    return np.append(keys.indices, -1).astype(int)[codes], dict(zip(*listed, strict=True))


def keys_of(values: pd.Series) -> tuple[np.ndarray, pa.Array]:
    """Return a code for each record (-1 for a blank) and each code's key, which may repeat."""
    codes, distinct = pd.factorize(values)
    return codes, match_keys(_texts(distinct))


def match_keys(texts: pa.Array) -> pa.Array:
    """Return `match_key` of each text. For plain ASCII with single spaces, that is lower case."""
    others = pc.match_substring_regex(texts, r"[^ -~]|^ | $|  ")
    keys = pa.array(map(match_key, texts.filter(others).to_pylist()), texts.type)
    return pc.replace_with_mask(pc.ascii_lower(texts), others, keys)


def _texts(distinct: pd.Index) -> pa.Array:
    if not isinstance(distinct.dtype, pd.StringDtype):
        distinct = [f"{each:.15g}" if isinstance(each, float) else str(each) for each in distinct]
    texts = pa.array(distinct, pa.large_string())
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts


def count_categories(values: pd.Series) -> dict[str, int]:
    """Return the number of records with each category, by its key. Blanks are left out."""
    codes, spellings = categories(values)
    return dict(zip(spellings, np.bincount(codes[codes >= 0]).tolist(), strict=True))


def look_up(values: pd.Series, known: dict[str, Any], unseen: float, blank: float) -> np.ndarray:
    """Return the entry of `known` for each record's category."""
    codes, spellings = categories(values)
    return np.array([*(known.get(key, unseen) for key in spellings), blank])[codes]


def sample(table: pd.DataFrame, rows: int) -> pd.DataFrame:
    """Return at most `rows` records in their order, the same ones every time."""
    if len(table) <= rows:
        return table
    return table.take(np.sort(np.random.default_rng(0).choice(len(table), rows, replace=False)))


def _floats(table: pd.DataFrame, name: str) -> np.ndarray:
    values = column(table, name)
    if values.dtype == np.float64:
        return values.to_numpy()
    if kind_of(values) != "number" and values.notna().any():
        raise InputError(f"'{name}' held numbers in the reference, but not here. Convert it first.")
    return values.astype("Float64").to_numpy(float, na_value=np.nan)
