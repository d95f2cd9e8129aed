"""The cases of all feeds. A record that is seen again stays in the case that it first joined."""

from collections import defaultdict
from dataclasses import dataclass
from sqlite3 import Row
from typing import Any

from micad.store import batches
from micad.store.changes import Sequel, store_sequel
from micad.store.database import AMONG, Database
from micad.store.parties import Dealings, forget_former_payments, store_dealings
from micad.store.searching import searchable
from micad.store.standing import refresh_cases

SAMPLE = "sample"  # in place of a check: a record that was not flagged, drawn at random
CHOSEN = "test"  # likewise: a record that somebody chose among the hits of a named test
NO_VALUES = "{}"  # in place of a record's values, where a verdict on its case covers one cause

# Conditions in SQL, on the tables `cases` and `runs`.
IS_OPEN = "status in ('open', 'follow up')"
IS_RAISED = f"size > 0 and cases.kind != '{SAMPLE}'"
RUN_COUNTS = "runs.name not in (select run from superseded_runs)"
# On `sightings` and `records`. A row that has a case of its own goes by that one's verdict alone.
SPEAKS_FOR_ROW = """not (cause_only and exists (
    select 1 from sightings other join records whole on whole.id = other.record
    where other.run = sightings.run and other.row = sightings.row and not whole.cause_only))"""

# Of an open case, these follow the newest run that raises it.
_NEWEST_COLUMNS = ("kind", "variable", "checks", "raised_level", "score", "currency")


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

    @property
    def kind(self) -> tuple[str, str]:
        """The leading check and its variable."""
        return self.columns["kind"], self.columns["variable"]


def store_run(
    database: Database,
    run: dict[str, Any],
    cases: list[RaisedCase],
    dealings: Dealings,
    supersedes: list[str],
    sequel: Sequel,
    *,
    withdraws: bool,
) -> None:
    """Record a run's cases in place of an earlier attempt's, and what else it changes in its feed.

    Args:
        run: Its row of the table `runs`.
        dealings: What the pages of its parties show.
        supersedes: The earlier runs of the same file. Their cases become this run's.
        withdraws: True to take back those that nobody has decided, unless it raises them again.
    """
    name, feed = run["name"], run["feed"]
    if batches.why_superseded(database, name):
        return
    changed = set()
    is_redone = database.do("delete from runs where name = ?", name).rowcount
    batches.replace_runs(database, supersedes, by=name)
    # The same file has the same rows.
    database.do(f"update or replace sightings set run = ? where run {AMONG}", name, supersedes)
    database.do(
        f"update payments set run = ? where feed = ? and run {AMONG}", name, feed, supersedes
    )
    database.do(f"update changes set former_run = ? where former_run {AMONG}", name, supersedes)
    if is_redone or withdraws:
        changed |= _withdraw(database, name)
    database.insert("runs", **run)
    forget_former_payments(database, feed, [r.case.key for r in sequel.revisions if r.case.changes])
    for case in cases:
        changed |= _add_case(database, feed, name, case)
    store_dealings(database, feed, name, dealings)
    changed |= store_sequel(database, feed, name, sequel, [name, *supersedes])
    _replace_changed_cells(database, feed, name, cases)
    refresh_cases(database, changed)


def add_chosen_case(database: Database, feed: str, run: str, case: RaisedCase) -> tuple[int, bool]:
    """Store the case of one record, unless that has one. Return its id, and whether it is new."""
    record = case.records[0]
    if existing := case_of_row(database, run, record.evidence["row"]):
        return existing["id"], False
    refresh_cases(database, _add_case(database, feed, run, case))
    query = "select case_id from records where feed = ? and key = ?"
    return database.value(query, feed, record.key), True


