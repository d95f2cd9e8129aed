"""One thin task a stage. The stages keep their own results on disk, so Prefect caches nothing."""

import errno
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import TaskRun
from prefect.states import Completed, State

from micad.stages.job import Job, log
from micad.stages.stage import Stage, perform
from micad.tasks.progress import count_tasks, logging_to_run

_LASTING = (
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EROFS,
    errno.EFBIG,
    errno.EISDIR,
    errno.ENOTDIR,
    errno.EEXIST,
)


def is_transient(task: Task[..., Any], run: TaskRun, state: State[Any]) -> bool:
    """An I/O error may pass. Bad input, a bug and a full disk do not."""
    error = (
        state.data
        if isinstance(state.data, BaseException)
        else state.result(raise_on_failure=False)
    )
    return isinstance(error, OSError) and error.errno not in _LASTING


OPTIONS: dict[str, Any] = {
    "cache_policy": NO_CACHE,
    "persist_result": False,
    "retries": 2,
    "retry_delay_seconds": [1, 5],
    "retry_condition_fn": is_transient,
}


# Prefect sends a task's function and arguments along with each piece that it hands to Dask. So
# the stage's work, which holds locks and open clients, reaches the task by another way.
_WORK: ContextVar[Callable[[], str | None]] = ContextVar("work")


def run_stage(stage: Stage, job: Job, later: list[Stage]) -> None:
    """Do a stage as a task of its name, which ends as Reused where there was nothing to do."""
    _WORK.set(partial(perform, stage, job, later))
    count_tasks(1)
    task(name=stage.name, task_run_name=stage.name, **OPTIONS)(do_stage)(stage.name)


def do_stage(name: str) -> State[Any]:
    with logging_to_run():
        line = _WORK.get()()
        log.info("%s: %s", name, line or "reused")
    return Completed(name="Completed" if line else "Reused", message=line, data=True)
