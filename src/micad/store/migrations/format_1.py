"""What only format 1 needs: its verdicts lay in Parquet files, and its models held fitted state."""

import json
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.config import DEFAULT_FEED, InputError
from micad.schemas.columns import LABEL
from micad.schemas.recipe import HELD_OUT
from micad.store.files import atomic, checksum, read_json, remove
from micad.store.model_info import ModelInfo, read_info, write_info
from micad.store.workspace import Workspace

_VERDICT_COLUMNS = ["key", "verdict", "run", "row", "values", "named", "source", "taken"]
_FITTED_FILES = ("fitted.json", "arrays.npz")


def upgrade_verdicts_and_models(workspace: Workspace) -> None:
    """Copy the verdicts into the database, and reduce each model to its recipe."""
    verdicts = _read_verdicts(workspace.root)
    _store_verdicts(workspace, verdicts)
    for folder in [*workspace.root.glob("models/v*"), *workspace.root.glob("*/[0-9]*/work/model")]:
        with suppress(InputError):  # a damaged model stays so, and is refused where it is used
            _upgrade_model(folder, verdicts)


def _read_verdicts(root: Path) -> pd.DataFrame:
    """Return the verdicts of all files in `verdicts/`, oldest first."""
    files = [file for file in root.glob("verdicts/*.parquet") if file.stem.isdecimal()]
    tables = []
    for file in sorted(files, key=lambda file: int(file.stem)):
        try:
            tables.append(pd.read_parquet(file, columns=_VERDICT_COLUMNS))
        except (pa.ArrowException, OSError):
            raise InputError(
                f"The verdicts in {file} are damaged. Restore that file, or move it away and take "
                "its verdicts in again."
            ) from None
    return pd.concat(tables or [pd.DataFrame(columns=_VERDICT_COLUMNS)], ignore_index=True)


def _store_verdicts(workspace: Workspace, verdicts: pd.DataFrame) -> None:
    """Add the verdicts to the database, unless an attempt that was killed later has done so."""
    with workspace.database(write=True) as database:
        if database.value("select count(*) from verdicts"):
            return
        for verdict in verdicts.to_dict("records"):
            verdict["key"] = f"{verdict['key']:016x}"
            verdict["taken"] = verdict["taken"].isoformat()
            record = verdict.pop("values")
            database.insert("verdicts", feed=DEFAULT_FEED, record=record, written="{}", **verdict)


def _upgrade_model(folder: Path, verdicts: pd.DataFrame) -> None:
    """Turn a model into a recipe, which format 2 introduced, and remove its fitted state."""
    info = read_info(folder, verify=True)
    if info.format_version == 1:
        info.format_version = 2
        info.files = {"reference.parquet": info.files["reference.parquet"]}
        if learnt := read_json(folder / "fitted.json")["fields"]["learnt"]:
            _keep_what_was_learnt(folder, info, learnt["fields"], verdicts)
        write_info(folder, info)
    for name in _FITTED_FILES:
        remove(folder / name)


def _keep_what_was_learnt(
    folder: Path, info: ModelInfo, learnt: dict[str, Any], verdicts: pd.DataFrame
) -> None:
    """Write the verdicts that the model learnt from, and note its leaks and weights in `info`."""
    info.leaks = learnt["leaks"]
    # Learning had written its weights over the user's, which it kept as `given`.
    info.settings["weights"] = {
        name: weight
        for name, weight in learnt["given"]["fields"].items()
        if weight != 1 and name not in info.leaks
    }
    for column in info.columns:
        if column["name"] in info.leaks:
            column.update(role="left out", note="a leak")
    with np.load(folder / "arrays.npz") as arrays:
        held_out = pd.Series(_array(arrays, learnt["held_out"]), _array(arrays, learnt["keys"]))
    with atomic(folder / "verdicts.parquet") as draft:
        _learnt_records(verdicts, held_out, info.columns, info.created).to_parquet(draft)
    info.files["verdicts.parquet"] = checksum(folder / "verdicts.parquet")


def _array(arrays: Any, pointer: dict[str, Any]) -> np.ndarray:
    """Return the one-dimensional array to which an entry of `fitted.json` points."""
    start = pointer["start"]
    return arrays[pointer["array"]][start : start + pointer["shape"][0]]


def _learnt_records(
    verdicts: pd.DataFrame, held_out: pd.Series, columns: list[dict[str, Any]], created: datetime
) -> pd.DataFrame:
    """Return the records that a model learnt from, with the verdicts in force when it was made.

    Args:
        held_out: Each of those records' score by a model that had not seen it, by key.
    """
    used = verdicts[verdicts["key"].isin(held_out.index)]
    used = used[[taken <= created for taken in used["taken"]]].drop_duplicates("key", keep="last")
    types = {"number": "float64", "date": "datetime64[us]", "category": "str"}
    dtypes = {c["name"]: types[c["kind"]] for c in columns if c["role"] == "variable"}
    keys = used["key"].to_numpy(np.uint64)
    table = pd.DataFrame(map(json.loads, used["values"]), keys, list(dtypes)).astype(dtypes)
    table[LABEL] = (used["verdict"] == "anomaly").to_numpy(float)
    table[HELD_OUT] = held_out.reindex(keys).to_numpy()
    return table.sort_index()
