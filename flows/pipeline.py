"""The flow that takes one table through its stages."""

from prefect import flow
from prefect.runtime import flow_run

from micad.stages.attempt import attempt, stages_of
from micad.store.layout import Workspace
from micad.tasks.artifacts import publish_artifacts
from micad.tasks.notices import notify_failure, notify_incidents
from micad.tasks.progress import Progress
from micad.tasks.spread import Spreader
from micad.tasks.stages import run_stage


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
        Spreader() as spread,
        attempt(home, opened, spread) as job,
    ):
        spread.dask = job.settings.compute.dask
        stages, progress = stages_of(opened), Progress(opened.title)
        for done, stage in enumerate(stages):
            run_stage(stage, job, stages[done + 1 :])
            progress.show((done + 1) / len(stages), stage.name)
        publish_artifacts(job)
        notify_incidents(job)
