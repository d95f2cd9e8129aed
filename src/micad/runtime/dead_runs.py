"""Runs whose process died stay Running in Prefect for ever, and cannot be retried until marked."""

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.states import Crashed

from micad.store.layout import Workspace

_OURS = FlowFilter.model_validate({"name": {"like_": "micad"}})
_GOING = FlowRunFilter.model_validate(
    {"state": {"type": {"any_": ["RUNNING", "PENDING", "CANCELLING"]}}}
)


def mark_dead_runs(
    client: SyncPrefectClient, workspace: Workspace, *, scheduled: bool = False
) -> None:
    """Mark as crashed the workspace's runs that nobody holds.

    With `scheduled`, mark the schedules' own runs too: none can be alive before serving starts.
    """
    going = client.read_flow_runs(flow_filter=_OURS, flow_run_filter=_GOING)
    ours = [run for run in going if run.parameters.get("workspace") == str(workspace.root)]
    states = {run.name: run.state for run in workspace.runs(trainings=True)} if ours else {}
    for run in ours:
        state = states.get(run.parameters.get("run", ""))
        if state == "crashed" or (scheduled and state != "running"):
            client.set_flow_run_state(run.id, Crashed(message="Its process died."), force=True)
