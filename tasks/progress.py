"""Telling Prefect how far a run has come."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.context import FlowRunContext, TaskRunContext
from prefect.logging import get_logger, get_run_logger

from micad.core.escaping import markdown_text
from micad.tasks.runner import log


def progress_bar(title: str, stages: list[str]) -> Callable[[str], None]:
    """Put a run's progress bar in the UI, and return what moves it past a stage."""
    bar: Any = create_progress_artifact(0.0, description=(title := markdown_text(title)))

    def show(done: str) -> None:
        percent = 100 * (stages.index(done) + 1) / len(stages)
        update_progress_artifact(bar, percent, description=f"{title}: {done} done")

    return show


@contextmanager
def logging_to_run() -> Iterator[None]:
    """Copy micad's log lines to the log of the task or flow that is running, if one is."""
    target = get_run_logger() if TaskRunContext.get() or FlowRunContext.get() else get_logger()

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            target.log(record.levelno, "%s", record.getMessage())

    handler = Forward()
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
