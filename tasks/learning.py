"""The learning flow's tasks. They share their work in memory, so Prefect holds none of it."""

from collections.abc import Callable
from typing import Any

from prefect import task
from prefect.artifacts import create_markdown_artifact
from prefect.states import Completed, State

from micad.feedback.learning import Learning
from micad.feedback.lesson import TooFewVerdicts
from micad.feedback.outcome import Outcome
from micad.stages.job import log
from micad.store.layout import Workspace
from micad.tasks.progress import count_tasks, logging_to_run
from micad.tasks.stages import OPTIONS


def gather_verdicts(workspace: Workspace, config: str | None) -> Learning:
    """Raises TooFewVerdicts, but not in the task: waiting for verdicts is no failure."""
    found: list[Learning | TooFewVerdicts] = []

    def gather() -> str:
        try:
            learning = Learning(workspace, config)
        except TooFewVerdicts as error:
            found.append(error)
            return "too few to learn from"
        found.append(learning)
        return f"{len(learning.lesson.table):,} verdicts"

    run_step("gather-verdicts", gather)
    if isinstance(found[-1], TooFewVerdicts):
        raise found[-1]
    return found[-1]


def run_step(name: str, step: Callable[[], str]) -> None:
    """Do a step as a task of its name."""

    @task(name=name, task_run_name=name, **OPTIONS)
    def work() -> State[Any]:
        with logging_to_run():
            line = step()
            log.info("%s: %s", name, line)
        return Completed(message=line, data=True)

    count_tasks(1)
    work()


def publish_outcome(outcome: Outcome) -> None:
    for name, page in outcome.artifacts().items():
        create_markdown_artifact(
            page, key=f"micad-learn-{name}", description=name.replace("-", " ").capitalize()
        )
