"""Running a flow in this process, as a run that the UI can retry and that keeps its history."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from typing import Any

from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.client.schemas.objects import FlowRun
from prefect.context import get_settings_context
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectNotFound
from prefect.flow_engine import run_flow
from prefect.logging.handlers import APILogHandler
from prefect.runtime import flow_run
from prefect.states import Pending

from micad.runtime.dead_runs import mark_dead_runs
from micad.store.files import digest
from micad.store.layout import Workspace

_HISTORY_SECONDS = 20


# By flow run: how many tasks the server's history should hold.
started_tasks: Counter[str] = Counter()


def count_tasks(count: int) -> None:
    started_tasks[str(flow_run.id)] += count


def deployment_name(workspace: Workspace) -> str:
    """Return the name under which a workspace's flows are served; several can share a server."""
    return f"{workspace.root.name.replace('%', '-')}-{digest(str(workspace.root))[:6]}"


def launch(flow: Flow[..., Any], workspace: Workspace, **parameters: Any) -> Any:
    """Run `flow` for a workspace, and return its result or raise its error."""
    parameters = {"workspace": str(workspace.root), **parameters}
    settings = get_settings_context()

    def run() -> Any:
        with settings.model_copy(), get_client(sync_client=True) as client:
            mark_dead_runs(client, workspace)
            created = _create(client, flow, workspace, parameters)
            with _whole_history(client, created):
                return run_flow(flow, flow_run=created, parameters=parameters)

    # A context of its own makes it a run of its own, also when another flow launches it.
    return Context().run(run)


def _create(
    client: SyncPrefectClient,
    flow: Flow[..., Any],
    workspace: Workspace,
    parameters: dict[str, Any],
) -> FlowRun:
    """The UI's Retry needs a deployment, so the run joins the workspace's if it was ever served."""
    with suppress(ObjectNotFound):
        served = client.read_deployment_by_name(f"{flow.name}/{deployment_name(workspace)}")
        return client.create_flow_run_from_deployment(
            served.id, parameters=parameters, state=Pending()
        )
    return client.create_flow_run(flow, parameters=parameters, state=Pending())


@contextmanager
def _whole_history(client: SyncPrefectClient, run: FlowRun) -> Iterator[None]:
    """Tasks are recorded in the background, and would be lost with an embedded server."""
    try:
        yield
    finally:
        EventsWorker.drain_all(timeout=_HISTORY_SECONDS)
        APILogHandler().flush()
        ours, deadline = (
            FlowRunFilter(id=FlowRunFilterId(any_=[run.id])),
            time.monotonic() + _HISTORY_SECONDS,
        )
        expected = started_tasks.pop(str(run.id), 0)
        while time.monotonic() < deadline:
            last = client.read_task_runs(
                flow_run_filter=ours, offset=max(expected - 100, 0), limit=200
            )
            if len(last) >= min(expected, 100) and all(
                task.state and task.state.is_final() for task in last
            ):
                break
            time.sleep(0.1)
