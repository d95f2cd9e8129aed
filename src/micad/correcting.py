"""Writing a copy of a run's table with its corrections, beside a list of them."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from micad import reading
from micad.checks.base import written
from micad.config import InputError, Settings, parse_settings
from micad.ranking.repairs import confident, repaired
from micad.reading.cells import as_text, plain, to_series
from micad.reading.names import align
from micad.reading.sources import read_parts
from micad.reading.values import convert
from micad.schemas.columns import ROW, Column
from micad.schemas.findings import read_findings
from micad.store import records as stored
from micad.store.files import atomic
from micad.store.runs import Run

_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".jsonl")
_FORMULA = r"^\s*(?:[=@]|[-+](?![\d.,\s]*$))"
_SHEET_ROWS = 1_048_575


def write_corrected(run: Run, to: Path, accepted: pd.DataFrame, auto: bool) -> pd.DataFrame:
    """Write the table to `to`, and return the changes, which also go to `changes_file(to)`.

    `accepted` has the `row`, `variable` and `value` of what reviewers corrected. With `auto`, the
    confident repairs go in too, wherever no reviewer decided otherwise.
    """
    if to.suffix.lower() not in _SUFFIXES:
        suffixes = ", ".join(_SUFFIXES)
        raise InputError(f"Cannot write {to.name}. End its name with one of {suffixes}.")
    for path in (to, changes_file(to)):
        if path.exists():
            raise InputError(f"{path} is there already. Remove it, or name another file with --to.")
    settings, columns = parse_settings(run.manifest.settings), {c.name: c for c in run.columns()}
    table, choices = _as_saved(run, settings, list(columns.values()))
    names = align(table.column_names, columns, settings.rename)
    changes = accepted.rename(columns={"value": "expected"}).assign(by="reviewer")
    if auto and (run.folder / "findings.parquet").exists():
        repairs = confident(read_findings(run.folder / "findings.parquet"))
        changes = pd.concat([changes, repairs.rename(columns={"check": "by"})], ignore_index=True)
    changes = changes.drop_duplicates(["row", "variable"]).sort_values("row", kind="stable")
    changes = changes.reindex(columns=["row", "variable", "expected", "by", "confidence"])
    changes = changes.reset_index(drop=True).assign(was="", now="")
    as_csv = to.suffix.lower() in _SUFFIXES[:3]
    for name, own in changes.groupby("variable"):
        place, column = names.index(name), columns[name]
        cells = plain(table[place]) if pa.types.is_dictionary(table[place].type) else table[place]
        before, values = to_series(cells), to_series(convert(plain(cells), column)[0])
        after = repaired(before, values, own, column.decimal)
        if as_csv and after.dtype.kind == "O":
            after.iloc[own["row"]] = harmless(after.iloc[own["row"]].astype("str"))
        for key, each in (("was", before), ("now", after)):
            changes.loc[own.index, key] = each.iloc[own["row"]].astype("str").fillna("").to_numpy()
        table = table.set_column(place, table.column_names[place], _like(after, cells.type))
    with atomic(to) as draft:
        _write(table, draft, to.suffix.lower(), choices)
    changes = changes[["row", "variable", "was", "now", "by", "confidence"]]
    texts = {key: harmless(changes[key].astype("str")) for key in ("variable", "was", "now")}
    with atomic(changes_file(to)) as draft:
        changes.assign(**texts).to_csv(draft, index=False, float_format="%.2f")
    return changes


def changes_file(to: Path) -> Path:
    return to.with_name(f"{to.stem}-changes.csv")


def _as_saved(
    run: Run, settings: Settings, columns: list[Column]
) -> tuple[pa.Table, dict[str, Any]]:
    """The run's one file while it is unchanged. Otherwise its rows, as the run has kept them."""
    (source, *others), choices = run.manifest.sources, dict[str, Any]()
    alone = not others and Path(source).is_file()
    if alone and reading.fingerprint(source) == run.manifest.input_hash:
        parts = read_parts(source, settings.reading, choices)
        blocks = [pa.table(b.arrays, b.names) for _, own in parts for b in own if len(b)]
        whole = pq.read_table(source) if choices["format"] == "parquet" else None
        if whole is not None and whole.num_columns == blocks[0].num_columns:
            return whole, choices
        if len({each.schema for each in blocks}) > 1:  # a word among a sheet's numbers
            blocks = [pa.table(map(as_text, map(plain, b)), b.column_names) for b in blocks]
        if len({each.schema for each in blocks}) == 1:
            return pa.concat_tables(blocks), choices
    refused = pd.read_parquet(run.folder / "rejected.parquet").drop(columns="reason")
    names = [column.name for column in columns]
    kept = [
        pd.DataFrame({name: written(part, name) for name in names}).set_axis(part[ROW])
        for part in stored.read_parts(run.work / "records.parquet")
    ]
    every = pd.concat([*kept, refused.set_index("row").set_axis(names, axis=1)]).sort_index()
    return pa.Table.from_pandas(every, preserve_index=False), {}


def _like(values: pd.Series, kind: pa.DataType) -> pa.Array:
    """The column in its former type, or as text where a correction does not fit that."""
    try:
        return pa.array(values, from_pandas=True).cast(kind)
    except pa.ArrowException:
        return pa.array(values.astype("str"), from_pandas=True)


def harmless(texts: pd.Series) -> pd.Series:
    """A spreadsheet takes text that begins so for a formula, unless an apostrophe comes first."""
    return texts.mask(texts.str.contains(_FORMULA), "'" + texts)


def harmless_table(table: pd.DataFrame) -> pd.DataFrame:
    names = harmless(pd.Series(table.columns, dtype="str"))
    return table.apply(lambda c: harmless(c) if c.dtype == "str" else c).set_axis(names, axis=1)


def _write(table: pa.Table, path: Path, suffix: str, choices: dict[str, Any]) -> None:
    if suffix == ".parquet":
        pq.write_table(table, path)
        return
    frame = pd.DataFrame(dict(enumerate(map(to_series, table.columns))))
    frame.columns = table.column_names  # which may repeat
    if suffix == ".jsonl":
        exact: dict[str, Any] = {"date_format": "iso", "double_precision": 15, "force_ascii": False}
        frame.to_json(path, orient="records", lines=True, **exact)
    elif suffix == ".xlsx":
        if len(frame) > _SHEET_ROWS:
            raise InputError(f"A sheet holds {_SHEET_ROWS:,} rows. Write CSV or Parquet instead.")
        plainly = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
        with (
            path.open("wb") as file,
            pd.ExcelWriter(file, "xlsxwriter", engine_kwargs=plainly) as book,
        ):
            frame.to_excel(book, sheet_name=choices.get("sheet", "Corrected"), index=False)
    else:
        if choices.get("format") != "csv":  # what was a formula in a CSV source was one already
            frame = harmless_table(frame)
        separator = choices.get("separator", "\t" if suffix == ".tsv" else ",")
        encoding = choices.get("encoding", "utf-8").replace("ascii", "utf-8")
        try:
            frame.to_csv(path, sep=separator, index=False, encoding=encoding)
        except UnicodeEncodeError as error:
            raise InputError(
                f"The source's encoding, {encoding}, has no '{error.object[error.start]}'. "
                "Write .xlsx instead."
            ) from None
