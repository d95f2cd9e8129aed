"""Doing stages as Prefect's tasks. They keep their results on disk, so Prefect caches nothing."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Self

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import TaskRun
from prefect.states import Completed, State
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from micad.config import InputError
from micad.core.parallel import cores
from micad.runtime.launch import count_tasks
from micad.tasks.progress import Progress, logging_to_run
from micad.tasks.runner import RETRY_SECONDS, Piece, Runner, log, may_pass

_A_LINE_EVERY = 5  # seconds


def _is_transient(task: Task[..., Any], run: TaskRun, state: State[Any]) -> bool:
    failed = isinstance(state.data, BaseException)
    return may_pass(state.data if failed else state.result(raise_on_failure=False))


OPTIONS: dict[str, Any] = {
    "cache_policy": NO_CACHE,
    "persist_result": False,
    "retries": len(RETRY_SECONDS),
    "retry_delay_seconds": RETRY_SECONDS,
    "retry_condition_fn": _is_transient,
}


@task(**OPTIONS)
def do_stage(name: str, perform: Callable[[str, Any], str | None], job: Any) -> State[Any]:
    """Ends as Reused where there was nothing to do."""
    with logging_to_run():
        line = perform(name, job)
    return Completed(name="Completed" if line else "Reused", message=line, data=True)


@task(name="piece", task_run_name="{name}", **OPTIONS)
def do_piece(name: str, function: Any, arguments: tuple[Any, ...]) -> None:
    function(*arguments)


def as_task(name: str, step: Callable[[], str]) -> None:
    """Do a step that keeps nothing on disk, as a task of its name."""

    def perform(name: str, _: None) -> str:
        log.info("%s: %s", name, line := step())
        return line

    PrefectRunner().do(name, perform, None)


class PrefectRunner(Runner, ExitStack):
    """`dask` is a scheduler's address, `local` for a cluster here, or None for threads."""

    dask: str | None = None
    progress: Progress | None = None
    _cluster: TaskRunner[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Prefect sends a stage's arguments along with each piece for Dask. Its clients stay."""
        return Runner, ()

    def do(self, name: str, perform: Callable[[str, Any], str | None], job: Any) -> None:
        count_tasks(1)
        do_stage.with_options(name=name, task_run_name=name)(name, perform, job)
        if self.progress:
            self.progress.show(name)

    def spread(self, pieces: Sequence[Piece], *, threaded: bool) -> None:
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
