"""What the checks across records remember of each scored batch, as Parquet by check and month."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from micad.schemas.columns import RUN
from micad.store.files import FORMAT_VERSION, atomic
from micad.store.layout import Workspace
from micad.store.runs import Run

MONTHS = 13  # that a batch looks back, so that a yearly payment is seen
MOST_RECORDS = 2_000_000
_RECORDS_AT_ONCE = 100_000


def remember(
    workspace: Workspace, run: Run, check: str, table: pd.DataFrame, month: pd.Period
) -> None:
    """Store what a check collected of a run's batch, in place of what an earlier attempt did."""
    path = _folder(workspace) / check / str(month) / f"{run.name}.parquet"
    with atomic(path) as draft:
        table.to_parquet(draft, index=False, compression="zstd")
    for other in path.parent.parent.glob(f"*/{path.name}"):
        if other != path:
            other.unlink()


def forget(workspace: Workspace, run: str) -> None:
    for path in _folder(workspace).glob(f"*/*/{run}.parquet"):
        path.unlink(missing_ok=True)


def files(workspace: Workspace) -> list[Path]:
    """Each is named for its run."""
    return sorted(_folder(workspace).glob("*/*/[0-9]*.parquet"))


def recall(
    workspace: Workspace, run: Run, check: str, month: pd.Period, without: set[str]
) -> list[Path]:
    """Return, oldest first, the files of the other batches from the MONTHS up to `month`.

    The runs named in `without` count for nothing. Past MOST_RECORDS, the oldest are left out.
    """
    months = (_folder(workspace) / check / str(month - back) for back in range(-1, MONTHS + 1))
    files = [file for each in months for file in each.glob("[0-9]*.parquet")]
    kept, records = [], 0
    for file in sorted(files, key=lambda file: file.name, reverse=True):
        if file.stem != run.name and file.stem not in without and records < MOST_RECORDS:
            kept.append(file)
            records += pq.read_metadata(file).num_rows
    return kept[::-1]


def read(files: list[Path]) -> Iterator[pd.DataFrame]:
    """Yield the files' records with RUN, many nights at a time: a frame for each costs more."""
    tables: dict[str, pa.Table] = {}
    for file in files:
        tables[file.stem] = pq.ParquetFile(file).read(use_threads=False)
        if sum(sizes := list(map(len, tables.values()))) >= _RECORDS_AT_ONCE or file == files[-1]:
            whole = pa.concat_tables(tables.values(), promote_options="permissive").combine_chunks()
            runs = pa.array(list(tables)).take(np.arange(len(sizes)).repeat(sizes))
            yield whole.append_column(RUN, runs).to_pandas(ignore_metadata=True)
            tables = {}


def _folder(workspace: Workspace) -> Path:
    return workspace.folder("history") / f"format-{FORMAT_VERSION}"
