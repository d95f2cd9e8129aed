"""The same reading for tables that are held in memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from micad.config import InputError, Settings
from micad.config.reading import ReadingSettings
from micad.reading.cells import as_text, from_objects, plain, tidy, to_series
from micad.reading.conventions import settle
from micad.reading.labels import read_labels
from micad.reading.limits import check_width
from micad.reading.names import align, distinct_names, find, require, resolve
from micad.reading.roles import describe
from micad.reading.samples import Sample
from micad.reading.sources import read_parts
from micad.reading.values import convert
from micad.reading.written import as_written, is_written
from micad.schemas.columns import LABEL, Column, written_name


def as_frame(table: Any) -> pd.DataFrame:
    """Return a pandas, numpy, Arrow or polars table as a pandas frame, with its column names."""
    if isinstance(table, pd.DataFrame):
        return table
    import narwhals as nw

    frame = nw.from_native(table, pass_through=True, allow_series=True)
    if isinstance(frame, nw.Series) and not isinstance(table, pd.Series):
        frame = frame.to_frame()
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame) or isinstance(table, pa.RecordBatch | pa.RecordBatchReader):
        arrow = frame.to_arrow() if isinstance(frame, nw.DataFrame) else pa.table(table)
        return arrow.to_pandas(
            types_mapper=_exact_dtype, date_as_object=False, ignore_metadata=True
        )
    if table is None or isinstance(table, str | Path) or getattr(table, "ndim", 2) not in (1, 2):
        raise InputError(
            f"This {type(table).__name__} is not a table. "
            "Pass a pandas or polars frame, an Arrow table or an array of two dimensions."
        )
    return pd.DataFrame(table)


def infer_columns(frame: pd.DataFrame, settings: Settings) -> list[Column]:
    """Return the kind, role and format of each of the columns of `frame`."""
    check_width(frame.shape[1])
    names = align(map(str, frame.columns), (), settings.rename)
    samples = {name: _sample(_cells(frame.iloc[:, n]), len(names)) for n, name in enumerate(names)}
    for sample, dtype in zip(samples.values(), frame.dtypes, strict=True):
        sample.categorical = isinstance(dtype, pd.CategoricalDtype)
    return describe(samples, resolve(settings, names))


def conform(frame: pd.DataFrame, columns: Sequence[Column], settings: Settings) -> pd.DataFrame:
    """Return those of `columns` that `frame` has, typed as records are, under its own index.

    LABEL is added where the label is there, and then the text as written. No row is dropped and no
    rule is applied. A missing variable raises InputError.
    """
    expected = [column.name for column in columns]
    names = align(map(str, frame.columns), dict.fromkeys(expected), settings.rename)
    require([c.name for c in columns if c.role == "variable"], expected, names, "The table")
    settings = resolve(settings, dict.fromkeys(expected + names), strict=False)
    places = {name: place for place, name in enumerate(names)}
    columns = [column for column in columns if column.name in places]
    cells = {column.name: _cells(frame.iloc[:, places[column.name]]) for column in columns}
    written = [c for c in columns if c.kind != "category" and is_written(c, {cells[c.name].type})]
    samples = {column.name: _sample(cells[column.name], len(names)) for column in written}
    settled = {column.name: column for column in settle(written, samples, settings)}
    columns = [settled.get(column.name, column) for column in columns]

    arrays = {column.name: convert(cells[column.name], column)[0] for column in columns}
    if settings.label is not None and find(settings.label, places):
        label = Column(name=settings.label, kind="category", role="label")
        texts, _ = convert(_cells(frame.iloc[:, places[settings.label]]), label)
        arrays[LABEL] = read_labels(texts, settings)
    for column in columns:
        if is_written(column, {cells[column.name].type}):
            texts = as_written(cells[column.name], arrays[column.name], column)
            arrays[written_name(column.name)] = texts
    result = {name: to_series(array) for name, array in arrays.items()}
    return pd.DataFrame(result, pd.RangeIndex(len(frame)), copy=False).set_axis(frame.index)


def read_text_table(source: str | Path, sheet: str | None = None) -> pd.DataFrame:
    """Return a small table with every cell as trimmed text, and '' for blanks."""
    frames = []
    for name, blocks in read_parts(str(source), ReadingSettings(sheet=sheet), {}):
        for block in blocks:
            if block.faults:
                raise InputError(f"{name}: {next(iter(block.faults.values()))[1]}. Correct it.")
            texts = [as_text(tidy(array)) for array in block.arrays]
            frames.append(pa.table(texts, distinct_names(block.names, ())).to_pandas())
    return pd.concat(frames or [pd.DataFrame()], ignore_index=True).fillna("")


def _exact_dtype(kind: pa.DataType) -> pd.ArrowDtype | None:
    """Keep the Arrow types that numpy would change: it makes floats of integers with blanks."""
    exact = pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind)
    return pd.ArrowDtype(kind) if exact else None


def _cells(values: pd.Series) -> pa.Array:
    dtype = values.dtype
    if isinstance(dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    elif isinstance(dtype, pd.CategoricalDtype):
        categories = _cells(pd.Series(dtype.categories))
        codes = values.cat.codes.to_numpy()
        return categories.take(pa.array(codes, mask=codes < 0))
    elif dtype.kind == "c" or str(dtype).startswith(("object", "interval", "Sparse")):
        objects = values.astype(object)
        return from_objects(objects.where(values.notna(), None).tolist())
    return plain(pa.array(values, from_pandas=True))


def _sample(cells: pa.Array, width: int) -> Sample:
    sample = Sample(width)
    sample.add(cells)
    return sample
