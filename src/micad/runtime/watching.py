"""Ending a process whose run was cancelled, or whose server has gone.

It ends as a kill would end it, at once and in any stage: a run can be resumed from that.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from typing import Any, NoReturn
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.exceptions import TerminationSignal
from prefect.states import Cancelled, State

from micad.config import InputError
from micad.store.workspace import Workspace

_SILENT_SECONDS = 15  # after which the server counts as gone; a busy one answers well within it
_POLL_SECONDS = 2
_NOT_ENDED = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}, "name": None}}


@contextmanager
def every(seconds: float, step: Callable[[], Any]) -> Iterator[None]:
    """Do `step` in the background, now and again. One that fails is tried again the next time."""
    ended = Event()

    def repeat() -> None:
        while not ended.is_set():
            with suppress(Exception):
                step()
            ended.wait(seconds)

    Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


@contextmanager
def watching_server() -> Iterator[None]:
    """End this process if the server stops answering while the context lasts.

    Prefect's client would retry each call for a minute, so a second thread counts the silence.
    """
    silent_seconds = 0

    def ask() -> None:
        nonlocal silent_seconds
        error = client.api_healthcheck()
        if error is None:
            silent_seconds = 0

    def count() -> None:
        nonlocal silent_seconds
        silent_seconds += 1
        if silent_seconds > _SILENT_SECONDS:
            _exit_at_once("The Prefect server no longer answers.", "what was under way")

    with get_client(sync_client=True) as client, every(_POLL_SECONDS, ask), every(1, count):
        yield


@contextmanager
def watching_run(id: UUID) -> Iterator[None]:
    """End this process if its flow run is cancelled. Prefect does so only for its runner's."""

    def ask() -> None:
        state = client.read_flow_run(id).state
        if state and (state.is_cancelling() or state.is_cancelled()):
            end_run(client, id, Cancelled(message="Cancelled. Retry carries on from here."))
            _exit_at_once("The run was cancelled.", "it")

    with get_client(sync_client=True) as client, watching_server(), every(_POLL_SECONDS, ask):
        try:
            yield
        except TerminationSignal:  # by which a runner cancels; Prefect would call it a crash
            ask()
            raise


def end_run(client: SyncPrefectClient, id: UUID, state: State[Any]) -> None:
    """Put a run in a final state, with its tasks and subflows that had not ended."""
    below = FlowRunFilter.model_validate({**_NOT_ENDED, "parent_flow_run_id": {"any_": [id]}})
    for subflow in client.read_flow_runs(flow_run_filter=below):
        end_run(client, subflow.id, state)
    tasks = TaskRunFilter.model_validate({**_NOT_ENDED, "flow_run_id": {"any_": [id]}})
    for task in client.read_task_runs(task_run_filter=tasks):
        client.set_task_run_state(task.id, state.model_copy(deep=True), force=True)
    if state.is_cancelled():
        _note_cancelled(client.read_flow_run(id).parameters)
    client.set_flow_run_state(id, state.model_copy(deep=True), force=True)


def _note_cancelled(parameters: dict[str, Any]) -> None:
    """Tell the workspace that a flow run's run was cancelled, which would look like a crash."""
    if "run" in parameters:
        with suppress(InputError, OSError):
            Workspace(parameters["workspace"]).run(parameters["run"]).note_cancelled(True)


def _exit_at_once(cause: str, work: str) -> NoReturn:
    """Print why, and which `work` can be resumed; then end the process without any clean-up."""
    with suppress(OSError):
        print(f"micad: {cause} `micad resume` finishes {work}.", file=sys.stderr, flush=True)
    os._exit(1)
