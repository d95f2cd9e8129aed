"""The flow that takes one table through the stages of `stages.py`, under Prefect.

`python -m micad.flows.pipeline ID` does a flow run that was made for it, while its input is open.
"""

import logging
import os
import sys
from threading import Thread
from typing import Any
from uuid import UUID

from prefect import flow
from prefect.artifacts import create_markdown_artifact
from prefect.runtime import flow_run
from prefect.states import Completed, State

from micad.core.escaping import markdown_text
from micad.flows.stages import FLOWS, stage_names
from micad.runtime.launch import run_created
from micad.runtime.watching import watching_server
from micad.store.layout import Workspace
from micad.store.runs import Run
from micad.tasks.artifacts import artifacts_of
from micad.tasks.attempt import attempt
from micad.tasks.notices import UNSENT, notify_of_run
from micad.tasks.orchestration import PrefectRunner
from micad.tasks.progress import progress_bar
from micad.tasks.runner import NothingToDo, log
from micad.tasks.supervision import on_crashed, shares_values, supervised


def name_of(run: Run) -> str:
    return f"{run.title} ({run.manifest.kind})"


def final_state(run: Run) -> State[Any]:
    """Return the state of a run that has completed."""
    manifest = run.manifest
    unsent = not all(manifest.notices.values())
    counts = "{scored:,} scored, {flagged:,} flagged." if "scored" in manifest.rows else ""
    lines = ["Feed incident." * bool(manifest.incidents), counts.format(**manifest.rows)]
    name = "Incident" if manifest.incidents else "NoticeFailed" if unsent else "Completed"
    return Completed(name=name, message=" ".join(filter(None, [*lines, UNSENT * unsent])), data="")


def _run_name() -> str:
    return name_of(Workspace(flow_run.parameters["workspace"]).run(flow_run.parameters["run"]))


@flow(name="micad", flow_run_name=_run_name, persist_result=False, on_crashed=[on_crashed])
def pipeline(workspace: str, run: str) -> State[Any]:
    """Do the stages of a run that have not been done, or whose inputs have changed."""
    home = Workspace(workspace)
    opened = home.run(run)
    runner = PrefectRunner(shares_values(opened.manifest.config))
    with supervised(home, opened.title, opened.manifest.config):
        try:
            with attempt(home, opened, runner, str(flow_run.id)) as job:
                runner.done = progress_bar(opened.title, stage_names(opened.manifest))
                FLOWS[opened.manifest.kind](job)
                for key, page in artifacts_of(home, opened, values=runner.shares_values).items():
                    create_markdown_artifact(page, key, markdown_text(opened.title))
                notify_of_run(job)
        except NothingToDo as end:
            return Completed(name=type(end).__name__, message=str(end), data=str(end))
    return final_state(opened)


def _follow_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    Thread(target=_follow_parent, daemon=True).start()
    log.addHandler(logging.StreamHandler())
    with watching_server():
        run_created(pipeline, UUID(sys.argv[1]))
