"""Finding the records that the lines of a file of verdicts name: by key, by id or by row."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from micad.data.keys import key_text
from micad.reading.names import find_name
from micad.schemas.columns import ROW
from micad.store.records import read_parts
from micad.store.runs import Run
from micad.store.stage_files import RECORDS

_SHEET_KEY = r"^(?P<run>.+)/\d+/(?P<key>[0-9a-fA-F]{16})$"  # as review.xlsx has it: RUN/ROW/KEY

# From a run's `row` and `key`, and some names: the records that these may mean, with their `name`.
Matcher = Callable[[pd.DataFrame, pd.Series], pd.DataFrame]


def id_columns(run: Run, header: list[str]) -> tuple[str, str] | None:
    """Return the run's id column and the file's name for it, or None if either has none."""
    name = next((column.name for column in run.columns() if column.role == "id"), None)
    if name is None:
        return None
    in_file = find_name(f"{name} (id)", header) or find_name(name, header)
    return (name, in_file) if in_file else None


def column_or_blanks(lines: pd.DataFrame, name: str) -> pd.Series:
    """Return the file's column of this name in any spelling, or blanks if it has none."""
    in_file = find_name(name, list(lines))
    return lines[in_file] if in_file else pd.Series("", lines.index, dtype="str")


def runs_named_in(lines: pd.DataFrame) -> set[str]:
    """Return the names of the runs whose review sheets the lines come from."""
    return set(column_or_blanks(lines, "key").str.extract(_SHEET_KEY)["run"].dropna())


def locate(lines: pd.DataFrame, runs: list[Run]) -> pd.DataFrame:
    """Return, under the index of `lines`, how each is `named`, and its record's `run` and `row`.

    `runs` come newest first, and the first that holds a record is taken. `run` is blank for a
    record that none holds, and for a name that is `ambiguous`.
    """
    located = pd.DataFrame({"named": "", "run": "", "row": -1, "ambiguous": False}, lines.index)
    from_sheet = column_or_blanks(lines, "key").str.extract(_SHEET_KEY).fillna("")
    keys = from_sheet["key"].str.lower()
    # A key is looked for in its own run, and where that is gone, in any other.
    for run in runs:
        _search(located, run, keys.where(from_sheet["run"] == run.name, ""), _match_keys)
    for run in runs:
        _search(located, run, keys, _match_keys)
    for run in runs:
        if names := id_columns(run, list(lines)):
            in_run, in_file = names
            ids = lines[in_file].where(keys == "", "")
            _search(located, run, ids, partial(_match_ids, run, in_run))
    # A row's number means something in one run only.
    rows = column_or_blanks(lines, "row")
    by_row_alone = (located["named"] == "") & (rows != "")
    _search(located, runs[0], ("row " + rows).where(by_row_alone, ""), _match_rows)
    return located


def _search(located: pd.DataFrame, run: Run, names: pd.Series, match: Matcher) -> None:
    """Fill in `located` for the lines that are still unplaced, and whose name the run has."""
    names = names[(located["run"] == "") & ~located["ambiguous"] & (names != "")]
    if names.empty:
        return
    records = pd.read_parquet(run.work / "keys.parquet", columns=["row", "key"])
    meant = match(records, names).drop_duplicates(["name", "key"])  # equal rows are one record
    located.loc[names.index, "named"] = names
    located.loc[names.index, "ambiguous"] = names.isin(meant["name"][meant["name"].duplicated()])
    rows = meant.drop_duplicates("name", keep=False).set_index("name")["row"]
    placed = names[names.isin(rows.index)]
    located.loc[placed.index, "run"] = run.name
    located.loc[placed.index, "row"] = rows[placed].to_numpy()


def _match_keys(records: pd.DataFrame, keys: pd.Series) -> pd.DataFrame:
    records = records[records["key"].isin(np.array([int(key, 16) for key in keys], np.uint64))]
    return records.assign(name=records["key"].map(key_text).astype("str"))


def _match_ids(run: Run, id_column: str, records: pd.DataFrame, ids: pd.Series) -> pd.DataFrame:
    matches = []
    for part in read_parts(run.folder / RECORDS, [ROW, id_column]):
        by_row = part.reindex(columns=[ROW, id_column]).set_index(ROW)[id_column].astype("str")
        matches.append(by_row[by_row.isin(ids)])
    return records.join(pd.concat(matches).rename("name"), "row", "inner")


def _match_rows(records: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    rows = pd.to_numeric(names.str.removeprefix("row "), errors="coerce")
    records = records[records["row"].isin(rows)]
    return records.assign(name="row " + records["row"].astype("str"))
