"""Doing a stage and its pieces in this process. `orchestration.py` does them as Prefect's tasks."""

import errno
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from micad.config import InputError
from micad.core.parallel import ALONE, cores, in_threads, single_threaded

log = logging.getLogger("micad")

BUCKET = "__bucket__"
RETRY_SECONDS = [1, 5]
A_LINE_EVERY = 5  # seconds
_MOST_AT_ONCE = 4  # each piece has its records in memory, and more would wait for the GIL
_LASTING = (
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EROFS,
    errno.EFBIG,
    errno.EISDIR,
    errno.ENOTDIR,
    errno.EEXIST,
)


class NothingToDo(Exception):
    """Ends a run early, and is no failure. Its class names the run's state in Prefect."""


class NoBatch(NothingToDo):
    """A query has no new rows."""


class Superseded(NothingToDo):
    """Another run has the batch."""


@dataclass(frozen=True)
class Piece:
    """A named piece of a stage's work. Records come and go as files, and results are small."""

    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def do(self) -> Any:
        return self.function(*self.arguments)

    def do_alone(self) -> Any:
        """Do it in one thread, as one of several workers."""
        token = ALONE.set(True)
        try:
            with single_threaded():
                return self.do()
        finally:
            ALONE.reset(token)


def shared_out(pieces: Sequence[Piece]) -> tuple[int, list[Callable[[], Any]]]:
    """Return a number of threads, and the work. Pieces too few to fill them start their own."""
    threads = min(cores(), _MOST_AT_ONCE)
    full = len(pieces) - len(pieces) % threads
    return threads, [each.do_alone if k < full else each.do for k, each in enumerate(pieces)]


def may_pass(error: object) -> bool:
    """An I/O error may. Bad input, a bug and a full disk do not."""
    return isinstance(error, OSError) and error.errno not in _LASTING


class Runner:
    def secret(self, name: str) -> str:
        raise InputError(f"The secret '{name}' is Prefect's, and no server is in use.")

    def do(self, name: str, work: Callable[[], str | None]) -> None:
        """Do a stage, and again after an error that may pass. It gives no line if reused."""
        for seconds in [*RETRY_SECONDS, None]:
            try:
                log.info("%s: %s", name, work() or "reused")
                return
            except OSError as error:
                if seconds is None or not may_pass(error):
                    raise
                time.sleep(seconds)

    def spread(self, pieces: Sequence[Piece]) -> list[Any]:
        """Return each piece's result."""
        threads, work = shared_out(pieces)
        told = time.monotonic()

        def do(place: int) -> Any:
            nonlocal told
            result = work[place]()
            if time.monotonic() - told > A_LINE_EVERY:
                told = time.monotonic()
                log.info("  %d of %d done", place + 1, len(pieces))
            return result

        return in_threads(do, range(len(pieces)), threads)

    def by_buckets(
        self, files: Sequence[Path], buckets: int, function: Callable[[pd.DataFrame, int], Any]
    ) -> list[Any]:
        """Return `function` of each bucket's number and rows, which BUCKET marks in `files`."""

        def rows(bucket: int) -> pd.DataFrame:
            return pd.read_parquet(files, filters=[(BUCKET, "=", bucket)]).set_index(BUCKET)

        return [function(rows(bucket), bucket) for bucket in range(buckets)]
