"""A feed's scheduled flows: score what is new, and retrain on recent nights."""

from pathlib import Path
from typing import Any

from prefect import flow
from prefect.states import Completed, Failed, State

from micad.config import InputError, settings_file
from micad.flows.pipeline import flow_run_name, pipeline
from micad.nights.night import Night
from micad.nights.outcomes import BatchOutcome
from micad.runs.opening import open_run
from micad.runtime.launch import run_in_subprocess
from micad.runtime.night_summary import close_night
from micad.runtime.notices import Notifier
from micad.runtime.prefect_runner import PrefectRunner
from micad.runtime.pruning import prune_flow_runs
from micad.runtime.scheduling import SCHEDULED_FLOW, dated_name
from micad.runtime.supervision import mark_dead_runs, supervised
from micad.store.feed_choice import choose_feed
from micad.store.runs import Run
from micad.store.workspace import Workspace
from micad.tasks.tidying import prune, update_exported_verdicts


@flow(name="micad-nightly", flow_run_name=lambda: dated_name("inbox"), **SCHEDULED_FLOW)
def nightly(
    workspace: str, config: str | None = None, base: str = ".", feed: str | None = None
) -> State[Any]:
    """Score each batch of a feed that waits, as a subflow in a process of its own.

    Args:
        workspace: The workspace's folder.
        config: The settings file. Without it, the micad.toml in `base` is read if there is one.
        base: The project's folder.
        feed: The feed's name. Without it: the only one, or `default`.
    """
    file = settings_file(config, Path(base))
    chosen = choose_feed(Workspace(workspace), file, feed)
    notifier = Notifier(chosen, file)
    with supervised(notifier, "the night"), chosen.lock("nightly"):
        night = Night(chosen, file, Path(base).absolute())
        for run in night.due_runs():
            _run_as_subflow(run)
        with PrefectRunner(shares_values=notifier.shares_values).in_use():
            failed_tasks = _tidy_up(night)
        return close_night(night, notifier, failed_tasks)


@flow(name="micad-retrain", flow_run_name=lambda: dated_name("retraining"), **SCHEDULED_FLOW)
def retrain(workspace: str, config: str | None = None, feed: str | None = None) -> State[Any]:
    """Fit on a feed's recent sound batches, and make the model current if it predicts no worse."""
    chosen = choose_feed(Workspace(workspace), config, feed)
    with supervised(Notifier(chosen, config), "retraining"):
        run = open_run(chosen, "retrain", [], config, {})
        state = _run_as_subflow(run)
    return Completed(data=run.name) if state.is_completed() else Failed(message=state.message)


def _tidy_up(night: Night) -> list[BatchOutcome]:
    """Export new verdicts, and remove what has expired. Return a row for each task that failed."""
    feed, settings, errors = night.feed, night.settings, {}
    if settings.publish.url:
        try:
            update_exported_verdicts(feed, settings.publish, night.config)
        except (InputError, OSError) as error:
            errors[update_exported_verdicts.name] = str(error)
    if settings.keep.days:
        try:
            prune_flow_runs(feed, prune(feed, settings.keep.days).before)
        except (InputError, OSError) as error:
            errors[prune.name] = str(error)
    return [BatchOutcome(f"The task '{name}'", "failed", "", why) for name, why in errors.items()]


def _run_as_subflow(run: Run) -> State[Any]:
    """Do a run in a process of its own, so that its death ends no other, and return its state."""
    state = run_in_subprocess(pipeline, run, flow_run_name(run))
    mark_dead_runs(run.feed.workspace)
    return state
