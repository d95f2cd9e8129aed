"""The nightly flow's tasks: look in the inbox, and say what became of each file."""

from pathlib import Path

from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact

from micad.core.escaping import markdown_text
from micad.runtime.launch import count_tasks
from micad.store.layout import Workspace
from micad.store.runs import Run
from micad.tasks.inbox import Due, find_due
from micad.tasks.notices import notify
from micad.tasks.orchestration import OPTIONS
from micad.tasks.runner import log


def look_in_inbox(workspace: Workspace, config: Path | None, base: Path) -> Due:
    count_tasks(1)
    return task(name="inbox", task_run_name="inbox", **OPTIONS)(find_due)(workspace, config, base)


def publish_night(due: Due, runs: list[Run], errors: dict[str, str], config: str | None) -> str:
    """Publish a row a file, and return the night in one line."""
    done = [run for run in runs if run.manifest.state == "completed"]
    outcomes = {
        **{Path(run.manifest.sources[0]).name: _outcome(run) for run in done},
        **dict.fromkeys(errors, "Failed: the log has the cause"),
        **dict.fromkeys(due.unsettled, "Still being written: left for the next run"),
        **dict.fromkeys(due.refused, "Refused earlier: mend the file or the settings"),
        **dict.fromkeys(due.others, "Not named like a table: passed over"),
    }
    line = (
        f"{len(done)} scored, {len(errors)} failed."
        if runs or errors
        else "No new file arrived, so nothing was checked."
    )
    if incidents := sum(run.manifest.incidents for run in done):
        line = f"Feed incidents: {incidents}. {line}"
    rows = [f"| {markdown_text(name)} | {outcome} |" for name, outcome in outcomes.items()]
    table = "\n".join(["| File | Outcome |", "|---|---|", *rows]) if rows else ""
    create_markdown_artifact(f"**{line}**\n\n{table}", key="micad-night", description="The inbox")
    for text in (
        *(f"{name}: {errors.get(name, outcome)}" for name, outcome in outcomes.items()),
        line,
    ):
        get_run_logger().info("%s", text)
        log.info("%s", text)
    if due.unreadable:
        notify(
            config, "micad cannot read the inbox", "micad cannot read " + ", ".join(due.unreadable)
        )
    return line


def _outcome(run: Run) -> str:
    counts = "{scored:,} scored, {rejected:,} rejected, {flagged:,} flagged".format(
        **run.manifest.rows
    )
    return f"Feed incident. {counts}" if run.manifest.incidents else counts
