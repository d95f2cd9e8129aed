"""Telling Prefect how far a run has come."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast
from uuid import UUID

from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.context import FlowRunContext, TaskRunContext
from prefect.logging import get_logger, get_run_logger

from micad.core.escaping import markdown_text
from micad.tasks.runner import log


class Progress:
    """A run's progress bar in the UI."""

    def __init__(self, title: str, stages: list[str]) -> None:
        self._title, self._stages = markdown_text(title), stages
        self._artifact = cast(UUID, create_progress_artifact(0.0, description=self._title))

    def show(self, done: str) -> None:
        percent = 100 * (self._stages.index(done) + 1) / len(self._stages)
        update_progress_artifact(self._artifact, percent, description=f"{self._title}: {done} done")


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
