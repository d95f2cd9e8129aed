"""Doing a stage's pieces as tasks: in threads here, or on Dask."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

from prefect import task
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from micad.config import InputError
from micad.core.parallel import cores
from micad.stages.job import Piece, log
from micad.tasks.progress import count_tasks
from micad.tasks.stages import OPTIONS

_A_LINE_EVERY = 5  # seconds


@task(name="piece", task_run_name="{name}", **OPTIONS)
def do_piece(name: str, function: Any, arguments: tuple[Any, ...]) -> None:
    function(*arguments)


class Spreader(ExitStack):
    """`dask` is a scheduler's address, `local` for a cluster here, or None for threads."""

    dask: str | None = None
    _cluster: TaskRunner[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __call__(self, pieces: Sequence[Piece], *, threaded: bool) -> None:
        if self.dask:
            self._cluster = self._cluster or self._connect(self.dask)
            _do(self._cluster, pieces)
        elif threaded and len(pieces) == 1:
            pieces[0].function(*pieces[0].arguments)
        else:
            with ThreadPoolTaskRunner[Any](max_workers=1 if threaded else cores()) as threads:
                _do(threads, pieces)

    def _connect(self, address: str) -> TaskRunner[Any]:
        try:
            from prefect_dask import DaskTaskRunner
        except ImportError:
            raise InputError(
                "compute.dask is set, but Dask is not installed. Install micad with its 'dask' "
                "extra."
            ) from None
        if address != "local":
            return self.enter_context(DaskTaskRunner(address=address))
        local = {
            "host": "127.0.0.1",
            "dashboard_address": None,
            "n_workers": cores(),
            "threads_per_worker": 1,
            "silence_logs": logging.ERROR,
        }
        return self.enter_context(DaskTaskRunner(cluster_kwargs=local))


def _do(runner: TaskRunner[Any], pieces: Sequence[Piece]) -> None:
    count_tasks(len(pieces))
    futures = [runner.submit(do_piece, dict(vars(piece))) for piece in pieces]
    told = time.monotonic()
    for done, future in enumerate(futures, 1):
        future.wait()
        if time.monotonic() - told > _A_LINE_EVERY and done < len(futures):
            told = time.monotonic()
            log.info("  %d of %d done", done, len(futures))
    for future in futures:
        future.result()
