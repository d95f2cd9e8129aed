"""Serving a workspace's flows on their schedules, one run at a time."""

import asyncio
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowFilter
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from micad.config import Settings
from micad.flows.learning import learn
from micad.flows.nightly import nightly, retrain
from micad.flows.pipeline import pipeline
from micad.flows.replay import replay
from micad.runtime.launch import deployment_name
from micad.runtime.watching import every, watching_server
from micad.store.layout import Workspace
from micad.tasks.export import exporting_verdicts
from micad.tasks.orchestration import PrefectRunner
from micad.tasks.supervision import mark_dead_runs

_POLL_SECONDS = 3
_REPLAY_SECONDS = 60


def serve(
    workspace: Workspace,
    config: Path | None,
    settings: Settings,
    ready: Callable[[], None],
    *,
    own_server: bool,
) -> None:
    """Serve until stopped. The feed is looked at straight away, for nights that were missed."""
    times = settings.nightly
    given = {"workspace": str(workspace.root), "config": str(config.absolute()) if config else None}
    served: list[tuple[Flow[..., Any], str | None, dict[str, Any]]] = [
        (nightly, times.cron, {**given, "base": str(Path.cwd())}),
        (retrain, times.retrain_cron, given),
        (learn, times.learn_cron, given),
        (pipeline, None, {"workspace": given["workspace"]}),
    ]
    # The runner would work in /tmp/runner_storage, which belongs to whoever used Prefect first.
    shared, tempfile.tempdir = tempfile.tempdir, str(workspace.folder("prefect"))
    # The limit is the runner's own, so a run that died holds no slot on the server.
    runner = Runner(
        name=deployment_name(nightly, workspace),
        limit=1,
        pause_on_shutdown=False,
        query_seconds=_POLL_SECONDS,
        prefetch_seconds=0,
    )
    tempfile.tempdir = shared
    with get_client(sync_client=True) as client, watching_server():
        deployments = [
            runner.add_flow(
                flow,
                name=deployment_name(flow, workspace),
                schedules=[Cron(cron, timezone=times.timezone)] if cron else [],
                parameters=parameters,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            for flow, cron, parameters in served
        ]
        _retire(client, workspace, deployments, own_server)
        mark_dead_runs(workspace)
        if workspace.current():
            client.create_flow_run_from_deployment(cast(UUID, deployments[0]))
        ready()
        with (
            every(_POLL_SECONDS, lambda: mark_dead_runs(workspace)),
            every(_REPLAY_SECONDS, lambda: replay(client, workspace, config)),
            every(_POLL_SECONDS, exporting_verdicts(workspace, config, PrefectRunner())),
        ):
            asyncio.run(runner.start())


def _retire(client: SyncPrefectClient, workspace: Workspace, kept: list[Any], own: bool) -> None:
    """Delete what was served under another name, or before a move: nobody serves its schedule."""
    ours = FlowFilter.model_validate({"name": {"like_": "micad"}})
    for each in client.read_deployments(flow_filter=ours):
        home = Path(each.parameters.get("workspace", "."))
        stale = home == workspace.root or (own and not home.exists())
        if stale and each.id not in kept and not each.work_pool_name:
            client.delete_deployment(each.id)
