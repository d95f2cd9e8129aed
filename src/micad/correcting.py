"""Writing a copy of a run's table with its corrections, beside a list of them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from micad import reading
from micad.checks.base import written
from micad.config import InputError, Settings, parse_settings
from micad.history.known import passed_over
from micad.history.remembering import records_passed_over
from micad.ranking.repairs import confident_repairs, repaired
from micad.reading.cells import as_text, to_plain_array, to_series
from micad.reading.names import align_names
from micad.reading.patching import Patch, patched
from micad.reading.sources import read_tables
from micad.reading.text_files import open_unpacked
from micad.reading.values import convert_cells
from micad.schemas.columns import ROW, own_columns
from micad.schemas.findings import read_findings
from micad.store import records as stored
from micad.store.corrections import corrections_in_cases
from micad.store.files import atomic
from micad.store.runs import Run
from micad.store.stage_files import KNOWN
from micad.writing import ReadingChoices, harmless, refusing_foreign_letters, write_table

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_SUFFIXES = (*_TEXT_SUFFIXES, ".parquet", ".xlsx", ".jsonl")


class _Source(NamedTuple):
    """A table as it is written. A delimited one has its `path`, and each row's first line there."""

    table: pa.Table
    choices: ReadingChoices
    path: Path | None = None
    lines: np.ndarray | None = None


def write_corrected(run: Run, to: Path, accepted: pd.DataFrame, auto: bool) -> pd.DataFrame:
    """Write the table to `to`, and return the changes, which also go to `changes_file(to)`.

    `accepted` has the `row`, `variable` and `value` of what reviewers corrected. With `auto`, the
    confident repairs go in too, wherever no reviewer decided otherwise.
    """
    _check_destination(to)
    settings = parse_settings(run.manifest.settings)
    columns = {column.name: column for column in own_columns(run.columns())}
    source = _source_table(run, settings) or _Source(_table_from_run(run, list(columns)), {})
    table = source.table
    names = align_names(table.column_names, columns, settings.rename)
    changes = _planned_changes(run, accepted, auto).assign(was="", now="")
    is_text_file = to.suffix.lower() in _TEXT_SUFFIXES

    for name, of_column in changes.groupby("variable"):
        place, rows = names.index(name), of_column["row"]
        cells = (
            to_plain_array(table[place])
            if pa.types.is_dictionary(table[place].type)
            else table[place]
        )
        before = to_series(cells)
        values, _ = convert_cells(to_plain_array(cells), columns[name])
        after = repaired(before, to_series(values), of_column, columns[name])
        if is_text_file and after.dtype.kind == "O" and columns[name].kind != "number":
            after.iloc[rows] = harmless(after.iloc[rows].astype("str"))
        changes.loc[of_column.index, "was"] = _as_texts(before.iloc[rows])
        changes.loc[of_column.index, "now"] = _as_texts(after.iloc[rows])
        table = table.set_column(place, table.column_names[place], _as_arrow(after, cells.type))

    with atomic(to) as draft:
        if not (is_text_file and _patch_source(source, changes, names, draft)):
            typed = [columns.get(name) for name in names]
            write_table(table, typed, draft, to.suffix.lower(), source.choices)
    changes = changes[["row", "variable", "was", "now", "by", "confidence"]]
    texts = {name: harmless(changes[name].astype("str")) for name in ("variable", "was", "now")}
    with atomic(changes_file(to)) as draft:
        changes.assign(**texts).to_csv(draft, index=False, float_format="%.2f")
    return changes


def changes_file(to: Path) -> Path:
    """Return where the list of changes goes, for a corrected table at `to`."""
    return to.with_name(f"{to.stem}-changes.csv")


def _check_destination(to: Path) -> None:
    """Raise InputError if the format of `to` is unknown, or if a file would be overwritten."""
    if to.suffix.lower() not in _SUFFIXES:
        suffixes = ", ".join(_SUFFIXES)
        raise InputError(f"Cannot write {to.name}. End its name with one of {suffixes}.")
    for path in (to, changes_file(to)):
        if path.exists():
            raise InputError(f"{path} is there already. Remove it, or name another file with --to.")


