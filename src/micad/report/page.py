"""`report.html`: one file, which asks the network for nothing."""

import base64
import hashlib
from collections.abc import Mapping
from functools import partial
from typing import Any

from micad.report import words
from micad.report.templating import environment
from micad.schemas.summary import Summary
from micad.store.decisions import verdicts_in_force
from micad.store.files import write_text
from micad.store.workspace import Workspace

MOST_BYTES = 4_800_000
_TEMPLATE_BYTES = 40  # around each case's evidence


def page_of(workspace: Workspace, summary: Summary) -> str:
    """Return a run's page, with the verdicts that are in force now."""
    with workspace.database() as database:
        given = verdicts_in_force(database, summary.run)
    return render_page(summary, {row: words.verdict(each) for row, each in given.items()})


def refresh_pages(workspace: Workspace, after: int) -> None:
    """Write anew the pages that show a verdict given after the one numbered so.

    Those of format 1 stay as they were.
    """
    with workspace.database() as database:
        names = database.column(
            "select distinct sightings.run from verdicts cross join records using (feed, key)"
            " cross join sightings on sightings.record = id where seq > ?",
            after,
        )
    for feed in workspace.stored_feeds():
        for run in filter(None, map(feed.find_run, names)):
            if all((run.folder / name).exists() for name in ("report.html", "findings.parquet")):
                write_text(run.folder / "report.html", page_of(workspace, run.summary()))


def render_page(summary: Summary, verdicts: Mapping[int, str] = {}) -> str:
    """Return the page. Where it would be too large, the last cases lose their evidence, then go."""
    page = environment().get_template("report.html")
    render = partial(page.render, s=summary, verdicts=verdicts, script=_script(), policy=policy())
    queue, panels = summary.queue, []
    while (room := MOST_BYTES - len(render(queue=queue, panels=[]).encode())) < 0 and queue:
        queue = queue[: len(queue) * 3 // 4]
    macros: Any = environment().get_template("evidence.html").module
    for case in queue:
        panel = macros.evidence(case, summary, detailed=room > MOST_BYTES / 4)
        if (room := room - len(panel.encode()) - _TEMPLATE_BYTES) < 0:
            break
        panels.append(panel)
    return render(queue=queue, panels=panels)


def policy() -> str:
    """Return the page's content policy, under which its own script alone runs."""
    hashed = base64.b64encode(hashlib.sha256(_script().encode()).digest()).decode()
    others = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return f"{others}; script-src 'sha256-{hashed}'"


def _script() -> str:
    return environment().get_template("report.js").render()
