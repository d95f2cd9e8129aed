"""A run as Markdown, for Prefect's UI. Every name and value in it is escaped."""

from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from micad.core.escaping import markdown_text
from micad.report import words
from micad.report.tables import markdown_table
from micad.schemas.summary import Summary

# So many are listed, to keep an artifact short. The report has them all.
_MOST_CASES = 20
_MOST_CAUSES = 10
_WITHHELD = (
    "Records' values are left out, as this server is on another machine. "
    "The setting `prefect.share_values` lets them through."
)


def may_share(api_url: str | None, share_values: bool) -> bool:
    """Return True if records' values may go to the server: it is local, or the settings say so."""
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
    pages = {"summary": _paragraphs(_overview(summary, folder, values), link)}
    if summary.queue:
        pages["top-cases"] = _top_cases(summary, values)
    pages["variable-quality"] = _variable_quality(summary.variables, values)
    if summary.labelled:
        table = markdown_table(*words.detector_table(summary.labelled))
        pages["detectors"] = _paragraphs(words.labels_line(summary.labelled), table)
    return pages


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
    return {"model": _paragraphs(*parts, _variable_quality(variables, values))}


def _overview(summary: Summary, folder: Path, values: bool) -> str:
    """Return the headline, incidents, counts and causes of rejection, and the page's path."""
    parts = [f"## {words.headline(summary)}"]
    for incident in summary.incidents:
        message = incident.message if values else incident.public
        parts.append(f"**Feed incident:** {markdown_text(message)}")
    parts.append(words.feed_line(summary))

    rows = summary.rows
    header = ["Read", "Rejected", "Scored", "Flagged", "False alarms to expect"]
    counts = [f"{count:,}" for count in (rows.read, rows.rejected, rows.scored, rows.flagged)]
    parts.append(markdown_table(header, [*counts, words.false_alarms(summary)]))
    parts.append(words.false_alarm_line(summary))
    if summary.causes:
        causes = [(cause, f"{count:,}") for cause, count in summary.causes.items()]
        parts.append(markdown_table(["Rejected because", "Rows"], *causes[:_MOST_CAUSES]))
    parts.append(f"Report: {markdown_text(folder / 'report.html')}")
    return _paragraphs(*parts)


def _top_cases(summary: Summary, values: bool) -> str:
    """Return a table of the first cases; without `values`, it names variables for reasons."""
    cases = summary.queue[:_MOST_CASES]
    header = ["Level", summary.id or "Record", "Score"]
    header.append("What looks wrong" if values else "Suspect variable")
    rows = []
    for case in cases:
        fault = case.headline if values else case.top_variable
        rows.append([case.level or "", case.name, f"{case.score:.1f}", fault])
    if values and summary.stake_unit:
        header.append("At stake")
        for row, case in zip(rows, cases, strict=True):
            row.append(words.money(case.at_stake))
    left_out = words.queue_line(summary, len(cases))
    return _paragraphs(markdown_table(header, *rows), left_out, "" if values else _WITHHELD)


def _variable_quality(variables: dict[str, dict[str, Any]], values: bool) -> str:
    """Return a table of how well each variable is predicted."""
    table = [["Variable", "Predictable", "Predictions"]]
    for variable in words.qualities(variables):
        table.append([variable.name, words.percent(variable.skill), variable.text])
    if not values:  # an average error is in the user's units, and one wild value shows in it
        table = [row[:-1] for row in table]
    return _paragraphs(
        "How much of a plain guess's error the other values take away, in records that the model "
        "had not seen.",
        markdown_table(*table),
    )


def _paragraphs(*parts: str) -> str:
    """Return the parts that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, parts))
