"""Writing one piece in a second thread while the next is prepared."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self


class BackgroundThread:
    """A context that runs calls in a second thread, one at a time and in order.

    A call's error is raised by the next `submit`, or on leaving the context.
    """

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(max_workers=1)
        self._last_call: Future[None] | None = None

    def submit(self, function: Callable[..., None], *arguments: Any) -> None:
        """Wait for the previous call to end, and then start this one."""
        if self._last_call:
            self._last_call.result()
        self._last_call = self._executor.submit(function, *arguments)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        """Wait for the last call, and raise its error unless another is under way."""
        self._executor.shutdown()
        if self._last_call and error_type is None:
            self._last_call.result()
