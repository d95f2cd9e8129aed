"""The one builder of cases. It works from findings, scores and values, and runs no model."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from micad.cases.values import ids_by_row, shown_values, with_cents
from micad.schemas.cases import LEVEL_NAMES, Case, Detail, Finding, LevelName, RecordValue, Related
from micad.schemas.columns import ROW, Column
from micad.store.listed import FindingsByRow
from micad.store.records import PlainRow, plain_rows

_MOST_LISTED_MEMBERS = 200  # of a group; as many as the default review budget puts in the sheet
_DRAWN_AT_RANDOM = "Not flagged. Drawn at random, to estimate what is missed"


@dataclass(frozen=True)
class QueueEntry:
    """Which records make one case: a row of the table that `ranking.queue.queue_of` returns.

    Attributes:
        rows: The leading record comes first.
        score: The lead's. It is 0 for a group that flags no record, and for a random record.
        cause: The identifier of what the records have in common; None for a record on its own.
        group: That cause in words.
        at_stake: The sum over the records.
        level: None for a random record.
        shared_rows: The records that are in another case too, for findings with another cause.
    """

    rows: list[int]
    score: float = 0.0
    cause: str | None = None
    group: str | None = None
    at_stake: float | None = None
    level: LevelName | None = None
    shared_rows: frozenset[int] = frozenset()

    @classmethod
    def all_in(cls, queue: pd.DataFrame) -> list[Self]:
        """Return the entry of each row of a queue."""
        return [
            cls(
                list(map(int, row["rows"])),
                row["score"],
                row["cause"],
                row["group"],
                row["at_stake"],
                row["level"],
            )
            for row in plain_rows(queue)
        ]

    @property
    def lead(self) -> int:
        """The row of the record that stands for the case."""
        return self.rows[0]

    @property
    def is_quiet_group(self) -> bool:
        """Whether this is a fault that runs through a column, and so flags none of its records."""
        return self.cause is not None and not self.score

    def is_about_cause_alone(self, row: int) -> bool:
        """Return whether a verdict on this case says nothing of the rest of that record."""
        return self.is_quiet_group or (self.cause is not None and row in self.shared_rows)

    @property
    def is_random(self) -> bool:
        """Whether this is an unflagged record of the random sample."""
        return self.cause is None and not self.score


class CaseBuilder:
    """Builds the cases of some records of one batch.

    Args:
        findings: The worded findings on those records.
        scores: Their `score`, `flagged`, `top_variable` and `reason`, by row. A rejected row has
            none.
        tables: The records, with ROW, and the twins that their findings name. Without any, the
            cases have no ids and no values.
        money_columns: Those whose values are shown with their cents.

    Attributes:
        values: The text of each record's values, by row and column.
        ids: Each record's id, by row.
    """

    def __init__(
        self,
        findings: FindingsByRow,
        scores: Mapping[int, PlainRow],
        tables: Iterable[pd.DataFrame] = (),
        columns: Iterable[Column] = (),
        id_column: str | None = None,
        money_columns: Collection[str] = (),
    ) -> None:
        self.money_columns = money_columns
        self.findings = findings
        self.scores = scores
        self.values: dict[int, dict[str, str]] = {}
        self.ids: dict[int, str | None] = {}
        self._id_column = id_column
        columns = list(columns)
        for table in tables:
            shown = shown_values(columns, table, money_columns)
            self.values.update(zip(table[ROW], shown, strict=True))
            self.ids.update(ids_by_row(table, id_column))

    def for_record(self, row: int) -> Case:
        """Return a scored record on its own, flagged or not, with all its findings."""
        findings = self.findings[row]
        level = surest_level(with_points(findings)) if self.scores[row]["flagged"] else None
        return self._case(row, findings, QueueEntry([row], level=level), has_own_reason=True)

    def for_queue(self, entry: QueueEntry) -> Case:
        """Return a case as a queue lists it: its lead, with the group's size and money."""
        case = self._case_in(entry, entry.lead, self.findings[entry.lead])
        case.members = entry.rows[:_MOST_LISTED_MEMBERS]
        case.size = len(entry.rows)
        if entry.lead not in self.scores:  # a rejected row has no other evidence than its cells
            case.detail = self.whole_record(entry.lead)
        if entry.cause is not None:
            case.group = entry.group
            case.at_stake = entry.at_stake
            of_cause = [f for f in self.findings[entry.lead] if f["cause"] == entry.cause]
            case.reason_states_cause = any(finding["states_cause"] for finding in of_cause)
        return case

    def for_member(self, entry: QueueEntry, row: int, in_queue: Case | None = None) -> Case:
        """Return one record of a case, with its values and its own money, as the database keeps it.

        Args:
            in_queue: The case that the run's summary has for this record, if it has one. That has
                what the model added, which is kept.
        """
        findings = self.raising_findings(entry, row)
        is_shared = row in entry.shared_rows
        if in_queue and entry.score and not is_shared:
            case = in_queue.model_copy(update={"members": [], "size": 1})
        else:
            case = self._case_in(entry, row, findings)
        if entry.is_quiet_group:
            case.at_stake = None  # as in its run's queue, where it follows the cases with money
        elif findings:
            variables = {finding["variable"] for finding in findings}
            # A cell's points go to one of its findings, and another may know the money.
            case.at_stake = money_at_stake(
                finding
                for finding in self.findings[row]
                if finding["variable"] in variables
                and (finding["variable"] or not is_shared or finding["cause"] == entry.cause)
            )
        case.detail = case.detail or self.whole_record(row)
        return case

    def raising_findings(self, entry: QueueEntry, row: int) -> list[PlainRow]:
        """Return the findings for which a record is in this case, the leading one first."""
        findings = self.findings[row]
        if entry.is_random:
            return []
        if entry.is_quiet_group or row in entry.shared_rows:
            findings = [finding for finding in findings if finding["cause"] == entry.cause]
        return with_points(findings) or findings

    def whole_record(self, row: int) -> Detail:
        """Return the detail that needs no model: the record's values."""
        values = self.values[row]
        return Detail(record=[RecordValue(name=name, text=text) for name, text in values.items()])

    def _case_in(self, entry: QueueEntry, row: int, findings: list[PlainRow]) -> Case:
        """Return a record of a queue's entry, with these of its findings."""
        is_flagged = row in self.scores and self.scores[row]["flagged"] and bool(entry.score)
        has_own_reason = is_flagged and row not in entry.shared_rows
        return self._case(row, findings, entry, has_own_reason=has_own_reason)

    def _case(
        self, row: int, findings: list[PlainRow], entry: QueueEntry, *, has_own_reason: bool
    ) -> Case:
        """Return a record's case with these findings, and without a detail.

        Args:
            has_own_reason: True to take the reason from the record's scores. Otherwise it is the
                message of the finding that put the record into `entry`.
        """
        scores = self.scores.get(row)
        if scores and has_own_reason:
            reason, top_variable = scores["reason"], scores["top_variable"]
            is_flagged = scores["flagged"]
            stated = [finding for finding in findings if finding["in_reason"]]
        else:
            stated = self.raising_findings(entry, row)[:1]
            reason = stated[0]["message"] if stated else _DRAWN_AT_RANDOM
            top_variable = stated[0]["variable"] if stated else None
            # A rejected row has no scores, and counts as flagged.
            is_flagged = bool(entry.score) and (scores is None or scores["flagged"])
        # Two findings can have one message, as the cells of a swap do, and a reason gives it once.
        stated_messages = {finding["message"] for finding in stated}
        return Case(
            row=row,
            id=self.ids.get(row),
            score=scores["score"] if scores else entry.score,
            flagged=is_flagged,
            level=entry.level,
            top_variable=top_variable or "",
            reason=reason,
            at_stake=money_at_stake(_on_cells_with_points(findings) or findings),
            findings=[self._finding(f, f["message"] in stated_messages) for f in findings],
            detail=None,
        )

    def _finding(self, finding: PlainRow, in_reason: bool) -> Finding:
        """Return a row of the findings table as a case holds it."""
        related = [self._related(other) for other in finding["related"] or ()]
        return Finding.model_validate({**finding, "related": related, "in_reason": in_reason})

    def _related(self, other: dict[str, Any]) -> Related:
        """Return a record that a finding names; one of this batch with all its values."""
        values, id = json.loads(other["values"] or "{}"), other["id"]
        values |= {name: with_cents(values[name]) for name in self.money_columns if name in values}
        if not other["run"]:
            values = self.values.get(other["row"], values)
            id = values.get(self._id_column) if self._id_column else None
        return Related(run=other["run"], row=other["row"], id=id, values=values)


def with_points(findings: list[PlainRow]) -> list[PlainRow]:
    """Return the findings that add to their record's score."""
    return [finding for finding in findings if finding["points"] > 0]


def surest_level(findings: list[PlainRow]) -> LevelName:
    """Return the first level in the queue's order that any of these findings has."""
    return min((f["level"] for f in findings), key=LEVEL_NAMES.index, default="unusual")


def _on_cells_with_points(findings: list[PlainRow]) -> list[PlainRow]:
    """Return all the findings on those cells of a record on which any finding has points."""
    variables = {finding["variable"] for finding in with_points(findings)}
    return [finding for finding in findings if finding["variable"] in variables]


def money_at_stake(findings: Iterable[PlainRow]) -> float | None:
    """Return the largest signed sum at stake in a record's surest findings that have one."""
    priced = [finding for finding in findings if finding["at_stake"]]
    stakes = [finding["at_stake"] for finding in priced if finding["level"] == surest_level(priced)]
    return max(stakes, key=abs, default=None)
