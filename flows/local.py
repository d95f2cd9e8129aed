"""Taking a run through its stages in this process, without Prefect."""

from micad.flows.stages import FLOWS
from micad.store.layout import Workspace
from micad.store.runs import Run
from micad.tasks.attempt import attempt
from micad.tasks.runner import NothingToDo, Runner


def run_here(workspace: Workspace, run: Run) -> str:
    """Return why there was nothing to do, if that was so."""
    try:
        with attempt(workspace, run, Runner()) as job:
            FLOWS[run.manifest.kind](job)
    except NothingToDo as end:
        return str(end)
    return ""
