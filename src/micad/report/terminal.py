"""A run and a case, as plain lines for the terminal."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from micad.core.escaping import terminal_text
from micad.report import words
from micad.report.tables import terminal_table
from micad.schemas.summary import Case, Summary

_TOP_CASES = 5


def summary_lines(summary: Summary, folder: Path) -> list[str]:
    rows, top = summary.rows, summary.queue[:_TOP_CASES]
    lines = [f"FEED INCIDENT: {terminal_text(each.message)}" for each in summary.incidents]
    lines += [words.feed_line(summary)] * (summary.feed != "unchecked")
    counts = f"{rows.read:,} read, {rows.rejected:,} rejected, {rows.flagged:,} flagged"
    counts += f" (false alarms to expect: {words.false_alarms(summary)})" * bool(rows.flagged)
    counts += f", {rows.cleared:,} cleared by earlier verdicts" * bool(rows.cleared)
    lines += [f"{words.headline(summary)}.", f"{counts}."]
    if top:
        lines += ["", *terminal_table([case.name, case.headline] for case in top), ""]
    lines += map(terminal_text, words.note_lines(summary))
    return [*lines, f"Report: {folder / 'report.html'}"]


def case_lines(case: Case, summary: Summary, decided: Sequence[str] = ()) -> list[str]:
    """Return all that the page says of a case, and what was `decided` on it."""
    assert case.detail is not None
    detail, suspects = case.detail, {each.name for each in case.suspects}
    state = "flagged" if case.flagged else "not flagged"
    if not case.flagged and case.score > summary.threshold:
        state = "cleared by an earlier verdict"
    name = case.name if case.id is None else f"{summary.id} {case.id} (row {case.row})"
    lines = [
        f"{name} in run {summary.run}: {state}",
        f"Score {case.score:.2f}; records above {summary.threshold:.2f} are flagged.",
    ]
    if case.score > summary.threshold / 2:
        lines.append(case.reason if case.flagged else f"Its least usual part: {case.reason}")
    for finding in words.further_findings(case):
        lines += [finding.message] * (finding.message[1:] not in case.reason)
        lines += [f"  {words.related_line(each)}" for each in finding.related[:_TOP_CASES]]
    if case.at_stake is not None:
        lines.append(f"At stake ({summary.amount}): {words.money(case.at_stake)}")
    lines = [terminal_text(line) for line in (*lines, f"Peer group: {detail.peers}", *decided)]
    record = [
        ["*" * (case.flagged and each.name in suspects), each.name, each.text, each.expected]
        for each in detail.record
    ]
    terms = [[term.name, f"{term.points:7.2f}"] for term in case.terms]
    marks = ["", "this record", *[""] * (len(detail.comparables) - 1)]
    compared = zip([detail.compared, *detail.comparables], marks, strict=True)
    return [
        *lines,
        "",
        "The record" + " (* marks a suspect value)" * case.flagged,
        *terminal_table([["", "column", "value", "expected"], *record]),
        "",
        "How the score adds up",
        *terminal_table([*terms, ["Score", f"{case.score:7.2f}"]]),
        "",
        "Comparable records",
        *terminal_table([*row, mark] for row, mark in compared),
    ]


def print_lines(lines: Iterable[str]) -> None:
    """Print, also where the terminal's encoding lacks a letter."""
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))
