"""Serving every feed's flows on their schedules, one run at a time."""

import asyncio
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowFilter
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from micad.flows.learning import learn
from micad.flows.nightly import nightly, retrain
from micad.flows.pipeline import pipeline
from micad.flows.replay import replay_unseen_runs
from micad.runs.exporting import VerdictExporter
from micad.runtime.launch import deployment_name
from micad.runtime.supervision import mark_dead_runs
from micad.runtime.watching import every, watching_server
from micad.store.feed_choice import ScheduledFeed
from micad.store.workspace import Workspace

_POLL_SECONDS = 3
_REPLAY_SECONDS = 60  # each replay reads every run's manifest


def serve(
    workspace: Workspace,
    config: Path | None,
    feeds: list[ScheduledFeed],
    on_ready: Callable[[], None],
    *,
    own_server: bool,
) -> None:
    """Serve until stopped. Each feed's source is looked at straight away, for missed nights.

    Args:
        on_ready: Called once the deployments exist.
        own_server: Whether the server is this workspace's alone, and so holds nobody else's flows.
    """
    runner = _new_runner(workspace)
    with get_client(sync_client=True) as client, watching_server(), ExitStack() as background:
        deployments = [_deploy_feed(runner, scheduled, config) for scheduled in feeds]
        served = [id for by_flow in deployments for id in by_flow.values()]
        _delete_stale_deployments(client, workspace, served, own_server)
        mark_dead_runs(workspace)
        for scheduled, by_flow in zip(feeds, deployments, strict=True):
            if scheduled.has_source and scheduled.feed.current():
                client.create_flow_run_from_deployment(by_flow[nightly.name])
        on_ready()

        chores: list[tuple[float, Callable[[], None]]] = [
            (_POLL_SECONDS, lambda: mark_dead_runs(workspace)),
            (_REPLAY_SECONDS, lambda: replay_unseen_runs(client, workspace, config)),
            *((_POLL_SECONDS, VerdictExporter(scheduled.feed, config)) for scheduled in feeds),
        ]
        for seconds, chore in chores:
            background.enter_context(every(seconds, chore))
        asyncio.run(runner.start())


def _new_runner(workspace: Workspace) -> Runner:
    """Return Prefect's runner. Its limit is its own, so a dead run holds no slot on the server."""
    # The runner would work in /tmp/runner_storage, which belongs to whoever used Prefect first.
    system_folder = tempfile.tempdir
    tempfile.tempdir = str(workspace.folder("prefect"))
    try:
        return Runner(
            name=deployment_name(nightly, workspace.feed()),
            limit=1,
            pause_on_shutdown=False,
            query_seconds=_POLL_SECONDS,
            prefetch_seconds=0,
        )
    finally:
        tempfile.tempdir = system_folder


def _deploy_feed(runner: Runner, scheduled: ScheduledFeed, config: Path | None) -> dict[str, UUID]:
    """Add a feed's four deployments to the runner, and return their ids by their flows' names."""
    feed, times = scheduled.feed, scheduled.nightly
    workspace = {"workspace": str(feed.workspace.root)}
    parameters = {**workspace, "config": str(config) if config else None, "feed": feed.name}
    night_cron = times.cron if scheduled.has_source else None
    flows: list[tuple[Flow[..., Any], str | None, dict[str, Any]]] = [
        (nightly, night_cron, {**parameters, "base": str(Path.cwd())}),
        (retrain, times.retrain_cron, parameters),
        (learn, times.learn_cron, parameters),
        (pipeline, None, workspace),  # it has no schedule, and is there for the UI's Retry
    ]
    ids = {}
    for flow, cron, flow_parameters in flows:
        id = runner.add_flow(
            flow,
            name=deployment_name(flow, feed),
            schedules=[Cron(cron, timezone=times.timezone)] if cron else [],
            parameters=flow_parameters,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        ids[flow.name] = cast(UUID, id)
    return ids


def _delete_stale_deployments(
    client: SyncPrefectClient, workspace: Workspace, served: list[UUID], own_server: bool
) -> None:
    """Delete what was served under another name, or before a move: nobody serves its schedule."""
    ours = FlowFilter.model_validate({"name": {"like_": "micad"}})
    for deployment in client.read_deployments(flow_filter=ours):
        root = Path(deployment.parameters.get("workspace", "."))
        of_this_workspace = root == workspace.root or (own_server and not root.exists())
        if of_this_workspace and deployment.id not in served and not deployment.work_pool_name:
            client.delete_deployment(deployment.id)
