"""The parts of a case, in words."""

import re
from collections.abc import Iterable
from sqlite3 import Row
from typing import NamedTuple

from micad.schemas.cases import Case, Detail, Finding, Related, Rule
from micad.schemas.columns import Column

STATUS_OF_VERDICT = {"anomaly": "confirmed", "normal": "dismissed"}

_RUN_NAME = re.compile(r"^(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)-\d{6}-\d{6}-(?P<table>.*)")
_END_OF_FIRST_CLAUSE = re.compile(r"[;:] |, (?:which|from|never) ")


class ShownTerm(NamedTuple):
    """A term of a score, with its points as text and its signed share of the largest term."""

    name: str
    points: str
    share: float


def related_records(detail: Detail, columns: Iterable[Column]) -> dict[str, dict[str, str]]:
    """Return, for each related table, the values of the record to which a case's record refers."""
    texts = {value.name: value.text for value in detail.record}
    tables: dict[str, dict[str, str]] = {}
    for column in columns:
        if column.table and column.name in texts:
            values = tables.setdefault(column.table, {})
            if texts[column.name] != "blank":
                values[column.own_name] = texts[column.name]
    return tables


def related_name(other: Related) -> str:
    """Return the name of a record that a finding concerns, with its batch if that is another."""
    name = other.id or f"row {other.row}"
    if not other.run:
        return name
    if other.run == "reference":
        return f"{name} of the reference"
    batch = _RUN_NAME.sub(r"\g<table>, \g<year>-\g<month>-\g<day>", other.run)
    return f"{name} of {batch}"


def related_line(other: Related) -> str:
    """Return the name of a record that a finding concerns, followed by its values."""
    values = ", ".join(f"{name} = {text}" for name, text in other.values.items())
    return f"{related_name(other)}: {values}" if values else related_name(other)


def further_findings(case: Case) -> list[Finding]:
    """Return the findings that add something to the case's reason.

    Those are the ones with related records to show, and the ones that the reason does not state.
    Of the latter, a second opinion on a cell of the reason is left out, unless it is a rule.
    """
    cells_in_reason = {finding.variable for finding in case.findings if finding.in_reason} - {None}
    further = []
    for finding in case.findings:
        is_second_opinion = finding.variable in cells_in_reason and finding.check != "rule"
        if finding.related or not (finding.in_reason or is_second_opinion):
            further.append(finding)
    return further


def clauses(reason: str) -> tuple[str, str]:
    """Return a reason's first clause, which is set in bold type, and the rest."""
    end = _END_OF_FIRST_CLAUSE.search(reason)
    return (reason[: end.start()], reason[end.start() :]) if end else (reason, "")


def suspect_names(case: Case) -> set[str | None]:
    """Return the columns to highlight: those of the case's suspects and of its findings."""
    return {value.name for value in case.suspects} | {finding.variable for finding in case.findings}


def rule_with_values(rule: Rule, detail: Detail) -> str:
    """Return a broken rule with the record's values in place of the names, as in `9 ≠ 2 + 3`."""
    values = {value.name: value.text for value in detail.record}
    longest_first = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
    whole_name = re.compile(rf"(?<![^\s(])(?:{longest_first})(?![^\s^)])")
    return whole_name.sub(lambda name: values[name[0]], rule.text).replace(" = ", " ≠ ", 1)


def score_terms(case: Case) -> list[ShownTerm]:
    """Return the case's terms, rounded to tenths, without those that round to nothing.

    The largest takes up the rounding error, so that the figures shown add up to the score shown.
    """
    tenths = [round(10 * term.points) for term in case.terms]
    largest = max(range(len(tenths)), key=lambda place: abs(case.terms[place].points))
    tenths[largest] += round(10 * round(case.score, 1)) - sum(tenths)
    full_width = abs(case.terms[largest].points) or 1
    return [
        ShownTerm(term.name, f"{rounded / 10:.1f}", term.points / full_width)
        for term, rounded in zip(case.terms, tenths, strict=True)
        if rounded or not any(tenths)
    ]


def verdict(stored: Row) -> str:
    """Return `confirmed by ann, 2026-03-31` for a row with `verdict`, `user` and `taken`."""
    by = f" by {stored['user']}" if stored["user"] else ""
    day = stored["taken"][:10]
    return f"{STATUS_OF_VERDICT[stored['verdict']]}{by}, {day}"
