"""Bringing a workspace of an earlier format up to date, by its data alone.

Each step is atomic and can be repeated, and the format's mark is written last. So after a kill
the next command carries on, and nothing is seen half migrated.
"""

import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.config import InputError
from micad.schemas.columns import LABEL
from micad.schemas.recipe import HELD_OUT
from micad.store.database import transaction
from micad.store.files import FORMAT_VERSION, atomic, checksum, read_json, remove
from micad.store.model_info import read_info, write_info

log = logging.getLogger("micad")

_FITTED = ("fitted.json", "arrays.npz")


def from_format_1(root: Path) -> None:
    """Runs stay as they are. Models lose their fitted state, and verdicts move to the database."""
    log.warning("Bringing the workspace %s up to format %d.", root, FORMAT_VERSION)
    verdicts = _old_verdicts(root)
    rows = [(f"{v.key:016x}", *v[2:8], v.taken.isoformat()) for v in verdicts.itertuples()]
    if rows:
        with transaction(root, write=True) as database:
            if not database.execute("select count(*) from verdicts").fetchone()[0]:
                database.executemany(
                    "insert into verdicts (key, verdict, run, row, record, written, named, source,"
                    " taken) values (?, ?, ?, ?, ?, '{}', ?, ?, ?)",
                    rows,
                )
    for folder in [*root.glob("models/v*"), *root.glob("*/[0-9]*/work/model")]:
        with suppress(InputError):  # a damaged model stays so, and is refused where it is used
            _migrate_model(folder, verdicts)


def _old_verdicts(root: Path) -> pd.DataFrame:
    names, tables = ["key", "verdict", "run", "row", "values", "named", "source", "taken"], []
    files = [file for file in root.glob("verdicts/*.parquet") if file.stem.isdecimal()]
    for file in sorted(files, key=lambda file: int(file.stem)):
        try:
            tables.append(pd.read_parquet(file, columns=names))
        except (pa.ArrowException, OSError):
            raise InputError(
                f"The verdicts in {file} are damaged. Restore that file, or move it away and take "
                "its verdicts in again."
            ) from None
    return pd.concat(tables or [pd.DataFrame(columns=names)], ignore_index=True)


def _migrate_model(folder: Path, verdicts: pd.DataFrame) -> None:
    info = read_info(folder, verify=True)
    if info.format_version == 1:
        info.format_version, info.files = 2, {"reference.parquet": info.files["reference.parquet"]}
        if learnt := read_json(folder / "fitted.json")["fields"]["learnt"]:
            learnt = learnt["fields"]
            info.leaks = learnt["leaks"]
            # Learning had written its weights over the user's, which it kept as `given`.
            given = learnt["given"]["fields"].items()
            info.settings["weights"] = {n: w for n, w in given if w != 1 and n not in info.leaks}
            for column in (column for column in info.columns if column["name"] in info.leaks):
                column.update(role="left out", note="a leak")
            with np.load(folder / "arrays.npz") as arrays:
                held_out = pd.Series(*(_array(arrays, learnt[k]) for k in ("held_out", "keys")))
            table = _learnt_from(verdicts, held_out, info.columns, info.created)
            with atomic(folder / "verdicts.parquet") as draft:
                table.to_parquet(draft)
            info.files["verdicts.parquet"] = checksum(folder / "verdicts.parquet")
        write_info(folder, info)
    for name in _FITTED:
        remove(folder / name)


def _array(arrays: Any, pointer: dict[str, Any]) -> np.ndarray:
    return arrays[pointer["array"]][pointer["start"] :][: pointer["shape"][0]]


def _learnt_from(
    verdicts: pd.DataFrame, held_out: pd.Series, columns: list[dict[str, Any]], created: Any
) -> pd.DataFrame:
    """The records that a model learnt from, with the verdicts that were then in force."""
    then = verdicts[verdicts["key"].isin(held_out.index)]
    then = then[[taken <= created for taken in then["taken"]]].drop_duplicates("key", keep="last")
    types = {"number": "float64", "date": "datetime64[us]", "category": "str"}
    kinds = {c["name"]: types[c["kind"]] for c in columns if c["role"] == "variable"}
    keys = then["key"].to_numpy(np.uint64)
    table = pd.DataFrame(map(json.loads, then["values"]), keys, list(kinds)).astype(kinds)
    labels = (then["verdict"] == "anomaly").to_numpy(float)
    return table.assign(**{LABEL: labels, HELD_OUT: held_out.reindex(keys).to_numpy()}).sort_index()
