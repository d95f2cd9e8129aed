"""Stored verdicts. A verdict belongs to a record's key: a hash of its id and its values.

Each intake adds one numbered Parquet file, and none is ever changed. A verdict carries its
record's values as JSON, since the runs of one intake need not have the same columns.
"""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from micad.checks.across.repeats import record_hashes
from micad.config import InputError
from micad.schemas.columns import Column
from micad.store.files import atomic
from micad.store.layout import Workspace

FORMAT_VERSION = 1
_SCHEMA = pa.schema(
    {
        "key": pa.uint64(),
        "verdict": pa.string(),
        "run": pa.string(),
        "row": pa.int64(),
        "named": pa.string(),  # how the file named the record
        "source": pa.string(),  # a hash of all that the file said
        "values": pa.large_string(),
        "taken": pa.timestamp("us", "UTC"),
        "format_version": pa.int32(),
    }
)


def record_keys(records: pd.DataFrame, columns: Sequence[Column]) -> np.ndarray:
    """Return each record's key, as a uint64."""
    names = [c.name for c in columns if c.role in ("id", "variable") and c.name in records]
    return record_hashes(records[names])


def latest_verdicts(workspace: Workspace) -> pd.Series:
    """Return the verdict in force for each key: 1.0 for an anomaly, 0.0 for a normal record."""
    given = history(workspace, ["key", "verdict"]).drop_duplicates("key", keep="last")
    return (given.set_index("key")["verdict"] == "anomaly").astype(float)


def history(workspace: Workspace, columns: list[str]) -> pd.DataFrame:
    """Return these columns of every verdict ever taken in, oldest first."""
    found = [_read(file, columns) for file in _files(workspace)]
    return pd.concat(found or [_SCHEMA.empty_table().to_pandas()[columns]], ignore_index=True)


def append(workspace: Workspace, verdicts: pd.DataFrame) -> None:
    """Store verdicts as the next file. The caller holds the workspace's lock `verdicts`."""
    files = _files(workspace)
    number = int(files[-1].stem) + 1 if files else 1
    stamped = verdicts.assign(taken=datetime.now(UTC), format_version=FORMAT_VERSION)
    with atomic(workspace.folder("verdicts") / f"{number:08}.parquet") as draft:
        pq.write_table(pa.Table.from_pandas(stamped, _SCHEMA, preserve_index=False), draft)


def pack(records: pd.DataFrame, columns: Sequence[Column]) -> list[str]:
    """Return each record's values as JSON, without free text and the label."""
    names = [
        c.name for c in columns if c.kind != "text" and c.role != "label" and c.name in records
    ]
    cells = records[names].astype(object).where(records[names].notna(), None)
    return [json.dumps(record, default=str) for record in cells.to_dict("records")]


def reviewed_records(
    workspace: Workspace, columns: Sequence[Column]
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the records that have all the variables of `columns`, and which are anomalies.

    They come by key, oldest verdict first.
    """
    kinds = {column.name: column.kind for column in columns if column.role == "variable"}
    given = history(workspace, ["key", "verdict", "values"]).drop_duplicates("key", keep="last")
    values = [json.loads(text) for text in given["values"]]
    whole = np.array([kinds.keys() <= record.keys() for record in values], dtype=bool)
    table = pd.DataFrame(values, given["key"].to_numpy(), list(kinds), dtype=object)
    for name, kind in kinds.items():
        typed = _typed(table[name], kind)
        whole &= (typed.notna() == table[name].notna()).to_numpy()
        table[name] = typed
    return table[whole], (given["verdict"] == "anomaly").to_numpy()[whole]


def _typed(values: pd.Series, kind: str) -> pd.Series:
    if kind == "number":
        return pd.to_numeric(values, errors="coerce").astype(float)
    texts = values.map(lambda v: f"{v:.15g}" if isinstance(v, float) else v, "ignore").astype("str")
    if kind == "date":
        return pd.to_datetime(texts, format="ISO8601", errors="coerce").astype("datetime64[us]")
    return texts


def _files(workspace: Workspace) -> list[Path]:
    found = (workspace.root / "verdicts").glob("*.parquet")
    return sorted((file for file in found if file.stem.isdecimal()), key=lambda f: int(f.stem))


def _read(file: Path, columns: list[str]) -> pd.DataFrame:
    try:
        with pq.ParquetFile(file) as stored:
            table = stored.read(["format_version", *columns]).to_pandas()
    except pa.ArrowException:
        raise InputError(
            f"The verdicts in {file} are damaged. Restore that file, or move it away and take "
            "its verdicts in again."
        ) from None
    if "format_version" in table and (table["format_version"] > FORMAT_VERSION).any():
        raise InputError(f"The verdicts in {file} were stored by a newer micad. Upgrade micad.")
    return table[columns]
