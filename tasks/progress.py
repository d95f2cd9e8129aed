"""Telling Prefect how far a run has come."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.runtime import flow_run

from micad.report.escaping import markdown_text
from micad.stages.job import log

# By flow run: how many tasks the server's history should hold.
started_tasks: Counter[str] = Counter()


class Progress:
    """A run's progress bar in the UI."""

    def __init__(self, title: str) -> None:
        self._title = markdown_text(title)
        self._artifact = cast(UUID, create_progress_artifact(0.0, description=self._title))

    def show(self, share: float, stage: str) -> None:
        update_progress_artifact(
            self._artifact, 100 * share, description=f"{self._title}: {stage} done"
        )


def count_tasks(count: int) -> None:
    started_tasks[str(flow_run.id)] += count


@contextmanager
def logging_to_run() -> Iterator[None]:
    """Copy micad's log lines to the log of the task that is running."""
    target = get_run_logger()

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
