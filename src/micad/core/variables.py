"""Taking numbers and categories out of a table by name.

A category's *key* is its text without letter case and stray spaces. Values with one key are the
same level.
"""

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

# Annotations for the parameters of detectors.
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Columns = Annotated[list[str], Field(min_length=1)] | None

_MAX_SIZE = 1e100  # numbers are cut here, so that sums of squares stay finite

# The size of a block of numbers, which bounds memory.
_BLOCK_CELLS = 250_000
_MIN_BLOCK_RECORDS = 1000
_MAX_BLOCK_RECORDS = 25_000

# Text whose key is more than its lower case: it has other than plain ASCII, or a stray space.
_NEEDS_CLEANING = r"[^ -~]|^ | $|  "


def as_table(X: Any) -> pd.DataFrame:
    """Return `X` as a DataFrame with text for column names; an array's are '0', '1' and so on."""
    if not isinstance(X, pd.DataFrame):
        if np.ndim(X) != 2:
            raise InputError("Records must be two-dimensional. Pass a DataFrame or a 2-d array.")
        X = pd.DataFrame(X).infer_objects()
    table = X.rename(columns=str)
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise InputError(f"Two columns are named '{name}'. Rename one of them.")
    return table


def kind_of(values: pd.Series) -> Literal["number", "category", "date"]:
    """Return the kind of variable that a typed column is. True and false are a category."""
    if values.dtype.kind in "Mm":
        return "date"
    if is_numeric_dtype(values) and not is_bool_dtype(values):
        return "number"
    return "category"


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """Return the column `name`, or raise InputError with the closest name there is."""
    if name not in table.columns:
        hint = suggestion(name, table.columns) or " Check its name, and that it is not left out."
        raise InputError(f"There is no variable '{name}' in the table.{hint}")
    return table[name]


def choose(table: pd.DataFrame, kind: str, wanted: Sequence[str] | None = None) -> list[str]:
    """Return the names of the `wanted` columns, or else of all of this `kind`, that hold a value.

    They come sorted, so that the order of the columns has no bearing on any score. A wanted column
    that is missing or of another kind raises InputError.
    """
    if wanted:
        for name in wanted:
            actual_kind = kind_of(column(table, name))
            if actual_kind != kind:
                raise InputError(
                    f"'{name}' is a {actual_kind}, and this detector needs a {kind}. "
                    "Take it out of the detector's 'columns'."
                )
        names = set(wanted)
    else:
        names = {name for name in table.columns if kind_of(table[name]) == kind}
    return sorted(name for name in names if table[name].notna().any())


def numbers(table: pd.DataFrame, name: str) -> np.ndarray:
    """Return a numeric column as floats of bounded size, with NaN for blanks."""
    values = column(table, name)
    if values.dtype == np.float64:
        floats = values.to_numpy()
    elif kind_of(values) == "number" or values.isna().all():
        floats = values.astype("Float64").to_numpy(float, na_value=np.nan)
    else:
        raise InputError(f"'{name}' held numbers in the reference, but not here. Convert it first.")
    return np.clip(floats, -_MAX_SIZE, _MAX_SIZE)


def filled_numbers(table: pd.DataFrame, name: str) -> np.ndarray:
    """Return the values of a numeric column that are not blank, as floats."""
    values = numbers(table, name)
    return values[~np.isnan(values)]


def number_matrix(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Return these numeric columns as floats, shaped (records, variables), with NaN for blanks."""
    return np.array([numbers(table, name) for name in names]).reshape(-1, len(table)).T


def number_blocks(table: pd.DataFrame, names: Sequence[str]) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield slices of the table's rows, each with its `number_matrix`; none without `names`."""
    if not names:
        return
    step = min(max(_BLOCK_CELLS // len(names), _MIN_BLOCK_RECORDS), _MAX_BLOCK_RECORDS)
    for start in range(0, len(table), step):
        rows = slice(start, start + step)
        yield rows, number_matrix(table.iloc[rows], names)


def categories(values: pd.Series) -> tuple[np.ndarray, dict[str, str]]:
    """Return a code for each value, and a dict from each key to its first spelling.

    A code is the position of the value's key in that dict, or -1 for a blank.
    """
    text_codes, distinct = pd.factorize(values)
    texts = _as_texts(distinct)
    keys = _match_keys(texts).dictionary_encode()
    _, first_texts = np.unique(keys.indices, return_index=True)
    distinct_keys = keys.dictionary.to_numpy(zero_copy_only=False)
    spellings = texts.take(first_texts).to_numpy(zero_copy_only=False)
    codes = np.append(keys.indices, -1).astype(int)[text_codes]
    return codes, dict(zip(distinct_keys, spellings, strict=True))


def factorize_keys(values: pd.Series) -> tuple[np.ndarray, pa.Array]:
    """Return a code for each value, or -1 for a blank, and the key of each code.

    This is quicker than `categories`, but two spellings of one key have a code each.
    """
    codes, distinct = pd.factorize(values)
    return codes, _match_keys(_as_texts(distinct))


def count_categories(values: pd.Series) -> dict[str, int]:
    """Return the number of records with each level, by its key. Blanks are left out."""
    codes, spelling_of_key = categories(values)
    return dict(zip(spelling_of_key, np.bincount(codes[codes >= 0]).tolist(), strict=True))


def look_up(values: pd.Series, by_key: dict[str, Any], unseen: float, blank: float) -> np.ndarray:
    """Return the entry of `by_key` for each value: `unseen` if it has none, `blank` for a blank."""
    codes, spelling_of_key = categories(values)
    by_code = [by_key.get(key, unseen) for key in spelling_of_key]
    return np.array([*by_code, blank])[codes]  # a blank's code of -1 takes the last entry


def sample(table: pd.DataFrame, rows: int) -> pd.DataFrame:
    """Return a random sample of at most `rows` records in their order, the same every time."""
    if len(table) <= rows:
        return table
    return table.take(np.sort(np.random.default_rng(0).choice(len(table), rows, replace=False)))


def _match_keys(texts: pa.Array) -> pa.Array:
    """Return `match_key` of each text. Most need only lower case, which Arrow does quickly."""
    needs_cleaning = pc.match_substring_regex(texts, _NEEDS_CLEANING)
    cleaned = pa.array(map(match_key, texts.filter(needs_cleaning).to_pylist()), texts.type)
    return pc.replace_with_mask(pc.ascii_lower(texts), needs_cleaning, cleaned)


def _as_texts(distinct: pd.Index) -> pa.Array:
    """Return values of any type as an Arrow array of text, in which 1.0 is `1`."""
    if not isinstance(distinct.dtype, pd.StringDtype):
        distinct = [
            f"{value:.15g}" if isinstance(value, float) else str(value) for value in distinct
        ]
    texts = pa.array(distinct, pa.large_string())
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
