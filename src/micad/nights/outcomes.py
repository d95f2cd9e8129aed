"""What became of each of a night's batches, and so of the night."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from micad.nights.inbox import Inbox
from micad.report.words import history_lines, levels_line
from micad.store.batches import NightlyBatch
from micad.store.runs import Run


@dataclass
class BatchOutcome:
    """One row of a night's table.

    Attributes:
        name: The file or database.
        state: A batch's state; or `failed`, `unreadable` or `passed over`.
        text: What that means. It quotes no record.
        error: The error's message, which may quote a record.
    """

    name: str
    state: str
    text: str
    error: str = ""
    run: Run | None = None


class NightState(NamedTuple):
    """How a night ended: whether nothing waits, its state's name in Prefect, and one line."""

    is_green: bool
    name: str
    message: str


def outcome_of_batch(batch: NightlyBatch, run: Run | None) -> BatchOutcome:
    """Return what a night says of a batch, whose `run` this is."""
    if batch.state == "scored" and run:
        text = "{scored:,} scored, {rejected:,} rejected, {flagged:,} flagged."
        text = text.format(**run.manifest.rows)
        with suppress(OSError):  # the run's files may have been removed since
            summary = run.summary()
            text = " ".join([f"{levels_line(summary.levels)}.", text, *history_lines(summary)])
        if run.manifest.incidents:
            text = f"Feed incident. {text}"
        return BatchOutcome(batch.name, "scored", text, run=run)
    if batch.state == "refused":
        return BatchOutcome(batch.name, "refused", "Mend the data or the settings.", batch.why, run)
    if batch.waits and run and run.state in ("failed", "crashed", "cancelled", "pending"):
        return BatchOutcome(batch.name, "failed", "The next night tries it again.", batch.why, run)
    return BatchOutcome(batch.name, batch.state, batch.why, run=run)


def outcomes_of_inbox(inbox: Inbox) -> list[BatchOutcome]:
    """Return what a night says of the files that are no batch, or none yet."""
    still_written = "It is still being written, and is left for the next night."
    return [
        *(BatchOutcome(name, "waiting", still_written) for name in inbox.unsettled),
        *(BatchOutcome(name, "unreadable", "", why) for name, why in inbox.unreadable.items()),
        *(BatchOutcome(name, "passed over", "Not named like a table.") for name in inbox.others),
    ]


def night_state(outcomes: list[BatchOutcome]) -> NightState:
    """Return how a night with these outcomes ended. The worst of them decides."""
    counts = Counter(outcome.state for outcome in outcomes)
    message = ", ".join(f"{count} {state}" for state, count in counts.items())
    message = f"{message}." if message else ""
    if counts.keys() <= {"passed over"}:
        message = f"No new batch arrived, so nothing was checked. {message}"
        return NightState(True, "NoFile", message.strip())
    scored = [outcome.run for outcome in outcomes if outcome.state == "scored" and outcome.run]
    incidents = sum(run.manifest.incidents for run in scored)
    if incidents:
        message = f"Feed incidents: {incidents}. {message}"
    for state in ("failed", "unreadable", "refused", "waiting"):
        if first := next((outcome for outcome in outcomes if outcome.state == state), None):
            message = f"{message} {first.name}: {state}. {first.text}"
            return NightState(False, "Waiting" if state == "waiting" else "Failed", message.strip())
    return NightState(True, "Incident" if incidents else "Completed", message)