def case_of_row(database: Database, run: str, row: int) -> Row | None:
    """Return the `id` and `status` of the case that decides on a row's whole record, if any."""
    return database.row(
        "select cases.id, status from sightings join records on records.id = record"
        " join cases on cases.id = case_id where run = ? and row = ? and not cause_only"
        f" and (cases.kind != '{SAMPLE}' or verdict not null)",
        *(run, int(row)),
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

    Those that have a case stay in it, and if that is open it takes what this run says. The others
    join it if it is open and of their kind, or else get a new case.
    """
    changed = set()
    ids: dict[str, int] = {}
    by_open_case: dict[int, list[CaseRecord]] = defaultdict(list)
    homeless: list[CaseRecord] = []
    home = None
    for record in _distinct(case.records):
        earlier = _stored_record(database, feed, record.key)
        if earlier:
            changed.add(earlier["case_id"])
        if earlier and earlier["kind"] == SAMPLE and case.kind[0] != SAMPLE:
            _take_out_of_sample(database, earlier["id"])
            earlier = None
        if not earlier:
            homeless.append(record)
            continue
        ids[record.key] = earlier["id"]
        if not earlier["is_open"] or earlier["is_decided"] or case.kind[0] == SAMPLE:
            continue
        if earlier["run"] > run:  # a later run has spoken
            continue
        is_alike = (earlier["kind"], earlier["variable"]) == case.kind
        if earlier["has_others"] and not is_alike and case.group is None:
            homeless.append(record)  # a verdict on its group must not cover this other fault
            continue
        by_open_case[earlier["case_id"]].append(record)
        if is_alike and home is None:
            home = earlier["case_id"]

    if homeless:
        home = home or database.insert("cases", feed=feed, **case.columns)
        by_open_case[home] += homeless
    for case_id, records in by_open_case.items():
        for record in records:
            ids[record.key] = _save_record(
                database, feed, run, case_id, record, ids.get(record.key)
            )
        _describe_case(database, case_id, case, records)
    sightings = [(run, record.evidence["row"], ids[record.key]) for record in case.records]
    database.executemany("insert or ignore into sightings values (?, ?, ?)", sightings)
    return changed | by_open_case.keys()


def _replace_changed_cells(
    database: Database, feed: str, run: str, cases: list[RaisedCase]
) -> None:
    """Give the records that this run has raised in a new version their new cells, in one scan."""
    revised = database.pairs(
        "select key, id from changes join records using (feed, key) join evidence using (id)"
        " where changes.run = ?1 and evidence.run = ?1 and cells != '[]'",
        run,
    )
    if revised:
        database.do(
            f"delete from cells where feed = ? and record {AMONG}", feed, [*revised.values()]
        )
        for case in cases:
            for record in case.records:
                if record.key in revised:
                    _add_cells(database, feed, revised.pop(record.key), record)


def _add_cells(database: Database, feed: str, id: int, record: CaseRecord) -> None:
    cells = [(feed, name, value, id) for name, value in record.cells.items()]
    database.executemany("insert into cells values (?, ?, ?, ?)", cells)


def _distinct(records: list[CaseRecord]) -> list[CaseRecord]:
    """Return the first record with each key. Equal rows have one key, and are one record."""
    by_key: dict[str, CaseRecord] = {}
    for record in records:
        by_key.setdefault(record.key, record)
    return list(by_key.values())


def _stored_record(database: Database, feed: str, key: str) -> Row | None:
    """Return this key's record: its `id`, its `run`, whether it `is_decided`, and its case.

    That is its `case_id`, `kind` and `variable`, whether it `is_open`, and whether it `has_others`.
    """
    return database.row(
        f"""select r.id, verdict is not null or mended as is_decided,
            case_id, cases.kind, cases.variable, {IS_OPEN} as is_open,
            exists (select 1 from records where case_id = r.case_id and id != r.id) as has_others,
            (select run from evidence where id = r.id) as run
        from records r join cases on cases.id = case_id where r.feed = ? and key = ?""",
        feed,
        key,
    )


def _take_out_of_sample(database: Database, record: int) -> None:
    """Free the key of a randomly drawn record that is flagged now, and needs a case of its own."""
    database.do("update records set key = null where id = ?", record)
    database.do("delete from sightings where record = ?", record)


def _describe_case(
    database: Database, case_id: int, case: RaisedCase, records: list[CaseRecord]
) -> None:
    """Give a stored case the level, checks and headline with which its `records` were raised.

    One record that is raised alone does not speak for its group.
    """
    size = database.value("select count(*) from records where case_id = ?", case_id)
    if size > 1 and case.group is None:
        return
    headline = case.group if size > 1 else records[0].reason
    database.upsert("headlines", case_id=case_id, text=headline)
    database.update("cases", case_id, **{name: case.columns[name] for name in _NEWEST_COLUMNS})


def _save_record(
    database: Database, feed: str, run: str, case_id: int, record: CaseRecord, id: int | None
) -> int:
    """Store a record with its evidence and what searches need, and return its id.

    Args:
        id: That of the record if it is stored already. What an earlier run said is replaced.
    """
    if id is None:
        id = database.insert(
            "records", case_id=case_id, feed=feed, key=record.key, **record.columns
        )
        _add_cells(database, feed, id, record)
        database.insert("evidence", id=id, run=run, **record.evidence)
    else:
        database.update("records", id, case_id=case_id, **record.columns)
        # The shape stays that of the columns from which its key was made.
        evidence = {name: value for name, value in record.evidence.items() if name != "shape"}
        database.update("evidence", id, run=run, **evidence)
    database.upsert("words", id=id, case_id=case_id, text=searchable(record.words))
    return id


def _withdraw(database: Database, run: str) -> set[int]:
    """Take back what a run showed, and return the ids of the cases that this changes.

    Records that only this run showed are deleted, unless somebody has touched them. Its sightings
    of decided records stay: a run that is redone no longer flags what was dismissed. So do those of
    records that have come again since, or that somebody chose.
    """
    seen = database.rows(
        "select distinct id, case_id, verdict is not null"
        " or (feed, key) in (select feed, key from changes where former_run = ?1) or case_id in"
        f" (select id from cases where exception or kind = '{CHOSEN}') as decided"
        " from sightings join records on id = record where run = ?1",
        run,
    )
    unseen = [record["id"] for record in seen if not record["decided"]]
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
