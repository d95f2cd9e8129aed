"""The cases of all feeds. A record that is seen again stays in the case that it first joined."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from sqlite3 import Row
from typing import Any

from micad.schemas.columns import match_key
from micad.store import batches
from micad.store.database import AMONG, Database

SAMPLE = "sample"  # in place of a check: a record that was not flagged, drawn at random

# Conditions in SQL, on the tables `cases` and `runs`.
IS_OPEN = "status in ('open', 'follow up')"
IS_RAISED = f"size > 0 and cases.kind != '{SAMPLE}'"
RUN_COUNTS = "runs.name not in (select run from superseded_runs)"


@dataclass
class CaseRecord:
    """A record of a case, as one run saw it.

    Attributes:
        columns: Its row of the table `records`.
        evidence: Its row of the table `evidence`.
        words: All the text by which a search finds it.
        cells: Its values by column, for the filters.
    """

    key: str
    reason: str
    columns: dict[str, Any]
    evidence: dict[str, Any]
    words: str
    cells: dict[str, float | str]


@dataclass
class RaisedCase:
    """A case as one run raised it.

    Attributes:
        columns: Its row of the table `cases`.
        group: What its records have in common, in words, if it is a group.
        records: The leading record comes first.
    """

    columns: dict[str, Any]
    group: str | None
    records: list[CaseRecord]


def searchable(text: str) -> str:
    """Return the form in which text is searched: no letter case, and `1010` for 1,010."""
    return re.sub(r",(?<=\d,)(?=\d{3})", "", match_key(text))


def history_name(party: str, currency: str | None) -> str:
    """Return the name under which a party's payments are drawn together: one for each currency."""
    return f"{party} in {currency}" if isinstance(currency, str) else party


def store_run(
    database: Database,
    run: dict[str, Any],
    cases: list[RaisedCase],
    payments: list[tuple[str, str, float]],
    supersedes: list[str],
    decided: dict[str, int],
) -> None:
    """Record a run's cases, in place of an earlier attempt's and of those of the runs it replaces.

    Args:
        run: Its row of the table `runs`.
        payments: The party, day and amount of those that a case's chart may show.
        decided: The rows of the run that have a verdict, by their keys.
    """
    name, feed = run["name"], run["feed"]
    if batches.why_superseded(database, name):
        return
    changed = set()
    if database.do("delete from runs where name = ?", name).rowcount:
        changed |= _withdraw(database, name, keep_decided=True)
    batches.replace_runs(database, supersedes, by=name)
    for other in supersedes:
        _carry_over(database, other, name, decided)
        changed |= _withdraw(database, other, keep_decided=False)
    database.insert("runs", **run)
    for case in cases:
        changed |= _add_case(database, feed, name, case)
    rows = [(feed, *payment, name) for payment in payments]
    database.executemany("insert or ignore into payments values (?, ?, ?, ?, ?)", rows)
    refresh_cases(database, changed)


