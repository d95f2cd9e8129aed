"""Doing pieces of work on Dask. They get paths, never Prefect's context or its password."""

import logging
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from micad.config import InputError
from micad.core.parallel import cores
from micad.tasks.runner import BUCKET, RETRY_SECONDS, Piece, Runner, log

_A_LINE_EVERY = 20  # pieces
# Dask's nodes always listen for HTTP. With no routes, they answer nothing.
_NO_PAGES: dict[str, Any] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.nanny.http.routes": [],
}
# Dask has glibc give back every freed array at once, which makes judging three times as slow.
KEEP_MEMORY = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}


class Cluster(Runner, ExitStack):
    """`address` is a scheduler's, or `local` for workers here. It connects when first needed."""

    def __init__(self, address: str) -> None:
        super().__init__()
        self.address = address

    @cached_property
    def client(self) -> Any:
        try:
            import dask
            from distributed import Client, LocalCluster
        except ImportError:
            raise InputError(
                "compute.dask is set, but Dask is not installed. Install micad with its 'dask' "
                "extra."
            ) from None
        if self.address != "local":
            return self.enter_context(Client(self.address))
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

    def spread(self, pieces: Sequence[Piece]) -> list[Any]:
        return list(
            self.each([piece.do_alone if len(pieces) > 1 else piece.do for piece in pieces])
        )

    def each(self, work: Sequence[Callable[[], Any]]) -> Iterator[Any]:
        """Yield the results in order. Each waits on its worker until it is wanted."""
        submit, retries = self.client.submit, len(RETRY_SECONDS)
        futures = [submit(operator.call, each, pure=False, retries=retries) for each in work]
        for done, future in enumerate(futures, 1):
            yield future.result()
            future.release()
            if done % _A_LINE_EVERY == 0:
                log.info("  %d of %d done", done, len(futures))

    def by_buckets(
        self, files: Sequence[Path], buckets: int, function: Callable[[pd.DataFrame, int], Any]
    ) -> list[Any]:
        """Dask's peer-to-peer shuffle, which starts again by itself when it loses a worker."""
        client = self.client
        import dask
        import dask.dataframe as dd

        with dask.config.set({"dataframe.convert-string": False}):
            table = dd.from_map(pd.read_parquet, files, enforce_metadata=False)
            table = table.set_index(BUCKET, divisions=list(range(buckets + 1)))
            tasks = [dask.delayed(function)(each, k) for k, each in enumerate(table.to_delayed())]
            return client.compute(tasks, sync=True)
