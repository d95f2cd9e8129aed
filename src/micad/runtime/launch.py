"""Running a flow, here or in a process of its own, as a run that the UI can retry."""

import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID, uuid4

from prefect import Flow, Task
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.client.schemas.objects import FlowRun
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectNotFound
from prefect.flow_engine import run_flow
from prefect.logging.handlers import APILogHandler
from prefect.runtime import flow_run
from prefect.settings import get_current_settings
from prefect.states import Cancelled, Crashed, Pending, State

from micad.runtime.watching import end_run, watching_server
from micad.runtime.withholding import revealing
from micad.store.feeds import Feed
from micad.store.files import digest
from micad.store.runs import Run

_HISTORY_SECONDS = 20  # the longest wait for the server to record a flow run's tasks

# By flow run: how many tasks the server's history should hold.
_started_tasks: Counter[str] = Counter()


def count_task() -> None:
    """Note that the current flow run starts a task, which the server has yet to record."""
    _started_tasks[str(flow_run.id)] += 1


def deployment_name(flow: Flow[..., Any], feed: Feed) -> str:
    """Return a name such as `nightly-cards-books-micad-output-3fa2c1`.

    It has the job, the feed unless that is the default one, the workspace's last two folders, and a
    hash of its path: several workspaces can share a server.
    """
    job, root = flow.name.partition("-")[2] or "batch", feed.workspace.root
    if not feed.is_default:
        job = f"{job}-{feed.name}"
    return re.sub(r"[^\w.-]+", "-", f"{job}-{root.parent.name}-{root.name}-{digest(str(root))[:6]}")


def run_in_this_process(flow: Flow[..., Any], feed: Feed, parameters: dict[str, Any]) -> State[Any]:
    """Run `flow` for a feed, and return its state or raise its error."""
    with get_client(sync_client=True) as client, watching_server():
        state = run_created(flow, create_flow_run(client, flow, feed, parameters).id)
    error = state.result(raise_on_failure=False)
    if isinstance(error, Exception):
        with revealing():
            raise error
    return state


def run_in_subprocess(flow: Flow[..., Any], run: Run, name: str) -> State[Any]:
    """Run `flow` on a run, as a subflow whose process cannot outlive this one; return its state."""
    # Names with two underscores tie a process to the runner that started it.
    env = {key: value for key, value in os.environ.items() if not key.startswith("PREFECT__")}
    env |= get_current_settings().to_environment_variables(exclude_unset=True)
    with get_client(sync_client=True) as client:
        placeholder = Task(lambda: None, name=name)  # Prefect hangs a subflow on a task
        parent = client.create_task_run(placeholder, UUID(str(flow_run.id)), uuid4().hex, name=name)
        id = create_flow_run(client, flow, run.feed, {"run": run.name}, name, parent.id).id
        command = [sys.executable, "-P", "-m", flow.fn.__module__, str(id)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=env) as process:
            try:
                status = process.wait()
            except BaseException:
                process.kill()
                end_run(client, id, Cancelled(message="The run that it belongs to was stopped."))
                raise
        state = client.read_flow_run(id).state
        if state and state.is_final():
            return state
        if state and state.is_cancelling():
            state = Cancelled()
        else:
            state = Crashed(message=f"Its process ended with {status}.")
        end_run(client, id, state)
        return state


def run_created(flow: Flow[..., Any], id: UUID) -> State[Any]:
    """Do a flow run that exists on the server already, and return its state."""
    with get_client(sync_client=True) as client, _awaiting_task_history(client, id):
        created = client.read_flow_run(id)
        state: Any = run_flow(flow, created, created.parameters, return_type="state")
        return state


def create_flow_run(
    client: SyncPrefectClient,
    flow: Flow[..., Any],
    feed: Feed,
    parameters: dict[str, Any],
    name: str | None = None,
    parent: UUID | None = None,
) -> FlowRun:
    """Return a new pending flow run, with the feed's workspace among its parameters.

    It joins the feed's deployment if that was ever served, since the UI's Retry needs one.
    """
    fields: dict[str, Any] = {
        "name": name,
        "state": Pending(),
        "parent_task_run_id": parent,
        "parameters": {"workspace": str(feed.workspace.root), **parameters},
    }
    with suppress(ObjectNotFound):
        served = client.read_deployment_by_name(f"{flow.name}/{deployment_name(flow, feed)}")
        return client.create_flow_run_from_deployment(served.id, **fields)
    return client.create_flow_run(flow, **fields)


@contextmanager
def _awaiting_task_history(client: SyncPrefectClient, id: UUID) -> Iterator[None]:
    """On leaving, wait until the server has recorded the flow run's tasks.

    They are sent in the background, and would be lost when an embedded server ends.
    """
    try:
        yield
    finally:
        EventsWorker.drain_all(timeout=_HISTORY_SECONDS)
        APILogHandler().flush()
        this_run = FlowRunFilter(id=FlowRunFilterId(any_=[id]))
        expected = _started_tasks.pop(str(id), 0)
        deadline = time.monotonic() + _HISTORY_SECONDS
        while time.monotonic() < deadline:
            tasks = client.read_task_runs(flow_run_filter=this_run)
            if len(tasks) >= expected and all(t.state and t.state.is_final() for t in tasks):
                break
            time.sleep(0.1)
