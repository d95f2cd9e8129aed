"""Doing stages in this process. `runtime/prefect_runner.py` does the same as Prefect's tasks."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

from micad.execution.retries import with_retries
from micad.execution.reuse import StageCache, hash_of_call
from micad.store.runs import Run

log = logging.getLogger("micad")


class NothingToDo(Exception):
    """Ends a run early, and is no failure. Its class names the run's state in Prefect."""


class NoBatch(NothingToDo):
    """A query has no new rows."""


class Superseded(NothingToDo):
    """Another run has the batch."""


@dataclass(frozen=True)
class StageOutcome:
    """A stage's result, and whether that is the one stored by an earlier attempt."""

    result: Any
    reused: bool

    @property
    def message(self) -> str:
        """The line for the log."""
        return "reused" if self.reused else self.result.message


class Runner:
    """Does stages. With a `run` they keep their results in it, and are reused where they can be."""

    def __init__(self, run: Run | None = None) -> None:
        self._cache = StageCache(run) if run else None

    def call(self, name: str, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Return the result of the stage `name`, whose function is `fn`, for these arguments."""
        return self.execute(name, wraps(fn)(partial(self._reuse_or_do, name, fn)), args, kwargs)

    def keep(self, name: str, result: Any) -> Any:
        """Return `result`, and show the stage `name` as reused."""

        def mark_reused() -> StageOutcome:
            if self._cache:
                self._cache.mark_reused(name)
            return StageOutcome(result, reused=True)

        return self.execute(name, mark_reused, (), {})

    def execute(
        self,
        name: str,
        work: Callable[..., StageOutcome],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        """Call `work` with retries, log how the stage went, and return its result."""
        outcome = with_retries(lambda: work(*args, **kwargs))
        log.info("%s: %s", name, outcome.message)
        return outcome.result

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Have this runner do every stage that is called within the context."""
        token = _RUNNER.set(self)
        try:
            yield
        finally:
            _RUNNER.reset(token)

    def _reuse_or_do(
        self, name: str, fn: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> StageOutcome:
        """Return the stage's stored result if that still holds, or else call its function."""
        if self._cache is None:
            return StageOutcome(fn(*args, **kwargs), reused=False)
        inputs = hash_of_call(fn, args, kwargs)
        if stored := self._cache.reuse(name, fn, inputs):
            return StageOutcome(stored, reused=True)
        result = self._cache.perform(name, lambda: fn(*args, **kwargs), inputs)
        return StageOutcome(result, reused=False)


_RUNNER: ContextVar[Runner | None] = ContextVar("runner", default=None)


def current_runner() -> Runner:
    """Return the runner that is in use, or else one that keeps no results."""
    return _RUNNER.get() or Runner()
