"""Doing stages as Prefect's tasks. They keep their results on disk, so Prefect caches nothing."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import TaskRun
from prefect.states import Completed, State
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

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
def do_piece(name: str, piece: Callable[[], Any]) -> Any:
    return piece()


def as_task(name: str, step: Callable[[], str]) -> None:
    """Do a step that keeps nothing on disk, as a task of its name."""

    def perform(name: str, _: None) -> str:
        log.info("%s: %s", name, line := step())
        return line

    PrefectRunner().do(name, perform, None)


class PrefectRunner(Runner):
    progress: Progress | None = None

    def do(self, name: str, perform: Callable[[str, Any], str | None], job: Any) -> None:
        count_tasks(1)
        do_stage.with_options(name=name, task_run_name=name)(name, perform, job)
        if self.progress:
            self.progress.show(name)

    def spread(self, pieces: Sequence[Piece], *, threaded: bool) -> list[Any]:
        if len(pieces) == 1:
            return [pieces[0].do()]
        with ThreadPoolTaskRunner[Any](max_workers=1 if threaded else cores()) as threads:
            return _do(threads, pieces)


def _do(runner: TaskRunner[Any], pieces: Sequence[Piece]) -> list[Any]:
    count_tasks(len(pieces))
    futures = [runner.submit(do_piece, {"name": each.name, "piece": each.do}) for each in pieces]
    told = time.monotonic()
    for done, future in enumerate(futures, 1):
        future.wait()
        if time.monotonic() - told > _A_LINE_EVERY and done < len(futures):
            told = time.monotonic()
            log.info("  %d of %d done", done, len(futures))
    return [future.result() for future in futures]
