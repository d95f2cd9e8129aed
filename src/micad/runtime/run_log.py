"""Copying micad's log to that of the Prefect task or flow that is running."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from prefect.context import FlowRunContext, TaskRunContext
from prefect.logging import get_logger, get_run_logger

log = logging.getLogger("micad")


@contextmanager
def logging_to_run() -> Iterator[None]:
    """Send the lines that micad logs within the context to Prefect too."""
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
