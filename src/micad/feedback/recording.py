"""From a finished run's files to its cases in the database."""

import json
import logging
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.data.keys import cell_key, shape_of
from micad.model.cases import at_stake, finding_of, shown_values
from micad.schemas.columns import ROW, Column
from micad.schemas.findings import as_text
from micad.schemas.summary import About, Case, Detail, Summary
from micad.store.cases import SAMPLE, CaseRecord, RaisedCase, store_run
from micad.store.exceptions import VALUE_CHECKS
from micad.store.listed import Listed, Plain
from micad.store.records import read_parts
from micad.store.runs import Run
from micad.store.verdicts import NO_VALUES, values_as_json
from micad.store.workspace import Workspace

log = logging.getLogger("micad")

MOST_RECORDS = 20_000  # of a run's best cases
_MOST_MEMBERS = 5_000
_MOST_QUIET = 1_000  # of a group that flags no record
_MOST_LETTERS = 2_000  # of a cell, that are searched
_PAYMENTS_OF_A_PARTY, _MOST_PAYMENTS = 100, 20_000
_DRAWN = "Not flagged. Drawn at random, to estimate what is missed"


def record_earlier_runs(workspace: Workspace) -> None:
    """Record the finished runs that the database lacks, such as those of an earlier micad."""
    with workspace.database() as database:
        known = set(database.column("select name from runs"))
    runs = [run for run in workspace.runs() if run.manifest.state == "completed"]
    known |= {name for run in runs for name in run.manifest.supersedes}
    for run in (run for run in runs if run.name not in known):
        try:
            Recorder(run, run.summary()).record(run.manifest.supersedes)
        except (OSError, ValueError, pa.ArrowException) as error:  # the others still count
            log.warning("The cases of run %s cannot be read: %s", run.name, error)


