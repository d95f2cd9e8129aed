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
from micad.store.files import digest
from micad.store.layout import Workspace

_HISTORY_SECONDS = 20

# By flow run: how many tasks the server's history should hold.
started_tasks: Counter[str] = Counter()


def count_tasks(count: int) -> None:
    started_tasks[str(flow_run.id)] += count


def deployment_name(flow: Flow[..., Any], workspace: Workspace) -> str:
    """Return the job, the project's folder and a hash: several workspaces can share a server."""
    job, root = flow.name.partition("-")[2] or "batch", workspace.root
    return re.sub(r"[^\w.-]+", "-", f"{job}-{root.parent.name}-{root.name}-{digest(str(root))[:6]}")


def launch(flow: Flow[..., Any], workspace: Workspace, **parameters: Any) -> State[Any]:
    """Run `flow` for a workspace in this process, and return its state or raise its error."""
    with get_client(sync_client=True) as client, watching_server():
        state = run_created(flow, create_run(client, flow, workspace, parameters).id)
    if isinstance(error := state.result(raise_on_failure=False), Exception):
        with revealing():
            raise error
    return state


def launch_apart(flow: Flow[..., Any], workspace: Workspace, name: str, run: str) -> State[Any]:
    """Run `flow` as a subflow in a process of its own, which cannot outlive this one."""
    # Names with two underscores tie a process to the runner that started it.
    env = {key: value for key, value in os.environ.items() if not key.startswith("PREFECT__")}
    env |= get_current_settings().to_environment_variables(exclude_unset=True)
    with get_client(sync_client=True) as client:
        holder = Task(lambda: None, name=name)
        parent = client.create_task_run(holder, UUID(str(flow_run.id)), uuid4().hex, name=name)
        id = create_run(client, flow, workspace, {"run": run}, name, parent.id).id
        command = [sys.executable, "-P", "-m", flow.fn.__module__, str(id)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=env) as process:
            try:
                status = process.wait()
            except BaseException:
                process.kill()
                end_run(client, id, Cancelled(message="The run that it belongs to was stopped."))
                raise
        state = client.read_flow_run(id).state
        if not (state and state.is_final()):
            stopped = state and state.is_cancelling()
            state = Cancelled() if stopped else Crashed(message=f"Its process ended with {status}.")
            end_run(client, id, state)
        return state


def run_created(flow: Flow[..., Any], id: UUID) -> State[Any]:
    with get_client(sync_client=True) as client, _whole_history(client, id):
        created = client.read_flow_run(id)
        state: Any = run_flow(flow, created, created.parameters, return_type="state")
        return state


def create_run(
    client: SyncPrefectClient,
    flow: Flow[..., Any],
    workspace: Workspace,
    parameters: dict[str, Any],
    name: str | None = None,
    parent: UUID | None = None,
) -> FlowRun:
    """The UI's Retry needs a deployment, so the run joins the workspace's if it was ever served."""
    given: dict[str, Any] = {"name": name, "state": Pending(), "parent_task_run_id": parent}
    given["parameters"] = {"workspace": str(workspace.root), **parameters}
    with suppress(ObjectNotFound):
        served = client.read_deployment_by_name(f"{flow.name}/{deployment_name(flow, workspace)}")
        return client.create_flow_run_from_deployment(served.id, **given)
    return client.create_flow_run(flow, **given)


@contextmanager
def _whole_history(client: SyncPrefectClient, id: UUID) -> Iterator[None]:
    """Tasks are recorded in the background, and would be lost with an embedded server."""
    try:
        yield
    finally:
        EventsWorker.drain_all(timeout=_HISTORY_SECONDS)
        APILogHandler().flush()
        ours, expected = FlowRunFilter(id=FlowRunFilterId(any_=[id])), started_tasks.pop(str(id), 0)
        offset, deadline = max(expected - 100, 0), time.monotonic() + _HISTORY_SECONDS
        while time.monotonic() < deadline:
            last = client.read_task_runs(flow_run_filter=ours, offset=offset, limit=200)
            ended = all(task.state and task.state.is_final() for task in last)
            if ended and offset + len(last) >= expected:
                break
            time.sleep(0.1)
