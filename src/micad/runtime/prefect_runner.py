"""Doing each stage as a Prefect task under its own name.

Results are kept in the run's folder, where `micad resume` finds them with no server too. So
Prefect's own cache, which would hash a file by its name, is switched off.
"""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any

from prefect import Task, task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import TaskRun
from prefect.states import Completed, State

from micad.core.escaping import markdown_text
from micad.execution.retries import RETRY_SECONDS, is_transient
from micad.execution.runner import NothingToDo, Runner, StageOutcome
from micad.runtime.launch import count_task
from micad.runtime.run_log import logging_to_run
from micad.runtime.withholding import Withheld, revealing, withholding
from micad.store.runs import Run

log = logging.getLogger("micad")


class PrefectRunner(Runner):
    """Does stages as tasks of the flow that is running. A `run` also gets a progress bar.

    Args:
        shares_values: Whether an error's message, which may quote a record, can go to the server.
        early_ends: The exceptions that end the flow early, and are no failure of their task.
    """

    def __init__(
        self,
        run: Run | None = None,
        *,
        shares_values: bool,
        early_ends: tuple[type[Exception], ...] = (NothingToDo,),
    ) -> None:
        super().__init__(run)
        self._shares_values = shares_values
        self._early_ends = early_ends
        self._progress_bar = _ProgressBar(run) if run else None
        self._last_state: State[Any] | None = None

    def execute(
        self,
        name: str,
        work: Callable[..., StageOutcome],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        """Call `work` as the task `name`, which ends as Completed or Reused; return its result."""
        ended: list[StageOutcome | Exception] = []

        @wraps(work)
        def run_stage(*args: Any, **kwargs: Any) -> State[Any]:
            with logging_to_run(), withholding(self._shares_values):
                try:
                    outcome = work(*args, **kwargs)
                except self._early_ends as end:
                    ended.append(end)
                    return Completed(name=type(end).__name__, message=str(end), data=name)
                log.info("%s: %s", name, outcome.message)
            ended.append(outcome)
            state = "Reused" if outcome.reused else "Completed"
            return Completed(name=state, message=outcome.result.message, data=name)

        as_task: Any = task(
            name=name,
            task_run_name=name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(RETRY_SECONDS),
            retry_delay_seconds=list(map(float, RETRY_SECONDS)),
            retry_condition_fn=_should_retry,
        )
        count_task()
        # `wait_for` draws the edge from the stage before in the UI's graph.
        state = as_task(run_stage)(*args, **kwargs, wait_for=[self._last_state], return_state=True)
        with revealing():
            state.result()  # which raises the error of a task that failed
        if isinstance(ended[0], Exception):
            raise ended[0]
        self._last_state = state
        if self._progress_bar:
            self._progress_bar.advance_past(name)
        return ended[0].result


class _ProgressBar:
    """The artifact that shows in the UI how many of a run's stages are done."""

    def __init__(self, run: Run) -> None:
        self._title = markdown_text(run.title)
        self._stages = run.manifest.stage_names
        self._id: Any = create_progress_artifact(0.0, description=self._title)

    def advance_past(self, stage: str) -> None:
        percent = 100 * (self._stages.index(stage) + 1) / len(self._stages)
        update_progress_artifact(self._id, percent, description=f"{self._title}: {stage} done")


def _should_retry(task: Task[..., Any], task_run: TaskRun, state: State[Any]) -> bool:
    """Return True if the error of a task that failed is transient."""
    error = state.data
    if not isinstance(error, BaseException):
        error = state.result(raise_on_failure=False)
    return is_transient(error.error if isinstance(error, Withheld) else error)