def _planned_changes(run: Run, accepted: pd.DataFrame, auto: bool) -> pd.DataFrame:
    """Return the `row`, `variable`, `expected`, `by` and `confidence` of each cell to change."""
    # A record that was not judged again has its corrections and its findings in an earlier run.
    earlier = passed_over(run.folder / KNOWN)
    in_cases = earlier.merge(corrections_in_cases(run.feed)) if len(earlier) else accepted[:0]
    by_reviewers = pd.concat([accepted, in_cases[accepted.columns]])
    tables = [by_reviewers.rename(columns={"value": "expected"}).assign(by="reviewer")]
    if auto:
        tables += _repairs(run)
        for name, rows in earlier.groupby("former_run"):
            for repairs in _repairs(run.feed.find_run(str(name))):
                tables.append(repairs.rename(columns={"row": "former_row"}).merge(rows))
    changes = pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
    changes = changes.drop_duplicates(["row", "variable"])  # a reviewer's comes first
    changes = changes.sort_values("row", kind="stable", ignore_index=True)
    return changes.reindex(columns=["row", "variable", "expected", "by", "confidence"])


def _repairs(run: Run | None) -> list[pd.DataFrame]:
    """Return a list with the table of a run's confident repairs, if its findings are there."""
    if run is None or not (run.folder / "findings.parquet").exists():
        return []
    findings = read_findings(run.folder / "findings.parquet")
    return [confident_repairs(findings).rename(columns={"check": "by"})]


def _source_table(run: Run, settings: Settings) -> _Source | None:
    """Return the run's source as it is written.

    It is None unless the source is one file that has not changed, with one set of columns.
    """
    source, *other_sources = run.manifest.sources
    if other_sources or not Path(source).is_file():
        return None
    if reading.fingerprint(source) != run.manifest.input_hash:
        return None
    choices: ReadingChoices = {}
    tables = read_tables(source, settings.reading, choices)
    blocks = [block for _, of_table in tables for block in of_table if len(block)]
    pieces = [pa.table(block.arrays, block.names) for block in blocks]
    if choices["format"] == "parquet":
        with_own_types = pq.read_table(source)
        if with_own_types.num_columns == pieces[0].num_columns:
            return _Source(with_own_types, choices)
    if not _have_one_schema(pieces):  # a word among a sheet's numbers
        pieces = [
            pa.table(map(as_text, map(to_plain_array, piece)), piece.column_names)
            for piece in pieces
        ]
    if not _have_one_schema(pieces):
        return None
    lines = [block.lines for block in blocks if block.lines is not None]
    all_lines = np.concatenate(lines) if len(lines) == len(blocks) else None
    return _Source(pa.concat_tables(pieces), choices, Path(source), all_lines)


def _patch_source(source: _Source, changes: pd.DataFrame, names: list[str], to: Path) -> bool:
    """Write a delimited source with just the changed cells replaced. False if that cannot be."""
    if source.path is None or source.lines is None:
        return False
    patches = [
        Patch(source.lines[row], names.index(variable), was, now)
        for row, variable, was, now in changes[["row", "variable", "was", "now"]].to_numpy()
    ]
    # With a codec for plain UTF-8, a byte order mark stays a character, and so is kept.
    encoding = source.choices["encoding"].replace("ascii", "utf-8").removesuffix("-sig")
    with open_unpacked(source.path) as stream:
        text = patched(stream.read().decode(encoding), source.choices["separator"], patches)
    if text is not None:
        with refusing_foreign_letters(encoding):
            to.write_bytes(text.encode(encoding))
    return text is not None


def _have_one_schema(tables: list[pa.Table]) -> bool:
    return len({table.schema for table in tables}) == 1


def _table_from_run(run: Run, names: list[str]) -> pa.Table:
    """Return all the batch's rows from the run and its history, as text and in their order."""
    pieces = [
        pd.DataFrame({name: written(part, name) for name in names}).set_axis(part[ROW])
        for part in (*stored.read_parts(run.work / "records.parquet"), *records_passed_over(run))
    ]
    rejected = pd.read_parquet(run.folder / "rejected.parquet").drop(columns="reason")
    pieces.append(rejected.set_index("row").set_axis(names, axis=1))
    return pa.Table.from_pandas(pd.concat(pieces).sort_index(), preserve_index=False)


def _as_texts(cells: pd.Series) -> np.ndarray:
    """Return cells as the list of changes gives them, with "" for a blank."""
    return cells.astype("str").fillna("").to_numpy()


def _as_arrow(values: pd.Series, former_type: pa.DataType) -> pa.Array:
    """Return a column in its former type, or as text where a correction does not fit that."""
    try:
        return pa.array(values, from_pandas=True).cast(former_type)
    except pa.ArrowException:
        return pa.array(values.astype("str"), from_pandas=True)
