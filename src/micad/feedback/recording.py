"""From a finished run's files to its cases in the database."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.feedback.identity import Verdicts
from micad.model.cases import at_stake, finding_of, shown_values
from micad.schemas.columns import ROW
from micad.schemas.findings import as_text, read_findings
from micad.schemas.summary import Case, Detail, Finding, Value
from micad.store.cases import SAMPLE, Member, Night, Raised, store
from micad.store.database import AMONG, transaction
from micad.store.exceptions import ON_A_VALUE
from micad.store.layout import Workspace
from micad.store.records import pick, read_parts, read_rejected
from micad.store.runs import Run
from micad.store.verdicts import pack

log = logging.getLogger("micad")

MOST_RECORDS = 20_000  # of a run's best cases
_MOST_MEMBERS = 5_000
_MOST_QUIET = 1_000  # of a group that flags no record
_FLAGS = ["row", "score", "flagged"]
_MOST_LETTERS = 2_000  # of a cell, that are searched
_PAYMENTS_OF_A_PARTY, _MOST_PAYMENTS = 100, 20_000


def record_run(workspace: Workspace, run: Run) -> None:
    night = Recorder(workspace, run).night()
    with transaction(workspace.root, write=True) as database:
        store(database, night)


def record_earlier_runs(workspace: Workspace) -> None:
    """Record the finished runs that the database lacks, such as those of an earlier micad."""
    with transaction(workspace.root) as database:
        known = {name for (name,) in database.execute("select name from runs")}
    runs = [run for run in workspace.runs() if run.manifest.state == "completed"]
    superseded = {name for run in runs for name in run.manifest.supersedes}
    for run in (run for run in runs if run.name not in known | superseded):
        try:
            record_run(workspace, run)
        except (OSError, ValueError, pa.ArrowException) as error:  # the others still count
            log.warning("The cases of run %s cannot be read: %s", run.name, error)


class Recorder:
    def __init__(self, workspace: Workspace, run: Run) -> None:
        self.workspace, self.run, self.summary = workspace, run, run.summary()
        self.columns, self.drawn = self.summary.columns, self.summary.random_rows
        self.cases, self.unlisted = self._queue()
        self.rows = sorted({*self.drawn, *(row for case in self.cases for row in case["kept"])})
        self.found: dict[int, list[dict[str, Any]]] = defaultdict(list)
        if (path := run.folder / "findings.parquet").exists() and self.rows:
            found = read_findings(path, rows=self.rows).sort_values("points", ascending=False)
            for each in found.astype(object).where(found.notna(), None).to_dict("records"):
                self.found[each["row"]].append(each)
        twins = [r for own in self.found.values() for f in own for r in f["related"] or ()]
        wanted = [*self.rows, *(each["row"] for each in twins if not each["run"])]
        refused = read_rejected(run.folder, self.columns)
        parts = pick(run.work / "records.parquet", ROW, wanted), refused[refused[ROW].isin(wanted)]
        self.parts = [each.reset_index(drop=True) for each in parts if len(each)]
        self.records = {row: record for part in self.parts for row, record in self._read(part)}
        scores = pick(run.folder / "scores.parquet", "row", self.rows)
        self.scores = scores.set_index("row").to_dict("index")

    def night(self) -> Night:
        s, manifest = self.summary, self.run.manifest
        about = {"id", "entity", "amount", "date", "threshold", "rules", "columns"}
        run = {
            "name": self.run.name,
            "title": self.run.title,
            "day": self.day,
            "unflagged": s.rows.scored - s.rows.flagged,
            "unlisted": self.unlisted,
            "incidents": json.dumps([each.message for each in s.incidents]),
            "held_back": json.dumps(s.held_back),
            "about": s.model_dump_json(include=about),
        }
        drawn = [{"row": row, "score": 0.0, "rows": [row], "kept": [row]} for row in self.drawn]
        cases = [self._raised(each) for each in (*self.cases, *drawn)]
        return Night(
            run, manifest.created.isoformat(), cases, manifest.supersedes, self._payments()
        )

    def _queue(self) -> tuple[list[dict[str, Any]], int]:
        """The cases within the limits, each with the rows that are `kept`; and how many are not."""
        if (path := self.run.work / "cases.parquet").exists():
            cases = pd.read_parquet(path)
        else:  # in format 1, each flagged record was a case
            scores = pd.read_parquet(self.run.folder / "scores.parquet", columns=_FLAGS)
            cases = scores[scores["flagged"]].sort_values("score", ascending=False)
            cases = cases.assign(rows=[[row] for row in cases["row"]], group=None)
        most = np.where(cases["score"] > 0, _MOST_MEMBERS, _MOST_QUIET)
        sizes = np.minimum([len(rows) for rows in cases["rows"]], most)
        listed = cases[sizes.cumsum() <= MOST_RECORDS].to_dict("records")
        for case, size in zip(listed, sizes, strict=False):
            case["kept"] = list(dict.fromkeys(map(int, case["rows"][:size])))
        return listed, len(cases) - len(listed)

    def _read(self, records: pd.DataFrame) -> Iterator[tuple[int, dict[str, Any]]]:
        rows, packed = records[ROW].tolist(), pack(records, self.columns)
        keys = pick(self.run.work / "keys.parquet", "row", rows).set_index("row").to_dict("index")
        typed = records.filter([each.name for each in self.columns]).astype(object)
        typed = typed.where(typed.notna(), None).to_dict("records")
        numbers = {each.name for each in self.columns if each.kind == "number"}
        shown, twins = shown_values(self.columns, records), self._seen_before(records)
        for k, row in enumerate(rows):
            own = [keys[row].get(name) for name in ("key", "verdict_key")] if row in keys else []
            cells = {
                name: v if name in numbers and v is not None else (as_text(v) or "")[:_MOST_LETTERS]
                for name, v in typed[k].items()
            }
            known = [*(f"{int(key):016x}" for key in own if key), *filter(None, [twins[k]])]
            stored = {name: packed[name].iat[k] for name in ("record", "written")}
            yield row, {"keys": known, "shown": shown[k], "cells": cells, **stored}

    def _seen_before(self, records: pd.DataFrame) -> list[str | None]:
        """Each record's key in the runs whose columns differed, where it has a stored case."""
        if self.summary.id not in records:
            return [None] * len(records)
        with transaction(self.workspace.root) as database:
            stored = pd.read_sql(
                "select key, null as verdict, record, written from records join evidence using (id)"
                f" where name {AMONG} and record != '{{}}' order by id",
                database,
                params=[json.dumps(list(map(as_text, records[self.summary.id].tolist())))],
            )
        known = Verdicts(stored)
        keys = [*known.table["key"], None]
        return [keys[k] for k in known.places(records, self.columns)]

    def _raised(self, case: dict[str, Any]) -> Raised:
        group = case["group"] if isinstance(case.get("group"), str) else None
        members = [self._member(row, group, case["score"]) for row in case["kept"]]
        found = self._findings(case["row"], group, case["score"])
        checks = list(dict.fromkeys(each["check"] for each in found)) or ["value"]
        trusted = all(each["variable"] != self.date for each in found)
        day = ((trusted and self.records[case["row"]]["cells"].get(self.date)) or self.day)[:10]
        more = len(set(case["rows"])) - len(members)
        drawn = not (group or case["score"])
        return Raised([SAMPLE] if drawn else checks, day, case["score"], group, members, more)

    def _findings(self, row: int, group: str | None, score: float) -> list[dict[str, Any]]:
        """A group that flags no record is about its own cells, and the others about the rest."""
        if score:
            return [each for each in self.found[row] if each["points"] > 0] or self.found[row]
        return [each for each in self.found[row] if group and each["group"] == group]

    def _member(self, row: int, group: str | None, score: float) -> Member:
        record, found = self.records[row], self._findings(row, group, score)
        told = self._told(row, found, score, drawn=not (group or score))
        keys, packed = record["keys"], (record["record"], record["written"])
        if group and not score:  # a verdict on such a cell says nothing about its record
            cell = f"{found[0]['check']} {found[0]['variable']}"
            keys = [blake2b(f"{key} {cell}".encode(), digest_size=8).hexdigest() for key in keys]
            packed = "{}", "{}"
        kinds = {"value" if each["check"] in ON_A_VALUE else each["check"] for each in found}
        variables = {each["variable"] for each in found}
        texts = [*record["shown"].values(), *json.loads(record["written"]).values()]
        texts += [each for each in record["cells"].values() if isinstance(each, str)]
        return Member(
            keys,
            row,
            told.name,
            kinds.pop() if len(kinds) == 1 else None,
            variables.pop() if len(variables) == 1 else None,
            told.at_stake,
            told.reason,
            *packed,
            told.model_dump_json(exclude_defaults=True),
            " ".join(dict.fromkeys([told.name, *texts, told.reason])),
            record["cells"],
        )

    def _told(self, row: int, found: list[dict[str, Any]], score: float, *, drawn: bool) -> Case:
        """The summary's account of a record, or else what its findings and values give."""
        record, scored = self.records[row], self.scores.get(row, {})
        values = [Value(name=name, text=text) for name, text in record["shown"].items()]
        stake = at_stake(found)
        if score and (case := self._described.get(row)):
            own: dict[str, Any] = {"at_stake": stake} if found else {}
            own |= {"detail": case.detail or Detail(record=values), "members": [], "size": 1}
            return case.model_copy(update=own)
        reason = (score and scored.get("reason")) or (found and found[0]["message"]) or ""
        return Case(
            row=row,
            id=as_text(record["cells"].get(self.summary.id) or None),
            score=scored.get("score", score),
            flagged=bool(score),
            top_variable=(found[0]["variable"] if found else score and scored["top_variable"])
            or "",
            reason="Not flagged. Drawn at random, to estimate what is missed" if drawn else reason,
            at_stake=stake,
            suspects=[],
            terms=[],
            findings=[self._with_twins(finding_of(each)) for each in found],
            detail=Detail(record=values),
        )

    def _with_twins(self, finding: Finding) -> Finding:
        for other in finding.related:
            if not other.run and other.row in self.records:
                other.values = self.records[other.row]["shown"]
                other.id = other.values.get(self.summary.id or "")
        return finding

    @cached_property
    def _described(self) -> dict[int, Case]:
        return {case.row: case for case in self.summary.queue if case.flagged or not case.group}

    @cached_property
    def date(self) -> str | None:
        """The column that gives a record its period."""
        dates = (each.name for each in self.columns if each.kind == "date")
        return self.summary.date or next(dates, None)

    @cached_property
    def day(self) -> str:
        """The middle of the table's period, which the random sample gives; or the run's day."""
        days = sorted(filter(None, (self.records[r]["cells"].get(self.date) for r in self.drawn)))
        return days[len(days) // 2][:10] if days else f"{self.run.manifest.created:%Y-%m-%d}"

    def _payments(self) -> list[tuple[str, str, float]]:
        """Each party's latest payments in the reference and the batch; those of cases first."""
        names = [self.summary.entity, self.date, self.summary.amount]
        if None in names or len(set(names)) < len(names):
            return []
        party, date, _ = wanted = list(map(str, names))
        ours = {self.records[row]["cells"].get(party) for row in self.rows}
        reference = self.workspace.model_of(self.run) / "reference.parquet"
        table = None
        for path in (reference, self.run.work / "records.parquet"):
            for part in read_parts(path, wanted):
                if len(part.columns) == len(wanted):
                    part = part.dropna().astype({party: "str"})
                    part = part.assign(ours=part[party].isin(ours))
                    table = pd.concat([table, part[part["ours"]] if path == reference else part])
                    table = table.drop_duplicates().sort_values(["ours", date])
                    table = table.groupby(party).tail(_PAYMENTS_OF_A_PARTY).tail(_MOST_PAYMENTS)
        rows = [] if table is None else table[wanted].itertuples(index=False)
        return [(name, str(day)[:10], amount) for name, day, amount in rows]
