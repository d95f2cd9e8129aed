"""The same reading for tables that are held in memory."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from micad.config import InputError, Settings
from micad.config.reading import ReadingSettings
from micad.reading.blocks import RowBlock
from micad.reading.cells import as_text, from_objects, tidy, to_plain_array, to_series
from micad.reading.conventions import settle_conventions
from micad.reading.labels import read_labels
from micad.reading.limits import check_width
from micad.reading.missing_columns import require_columns
from micad.reading.names import align_names, distinct_names, find_name, resolve_column_names
from micad.reading.outlines import OutlineFiller
from micad.reading.roles import describe_columns
from micad.reading.samples import ColumnSample
from micad.reading.sources import read_tables
from micad.reading.values import convert_cells
from micad.reading.written import keeps_written_text, written_text
from micad.schemas.columns import LABEL, Column, check_not_reserved, written_name


def as_frame(table: Any) -> pd.DataFrame:
    """Return a pandas, numpy, Arrow or polars table as a pandas frame, with its column names."""
    if isinstance(table, pd.DataFrame):
        return table
    arrow_table = _as_arrow_table(table)
    if arrow_table is not None:
        return arrow_table.to_pandas(
            types_mapper=_exact_dtype, date_as_object=False, ignore_metadata=True
        )
    if table is None or isinstance(table, str | Path) or getattr(table, "ndim", 2) not in (1, 2):
        raise InputError(
            f"This {type(table).__name__} is not a table. "
            "Pass a pandas or polars frame, an Arrow table or an array of two dimensions."
        )
    return pd.DataFrame(table)


def _as_arrow_table(table: Any) -> pa.Table | None:
    """Return a table or series of Arrow, polars or the like as an Arrow table, or else None."""
    import narwhals as nw

    if isinstance(table, pd.Series):
        return None
    frame = nw.from_native(table, pass_through=True, allow_series=True)
    if isinstance(frame, nw.Series):
        frame = frame.to_frame()
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        return frame.to_arrow()
    if isinstance(table, pa.RecordBatch | pa.RecordBatchReader):
        return pa.table(table)
    return None


def _exact_dtype(data_type: pa.DataType) -> pd.ArrowDtype | None:
    """Return an Arrow dtype where numpy's would change values, as it does integers with blanks."""
    needs_arrow = (
        pa.types.is_integer(data_type)
        or pa.types.is_boolean(data_type)
        or pa.types.is_decimal(data_type)
    )
    return pd.ArrowDtype(data_type) if needs_arrow else None


def infer_columns(frame: pd.DataFrame, settings: Settings) -> list[Column]:
    """Return the kind, role and format of each of a frame's columns."""
    check_width(frame.shape[1])
    names = align_names(map(str, frame.columns), (), settings.rename)
    check_not_reserved(names)
    samples = {}
    for (name, cells), dtype in zip(
        _cells_of(frame, names, settings).items(), frame.dtypes, strict=True
    ):
        samples[name] = _sample_of(cells, len(names))
        samples[name].is_categorical = isinstance(dtype, pd.CategoricalDtype)
    return describe_columns(samples, resolve_column_names(settings, names))


def conform(frame: pd.DataFrame, columns: Sequence[Column], settings: Settings) -> pd.DataFrame:
    """Return a frame as records: those of the `columns` that it has, typed, under its own index.

    LABEL is added if the frame has the label, and then the text as written. No row is dropped and
    no rule is applied. A missing variable raises InputError.
    """
    expected = [column.name for column in columns]
    names = align_names(map(str, frame.columns), dict.fromkeys(expected), settings.rename)
    variables = [column.name for column in columns if column.role == "variable"]
    require_columns(variables, expected, names, "The table")
    settings = resolve_column_names(settings, dict.fromkeys(expected + names), strict=False)

    cells = _cells_of(frame, names, settings)
    columns = [column for column in columns if column.name in cells]
    columns = _settle_text_columns(columns, cells, settings, width=len(names))

    arrays = {}
    for column in columns:
        arrays[column.name], _ = convert_cells(cells[column.name], column)
    if settings.label is not None and find_name(settings.label, cells):
        label = Column(name=settings.label, kind="category", role="label")
        label_texts, _ = convert_cells(cells[label.name], label)
        arrays[LABEL] = read_labels(label_texts, settings)
    for column in columns:
        if keeps_written_text(column, {cells[column.name].type}):
            texts = written_text(cells[column.name], arrays[column.name], column)
            arrays[written_name(column.name)] = texts
    series = {name: to_series(array) for name, array in arrays.items()}
    return pd.DataFrame(series, pd.RangeIndex(len(frame)), copy=False).set_axis(frame.index)


def _cells_of(frame: pd.DataFrame, names: list[str], settings: Settings) -> dict[str, pa.Array]:
    """Return a frame's columns as plain arrays under `names`, with an outline's lines filled."""
    block = RowBlock(names, [_as_plain_array(series) for _, series in frame.items()])
    if settings.reading.fill_down:
        block = OutlineFiller().fill(block)
    return dict(zip(names, block.arrays, strict=True))


def _settle_text_columns(
    columns: list[Column], cells: Mapping[str, pa.Array], settings: Settings, *, width: int
) -> list[Column]:
    """Return the columns, with conventions settled for numbers and dates that came as text."""
    as_written = [
        column
        for column in columns
        if column.kind != "category" and keeps_written_text(column, {cells[column.name].type})
    ]
    samples = {column.name: _sample_of(cells[column.name], width) for column in as_written}
    settled = {column.name: column for column in settle_conventions(as_written, samples, settings)}
    return [settled.get(column.name, column) for column in columns]


def read_text_table(source: str | Path, sheet: str | None = None) -> pd.DataFrame:
    """Return a small table with every cell as trimmed text, and '' for blanks.

    A row that cannot be read, such as a ragged one, raises InputError.
    """
    frames = []
    for name, blocks in read_tables(str(source), ReadingSettings(sheet=sheet), {}):
        for block in blocks:
            if block.faults:
                first_fault = next(iter(block.faults.values()))
                raise InputError(f"{name}: {first_fault.reason}. Correct it.")
            texts = [as_text(tidy(cells)) for cells in block.arrays]
            frames.append(pa.table(texts, distinct_names(block.names, ())).to_pandas())
    return pd.concat(frames or [pd.DataFrame()], ignore_index=True).fillna("")


def _as_plain_array(series: pd.Series) -> pa.Array:
    """Return a pandas column of any dtype as a plain array. A period becomes its first moment."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = _as_plain_array(pd.Series(dtype.categories))
        codes = series.cat.codes.to_numpy()
        return categories.take(pa.array(codes, mask=codes < 0))
    is_complex = dtype.kind == "c"
    if is_complex or str(dtype).startswith(("object", "interval", "Sparse")):
        return from_objects(series.astype(object).where(series.notna(), None).tolist())
    if isinstance(dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    return to_plain_array(pa.array(series, from_pandas=True))


def _sample_of(cells: pa.Array, width: int) -> ColumnSample:
    """Return the sample of a whole column, in a table with `width` columns."""
    sample = ColumnSample(width)
    sample.add(cells)
    return sample
