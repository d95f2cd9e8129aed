"""From a finished run's files to its cases in the database."""

import json
import logging
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.cases.building import CaseBuilder, QueueEntry
from micad.cases.separating import with_other_findings
from micad.data.keys import cell_key, shape_of
from micad.data.money import Money
from micad.feedback.dealings import dealings_of
from micad.schemas.cases import Case
from micad.schemas.columns import ROW, Column
from micad.schemas.findings import as_text
from micad.schemas.stages import EarlierCase
from micad.schemas.summary import About, Summary
from micad.store import batches
from micad.store.cases import CHOSEN, NO_VALUES, SAMPLE, CaseRecord, RaisedCase, store_run
from micad.store.changes import Sequel
from micad.store.listed import Listed
from micad.store.money import Worth
from micad.store.old_cases import read_queue
from micad.store.parties import Dealings
from micad.store.record_kinds import VALUE_CHECKS
from micad.store.records import PlainRow
from micad.store.runs import Run
from micad.store.verdicts import values_as_json
from micad.store.workspace import Workspace

log = logging.getLogger("micad")

# These limits bound the time that a run spends on the database, and how fast that grows.
MOST_RECORDS = 20_000  # of a run's best cases
_MOST_MEMBERS = 5_000  # of one group
_MOST_QUIET_MEMBERS = 1_000  # of a group that flags no record
_MOST_SEARCHED_CHARACTERS = 2_000  # of a cell


def record_earlier_runs(workspace: Workspace) -> None:
    """Record the finished runs that the database lacks, such as those of an earlier micad."""
    with workspace.database() as database:
        recorded = set(database.column("select name from runs"))
        recorded.update(batches.superseded_runs(database))
    runs = [run for feed in workspace.stored_feeds() for run in feed.runs(but=recorded)]
    for run in sorted(runs, key=lambda run: run.name):
        if run.manifest.state != "completed" or run.manifest.is_trial:
            continue
        try:
            Recorder(run, run.summary()).record([], Sequel())
        except (OSError, ValueError, pa.ArrowException) as error:  # the others still count
            log.warning("The cases of run %s cannot be read: %s", run.name, error)


