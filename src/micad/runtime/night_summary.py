"""The end of a night: saying in Prefect's log, in an artifact and in notices what became of it."""

import logging
from datetime import datetime
from typing import Any

from prefect.artifacts import create_markdown_artifact
from prefect.states import Completed, Failed, State

from micad.core.escaping import markdown_text, terminal_text
from micad.nights.night import Night
from micad.nights.outcomes import BatchOutcome, night_state
from micad.runtime.notices import UNSENT, Notifier
from micad.runtime.run_log import logging_to_run
from micad.runtime.withholding import WITHHELD
from micad.store import batches
from micad.store.address import app_url

log = logging.getLogger("micad")


def close_night(night: Night, notifier: Notifier, failed_tasks: list[BatchOutcome]) -> State[Any]:
    """Send the night's notices, publish a row for each batch, and return the night's state."""
    outcomes = [*night.outcomes(), *failed_tasks]
    is_green, name, message = night_state(outcomes)
    all_sent = all(all(o.run.manifest.notices.values()) for o in outcomes if o.run)

    unreadable = [outcome for outcome in outcomes if outcome.state == "unreadable"]
    if stuck := [outcome.name for outcome in [*unreadable, *failed_tasks]]:
        all_sent &= notifier.send("micad could not finish the night", ", ".join(stuck))
    if last_arrival := night.overdue():
        overdue = f"A batch is overdue: the last came on {last_arrival:%Y-%m-%d at %H:%M %Z}."
        name = "Overdue" if is_green else name
        message = f"{overdue} {message}"
        all_sent &= _tell_once_of_overdue_batch(notifier, last_arrival, overdue)
    if not all_sent:
        name = "NoticeFailed" if name in ("Completed", "NoFile") else name
        message = f"{message} {UNSENT}"

    _publish(outcomes, message, notifier)
    return Completed(name=name, message=message) if is_green else Failed(name=name, message=message)


def _tell_once_of_overdue_batch(notifier: Notifier, last_arrival: datetime, text: str) -> bool:
    """Send the notice unless an earlier night did. Return False if it could not be sent."""
    feed = notifier.feed
    with feed.workspace.database() as database:
        if batches.last_overdue_notice(database, feed.name) == last_arrival:
            return True
    sent = notifier.send("micad: a batch is overdue", text)
    if sent:
        with feed.workspace.database(write=True) as database:
            batches.note_overdue_notice(database, feed.name, last_arrival)
    return sent


def _publish(outcomes: list[BatchOutcome], message: str, notifier: Notifier) -> None:
    """Log each outcome and the night's `message`, and put the same in an artifact."""
    feed = notifier.feed
    rows = ["| Batch | State | |", "|---|---|---|"] if outcomes else []
    blocks: list[str] = []
    with logging_to_run():
        for outcome in outcomes:
            cause = WITHHELD if outcome.error and not notifier.shares_values else outcome.error
            cause, _, to_paste = cause.partition("\n\n")
            text = f"{cause} {outcome.text}".strip()
            line = f"{outcome.name}: {outcome.state}. {text}"
            block = [terminal_text(part) for part in to_paste.splitlines()]
            log.log(_log_level(outcome), "%s", "\n".join([terminal_text(line), *block]))
            if block:  # indented, which Markdown shows as it is
                blocks += ["", f"For {markdown_text(outcome.name)}:", ""]
                blocks += [f"    {part}" for part in block]
            cell = markdown_text(text)
            if outcome.state == "scored":
                cell += f" [Its cases]({app_url(feed.workspace, outcome.run)})"
            rows.append(f"| {markdown_text(outcome.name)} | {outcome.state} | {cell} |")
        log.info("%s", terminal_text(message))
    page = "\n".join([f"**{markdown_text(message)}**", "", *rows, *blocks])
    # Prefect shows the latest artifact of each key, and takes no underscore in one.
    key = "micad-night" if feed.is_default else f"micad-night-{feed.name.replace('_', '-')}"
    create_markdown_artifact(page, key=key, description="The night's batches")


def _log_level(outcome: BatchOutcome) -> int:
    """Return ERROR for an outcome with an error, WARNING for one that waits, or else INFO."""
    if outcome.error:
        return logging.ERROR
    return logging.WARNING if outcome.state == "waiting" else logging.INFO
