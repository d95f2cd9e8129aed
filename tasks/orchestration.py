"""Doing stages as Prefect's tasks. They keep their results on disk, so Prefect caches nothing."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from prefect import Task, task
from prefect.blocks.system import Secret
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import TaskRun
from prefect.states import Completed, State
from prefect.task_runners import ThreadPoolTaskRunner

from micad.config import InputError
from micad.runtime.launch import count_tasks
from micad.runtime.withholding import Withheld, revealing, withholding
from micad.tasks.progress import logging_to_run
from micad.tasks.runner import (
    A_LINE_EVERY,
    RETRY_SECONDS,
    NothingToDo,
    Piece,
    Runner,
    log,
    may_pass,
    shared_out,
)


def _is_transient(task: Task[..., Any], run: TaskRun, state: State[Any]) -> bool:
    failed = isinstance(state.data, BaseException)
    error = state.data if failed else state.result(raise_on_failure=False)
    return may_pass(error.error if isinstance(error, Withheld) else error)


OPTIONS: dict[str, Any] = {
    "cache_policy": NO_CACHE,
    "persist_result": False,
    "retries": len(RETRY_SECONDS),
    "retry_delay_seconds": RETRY_SECONDS,
    "retry_condition_fn": _is_transient,
}


@task(**OPTIONS)
def do_stage(name: str, work: Callable[[], str | None], shares_values: bool) -> State[Any]:
    """Ends as Reused where there was nothing to do. Its data lists what ends the run early."""
    with logging_to_run(), withholding(shares_values):
        try:
            log.info("%s: %s", name, (line := work()) or "reused")
        except NothingToDo as end:
            return Completed(name=type(end).__name__, message=str(end), data={"ends": [end]})
    return Completed(name="Completed" if line else "Reused", message=line, data={"ends": []})


@task(name="piece", task_run_name="{name}", **OPTIONS)
def do_piece(name: str, piece: Callable[[], Any], shares_values: bool) -> Any:
    with withholding(shares_values):
        return piece()


@dataclass
class PrefectRunner(Runner):
    shares_values: bool = False
    done: Callable[[str], None] = lambda stage: None

    def secret(self, name: str) -> str:
        try:
            block: Any = Secret.load(name)
        except ValueError:
            raise InputError(f"Prefect has no secret '{name}'. Add it under Blocks.") from None
        return str(block.get())

    def do(self, name: str, work: Callable[[], str | None]) -> None:
        count_tasks(1)
        named: Any = do_stage.with_options(name=name, task_run_name=name)
        with revealing():
            done = named(name, work, self.shares_values)
        for end in (done.result() if isinstance(done, State) else done)["ends"]:
            raise end
        self.done(name)

    def spread(self, pieces: Sequence[Piece]) -> list[Any]:
        if len(pieces) == 1:
            return [pieces[0].do()]
        count_tasks(len(pieces))
        most, work = shared_out(pieces)
        with ThreadPoolTaskRunner[Any](max_workers=most) as threads:
            given = {"shares_values": self.shares_values}
            asked = (
                {"name": each.name, "piece": do, **given}
                for each, do in zip(pieces, work, strict=True)
            )
            futures = [threads.submit(do_piece, each) for each in asked]
            told = time.monotonic()
            for done, future in enumerate(futures, 1):
                future.wait()
                if time.monotonic() - told > A_LINE_EVERY and done < len(futures):
                    told = time.monotonic()
                    log.info("  %d of %d done", done, len(futures))
            with revealing():
                return [future.result() for future in futures]
