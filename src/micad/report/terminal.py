"""A run and a case, as plain lines for the terminal."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from micad.core.escaping import terminal_text
from micad.report import words
from micad.report.tables import terminal_table
from micad.schemas.cases import Case, Detail
from micad.schemas.summary import Summary

# So many are printed, so that the output fits one screen.
_MOST_CASES = 5
_MOST_RELATED = 5


def summary_lines(summary: Summary, folder: Path) -> list[str]:
    """Return what `micad run` prints of the run in `folder`: counts, first cases and notes."""
    lines = [f"FEED INCIDENT: {terminal_text(incident.message)}" for incident in summary.incidents]
    if summary.opening:
        lines.append(terminal_text(summary.opening))
    if summary.feed != "unchecked":
        lines.append(words.feed_line(summary))
    lines += [f"{words.headline(summary)}.", _counts_line(summary)]
    if first_cases := summary.queue[:_MOST_CASES]:
        rows = [[case.level or "", case.name, case.headline] for case in first_cases]
        lines += ["", *terminal_table(rows), ""]
    lines += map(terminal_text, words.note_lines(summary))
    lines.append(f"Report: {folder / 'report.html'}")
    return lines


def case_lines(case: Case, summary: Summary, decided: Sequence[str] = ()) -> list[str]:
    """Return all that the page says of a case with a detail, and what was `decided` on it."""
    assert case.detail is not None
    opening = [*_opening_lines(case, summary), f"Peer group: {case.detail.peers}", *decided]
    return [
        *map(terminal_text, opening),
        "",
        *_record_lines(case, case.detail),
        "",
        *_score_lines(case),
        "",
        *_comparable_lines(case.detail),
    ]


def print_lines(lines: Iterable[str]) -> None:
    """Print the lines, with an escape for any letter that the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))


def _counts_line(summary: Summary) -> str:
    """Return the numbers of rows read, rejected, flagged and cleared."""
    rows = summary.rows
    unchanged = f"{rows.unchanged:,} unchanged, " if rows.unchanged else ""
    line = f"{rows.read:,} read, {rows.rejected:,} rejected, {unchanged}{rows.flagged:,} flagged"
    if rows.flagged:
        line += f" (false alarms to expect: {words.false_alarms(summary)})"
    if rows.cleared:
        line += f", {rows.cleared:,} cleared by earlier verdicts"
    return f"{line}."


def _opening_lines(case: Case, summary: Summary) -> list[str]:
    """Return which record this is, its score, what was found and the money at stake."""
    if case.flagged:
        state = "flagged"
    elif case.score > summary.threshold and case.findings:  # a verdict takes its findings away
        state = "not flagged, as its kind of finding is too common in this batch"
    elif case.score > summary.threshold:
        state = "cleared by an earlier verdict"
    else:
        state = "not flagged"
    name = case.name if case.id is None else f"{summary.id} {case.id} (row {case.row})"
    lines = [
        f"{name} in run {summary.run}: {state}",
        f"Score {case.score:.2f}; records above {summary.threshold:.2f} are flagged.",
    ]
    if case.level:
        lines.append(f"Level: {case.level} ({words.LEVEL_MEANINGS[case.level]})")
    if case.score > summary.threshold / 2:  # below that, the reason is mere noise
        lines.append(case.reason if case.flagged else f"Its least usual part: {case.reason}")
    for finding in words.further_findings(case):
        if not finding.in_reason:
            lines.append(finding.message)
        lines += [f"  {words.related_line(other)}" for other in finding.related[:_MOST_RELATED]]
    if case.at_stake is not None:
        lines.append(f"At stake ({summary.stake_unit}): {words.money(case.at_stake)}")
    return lines


def _record_lines(case: Case, detail: Detail) -> list[str]:
    """Return the table of the record's values and what was expected of them, with its title."""
    suspects = {suspect.name for suspect in case.suspects if case.flagged}
    rows = [["", "column", "value", "expected"]]
    for value in detail.record:
        rows.append(["*" if value.name in suspects else "", value.name, value.text, value.expected])
    title = "The record (* marks a suspect value)" if case.flagged else "The record"
    return [title, *terminal_table(rows)]


def _score_lines(case: Case) -> list[str]:
    """Return the table of the score's terms and their sum, with its title."""
    rows = [[term.name, f"{term.points:7.2f}"] for term in case.terms]
    rows.append(["Score", f"{case.score:7.2f}"])
    return ["How the score adds up", *terminal_table(rows)]


def _comparable_lines(detail: Detail) -> list[str]:
    """Return the table of the record beside those most like it, with its title."""
    itself, *others = detail.comparables
    rows = [[*detail.compared, ""], [*itself, "this record"], *([*other, ""] for other in others)]
    return ["Comparable records", *terminal_table(rows)]
