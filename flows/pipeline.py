"""The flow that takes one table through the stages of `stages.py`, under Prefect."""

from prefect import flow
from prefect.runtime import flow_run

from micad.flows.stages import FLOWS, stage_names
from micad.store.address import note_flow_run
from micad.store.layout import Workspace
from micad.tasks.artifacts import publish_artifacts
from micad.tasks.attempt import attempt
from micad.tasks.notices import notify_failure, notify_incidents
from micad.tasks.orchestration import PrefectRunner
from micad.tasks.progress import Progress


def _run_name() -> str:
    run = Workspace(flow_run.parameters["workspace"]).run(flow_run.parameters["run"])
    return f"{run.title} ({run.manifest.kind})"


@flow(name="micad", flow_run_name=_run_name, persist_result=False)
def pipeline(workspace: str, run: str) -> None:
    """Do the stages of a run that have not been done, or whose inputs have changed."""
    home = Workspace(workspace)
    opened = home.run(run)
    with (
        notify_failure(opened.title, opened.manifest.config),
        attempt(home, opened, runner := PrefectRunner()) as job,
    ):
        note_flow_run(opened, str(flow_run.id))
        kind = opened.manifest.kind
        runner.progress = Progress(opened.title, stage_names(kind))
        FLOWS[kind](job)
        publish_artifacts(job)
        notify_incidents(job)
