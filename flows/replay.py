"""Showing in Prefect the runs that were made with no server. Nothing is run again."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect import Task
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate
from prefect.states import Completed, Crashed, Failed, Running, State

from micad.config import InputError
from micad.core.escaping import markdown_text
from micad.flows.pipeline import final_state, flow_run_name, pipeline
from micad.runtime.artifacts import artifacts_of
from micad.runtime.launch import create_flow_run
from micad.runtime.notices import Notifier
from micad.runtime.withholding import WITHHELD
from micad.store.address import flow_run_id, save_flow_run_id
from micad.store.runs import Run
from micad.store.workspace import Workspace

_TASK_STATES: dict[str, Any] = {"completed": Completed, "failed": Failed, "running": Crashed}


def replay_unseen_runs(
    client: SyncPrefectClient, workspace: Workspace, config: Path | None
) -> None:
    """Copy to the server each run that has ended and that Prefect has not seen."""
    for run in workspace.runs(trainings=True):
        # Runs of format 1 were all made on a server.
        seen = flow_run_id(run) or run.manifest.format_version == 1
        if not seen and run.state not in ("pending", "running"):
            with suppress(InputError, OSError):
                _replay(client, run, Notifier(run.feed, config).shares_values)


def _replay(client: SyncPrefectClient, run: Run, shares_values: bool) -> None:
    """Make a flow run with the run's stages, artifacts and final state."""
    artifacts = artifacts_of(run, values=shares_values) if run.state == "completed" else {}
    id = create_flow_run(client, pipeline, run.feed, {"run": run.name}, flow_run_name(run)).id
    save_flow_run_id(run, str(id))
    client.set_flow_run_state(id, Running(), force=True)
    for name, stage in run.manifest.stages.items():
        placeholder = Task(lambda: None, name=name)
        task = client.create_task_run(placeholder, id, name, name=name, state=Running())
        times = f"{stage.seconds} s, from {stage.started:%Y-%m-%d %H:%M:%S} UTC"
        client.set_task_run_state(task.id, _TASK_STATES[stage.state](message=times), force=True)
    about: Any = {"type": "markdown", "description": markdown_text(run.title), "flow_run_id": id}
    for key, page in artifacts.items():
        client.create_artifact(ArtifactCreate(key=key, data=page, **about))
    client.set_flow_run_state(id, _state_of(run, shares_values), force=True)


def _state_of(run: Run, shares_values: bool) -> State[Any]:
    """Return the state in Prefect of a run that has ended in any way."""
    if why := run.superseded:
        return Completed(name="Superseded", message=why)
    if run.manifest.state == "completed":
        return final_state(run)
    if run.manifest.error:
        return Failed(message=run.manifest.error if shares_values else WITHHELD)
    return Crashed(message="Its process died.")
