"""The cases of all runs. A record that is seen again stays in the case that it first joined."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from micad.schemas.columns import match_key
from micad.store.database import AMONG, Database, transaction
from micad.store.layout import Workspace

SAMPLE = "sample"  # in place of a check: a record that was not flagged, drawn at random
OPEN = "status in ('open', 'follow up')"
RAISED = f"size > 0 and cases.kind != '{SAMPLE}'"


@dataclass
class Member:
    """A record of a case. `keys` has its key in this run, then those it is known by elsewhere."""

    keys: list[str]
    reason: str
    record: dict[str, Any]  # its row of `records`
    evidence: dict[str, Any]  # its row of `evidence`
    words: str
    cells: dict[str, float | str]


@dataclass
class Raised:
    """A case as one run raised it, with its leading record first."""

    case: dict[str, Any]  # its row of `cases`
    group: str | None
    members: list[Member]


def searchable(text: str) -> str:
    """The form in which text is searched: `1010` finds 1,010."""
    return re.sub(r",(?<=\d,)(?=\d{3})", "", match_key(text))


def store(
    database: Database,
    run: dict[str, Any],
    cases: list[Raised],
    payments: list[tuple[str, str, float]],
    supersedes: list[str],
) -> None:
    """Record a run, in place of an earlier attempt at it and of the runs that it supersedes."""
    name = run["name"]
    if database.row("select 1 from runs where name = ? and superseded", name):
        return
    redone = database.do("delete from runs where name = ?", name).rowcount
    changed = _withdraw(database, name, keep_decided=True) if redone else set()
    for other in supersedes:
        database.do("update runs set superseded = 1 where name = ?", other)
        changed |= _withdraw(database, other, keep_decided=False)
    database.insert("runs", **run)
    for case in cases:
        changed |= _add(database, name, case)
    paid = ((*each, name) for each in payments)
    database.executemany("insert or ignore into payments values (?, ?, ?, ?)", paid)
    settle(database, changed)


def settle(database: Database, cases: Iterable[int]) -> None:
    """Work out anew what follows from the verdicts and the runs, for these cases."""
    database.do(
        f"""update records set
            verdict = (select v.verdict from aliases join verdicts v using (key)
                       where aliases.record = records.id order by seq desc limit 1),
            counts = exists (select 1 from sightings where record = records.id)
        where case_id {AMONG}""",
        ids := list(cases),
    )
    database.do(
        f"""update cases set (size, stake, confirmed, status) = (
            select count(*), abs(total(stake)), abs(total(iif(verdict = 'anomaly', stake, 0))), case
                when count(verdict) = count(*)
                    then iif(max(verdict = 'anomaly'), 'confirmed', 'dismissed')
                when exception then 'excepted'
                when follow then 'follow up'
                else 'open' end
            from records where case_id = cases.id and counts
        ) where id {AMONG}""",
        ids,
    )


def runs_with_open_cases(workspace: Workspace) -> set[str]:
    """Return the names of the recorded runs that hold a record of a case still to be decided."""
    with transaction(workspace.root) as database:
        seen = "cases join records on case_id = cases.id join sightings on record = records.id"
        return set(database.column(f"select distinct run from {seen} where {RAISED} and {OPEN}"))


def _add(database: Database, run: str, raised: Raised) -> set[int]:
    """Add the records that are new: to the open case of the known ones, or else to a new case."""
    known = [_known(database, member) for member in raised.members]
    # A record of an earlier random sample that is flagged now needs a case of its own.
    drawn = raised.case["kind"] == SAMPLE
    settled = [each if each and (drawn or each["kind"] != SAMPLE) else None for each in known]
    new = [member for member, each in zip(raised.members, settled, strict=True) if not each]
    home = next((each["case_id"] for each in settled if each and each["open"]), None)
    if new and home is None:
        home = database.insert("cases", **raised.case)
        headline = raised.group if raised.group and len(new) > 1 else new[0].reason
        database.insert("headlines", case_id=home, text=headline)
    for member, before, found in zip(raised.members, known, settled, strict=True):
        # Within a group, two records can have one key.
        if found := found or (len(new) > 1 and _known(database, member, home)):
            id = found["record"]
        else:
            if before:
                database.do("delete from sightings where record = ?", before["record"])
            id = database.insert("records", case_id=home, **member.record)
            database.insert("evidence", id=id, key=member.keys[0], run=run, **member.evidence)
            database.insert("words", id=id, case_id=home, text=searchable(member.words))
            cells = [(*cell, id) for cell in member.cells.items()]
            database.executemany("insert into cells values (?, ?, ?)", cells)
        database.executemany("replace into aliases values (?, ?)", [(k, id) for k in member.keys])
        row = member.evidence["row"]
        database.do("insert or ignore into sightings values (?, ?, ?)", run, row, id)
    return {each["case_id"] for each in known if each} | ({home} if home else set())


def _known(database: Database, member: Member, case: int | None = None) -> Any:
    """The stored record with one of these keys, in any case or in a given one."""
    return database.row(
        f"select record, case_id, cases.kind, {OPEN} as open from aliases"
        " join records on records.id = record join cases on cases.id = case_id"
        f" where key {AMONG} and case_id = coalesce(?, case_id)",
        member.keys,
        case,
    )


def _withdraw(database: Database, run: str, *, keep_decided: bool) -> set[int]:
    """Take back what a run showed. Records that only it showed go, unless somebody touched them.

    A run that is redone no longer flags what was dismissed, so it has to keep those.
    """
    seen = database.rows(
        "select distinct id, case_id, verdict is not null or case_id in"
        " (select id from cases where exception) as decided"
        " from sightings join records on id = record where run = ?",
        run,
    )
    gone = [each["id"] for each in seen if not (keep_decided and each["decided"])]
    database.do(f"delete from sightings where run = ? and record {AMONG}", run, gone)
    database.do("delete from payments where run = ?", run)
    unused = database.column(
        f"delete from records where id {AMONG} and verdict is null"
        " and not exists (select 1 from sightings where record = records.id)"
        " and not exists (select 1 from events where case_id = records.case_id) returning id",
        gone,
    )
    for rows in (
        "evidence where id",
        "words where id",
        "cells where record",
        "aliases where record",
    ):
        database.do(f"delete from {rows} {AMONG}", unused)
    return {each["case_id"] for each in seen}