class Recorder:
    """Turns a run's cases and its random sample into rows of the database.

    Args:
        also: Further rows to read into `listed`, so that a caller need not read the files again.
        earlier_cases: Those that the run's records continue.
        money: How the table's money is written. Without it, that is its amount as it stands.

    Attributes:
        listed: What the run's files hold on the records of those cases.
    """

    def __init__(
        self,
        run: Run,
        summary: Summary,
        also: Iterable[int] = (),
        earlier_cases: Iterable[EarlierCase] = (),
        money: Money | None = None,
    ) -> None:
        self._run = run
        self._summary = summary
        self._keys_of_cells = {
            (case.row, *case.faults[0]): case.key
            for case in earlier_cases
            if case.cause_only and case.faults
        }
        queue = read_queue(run.folder)
        entries, self._omitted_rows = _entries_within_limits(queue)
        self._unlisted_cases = len(queue) - len(entries)

        rows = {row for entry in entries for row in entry.rows}.union(summary.random_rows)
        columns = summary.columns
        self.listed = listed = Listed(run, columns, [*rows, *also])
        self._entries = with_other_findings(entries, listed, summary.threshold)
        self._entries += [QueueEntry([row]) for row in summary.random_rows]
        self._builder = CaseBuilder(
            listed.findings,
            listed.scores,
            listed.tables,
            columns,
            summary.id,
            summary.money_columns,
        )
        self._cells = {row: _filter_cells(listed.values[row], columns) for row in rows}
        money = money or (Money(amount=summary.amount) if summary.amount else None)
        self._worths = _worths(listed.tables, money) if money else {}
        self._shapes: dict[int, str] = {}
        for table in listed.tables:
            self._shapes.update(dict.fromkeys(table[ROW], shape_of(table, run.columns())))
        # The lead of a group that flags no record may lead a case of its own too.
        self._in_summary = {c.row: c for c in summary.queue if c.flagged or c.group is None}

        first_date = next((column.name for column in columns if column.kind == "date"), "")
        self._date_column = summary.date or first_date
        self._day = self._day_of_batch()

    def record(self, supersedes: list[str], sequel: Sequel) -> None:
        """Store the run, its cases and its sequel. It takes the place of those it `supersedes`."""
        about, cases, dealings = self.about(), self.cases(), self.dealings()
        withdraws = self._run.manifest.withdraws
        with self._run.feed.workspace.database(write=True) as database:
            store_run(database, about, cases, dealings, supersedes, sequel, withdraws=withdraws)

    def about(self) -> dict[str, Any]:
        """Return the run's row of the table `runs`."""
        run, summary = self._run, self._summary
        return {
            "name": run.name,
            "feed": run.feed.name,
            "title": run.title,
            "day": self._day,
            "unflagged": summary.rows.scored - summary.rows.flagged,
            "unlisted": self._unlisted_cases,
            "incidents": [incident.message for incident in summary.incidents],
            "held_back": summary.held_back,
            "from_app": run.manifest.from_app,
            "about": summary.model_dump_json(include=set(About.model_fields)),
        }

    def cases(self) -> list[RaisedCase]:
        """Return the run's cases, best first, and then one for each random record."""
        return [self._raised_case(entry) for entry in self._entries]

    def chosen_case(self, row: int, reason: str) -> RaisedCase:
        """Return the case that somebody makes of a record which was `also` read."""
        self._cells[row] = _filter_cells(self.listed.values[row], self._summary.columns)
        case = self._raised_case(QueueEntry([row]))
        case.columns |= {
            "kind": CHOSEN,
            "checks": f",{CHOSEN},",
            "variable": "",
            "raised_level": "unusual",
        }
        record = case.records[0]
        details = Case.model_validate_json(record.evidence["details"])
        details.reason, details.level = reason, "unusual"
        record.evidence["details"] = details.model_dump_json(exclude_defaults=True)
        record.reason, record.words = reason, f"{record.words} {reason}"
        return case

    def dealings(self) -> Dealings:
        """Return what the run adds to the pages of its parties."""
        parties = {self._summary.party_of(self.listed.values[row])["party"] for row in self._cells}
        return dealings_of(self._run, self._summary, self._date_column, set(filter(None, parties)))

    def _day_of_batch(self) -> str:
        """Return the median date of the random sample, or else the day of the run."""
        dates = [self._cells[row].get(self._date_column) for row in self._summary.random_rows]
        in_order = sorted(filter(None, dates))
        if not in_order:
            return f"{self._run.manifest.created:%Y-%m-%d}"
        return _day_of(in_order[len(in_order) // 2])

    def _raised_case(self, entry: QueueEntry) -> RaisedCase:
        """Return a case's row of the table `cases`, with its records."""
        findings = self._builder.raising_findings(entry, entry.lead)
        checks = list(dict.fromkeys(finding["check"] for finding in findings))
        if not checks:  # a random record has no findings, and nor has a run of format 1
            checks = [SAMPLE if entry.is_random else "value"]
        date = self._cells[entry.lead].get(self._date_column)
        day = _day_of(date) if date else self._day
        is_date_suspect = any(finding["variable"] == self._date_column for finding in findings)
        if is_date_suspect and abs(int(day[:4]) - int(self._day[:4])) > 1:
            day = self._day  # a mistyped year would stretch every chart
        columns = {
            "kind": checks[0],
            "variable": (findings[0]["variable"] if findings else None) or "",
            "raised_level": entry.level,
            "checks": f",{','.join(checks)},",
            "raised": self._run.manifest.created.isoformat(),
            "day": day,
            "score": entry.score,
            "currency": self._summary.money_unit,
            "more": self._omitted_rows.get(entry.cause, 0),
        }
        return RaisedCase(columns, entry.group, [self._record(entry, row) for row in entry.rows])

    def _record(self, entry: QueueEntry, row: int) -> CaseRecord:
        """Return all that the database keeps of one record of a case."""
        findings = self._builder.raising_findings(entry, row)
        case = self._builder.for_member(entry, row, self._in_summary.get(row))
        key = self.listed.keys[row]
        values = values_as_json(self.listed.values[row], self._summary.columns)
        search_text = self._search_text(case, json.loads(values["written"]))
        cause_only = entry.is_about_cause_alone(row)
        if cause_only:
            fault = findings[0]["check"], findings[0]["variable"]
            key = self._keys_of_cells.get((row, *fault)) or cell_key(key, *fault)
            values = dict.fromkeys(values, NO_VALUES)

        repair = case.offered_repair(lead=self._in_summary.get(entry.lead))
        kinds = ["value" if f["check"] in VALUE_CHECKS else f["check"] for f in findings]
        columns = {
            "kind": _common_value(kinds),
            "variable": _common_value(finding["variable"] for finding in findings),
            "faults": sorted({_fault_of(finding) for finding in findings}),
            **self._summary.party_of(self.listed.values[row]),
            "repair": list(repair) if repair else None,
            "stake": case.at_stake,
            "cause_only": cause_only,
            "name": case.name,
        }
        details = case.model_dump_json(exclude_defaults=True)
        evidence = {"row": row, "shape": self._shapes[row], **values, "details": details}
        evidence["worth"] = [] if cause_only else self._worths.get(row, [])
        evidence["is_rejected"] = row not in self.listed.scores
        return CaseRecord(key, case.reason, columns, evidence, search_text, self._cells[row])

    def _search_text(self, case: Case, as_written: dict[str, str]) -> str:
        """Return the text by which a record is found: its name, its values and its reason."""
        shown = self._builder.values[case.row].values()
        in_full = [cell for cell in self._cells[case.row].values() if isinstance(cell, str)]
        texts = [case.name, *shown, *as_written.values(), *in_full, case.reason]
        return " ".join(dict.fromkeys(texts))


def _entries_within_limits(queue: pd.DataFrame) -> tuple[list[QueueEntry], dict[str | None, int]]:
    """Return the first cases with the rows that are kept, and by cause how many rows are not."""
    limits = np.where(queue["score"] > 0, _MOST_MEMBERS, _MOST_QUIET_MEMBERS)
    sizes = np.minimum([len(rows) for rows in queue["rows"]], limits)
    entries = QueueEntry.all_in(queue[sizes.cumsum() <= MOST_RECORDS])
    recorded, omitted_rows = [], {}
    for entry, size in zip(entries, sizes, strict=False):
        rows = list(dict.fromkeys(entry.rows[:size]))
        recorded.append(replace(entry, rows=rows))
        omitted_rows[entry.cause] = len(set(entry.rows)) - len(rows)
    return recorded, omitted_rows


def _filter_cells(record: PlainRow, columns: list[Column]) -> dict[str, Any]:
    """Return a record's values as the queue's filters compare them: numbers, or else text."""
    cells = {}
    for column in columns:
        if column.name not in record:
            continue
        value = record[column.name]
        if column.kind == "number" and value is not None:
            cells[column.name] = value
        else:
            cells[column.name] = (as_text(value) or "")[:_MOST_SEARCHED_CHARACTERS]
    return cells


def _worths(tables: list[pd.DataFrame], money: Money) -> dict[int, Worth]:
    """Return, by row, how each record's money follows from its values. It needs a rate."""
    worths: dict[int, Worth] = {}
    for table in tables:
        ways = money.terms(table)
        for place, row in enumerate(table[ROW]):
            own = [[(float(factors[place]), names) for factors, names in way] for way in ways]
            worths[row] = [way for way in own if all(math.isfinite(term[0]) for term in way)]
    return worths


def _day_of(time: str) -> str:
    """Return the date with which a time in ISO form begins."""
    return time[: len("2026-03-31")]


def _fault_of(finding: PlainRow) -> tuple[str, str]:
    """Return a finding's check, and the variable by which an exception goes."""
    return finding["check"], finding["variable"] or next(iter(finding.get("about") or ()), "")


def _common_value(values: Iterable[str | None]) -> str | None:
    """Return the value if all are the same, and otherwise None."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
