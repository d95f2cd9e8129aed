"""The Prefect flow that takes one table through the stages of `stages.py`.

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
from micad.execution.runner import NothingToDo
from micad.flows.attempt import attempt
from micad.flows.stages import PIPELINES
from micad.runtime.artifacts import artifacts_of
from micad.runtime.launch import run_created
from micad.runtime.notices import UNSENT, Notifier, notify_of_run
from micad.runtime.prefect_runner import PrefectRunner
from micad.runtime.supervision import on_crashed, supervised
from micad.runtime.watching import watching_server
from micad.store.runs import Run
from micad.store.workspace import Workspace


def flow_run_name(run: Run) -> str:
    """Return the name of a run in Prefect's UI, as in `2026-03-02 monday.csv (score)`."""
    feed = "" if run.feed.is_default else f"{run.feed.name}, "
    return f"{run.title} ({feed}{run.manifest.kind})"


def _name_of_this_run() -> str:
    return flow_run_name(
        Workspace(flow_run.parameters["workspace"]).run(flow_run.parameters["run"])
    )


@flow(name="micad", flow_run_name=_name_of_this_run, persist_result=False, on_crashed=[on_crashed])
def pipeline(workspace: str, run: str) -> State[Any]:
    """Do the stages of a run that have not been done, or whose inputs have changed."""
    opened = Workspace(workspace).run(run)
    notifier = Notifier(opened.feed, opened.manifest.config)
    with supervised(notifier, opened.title):
        try:
            with attempt(opened, str(flow_run.id)) as (settings, workers):
                with PrefectRunner(opened, shares_values=notifier.shares_values).in_use():
                    PIPELINES[opened.manifest.kind](opened, settings, workers)
                for key, page in artifacts_of(opened, values=notifier.shares_values).items():
                    create_markdown_artifact(page, key, markdown_text(opened.title))
                notify_of_run(opened)
        except NothingToDo as end:
            return Completed(name=type(end).__name__, message=str(end), data=str(end))
    return final_state(opened)


def final_state(run: Run) -> State[Any]:
    """Return the state in Prefect of a run that has completed."""
    manifest, name, sentences = run.manifest, "Completed", []
    if "scored" in manifest.rows:
        sentences.append("{scored:,} scored, {flagged:,} flagged.".format(**manifest.rows))
    if not all(manifest.notices.values()):
        name = "NoticeFailed"
        sentences.append(UNSENT)
    if manifest.incidents:
        name = "Incident"
        sentences.insert(0, "Feed incident.")
    return Completed(name=name, message=" ".join(sentences), data="")


def _exit_with_parent() -> None:
    """End this process as soon as its input closes, which it does when its parent dies."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    Thread(target=_exit_with_parent, daemon=True).start()
    logging.getLogger("micad").addHandler(logging.StreamHandler())
    with watching_server():
        run_created(pipeline, UUID(sys.argv[1]))
