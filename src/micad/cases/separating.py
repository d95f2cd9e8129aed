"""A group's verdict covers its cause only, so a member's other findings are cases of their own."""

from collections import defaultdict
from dataclasses import replace

from micad.cases.building import QueueEntry, surest_level
from micad.store.listed import FindingsByRow, Listed
from micad.store.records import PlainRow

# These judge a record by all its values, so the group's cause may be all that they see.
_CHECKS_OF_ALL_VALUES = ("rarity", "learnt")


def with_other_findings(entries: list[QueueEntry], listed: Listed, bar: float) -> list[QueueEntry]:
    """Return the entries, and then further ones for what else is wrong with groups' members.

    A finding with a cause joins the case of that cause. Those of a record that have none are one
    case. Each entry names such records in its `shared_rows`.

    Args:
        listed: Has the findings and scores of the entries' records.
        bar: The points above which one finding flags its record.
    """
    rows_by_cause: dict[str | None, list[int]] = defaultdict(list)
    shared: set[int] = set()
    for entry in entries:
        if entry.score and len(entry.rows) > 1:
            for row in entry.rows:
                for cause in _other_causes(listed.findings[row], entry.cause, bar):
                    rows_by_cause[cause].append(row)
                    shared.add(row)

    alone = {entry.lead for entry in entries if entry.cause is None}
    on_their_own = [row for row in dict.fromkeys(rows_by_cause.pop(None, [])) if row not in alone]
    widened = []
    for entry in entries:
        rows = list(dict.fromkeys([*entry.rows, *rows_by_cause.pop(entry.cause, [])]))
        widened.append(replace(entry, rows=rows))
    further = [_entry(rows, cause, listed) for cause, rows in rows_by_cause.items()]
    further += [_entry([row], None, listed) for row in on_their_own]
    return [
        replace(entry, shared_rows=frozenset(shared.intersection(entry.rows)))
        for entry in [*widened, *further]
    ]


def _other_causes(findings: list[PlainRow], cause: str | None, bar: float) -> list[str | None]:
    """Return the causes of a record's findings that flag it by themselves, but for `cause`."""
    causes = [
        finding["cause"]
        for finding in findings
        if finding["points"] > bar and finding["check"] not in _CHECKS_OF_ALL_VALUES
    ]
    return [other for other in dict.fromkeys(causes) if other != cause]


def _entry(rows: list[int], cause: str | None, listed: Listed) -> QueueEntry:
    """Return the case of these records' findings with this cause, or with none."""
    findings = _with_cause(listed.findings, rows, cause)
    return QueueEntry(
        rows,
        score=listed.scores[rows[0]]["score"],
        cause=cause,
        group=findings[0]["group"],
        level=surest_level(findings),
    )


def _with_cause(findings: FindingsByRow, rows: list[int], cause: str | None) -> list[PlainRow]:
    """Return the findings on these rows that have this cause and add to a score."""
    return [f for row in rows for f in findings[row] if f["cause"] == cause and f["points"] > 0]
