"""Removing a feed's expired runs from Prefect's history."""

from contextlib import suppress
from datetime import datetime

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import ArtifactFilter, FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound

from micad.config import DEFAULT_FEED
from micad.store.feeds import Feed

_PAGE = 200  # the most runs that Prefect lists at once


def prune_flow_runs(feed: Feed, before: datetime) -> None:
    """Delete the feed's flow runs from before that time, and those whose runs have been deleted."""
    workspace = feed.workspace
    stored_runs = {
        folder.name
        for stored in workspace.stored_feeds()
        for folder in stored.run_folders(trainings=True)
    }

    def has_expired(flow_run: FlowRun) -> bool:
        parameters = flow_run.parameters
        if parameters.get("workspace") != str(workspace.root):
            return False
        if "run" in parameters:
            return parameters["run"] not in stored_runs
        return (parameters.get("feed") or DEFAULT_FEED) == feed.name

    ours = FlowFilter.model_validate({"name": {"like_": "micad"}})
    old = FlowRunFilter.model_validate({"start_time": {"before_": before}})
    kept = 0
    with get_client(sync_client=True) as client:
        while page := client.read_flow_runs(
            flow_filter=ours, flow_run_filter=old, limit=_PAGE, offset=kept
        ):
            for flow_run in page:
                if has_expired(flow_run):
                    _delete(client, flow_run)
                else:
                    kept += 1


def _delete(client: SyncPrefectClient, flow_run: FlowRun) -> None:
    """Delete a flow run, and first its artifacts: they hold records' values, and would stay."""
    its_own = ArtifactFilter.model_validate({"flow_run_id": {"any_": [flow_run.id]}})
    while artifacts := client.read_artifacts(artifact_filter=its_own, limit=_PAGE):
        for artifact in artifacts:
            with suppress(ObjectNotFound):
                client.delete_artifact(artifact.id)
    with suppress(ObjectNotFound):
        client.delete_flow_run(flow_run.id)
