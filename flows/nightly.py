"""The scheduled flows: score what is new in the inbox, and retrain on recent nights."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from prefect import flow
from prefect.runtime import flow_run
from prefect.states import Completed, Failed, State

from micad.config import InputError, given_settings
from micad.flows.pipeline import pipeline
from micad.runtime.launch import launch
from micad.store.layout import Workspace
from micad.store.runs import Run
from micad.tasks.inbox import remember_scored
from micad.tasks.night import look_in_inbox, publish_night
from micad.tasks.notices import notify_failure
from micad.tasks.request import open_run


def dated(job: str) -> str:
    """Return a scheduled run's name: its date in the schedule's time zone, and its job."""
    try:
        zone = ZoneInfo(given_settings(flow_run.parameters.get("config"), {}).nightly.timezone)
    except InputError:
        zone = ZoneInfo("UTC")
    return f"{(flow_run.scheduled_start_time or datetime.now(UTC)).astimezone(zone):%Y-%m-%d} {job}"


@flow(name="micad-nightly", flow_run_name=lambda: dated("inbox"), persist_result=False)
def nightly(workspace: str, config: str | None = None, base: str = ".") -> State[Any]:
    """Score each file of the inbox whose content has not been scored, in a run of its own."""
    home = Workspace(workspace)
    with home.lock("nightly"):
        with notify_failure("the inbox", config):
            due = look_in_inbox(home, Path(config) if config else None, Path(base))
        errors = dict(due.unreadable)
        for run in due.runs:
            try:
                launch(pipeline, home, run=run.name)
            except Exception as error:
                errors[Path(run.manifest.sources[0]).name] = str(error)
        remember_scored(home)
    runs = [Run(run.folder) for run in due.runs]
    line = publish_night(due, runs, errors, config)
    if errors:
        return Failed(message=line)
    incidents = any(run.manifest.incidents for run in runs)
    return Completed(
        name="Incident" if incidents else "Completed" if runs else "NoFile", message=line
    )


@flow(name="micad-retrain", flow_run_name=lambda: dated("retraining"), persist_result=False)
def retrain(workspace: str, config: str | None = None) -> str:
    """Fit on recent sound batches, and make the model current if it predicts no worse."""
    home = Workspace(workspace)
    with notify_failure("retraining", config):
        run = open_run(home, "retrain", [], Path(config) if config else None, {})
    launch(pipeline, home, run=run.name)
    return run.name
