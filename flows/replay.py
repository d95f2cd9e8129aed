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
from micad.flows.pipeline import final_state, name_of, pipeline
from micad.runtime.launch import create_run
from micad.runtime.withholding import WITHHELD
from micad.store.address import flow_run_of, note_flow_run
from micad.store.layout import Workspace
from micad.store.runs import Run
from micad.tasks.artifacts import artifacts_of
from micad.tasks.supervision import shares_values


def replay(client: SyncPrefectClient, workspace: Workspace, config: Path | None) -> None:
    """Runs of format 1 were all made on a server."""
    for run in workspace.runs(trainings=True):
        seen = flow_run_of(run) or run.manifest.format_version == 1
        if not seen and run.state not in ("pending", "running"):
            with suppress(InputError, OSError):
                _replay(client, workspace, run, shares_values(config))


def _replay(client: SyncPrefectClient, workspace: Workspace, run: Run, values: bool) -> None:
    manifest = run.manifest
    artifacts = artifacts_of(workspace, run, values=values) if run.state == "completed" else {}
    id = create_run(client, pipeline, workspace, {"run": run.name}, name_of(run)).id
    note_flow_run(run, str(id))
    client.set_flow_run_state(id, Running(), force=True)
    for name, stage in manifest.stages.items():
        holder = Task(lambda: None, name=name)
        task = client.create_task_run(holder, id, name, name=name, state=Running())
        ended: Any = {"completed": Completed, "failed": Failed, "running": Crashed}[stage.state]
        took = f"{stage.seconds} s, from {stage.started:%Y-%m-%d %H:%M:%S} UTC"
        client.set_task_run_state(task.id, ended(message=took), force=True)
    about: Any = {"type": "markdown", "description": markdown_text(run.title), "flow_run_id": id}
    for key, page in artifacts.items():
        client.create_artifact(ArtifactCreate(key=key, data=page, **about))
    client.set_flow_run_state(id, _state(run, values), force=True)


def _state(run: Run, values: bool) -> State[Any]:
    if run.superseded:
        return Completed(name="Superseded", message=run.superseded)
    if run.manifest.state == "completed":
        return final_state(run)
    if run.manifest.error:
        return Failed(message=run.manifest.error if values else WITHHELD)
    return Crashed(message="Its process died.")
