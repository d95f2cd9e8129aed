"""Stored verdicts. A verdict belongs to a record's key: a hash of its id and its values."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from micad.evaluation.repeats import record_hashes
from micad.schemas.columns import Column
from micad.workspace.layout import Workspace


def record_keys(records: pd.DataFrame, columns: Sequence[Column]) -> np.ndarray:
    """Return each record's key, as a uint64."""
    names = [c.name for c in columns if c.role in ("id", "variable") and c.name in records]
    return record_hashes(records[names])


def latest_verdicts(workspace: Workspace) -> pd.Series:
    """Return the verdict in force for each key: 1.0 for an anomaly, 0.0 for a normal record."""
    files = sorted((workspace.root / "verdicts").glob("[0-9]*.parquet"))
    if not files:
        return pd.Series(index=pd.Index([], dtype="uint64"), dtype=float)
    given = pd.concat([pd.read_parquet(file, columns=["key", "verdict"]) for file in files])
    return (
        given.drop_duplicates("key", keep="last").set_index("key")["verdict"] == "anomaly"
    ).astype(float)
