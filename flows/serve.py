"""Serving a workspace's flows on their schedules, one run at a time."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.states import Crashed
from prefect.types.entrypoint import EntrypointType

from micad.config import InputError, Settings
from micad.flows.launch import deployment_name
from micad.flows.learning import learn
from micad.flows.nightly import nightly, retrain
from micad.flows.pipeline import pipeline
from micad.workspace.layout import Workspace

_POLL_SECONDS = 3


def serve(
    workspace: Workspace, config: Path | None, settings: Settings, ready: Callable[[], None]
) -> None:
    """Serve until stopped. The inbox is looked through at once, for nights that were missed."""
    name, times = deployment_name(workspace), settings.nightly
    given = {"workspace": str(workspace.root), "config": str(config.absolute()) if config else None}
    served: list[tuple[Flow[..., Any], str | None, dict[str, Any]]] = [
        (nightly, times.cron, {**given, "base": str(Path.cwd())}),
        (retrain, times.retrain_cron, given),
        (learn, times.learn_cron, given),
        (pipeline, None, {"workspace": given["workspace"]}),
    ]
    # The limit is the runner's own, so a run that died holds no slot on the server.
    runner = Runner(
        name=name, limit=1, pause_on_shutdown=False, query_seconds=_POLL_SECONDS, prefetch_seconds=0
    )
    deployments = [
        runner.add_flow(
            flow,
            name=name,
            schedules=_schedules(cron, times.timezone),
            parameters=parameters,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for flow, cron, parameters in served
    ]
    _clear_dead_runs(workspace, name)
    if workspace.current():
        with get_client(sync_client=True) as client:
            client.create_flow_run_from_deployment(cast(UUID, deployments[0]))
    ready()
    asyncio.run(runner.start())


def _schedules(cron: str | None, timezone: str) -> list[Any]:
    try:
        return [Cron(cron, timezone=timezone)] if cron else []
    except ValueError:
        raise InputError(
            f"'{cron}' is not a cron expression. Write five fields, as in '0 2 * * *'."
        ) from None


def _clear_dead_runs(workspace: Workspace, name: str) -> None:
    """Mark runs as crashed that died with an earlier `micad serve`, so that Retry is offered."""
    alive = {run.name for run in workspace.runs(trainings=True) if run.state == "running"}
    ours = DeploymentFilter.model_validate({"name": {"any_": [name]}})
    going = FlowRunFilter.model_validate(
        {"state": {"type": {"any_": ["RUNNING", "PENDING", "CANCELLING"]}}}
    )
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(deployment_filter=ours, flow_run_filter=going):
            if run.parameters.get("run") not in alive:
                client.set_flow_run_state(run.id, Crashed(message="Its process died."), force=True)
