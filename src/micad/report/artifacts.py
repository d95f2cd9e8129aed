"""A run as Markdown, for Prefect's UI. Every name and value in it is escaped."""

from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from micad.core.escaping import markdown_text
from micad.report import words
from micad.report.tables import markdown_table
from micad.schemas.summary import Summary

_TOP_CASES = 20
_WITHHELD = (
    "Records' values are left out, as this server is on another machine. "
    "The setting `prefect.share_values` lets them through."
)


def may_share(api_url: str | None, share_values: bool) -> bool:
    """True where the server is on this machine, or the settings let values go to it."""
    if share_values or not api_url:
        return True
    try:
        host = urlsplit(api_url).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def run_artifacts(summary: Summary, folder: Path, *, values: bool, app: str = "") -> dict[str, str]:
    """Return each artifact's Markdown by its key. Without `values`, none holds a record's value.

    `app` is the address of the run in the review app.
    """
    link = f"[Open this run in the review app]({app})" if app else ""
    found = {"summary": _join(_overview(summary, folder, values), link)}
    if summary.queue:
        found["top-cases"] = _top_cases(summary, values)
    found["variable-quality"] = _quality(summary.variables, values)
    if summary.labelled:
        table = markdown_table(*words.detector_table(summary.labelled))
        found["detectors"] = _join(words.labels_line(summary.labelled), table)
    return found


def training_artifacts(
    outcome: str,
    variables: dict[str, dict[str, Any]],
    comparison: dict[str, Any] | None,
    *,
    values: bool,
) -> dict[str, str]:
    """Return the artifact of a run that made a model. `comparison` is that of a retraining."""
    parts = [f"## {outcome}"]
    if comparison:
        parts.append(
            f"Error on {comparison['records']:,} held-back records: {comparison['before']:.3f} "
            f"before, {comparison['after']:.3f} after. Lower is better."
        )
    return {"model": _join(*parts, _quality(variables, values))}


def _overview(summary: Summary, folder: Path, values: bool) -> str:
    rows = summary.rows
    counts = [f"{count:,}" for count in (rows.read, rows.rejected, rows.scored, rows.flagged)]
    header = ["Read", "Rejected", "Scored", "Flagged", "False alarms to expect"]
    causes = [(cause, f"{count:,}") for cause, count in list(summary.causes.items())[:10]]
    return _join(
        f"## {words.headline(summary)}",
        *(
            f"**Feed incident:** {markdown_text(each.message if values else each.public)}"
            for each in summary.incidents
        ),
        words.feed_line(summary),
        markdown_table(header, [*counts, words.false_alarms(summary)]),
        words.false_alarm_line(summary),
        markdown_table(["Rejected because", "Rows"], *causes) if causes else "",
        f"Report: {markdown_text(folder / 'report.html')}",
    )


def _top_cases(summary: Summary, values: bool) -> str:
    top, stakes = summary.queue[:_TOP_CASES], values and summary.amount is not None
    header = [summary.id or "Record", "Score", "What looks wrong" if values else "Suspect variable"]
    rows = [
        [case.name, f"{case.score:.1f}", case.headline if values else case.top_variable]
        + [words.money(case.at_stake)] * stakes
        for case in top
    ]
    table = markdown_table(header + ["At stake"] * stakes, *rows)
    return _join(table, words.queue_line(summary, len(top)), "" if values else _WITHHELD)


def _quality(variables: dict[str, dict[str, Any]], values: bool) -> str:
    # An average error is in the user's units, and one wild value can be read from it.
    rows = [
        [each.name, words.percent(each.skill), *[each.text] * values]
        for each in words.qualities(variables)
    ]
    return _join(
        "How much of a plain guess's error the other values take away, in records that the model "
        "had not seen.",
        markdown_table(["Variable", "Predictable", *["Predictions"] * values], *rows),
    )


def _join(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
