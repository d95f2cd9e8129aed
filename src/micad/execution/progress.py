"""Telling how far a long stage has come. Under Prefect, the lines go to the task's log."""

import logging
import time

log = logging.getLogger("micad")

_SECONDS_BETWEEN_LINES = 5


class Progress:
    """Logs `3 of 40 parts done`, at most every few seconds. Without a `total`, the count alone."""

    def __init__(self, unit: str, total: int | None = None) -> None:
        self._unit = unit
        self._total = total
        self._done = 0
        self._last_line = time.monotonic()

    def advance(self) -> None:
        """Count one more unit as done."""
        self.reach(self._done + 1)

    def reach(self, done: int) -> None:
        """Note that so many units are done in all."""
        self._done = done
        if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES and done != self._total:
            self._last_line = time.monotonic()
            count = f"{done:,}" if self._total is None else f"{done:,} of {self._total:,}"
            log.info("  %s %s done", count, self._unit)
