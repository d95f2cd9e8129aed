"""Serving a workspace's flows on their schedules, one run at a time."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from micad.config import InputError, Settings
from micad.flows.learning import learn
from micad.flows.nightly import nightly, retrain
from micad.flows.pipeline import pipeline
from micad.runtime.dead_runs import mark_dead_runs
from micad.runtime.launch import deployment_name
from micad.store.layout import Workspace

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
    with get_client(sync_client=True) as client:
        mark_dead_runs(client, workspace, scheduled=True)
        if workspace.current():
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
