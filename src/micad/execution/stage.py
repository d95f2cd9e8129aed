"""The decorator that makes a function a stage.

It stands where Prefect's `@task` would. Importing Prefect takes longer than judging a small table,
so the Prefect task is made only when a flow calls the stage: see `runtime/prefect_runner.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, ParamSpec, Protocol, TypeVar

from micad.execution.runner import current_runner


class HasMessage(Protocol):
    """A result with one line for the log."""

    @property
    def message(self) -> str: ...


Arguments = ParamSpec("Arguments")
Result = TypeVar("Result", bound=HasMessage)


@dataclass(frozen=True)
class Stage(Generic[Arguments, Result]):
    """A named step of a flow. `fn` is the plain function, as on a Prefect task."""

    name: str
    fn: Callable[Arguments, Result]

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """Return the function's result, or the stored one if the arguments are the same."""
        return current_runner().call(self.name, self.fn, *args, **kwargs)

    def keep(self, result: Result) -> Result:
        """Return `result`, and show the stage as reused. It is for one that cannot be redone."""
        return current_runner().keep(self.name, result)


def stage(name: str) -> Callable[[Callable[Arguments, Result]], Stage[Arguments, Result]]:
    """Return a decorator that makes a function the stage `name`.

    The function must take all that its result depends on as arguments. A `Path`, `Run`, `Feed` or
    `Workers` among them says where the work is done, and is left out of the hash.
    """
    return lambda fn: Stage(name, fn)