class Recorder:
    """`listed` has the records of the cases, of the random sample, and the rows in `also`."""

    def __init__(self, run: Run, summary: Summary, also: Iterable[int] = ()) -> None:
        self.run, self.summary = run, summary
        self.queue, self.unlisted = _queue(run)
        self.queue += [(0.0, None, [row], 0) for row in summary.random_rows]
        self.rows = {row for _, _, rows, _ in self.queue for row in rows}
        self.listed = listed = Listed(run, summary.columns, [*self.rows, *also])
        self.shown: dict[int, dict[str, str]] = {}
        self.shapes: dict[int, str] = {}
        for table in listed.tables:
            self.shown.update(zip(table[ROW], shown_values(summary.columns, table), strict=True))
            self.shapes.update(dict.fromkeys(table[ROW], shape_of(table, run.columns())))
        self.cells = {row: _cells(listed.values[row], summary.columns) for row in self.rows}
        self.described = {c.row: c for c in summary.queue if c.flagged or not c.group}
        # The table's period is known by a date, and its middle by the random sample.
        self.date = summary.date or next((c.name for c in summary.columns if c.kind == "date"), "")
        days = sorted(filter(None, (self.cells[row].get(self.date) for row in summary.random_rows)))
        self.day = days[len(days) // 2][:10] if days else f"{run.manifest.created:%Y-%m-%d}"

    def record(self, supersedes: list[str]) -> None:
        found = self.about(), self.cases(), self.payments()
        with self.run.feed.workspace.database(write=True) as database:
            store_run(database, *found, supersedes)

    def about(self) -> dict[str, Any]:
        """Return the run's row of `runs`."""
        return {
            "name": self.run.name,
            "feed": self.run.feed.name,
            "title": self.run.title,
            "day": self.day,
            "unflagged": self.summary.rows.scored - self.summary.rows.flagged,
            "unlisted": self.unlisted,
            "incidents": [each.message for each in self.summary.incidents],
            "held_back": self.summary.held_back,
            "about": self.summary.model_dump_json(include=set(About.model_fields)),
        }

    def cases(self) -> list[RaisedCase]:
        return [self._raised(*each) for each in self.queue]

    def payments(self) -> list[tuple[str, str, float]]:
        """Return each party's latest in the reference and the batch; those of cases first."""
        party, date, _ = names = [self.summary.entity or "", self.date, self.summary.amount or ""]
        if len(set(names) - {""}) < len(names):
            return []
        ours, table = {cells.get(party) for cells in self.cells.values()}, None
        reference = self.run.model_folder() / "reference.parquet"
        for path in (reference, self.run.work / "records.parquet"):
            for part in (each for each in read_parts(path, names) if list(each) == names):
                part = part.dropna().astype({party: "str"})
                part = part.assign(ours=part[party].isin(ours))
                table = pd.concat([table, part[part["ours"]] if path == reference else part])
                table = table.drop_duplicates().sort_values(["ours", date])
                table = table.groupby(party).tail(_PAYMENTS_OF_A_PARTY).tail(_MOST_PAYMENTS)
        rows = [] if table is None else table[names].itertuples(index=False)
        return [(name, str(day)[:10], amount) for name, day, amount in rows]

    def _raised(self, score: float, group: str | None, rows: list[int], more: int) -> RaisedCase:
        found = self._findings(rows[0], group, score)
        checks = list(dict.fromkeys(each["check"] for each in found))
        checks = checks or ["value" if score or group else SAMPLE]
        trusted = all(each["variable"] != self.date for each in found)
        case = {
            "kind": checks[0],
            "checks": f",{','.join(checks)},",
            "raised": self.run.manifest.created.isoformat(),
            "day": ((trusted and self.cells[rows[0]].get(self.date)) or self.day)[:10],
            "score": score,
            "more": more,
        }
        return RaisedCase(case, group, [self._member(row, group, score) for row in rows])

    def _findings(self, row: int, group: str | None, score: float) -> list[Plain]:
        """A group that flags no record is about its own cells, and the others about the rest."""
        found = self.listed.findings[row]
        if score:
            return [each for each in found if each["points"] > 0] or found
        return [each for each in found if group and each["group"] == group]

    def _member(self, row: int, group: str | None, score: float) -> CaseRecord:
        found, key = self._findings(row, group, score), self.listed.keys[row]
        told, cells = self._told(row, found, score), self.cells[row]
        packed = values_as_json(self.listed.values[row], self.summary.columns)
        texts = [told.name, *self.shown[row].values(), *json.loads(packed["written"]).values()]
        texts += [*(each for each in cells.values() if isinstance(each, str)), told.reason]
        if group and not score:  # a verdict on such a cell says nothing about its record
            key = cell_key(key, found[0]["check"], found[0]["variable"])
            packed = dict.fromkeys(packed, NO_VALUES)
        record = {
            "kind": _only("value" if f["check"] in VALUE_CHECKS else f["check"] for f in found),
            "variable": _only(each["variable"] for each in found),
            "stake": told.at_stake,
            "name": told.name,
        }
        details = told.model_dump_json(exclude_defaults=True)
        evidence = {"row": row, "shape": self.shapes[row], **packed, "details": details}
        return CaseRecord(key, told.reason, record, evidence, " ".join(dict.fromkeys(texts)), cells)

    def _told(self, row: int, found: list[Plain], score: float) -> Case:
        """The summary's account of a record, or else what its findings and values give."""
        values = [{"name": name, "text": text} for name, text in self.shown[row].items()]
        detail = Detail.model_validate({"record": values})
        if score and (case := self.described.get(row)):
            own = {"detail": case.detail or detail, "members": [], "size": 1}
            return case.model_copy(update=own | ({"at_stake": at_stake(found)} if found else {}))
        scored, drawn = self.listed.scores.get(row, {}), _DRAWN if not score else ""
        top = found[0]["variable"] if found else score and scored["top_variable"]
        return Case(
            row=row,
            id=as_text(self.cells[row].get(self.summary.id or "") or None),
            score=scored.get("score", score),
            flagged=bool(score),
            top_variable=top or "",
            reason=(score and scored.get("reason")) or (found[0]["message"] if found else drawn),
            at_stake=at_stake(found),
            findings=list(map(finding_of, found)),
            detail=detail,
        ).with_twins(self.shown, self.summary.id)


def _queue(run: Run) -> tuple[list[tuple[float, str | None, list[int], int]], int]:
    """The cases within the limits, and how many are not.

    Each is its score, its group, the rows that are kept, and the number of its other rows.
    """
    if (path := run.work / "cases.parquet").exists():
        cases = pd.read_parquet(path)
    else:  # in format 1, each flagged record was a case
        scores = pd.read_parquet(run.folder / "scores.parquet", columns=["row", "score", "flagged"])
        cases = scores[scores["flagged"]].sort_values("score", ascending=False)
        cases = cases.assign(rows=[[row] for row in cases["row"]], group=None)
    most = np.where(cases["score"] > 0, _MOST_MEMBERS, _MOST_QUIET)
    sizes, listed = np.minimum([len(rows) for rows in cases["rows"]], most), []
    for case, size in zip(cases[sizes.cumsum() <= MOST_RECORDS].itertuples(), sizes, strict=False):
        kept = list(dict.fromkeys(map(int, case.rows[:size])))
        group = case.group if isinstance(case.group, str) else None
        listed.append((case.score, group, kept, len(set(case.rows)) - len(kept)))
    return listed, len(cases) - len(listed)


def _cells(values: Plain, columns: list[Column]) -> dict[str, Any]:
    """What a filter compares: numbers, and the rest as text."""
    cells = {}
    for column in (each for each in columns if each.name in values):
        value = values[column.name]
        number = column.kind == "number" and value is not None
        cells[column.name] = value if number else (as_text(value) or "")[:_MOST_LETTERS]
    return cells


def _only(values: Iterable[str | None]) -> str | None:
    return distinct.pop() if len(distinct := set(values)) == 1 else None
