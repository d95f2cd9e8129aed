"""What the checks across records remember of each scored batch, as Parquet by check and month."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from micad.schemas.columns import RUN
from micad.schemas.stages import FeedHistory
from micad.store.feeds import Feed
from micad.store.files import atomic

MONTHS = 13  # that a batch looks back, so that a yearly payment is seen
MOST_RECORDS = 2_000_000  # of history, which is held in memory
_RECORDS_AT_ONCE = 100_000  # a frame for each night would cost more than reading it
_FORMAT = 2  # the release that last changed these files


def folder_of(feed: Feed) -> Path:
    """Return the folder of a feed's history. It has a file `CHECK/MONTH/RUN.parquet` a batch."""
    return feed.folder("history") / f"format-{_FORMAT}"


def files(feed: Feed) -> list[Path]:
    """Return all files of a feed's history. Each is named for its run."""
    return sorted(folder_of(feed).glob("*/*/[0-9]*.parquet"))


def remember(history: FeedHistory, check: str, table: pd.DataFrame, month: pd.Period) -> None:
    """Store what a check collected of a batch, in place of what an earlier attempt did."""
    path = history.folder / check / str(month) / f"{history.run}.parquet"
    with atomic(path) as draft:
        table.to_parquet(draft, index=False, compression="zstd")
    for other in (history.folder / check).glob(f"*/{path.name}"):
        if other != path:
            other.unlink()


def forget(feed: Feed, run: str) -> None:
    """Remove what a run's batch left."""
    for path in folder_of(feed).glob(f"*/*/{run}.parquet"):
        path.unlink(missing_ok=True)


def recall(history: FeedHistory, check: str, month: pd.Period) -> list[Path]:
    """Return, oldest first, the files of the earlier batches from the MONTHS up to `month`.

    The month after it counts too. Past MOST_RECORDS, the oldest are left out.
    """
    months = [history.folder / check / str(month - back) for back in range(-1, MONTHS + 1)]
    counting = set(history.runs)
    candidates = [file for folder in months for file in folder.glob("[0-9]*.parquet")]
    newest_first, records = [], 0
    for file in sorted(candidates, key=lambda file: file.name, reverse=True):
        if file.stem in counting and records < MOST_RECORDS:
            newest_first.append(file)
            records += pq.read_metadata(file).num_rows
    return newest_first[::-1]


def read(files: list[Path]) -> Iterator[pd.DataFrame]:
    """Yield the files' records, many nights at a time, with the name of their run under RUN."""
    by_run: dict[str, pa.Table] = {}
    for file in files:
        by_run[file.stem] = pq.ParquetFile(file).read(use_threads=False)
        sizes = [len(table) for table in by_run.values()]
        if sum(sizes) >= _RECORDS_AT_ONCE or file == files[-1]:
            whole = pa.concat_tables(by_run.values(), promote_options="permissive").combine_chunks()
            runs = pa.array(list(by_run)).take(np.arange(len(sizes)).repeat(sizes))
            yield whole.append_column(RUN, runs).to_pandas(ignore_metadata=True)
            by_run = {}
