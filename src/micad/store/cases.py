"""The cases of all runs. A record that is seen again stays in the case that it first joined."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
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
    row: int
    name: str
    kind: str | None
    variable: str | None
    stake: float | None
    reason: str
    record: str
    written: str
    told: str
    words: str
    cells: dict[str, float | str]


@dataclass
class Raised:
    """A case as one run raised it, with its leading record first."""

    checks: list[str]
    day: str
    score: float
    group: str | None
    members: list[Member]
    more: int = 0


@dataclass
class Night:
    """A row of `runs`, the run's cases, and payments to draw their parties' histories from."""

    run: dict[str, Any]
    created: str
    cases: list[Raised]
    supersedes: list[str] = field(default_factory=list)
    payments: list[tuple[str, str, float]] = field(default_factory=list)


def searchable(text: str) -> str:
    """The form in which text is searched: `1010` finds 1,010."""
    return re.sub(r"(?<=\d),(?=\d{3})", "", match_key(text))


def store(database: Database, night: Night) -> None:
    """Record a run, in place of an earlier attempt at it and of the runs that it supersedes."""
    name, names = night.run["name"], ", ".join(night.run)
    before = database.execute("select superseded from runs where name = ?", [name]).fetchone()
    if before and before["superseded"]:
        return
    changed = _withdraw(database, name, keep_decided=True) if before else set()
    for other in night.supersedes:
        database.execute("update runs set superseded = 1 where name = ?", [other])
        changed |= _withdraw(database, other, keep_decided=False)
    database.execute(
        f"replace into runs ({names}) values ({', '.join('?' * len(night.run))})",
        list(night.run.values()),
    )
    for case in night.cases:
        changed |= _add(database, night, case)
    database.executemany(
        "insert or ignore into payments values (?, ?, ?, ?)",
        ((*each, name) for each in night.payments),
    )
    settle(database, changed)


def settle(database: Database, cases: Iterable[int]) -> None:
    """Work out anew what follows from the verdicts and the runs, for these cases."""
    ids = [json.dumps(list(cases))]
    database.execute(
        f"""update records set
            verdict = (select v.verdict from aliases join verdicts v using (key)
                       where aliases.record = records.id order by seq desc limit 1),
            counts = exists (select 1 from sightings where record = records.id)
        where case_id {AMONG}""",
        ids,
    )
    database.execute(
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


def cases_of(database: Database, keys: Sequence[str]) -> list[int]:
    found = database.execute(
        f"select distinct case_id from aliases join records on id = record where key {AMONG}",
        [json.dumps(keys)],
    )
    return [each for (each,) in found]


def runs_with_open_cases(workspace: Workspace) -> set[str]:
    """Return the names of the recorded runs that hold a record of a case still to be decided."""
    with transaction(workspace.root) as database:
        found = database.execute(
            "select distinct run from cases join records on case_id = cases.id"
            f" join sightings on record = records.id where {RAISED} and {OPEN}"
        )
        return {name for (name,) in found}


def _add(database: Database, night: Night, case: Raised) -> set[int]:
    """Add the records that are new: to the open case of the known ones, or else to a new case."""
    known = {id(member): _known(database, member) for member in case.members}
    changed = {each["case_id"] for each in known.values() if each}
    drawn = case.checks[0] == SAMPLE
    # A record of an earlier random sample that is flagged now needs a case of its own.
    settled = {k: each for k, each in known.items() if each and (drawn or each["kind"] != SAMPLE)}
    new = [member for member in case.members if id(member) not in settled]
    home = next((each["case_id"] for each in settled.values() if each["open"]), None)
    if new and home is None:
        checks = f",{','.join(case.checks)},"
        home = database.execute(
            "insert into cases (kind, checks, raised, day, score, more) values (?, ?, ?, ?, ?, ?)",
            [case.checks[0], checks, night.created, case.day, case.score, case.more],
        ).lastrowid
        headline = case.group if case.group and len(new) > 1 else new[0].reason
        database.execute("insert into headlines values (?, ?)", [home, headline])
    for member in case.members:
        if found := settled.get(id(member)) or _known(database, member, home):
            record = found["record"]
        else:
            if sampled := known[id(member)]:
                database.execute("delete from sightings where record = ?", [sampled["record"]])
            record = _insert(database, night.run["name"], home, member)
        database.executemany(
            "replace into aliases values (?, ?)", [(k, record) for k in member.keys]
        )
        database.execute(
            "insert or ignore into sightings values (?, ?, ?)",
            [night.run["name"], member.row, record],
        )
    return changed | ({home} if home else set())


def _known(database: Database, member: Member, case: int | None = None) -> Any:
    """The stored record with one of these keys, in any case or in a given one."""
    return database.execute(
        f"select record, case_id, cases.kind, {OPEN} as open from aliases"
        " join records on records.id = record join cases on cases.id = case_id"
        f" where key {AMONG} and case_id = coalesce(?, case_id)",
        [json.dumps(member.keys), case],
    ).fetchone()


def _insert(database: Database, run: str, case: int | None, m: Member) -> int | None:
    record = database.execute(
        "insert into records (case_id, kind, variable, stake, name) values (?, ?, ?, ?, ?)",
        [case, m.kind, m.variable, m.stake, m.name],
    ).lastrowid
    database.execute(
        "insert into evidence values (?, ?, ?, ?, ?, ?, ?)",
        [record, m.keys[0], run, m.row, m.record, m.written, m.told],
    )
    database.execute("insert into words values (?, ?, ?)", [record, case, searchable(m.words)])
    database.executemany(
        "insert into cells values (?, ?, ?)", [(*cell, record) for cell in m.cells.items()]
    )
    return record


def _withdraw(database: Database, run: str, *, keep_decided: bool) -> set[int]:
    """Take back what a run showed. Records that only it showed go, unless somebody touched them.

    A run that is redone no longer flags what was dismissed, so it has to keep those.
    """
    seen = database.execute(
        "select distinct id, case_id, verdict is not null or case_id in"
        " (select id from cases where exception) as decided"
        " from sightings join records on id = record where run = ?",
        [run],
    ).fetchall()
    gone = json.dumps([each["id"] for each in seen if not (keep_decided and each["decided"])])
    database.execute(f"delete from sightings where run = ? and record {AMONG}", [run, gone])
    database.execute("delete from payments where run = ?", [run])
    unused = database.execute(
        f"select json_group_array(id) from records where id {AMONG} and verdict is null"
        " and not exists (select 1 from sightings where record = records.id)"
        " and not exists (select 1 from events where case_id = records.case_id)",
        [gone],
    ).fetchone()
    for table in ("records", "evidence", "words"):
        database.execute(f"delete from {table} where id {AMONG}", unused)
    for table in ("cells", "aliases"):
        database.execute(f"delete from {table} where record {AMONG}", unused)
    return {each["case_id"] for each in seen}
