"""Finding the records that the lines of a file of verdicts name."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from micad.reading import Ingested
from micad.reading.names import find
from micad.schemas.columns import ROW, Column
from micad.store.files import read_json
from micad.store.records import in_order, pick, read_parts, read_rejected
from micad.store.runs import Run
from micad.store.verdicts import pack

_KEY = r"^(.+)/\d+/([0-9a-fA-F]{16})$"


def columns_of(run: Run) -> list[Column]:
    return Ingested.model_validate(read_json(run.work / "ingested.json")).columns


def id_of(run: Run, header: list[str]) -> tuple[str, str] | None:
    """Return the run's id column, and the file's name for it."""
    name = next((column.name for column in columns_of(run) if column.role == "id"), None)
    written = name and (find(f"{name} (id)", header) or find(name, header))
    return (name, written) if name and written else None


def locate(lines: pd.DataFrame, runs: list[Run]) -> pd.DataFrame:
    """Return, under the index of `lines`, how each is `named`, and its `run`, `row` and `key`.

    `runs` come newest first, and the first that holds a record is taken. `run` is blank for a
    record that none holds, and for a name that is `ambiguous`.
    """
    found = pd.DataFrame(
        {"named": "", "run": "", "row": -1, "key": "", "ambiguous": False}, lines.index
    )
    for run, names, matches in _searches(lines, runs, found):
        found.loc[names.index, "named"] = names
        matches = matches.drop_duplicates(["name", "key"])
        several = names.isin(matches["name"][matches["name"].duplicated()])
        found.loc[names.index[several], "ambiguous"] = True
        names = names[~several & names.isin(matches["name"])]
        matches = matches.drop_duplicates("name").set_index("name").loc[names]
        found.loc[names.index, "run"] = run.name
        keys = [f"{key:016x}" for key in matches["key"]]
        for column, values in (("row", matches["row"].to_numpy()), ("key", keys)):
            found.loc[names.index, column] = values
    return found


def values_of(run: Run, rows: list[int]) -> pd.DataFrame:
    """Return the packed values of a run's records, or of rows that it rejected."""
    columns = columns_of(run)
    found = pick(run.work / "records.parquet", ROW, rows), read_rejected(run.folder, columns)
    some = [each[each[ROW].isin(rows)] for each in found]
    packed = [pack(each, columns).assign(row=each[ROW].to_numpy()) for each in some if len(each)]
    return in_order(pd.concat(packed), "row", rows)[["record", "written"]]


def _searches(
    lines: pd.DataFrame, runs: list[Run], found: pd.DataFrame
) -> Iterator[tuple[Run, pd.Series, pd.DataFrame]]:
    """Yield a run, the names of the lines that `found` still lacks, and the run's matches."""
    header = list(lines.columns)

    def lacking(names: pd.Series) -> pd.Series:
        return names[(found["run"] == "") & ~found["ambiguous"] & (names != "")]

    def cells(name: str | None) -> pd.Series:
        return lines[name] if name else pd.Series("", lines.index, dtype="str")

    homes, hexes = (part for _, part in cells(find("key", header)).str.extract(_KEY).items())
    keyed, hexes = hexes.notna(), hexes.fillna("").str.lower()
    # A key is looked for in its own run, and where that is gone, in any other.
    own = [(run, hexes.where(homes == run.name, "")) for run in runs]
    for run, candidates in [*own, *((run, hexes) for run in runs)]:
        if len(names := lacking(candidates)):
            keys = _keys(run)
            keys = keys[keys["key"].isin(np.array([int(n, 16) for n in names], np.uint64))]
            yield run, names, keys.assign(name=[f"{key:016x}" for key in keys["key"]])
    for run in runs:
        if (id := id_of(run, header)) and len(names := lacking(cells(id[1]).mask(keyed, ""))):
            yield run, names, _by_id(run, id[0], names)
    # A row's number means something in one run only.
    rows = cells(find("row", header)).where(found["named"] == "", "")
    if len(names := lacking(rows)):
        keys = _keys(runs[0])
        keys = keys[keys["row"].isin(pd.to_numeric(names, errors="coerce"))]
        yield runs[0], "row " + names, keys.assign(name="row " + keys["row"].astype("str"))


def _keys(run: Run) -> pd.DataFrame:
    return pd.read_parquet(run.work / "keys.parquet", columns=["row", "key"])


def _by_id(run: Run, id: str, names: pd.Series) -> pd.DataFrame:
    found = []
    for part in read_parts(run.work / "records.parquet", [ROW, id]):
        ids = part[id].astype("str") if id in part else pd.Series("", part.index, dtype="str")
        found.append(pd.DataFrame({"row": part[ROW], "name": ids})[ids.isin(names)])
    return pd.concat(found).merge(_keys(run), on="row")
