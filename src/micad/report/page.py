"""`report.html`: one file, which asks the network for nothing."""

import base64
import hashlib
from collections.abc import Mapping
from sqlite3 import Row
from typing import Any
from urllib.parse import quote

from micad.report.templating import environment
from micad.schemas.cases import Case
from micad.schemas.summary import Summary
from micad.store.address import app_url
from micad.store.decisions import verdicts_in_force
from micad.store.files import write_text
from micad.store.workspace import Workspace

MOST_BYTES = 4_800_000  # a margin under the 5 MB that the docs promise
_BYTES_AROUND_A_PANEL = 40  # the element that holds a case's evidence
_LEAST_ROOM_FOR_DETAIL = MOST_BYTES / 4  # the rest is kept for the later cases' short evidence


def page_of(workspace: Workspace, summary: Summary) -> str:
    """Return a run's page, with the verdicts that are in force now."""
    with workspace.database() as database:
        verdicts = verdicts_in_force(database, summary.run)
    return render_page(summary, verdicts, f"{app_url(workspace)}/runs/{quote(summary.run)}")


def refresh_pages(workspace: Workspace, after: int) -> None:
    """Write anew the pages that show a verdict whose number is above `after`.

    Those of format 1, which has no `findings.parquet`, stay as they were.
    """
    with workspace.database() as database:
        names = database.column(
            "select distinct sightings.run from verdicts cross join records using (feed, key)"
            " cross join sightings on sightings.record = id where seq > ?",
            after,
        )
    for feed in workspace.stored_feeds():
        for run in filter(None, map(feed.find_run, names)):
            page = run.folder / "report.html"
            if page.exists() and (run.folder / "findings.parquet").exists():
                write_text(page, page_of(workspace, run.summary()))


def render_page(summary: Summary, verdicts: Mapping[int, Row] = {}, in_app: str = "") -> str:
    """Return the page. Where it would be too large, the last cases lose their evidence, then go.

    Args:
        verdicts: The `verdict`, `user` and `taken` of each decided record, by row.
        in_app: The address of the run in the review app.
    """
    template = environment().get_template("report.html")

    def render(queue: list[Case], panels: list[str]) -> str:
        return template.render(
            summary=summary,
            queue=queue,
            panels=panels,
            verdicts=verdicts,
            in_app=in_app,
            script=_script(),
            policy=policy(),
        )

    queue = summary.queue
    while True:
        room = MOST_BYTES - len(render(queue, []).encode())
        if room >= 0 or not queue:
            return render(queue, _evidence_panels(summary, queue, room))
        queue = queue[: len(queue) * 3 // 4]


def policy() -> str:
    """Return the page's content security policy, under which its own script alone runs."""
    script_hash = base64.b64encode(hashlib.sha256(_script().encode()).digest()).decode()
    other_sources = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return f"{other_sources}; script-src 'sha256-{script_hash}'"


def _evidence_panels(summary: Summary, queue: list[Case], room: int) -> list[str]:
    """Return the HTML of the evidence on as many of the first cases as fit in `room` bytes."""
    macros: Any = environment().get_template("evidence.html").module
    panels = []
    for case in queue:
        panel = macros.evidence(case, summary, detailed=room > _LEAST_ROOM_FOR_DETAIL)
        room -= len(panel.encode()) + _BYTES_AROUND_A_PANEL
        if room < 0:
            break
        panels.append(panel)
    return panels


def _script() -> str:
    """Return the page's JavaScript."""
    return environment().get_template("report.js").render()
