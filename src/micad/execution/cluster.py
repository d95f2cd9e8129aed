"""Doing pieces of work on Dask. They get paths, never Prefect's context or its password."""

import logging
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from micad.config import InputError
from micad.config.operations import ComputeSettings
from micad.core.parallel import cores
from micad.execution.progress import Progress
from micad.execution.retries import RETRY_SECONDS
from micad.execution.workers import BUCKET, Result, Workers, in_one_thread

# Dask's nodes always listen for HTTP. With no routes, they answer nothing.
_NO_PAGES: dict[str, Any] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.nanny.http.routes": [],
}
# Dask has glibc give back every freed array at once, which makes judging three times as slow.
KEEP_MEMORY = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}


class Cluster(Workers, ExitStack):
    """The workers of `compute.dask`. Leaving the context closes whatever was started."""

    def __init__(self, compute: ComputeSettings) -> None:
        Workers.__init__(self, compute)
        ExitStack.__init__(self)

    @cached_property
    def client(self) -> Any:
        """Dask's client, which connects, or starts a local cluster, when it is first needed."""
        try:
            import dask
            from distributed import Client, LocalCluster
        except ImportError:
            raise InputError(
                "compute.dask is set, but Dask is not installed. Install micad with its 'dask' "
                "extra."
            ) from None
        if self.compute.dask != "local":
            return self.enter_context(Client(self.compute.dask))
        self.enter_context(dask.config.set(_NO_PAGES | KEEP_MEMORY))
        cluster = LocalCluster(
            n_workers=cores(),
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,  # TLS with a key made for this run, which clients must have too
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
        )
        return self.enter_context(Client(self.enter_context(cluster)))

    def run_all(self, pieces: Sequence[Callable[[], Result]], unit: str = "parts") -> list[Result]:
        """Return each piece's result, in order. A single piece may use all its worker's cores."""
        if len(pieces) > 1:
            pieces = [partial(in_one_thread, piece) for piece in pieces]
        return list(self.stream(pieces, unit))

    def stream(self, pieces: Sequence[Callable[[], Any]], unit: str = "files") -> Iterator[Any]:
        """Yield the pieces' results in order. Each waits on its worker until it is wanted."""
        futures = [
            self.client.submit(operator.call, piece, pure=False, retries=len(RETRY_SECONDS))
            for piece in pieces
        ]
        progress = Progress(unit, len(futures))
        for future in futures:
            yield future.result()
            future.release()
            progress.advance()

    def map_buckets(
        self, function: Callable[[pd.DataFrame, int], Any], files: Sequence[Path], buckets: int
    ) -> list[Any]:
        """Return `function(rows, bucket)` for each bucket, after Dask's peer-to-peer shuffle.

        That shuffle starts again by itself when it loses a worker.
        """
        client = self.client  # first, so that a missing Dask gets its message
        import dask
        import dask.dataframe as dd

        with dask.config.set({"dataframe.convert-string": False}):
            table = dd.from_map(pd.read_parquet, files, enforce_metadata=False)
            table = table.set_index(BUCKET, divisions=list(range(buckets + 1)))
            calls = [
                dask.delayed(function)(rows, bucket)
                for bucket, rows in enumerate(table.to_delayed())
            ]
            return client.compute(calls, sync=True)