def refresh_cases(database: Database, cases: Iterable[int]) -> None:
    """Work out anew these cases' status, size and money, from the verdicts and the runs."""
    ids = list(cases)
    database.do(
        f"""update records set
            verdict = (select verdict from verdicts
                       where feed = records.feed and key = records.key order by seq desc limit 1),
            counts = exists (select 1 from sightings where record = records.id)
        where case_id {AMONG}""",
        ids,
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


def runs_with_open_cases(database: Database) -> set[str]:
    """Return the names of the recorded runs that hold a record of a case still to be decided."""
    return set(
        database.column(
            "select distinct run from cases join records on case_id = cases.id"
            f" join sightings on record = records.id where {IS_RAISED} and {IS_OPEN}"
        )
    )


def _add_case(database: Database, feed: str, run: str, case: RaisedCase) -> set[int]:
    """Store a case's records, and return the ids of the cases that this changes.

    Those that have a case stay in it. The new ones join it if it is open, or else get a new case.
    """
    changed = set()
    stored: dict[str, Row] = {}
    for record in case.records:
        if earlier := _stored_record(database, feed, record.key):
            changed.add(earlier["case_id"])
            if earlier["kind"] == SAMPLE and case.columns["kind"] != SAMPLE:
                _take_out_of_sample(database, earlier["id"])
            else:
                stored[record.key] = earlier
                if earlier["is_open"]:
                    _fill_stake(database, earlier["id"], record.columns["stake"])

    ids = {key: earlier["id"] for key, earlier in stored.items()}
    if new := [record for record in case.records if record.key not in stored]:
        open_cases = [earlier["case_id"] for earlier in stored.values() if earlier["is_open"]]
        case_id = open_cases[0] if open_cases else _insert_case(database, feed, case, new)
        changed.add(case_id)
        for record in new:
            if record.key not in ids:  # equal rows have one key, and are one record
                ids[record.key] = _insert_record(database, feed, run, case_id, record)
    sightings = [(run, record.evidence["row"], ids[record.key]) for record in case.records]
    database.executemany("insert or ignore into sightings values (?, ?, ?)", sightings)
    return changed


def _stored_record(database: Database, feed: str, key: str) -> Row | None:
    """Return the `id` of the record with this key, and its case's `case_id`, `kind`, `is_open`."""
    return database.row(
        f"select records.id, case_id, cases.kind, {IS_OPEN} as is_open"
        " from records join cases on cases.id = case_id where records.feed = ? and key = ?",
        feed,
        key,
    )


def _fill_stake(database: Database, record: int, stake: float | None) -> None:
    """Give a record the money at stake that it lacked, as it does until its currency has a rate."""
    filling = "update records set stake = ? where id = ? and stake is null"
    if stake is not None and database.do(filling, stake, record).rowcount:
        details = "update evidence set details = json_set(details, '$.at_stake', ?) where id = ?"
        database.do(details, stake, record)


def _take_out_of_sample(database: Database, record: int) -> None:
    """Free the key of a randomly drawn record that is flagged now, and needs a case of its own."""
    database.do("update records set key = null where id = ?", record)
    database.do("delete from sightings where record = ?", record)


def _insert_case(database: Database, feed: str, case: RaisedCase, new: list[CaseRecord]) -> int:
    """Store a case for the `new` records, and return its id."""
    case_id = database.insert("cases", feed=feed, **case.columns)
    headline = case.group if case.group and len(new) > 1 else new[0].reason
    database.insert("headlines", case_id=case_id, text=headline)
    return case_id


def _insert_record(
    database: Database, feed: str, run: str, case_id: int, record: CaseRecord
) -> int:
    """Store a record with its evidence and what searches need, and return its id."""
    id = database.insert("records", case_id=case_id, feed=feed, key=record.key, **record.columns)
    database.insert("evidence", id=id, run=run, **record.evidence)
    database.insert("words", id=id, case_id=case_id, text=searchable(record.words))
    cells = [(feed, name, value, id) for name, value in record.cells.items()]
    database.executemany("insert into cells values (?, ?, ?, ?)", cells)
    return id


def _carry_over(database: Database, old_run: str, new_run: str, decided: dict[str, int]) -> None:
    """Keep the decided cases of a run that is replaced, whose records the new run has too.

    The new run may not flag those records, and then raises no case that would hold them.
    """
    seen = "select key, id from sightings join records on id = record where run = ?"
    ids = database.pairs(seen, old_run)
    sightings = [(new_run, row, ids[key]) for key, row in decided.items() if key in ids]
    database.executemany("insert or ignore into sightings values (?, ?, ?)", sightings)


def _withdraw(database: Database, run: str, *, keep_decided: bool) -> set[int]:
    """Take back what a run showed, and return the ids of the cases that this changes.

    Records that only this run showed are deleted, unless somebody has touched them.

    Args:
        keep_decided: Keep the run's sightings of decided records. A run that is redone no longer
            flags what was dismissed, and would otherwise lose it.
    """
    seen = database.rows(
        "select distinct id, case_id, verdict is not null or case_id in"
        " (select id from cases where exception) as decided"
        " from sightings join records on id = record where run = ?",
        run,
    )
    unseen = [record["id"] for record in seen if not (keep_decided and record["decided"])]
    database.do(f"delete from sightings where run = ? and record {AMONG}", run, unseen)
    database.do("delete from payments where run = ?", run)
    deleted = database.column(
        f"delete from records where id {AMONG} and verdict is null"
        " and not exists (select 1 from sightings where record = records.id)"
        " and not exists (select 1 from events where case_id = records.case_id) returning id",
        unseen,
    )
    if deleted:
        database.do(f"delete from evidence where id {AMONG}", deleted)
        database.do(f"delete from words where id {AMONG}", deleted)
        database.do(f"delete from cells where record {AMONG}", deleted)
    return {record["case_id"] for record in seen}
