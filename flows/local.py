"""Taking a run through its stages in this process, without Prefect."""

from micad.flows.stages import FLOWS
from micad.store.layout import Workspace
from micad.store.runs import Run
from micad.tasks.attempt import attempt
from micad.tasks.runner import Runner


def run_here(workspace: Workspace, run: Run) -> None:
    with attempt(workspace, run, Runner()) as job:
        FLOWS[run.manifest.kind](job)
