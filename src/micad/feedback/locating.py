"""Finding the records that the lines of a file of verdicts name."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from micad.reading.names import find
from micad.schemas.columns import ROW, Column
from micad.store.files import read_json
from micad.store.records import read_parts
from micad.store.runs import Run

_KEY = r"^(.+)/\d+/([0-9a-fA-F]{16})$"


def columns_of(run: Run) -> list[Column]:
    return [Column(**each) for each in read_json(run.work / "ingested.json")["columns"]]


def id_of(run: Run, header: list[str]) -> tuple[str, str] | None:
    """Return the run's id column, and the file's name for it."""
    name = next((column.name for column in columns_of(run) if column.role == "id"), None)
    written = name and (find(f"{name} (id)", header) or find(name, header))
    return (name, written) if name and written else None


def cells(lines: pd.DataFrame, name: str) -> pd.Series:
    """Return the file's column of this name in any spelling, or blanks."""
    found = find(name, list(lines))
    return lines[found] if found else pd.Series("", lines.index, dtype="str")


def locate(lines: pd.DataFrame, runs: list[Run]) -> pd.DataFrame:
    """Return, under the index of `lines`, how each is `named`, and its `run`, `row` and `key`.

    `runs` come newest first, and the first that holds a record is taken. `run` is blank for a
    record that none holds, and for a name that is `ambiguous`.
    """
    blank = {"named": "", "run": "", "row": -1, "key": "", "ambiguous": False}
    found = pd.DataFrame(blank, lines.index)

    def search(run: Run, names: pd.Series, by: Callable[..., pd.DataFrame]) -> None:
        """`by` gives the run's keys that these names may mean, each with its `name`."""
        names = names[(found["run"] == "") & ~found["ambiguous"] & (names != "")]
        if len(names):
            keys = pd.read_parquet(run.work / "keys.parquet", columns=["row", "key"])
            meant = by(keys, names).drop_duplicates(["name", "key"])
            meant = meant.assign(run=run.name, key=_hexes(meant))
            found.loc[names.index, "named"] = names
            found.loc[names.index, "ambiguous"] = names.isin(
                meant["name"][meant["name"].duplicated()]
            )
            meant = meant.drop_duplicates("name", keep=False).set_index("name")
            sure = names[names.isin(meant.index)]
            found.loc[sure.index, list(meant)] = meant.loc[sure].set_axis(sure.index)

    homes, hexes = (part for _, part in cells(lines, "key").str.extract(_KEY).fillna("").items())
    # A key is looked for in its own run, and where that is gone, in any other.
    for run in runs:
        search(run, hexes.str.lower().where(homes == run.name, ""), _by_key)
    for run in runs:
        search(run, hexes.str.lower(), _by_key)
    for run in runs:
        if id := id_of(run, list(lines)):
            search(run, lines[id[1]].where(hexes == "", ""), partial(_by_id, run, id[0]))
    # A row's number means something in one run only.
    rows = cells(lines, "row")
    search(runs[0], ("row " + rows).where((found["named"] == "") & (rows != ""), ""), _by_row)
    return found


def _hexes(keys: pd.DataFrame) -> pd.Series:
    return keys["key"].map("{:016x}".format).astype("str")


def _by_key(keys: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    keys = keys[keys["key"].isin(np.array([int(each, 16) for each in names], np.uint64))]
    return keys.assign(name=_hexes(keys))


def _by_id(run: Run, id: str, keys: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    parts = read_parts(run.work / "records.parquet", [ROW, id])
    ids = (part.reindex(columns=[ROW, id]).set_index(ROW)[id].astype("str") for part in parts)
    return keys.join(
        pd.concat(each[each.isin(names)] for each in ids).rename("name"), "row", "inner"
    )


def _by_row(keys: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    keys = keys[keys["row"].isin(pd.to_numeric(names.str.removeprefix("row "), errors="coerce"))]
    return keys.assign(name="row " + keys["row"].astype("str"))
