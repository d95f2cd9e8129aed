"""`report.html`: one file, which asks the network for nothing."""

import base64
import hashlib
from collections.abc import Mapping
from functools import cache
from typing import Any

from micad.report import words
from micad.report.templating import environment
from micad.schemas.summary import Summary
from micad.store.database import transaction
from micad.store.decisions import runs_decided_after, standing
from micad.store.files import write_text
from micad.store.layout import Workspace
from micad.store.runs import Run

MOST_BYTES = 4_800_000
_TEMPLATE_BYTES = 40  # around each case's evidence


def page_of(workspace: Workspace, run: Run) -> str:
    """Return a run's page, with the verdicts that are in force now."""
    with transaction(workspace.root) as database:
        verdicts = {row: words.verdict(each) for row, each in standing(database, run.name).items()}
    return render_page(run.summary(), verdicts)


def write_page(workspace: Workspace, run: Run) -> None:
    write_text(run.folder / "report.html", page_of(workspace, run))


def refresh_pages(workspace: Workspace, after: int) -> None:
    """Write anew the pages that show a verdict given after the one numbered so.

    Those of format 1 stay as they were.
    """
    with transaction(workspace.root) as database:
        folders = [workspace.root / "runs" / name for name in runs_decided_after(database, after)]
    for folder in folders:
        if all((folder / name).exists() for name in ("report.html", "findings.parquet")):
            write_page(workspace, Run(folder))


def render_page(summary: Summary, verdicts: Mapping[int, str] | None = None) -> str:
    """Return the page. Where it would be too large, the last cases lose their evidence, then go."""

    def render(panels: list[str]) -> str:
        return (
            environment()
            .get_template("report.html")
            .render(
                s=summary,
                queue=queue,
                panels=panels,
                verdicts=verdicts or {},
                script=_script(),
                policy=policy(),
            )
        )

    queue, panels = summary.queue, []
    while (room := MOST_BYTES - len(render([]).encode())) < 0 and queue:
        queue = queue[: len(queue) * 3 // 4]
    macros: Any = environment().get_template("evidence.html").module
    for case in queue:
        panel = macros.evidence(case, summary, detailed=room > MOST_BYTES / 4)
        if (room := room - len(panel.encode()) - _TEMPLATE_BYTES) < 0:
            break
        panels.append(panel)
    return render(panels)


def policy() -> str:
    """Return the page's content policy, under which its own script alone runs."""
    hashed = base64.b64encode(hashlib.sha256(_script().encode()).digest()).decode()
    others = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return f"{others}; script-src 'sha256-{hashed}'"


@cache
def _script() -> str:
    return environment().get_template("report.js").render()
