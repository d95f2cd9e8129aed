"""`report.html`: one file, which asks the network for nothing."""

import base64
import hashlib
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from micad.report import charts, words
from micad.schemas.summary import Case, Summary
from micad.store.files import write_text
from micad.store.layout import Workspace
from micad.store.runs import Run

MOST_BYTES = 4_800_000


def write_page(workspace: Workspace, run: Run) -> None:
    write_text(run.folder / "report.html", render_page(run.summary()))


def render_page(summary: Summary) -> str:
    """Return the page. Where it would be too large, the last cases lose their details, then go."""
    templates = _templates()
    script = templates.get_template("report.js").render()
    policy = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    listed = len(summary.queue)
    detailed = sum(case.detail is not None for case in summary.queue)
    while True:
        queue = summary.queue[:listed]
        page = templates.get_template("report.html").render(
            s=summary,
            queue=queue,
            cases=[_packed(case, k < detailed) for k, case in enumerate(queue)],
            script=script,
            script_hash=policy,
        )
        if len(page.encode()) <= MOST_BYTES or not listed:
            return page
        if detailed > 50:
            detailed //= 2
        else:
            listed = listed * 3 // 4


def _packed(case: Case, detailed: bool) -> list[Any]:
    """A case as `report.js` unpacks it. Lists take half the room of objects."""
    detail = case.detail if detailed else None
    return [
        case.row,
        round(case.score, 1),
        [
            [each.name, each.text, each.expected, each.scale and [*vars(each.scale).values()]]
            for each in case.suspects
        ],
        [[term.name, round(term.points, 3)] for term in case.terms],
        detail
        and [
            [[v.name, v.text, "" if v.usual else v.expected] for v in detail.record],
            detail.peers,
            detail.compared,
            detail.comparables,
        ],
        [
            [each.check, each.message, [words.related_line(other) for other in each.related]]
            for each in case.findings
            if detailed
        ],
    ]


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("micad.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(words=words, charts=charts)
    templates.filters.update(
        count="{:,}".format, figure=words.figure, percent=words.percent, money=words.money
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return templates
