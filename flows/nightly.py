"""The scheduled flows: score what is new in the feed, and retrain on recent nights."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from prefect import flow
from prefect.runtime import flow_run
from prefect.states import Completed, Failed, State

from micad.config import InputError, given_settings, settings_file
from micad.flows.pipeline import name_of, pipeline
from micad.runtime.launch import launch_apart
from micad.store.layout import Workspace
from micad.store.runs import Run
from micad.tasks.morning import close_night, tidy_up
from micad.tasks.night import Night
from micad.tasks.request import open_run
from micad.tasks.supervision import mark_dead_runs, on_crashed, supervised

SCHEDULED: dict[str, Any] = {"persist_result": False, "on_crashed": [on_crashed]}


def dated(job: str) -> str:
    """Return a scheduled run's name: its date in the schedule's time zone, and its job."""
    try:
        nightly = given_settings(flow_run.parameters.get("config")).nightly
        zone, job = nightly.timezone, "database" if job == "inbox" and nightly.source else job
    except InputError:
        zone = "UTC"
    time = flow_run.scheduled_start_time or datetime.now(UTC)
    return f"{time.astimezone(ZoneInfo(zone)):%Y-%m-%d} {job}"


@flow(name="micad-nightly", flow_run_name=lambda: dated("inbox"), **SCHEDULED)
def nightly(workspace: str, config: str | None = None, base: str = ".") -> State[Any]:
    """Score each batch that waits, as a subflow in a process of its own."""
    home, settings = Workspace(workspace), settings_file(config, Path(base))
    with supervised(home, "the night", settings), home.lock("nightly"):
        night = Night(home, settings, Path(base).absolute())
        for run in night:
            _apart(home, run)
        return close_night(night, tidy_up(night))


@flow(name="micad-retrain", flow_run_name=lambda: dated("retraining"), **SCHEDULED)
def retrain(workspace: str, config: str | None = None) -> State[Any]:
    """Fit on recent sound batches, and make the model current if it predicts no worse."""
    home = Workspace(workspace)
    with supervised(home, "retraining", config):
        run = open_run(home, "retrain", [], config, {})
        state = _apart(home, run)
    return Completed(data=run.name) if state.is_completed() else Failed(message=state.message)


def _apart(workspace: Workspace, run: Run) -> State[Any]:
    state = launch_apart(pipeline, workspace, name_of(run), run.name)
    mark_dead_runs(workspace)
    return state
