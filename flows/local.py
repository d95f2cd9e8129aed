"""Taking a run through its stages in this process, without Prefect."""

from micad.execution.runner import NothingToDo, Runner
from micad.flows.attempt import attempt
from micad.flows.stages import PIPELINES
from micad.store.runs import Run


def run_here(run: Run) -> str:
    """Do the run's stages. Return why there was nothing to do, or an empty text if there was."""
    try:
        with attempt(run) as (settings, workers), Runner(run).in_use():
            PIPELINES[run.manifest.kind](run, settings, workers)
    except NothingToDo as end:
        return str(end)
    return ""
