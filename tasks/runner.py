"""Doing a stage and its pieces in this process. `orchestration.py` does them as Prefect's tasks."""

import errno
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from micad.core.parallel import in_threads

log = logging.getLogger("micad")

RETRY_SECONDS = [1, 5]
_LASTING = (
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EROFS,
    errno.EFBIG,
    errno.EISDIR,
    errno.ENOTDIR,
    errno.EEXIST,
)


@dataclass(frozen=True)
class Piece:
    """A named piece of a stage's work. Its arguments are paths and numbers, never data."""

    name: str
    function: Callable[..., None]
    arguments: tuple[Any, ...]


def may_pass(error: object) -> bool:
    """An I/O error may. Bad input, a bug and a full disk do not."""
    return isinstance(error, OSError) and error.errno not in _LASTING


class Runner:
    def do(self, name: str, perform: Callable[[str, Any], str | None], job: Any) -> None:
        """Do a stage, and again after an error that may pass."""
        for seconds in [*RETRY_SECONDS, None]:
            try:
                perform(name, job)
                return
            except OSError as error:
                if seconds is None or not may_pass(error):
                    raise
                time.sleep(seconds)

    def spread(self, pieces: Sequence[Piece], *, threaded: bool) -> None:
        """Do pieces of work. Those that are `threaded` use every core themselves."""
        if not threaded:
            in_threads(lambda piece: piece.function(*piece.arguments), pieces)
            return
        for done, piece in enumerate(pieces, 1):
            piece.function(*piece.arguments)
            if done % 10 == 0:
                log.info("  %d of %d done", done, len(pieces))
