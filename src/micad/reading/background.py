"""Writing one piece in a second thread while the next is prepared."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self


class Background:
    """Runs one call at a time, in order. A call's error is raised by the next, or on leaving."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._last: Future[None] | None = None

    def run(self, function: Callable[..., None], *arguments: Any) -> None:
        if self._last:
            self._last.result()
        self._last = self._thread.submit(function, *arguments)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failed: object, *_: object) -> None:
        self._thread.shutdown()
        if self._last and not failed:
            self._last.result()
