"""The end of a night: tidying up, and saying in Prefect what became of each batch."""

from contextlib import suppress
from typing import Any

from prefect.artifacts import create_markdown_artifact
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.exceptions import ObjectNotFound
from prefect.states import Completed, Failed, State

from micad.config import InputError
from micad.core.escaping import markdown_text, terminal_text
from micad.runtime.withholding import WITHHELD
from micad.store.address import app_url
from micad.store.ledger import ledger
from micad.tasks.export import export_verdicts
from micad.tasks.night import Night, Outcome, night_state
from micad.tasks.notices import UNSENT, notify
from micad.tasks.orchestration import PrefectRunner
from micad.tasks.progress import logging_to_run
from micad.tasks.retention import Expired
from micad.tasks.runner import log
from micad.tasks.supervision import shares_values

_PAGE = 200  # the most runs that Prefect lists at once


def tidy_up(night: Night) -> list[Outcome]:
    """Export new verdicts, and remove what has expired. Return what failed."""
    workspace, settings, failed = night.workspace, night.settings, []
    runner = PrefectRunner(shares_values(night.config))

    def verdicts() -> str:
        export_verdicts(workspace, settings, night.config, runner)
        return f"{settings.publish.table} is up to date"

    def prune() -> str:
        expired = Expired(workspace, settings.keep.days or 0)
        expired.remove()
        _prune_prefect(expired)
        return expired.line()

    for step, wanted in ((verdicts, settings.publish.url), (prune, settings.keep.days)):
        try:
            if wanted:
                runner.do(step.__name__, step)
        except (InputError, OSError) as error:
            failed.append(Outcome(f"The task '{step.__name__}'", "failed", "", str(error)))
    return failed


def close_night(night: Night, failed: list[Outcome]) -> State[Any]:
    """Log and publish a row a batch, send the night's notices, and return its state."""
    outcomes, shares = [*night.outcomes(), *failed], shares_values(night.config)
    green, name, line = night_state(outcomes)
    sent = [all(each.run.manifest.notices.values()) for each in outcomes if each.run]
    if stuck := [each.name for each in outcomes if each.state == "unreadable" or each in failed]:
        sent.append(notify(night.config, "micad could not finish the night", ", ".join(stuck)))
    if last := night.overdue():
        late = f"A batch is overdue: the last came on {last:%Y-%m-%d at %H:%M %Z}."
        name, line = "Overdue" if green else name, f"{late} {line}"
        with ledger(night.workspace) as book:
            if book.told_overdue != last:
                sent.append(notify(night.config, "micad: a batch is overdue", late))
                book.told_overdue = last if sent[-1] else None
    if not all(sent):
        name, line = "NoticeFailed" if name in ("Completed", "NoFile") else name, f"{line} {UNSENT}"

    rows = ["| Batch | State | |", "|---|---|---|"] if outcomes else []
    with logging_to_run():
        for each in outcomes:
            text = f"{each.cause if shares or not each.cause else WITHHELD} {each.text}".strip()
            say = log.error if each.cause else log.warning if each.state == "waiting" else log.info
            say("%s: %s. %s", terminal_text(each.name), each.state, terminal_text(text))
            url = app_url(night.workspace, each.run)
            link = f" [Its cases]({url})" if each.state == "scored" else ""
            cells = markdown_text(each.name), each.state, markdown_text(text) + link
            rows.append(f"| {' | '.join(cells)} |")
        log.info("%s", terminal_text(line))
    page = "\n".join([f"**{markdown_text(line)}**", "", *rows])
    create_markdown_artifact(page, key="micad-night", description="The night's batches")
    return Completed(name=name, message=line) if green else Failed(name=name, message=line)


def _prune_prefect(expired: Expired) -> None:
    """Its artifacts quote records too."""
    workspace, offset = expired.workspace, 0
    ours = FlowFilter.model_validate({"name": {"like_": "micad"}})
    old = FlowRunFilter.model_validate({"start_time": {"before_": expired.before}})
    kept = {folder.name for folder in workspace.run_folders(trainings=True)}
    with get_client(sync_client=True) as client:
        while runs := client.read_flow_runs(
            flow_filter=ours, flow_run_filter=old, limit=_PAGE, offset=offset
        ):
            for run in runs:
                given = run.parameters
                if given.get("workspace") != str(workspace.root) or given.get("run") in kept:
                    offset += 1
                else:
                    with suppress(ObjectNotFound):
                        client.delete_flow_run(run.id)
