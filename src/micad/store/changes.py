"""The later versions of the cases' records: what changed in each, and whether that mended it."""

from dataclasses import dataclass, field
from sqlite3 import Row

from micad.schemas.stages import EarlierCase, HistoryEntry
from micad.store import history
from micad.store.database import AMONG, Database, now

# In SQL, on the table `records`: the newest row of `changes` about a record.
LAST_CHANGE = (
    "from changes where feed = records.feed and key = records.key order by seq desc limit 1"
)
_CASE_RECORD = """records.id, records.key, verdict, cause_only, records.stake,
    evidence.run as raised_in, json_extract(details, '$.findings') as findings"""
_IS_UNMENDED = f"""not coalesce((select mended from changes
    where feed = records.feed and key = records.key and changes.run not {AMONG}
    order by seq desc limit 1), 0)"""


@dataclass(frozen=True)
class Revision:
    """A case's record that has come again, and whether that has mended it."""

    case: EarlierCase
    is_mended: bool


@dataclass
class Sequel:
    """What a run changes in its feed, beside the cases that it raises.

    Attributes:
        entry: Its records' entry in the history, if they join that.
        repeated: The numbers of the entries whose records it held unchanged.
        changed_rows: Those of its records that differ from their former versions.
    """

    revisions: list[Revision] = field(default_factory=list)
    entry: HistoryEntry | None = None
    repeated: list[int] = field(default_factory=list)
    changed_rows: list[int] = field(default_factory=list)


def store_sequel(
    database: Database, feed: str, run: str, sequel: Sequel, replaced: list[str]
) -> set[int]:
    """Store a run's sequel in place of those of the `replaced` runs. Return the cases concerned."""
    if sequel.entry:
        history.add_entry(database, feed, sequel.entry, sequel.repeated)
    cases = _add_revisions(database, feed, run, sequel.revisions, replaced)
    _note_relapses(database, feed, run, sequel.changed_rows)
    return cases


def case_records_in(database: Database, runs: list[str], but_for: list[str]) -> list[Row]:
    """Return the cases' unmended records of which these runs hold a version, at `run` and `row`.

    Args:
        but_for: The runs whose mending does not count, as they are being done again.
    """
    return database.rows(
        f"""select held.run, held.row, {_CASE_RECORD} from (
            select run, row, record from sightings where run {AMONG}
            union select run, row, records.id from changes join records using (feed, key)
            where run {AMONG}
        ) held cross join records on records.id = held.record
            join evidence on evidence.id = records.id join cases on cases.id = case_id
        where records.key is not null and raised_level is not null and {_IS_UNMENDED}""",
        runs,
        runs,
        but_for,
    )


def case_records_outside_history(
    database: Database, feed: str, before: str, but_for: list[str]
) -> list[Row]:
    """Return the same of the rejected rows and the runs that left no history, `before` a run.

    Each has `in_history`, which says whether its run's other records are.
    """
    return database.rows(
        f"""select sightings.run, sightings.row, {_CASE_RECORD},
            sightings.run in (select run from history) as in_history
        from cases cross join records on case_id = cases.id
            join evidence on evidence.id = records.id
            join sightings on sightings.record = records.id and sightings.run = (
                select max(run) from sightings where record = records.id and run not {AMONG})
        where cases.feed = ? and status in ('open', 'follow up', 'confirmed', 'mended')
            and raised_level is not null and verdict is not 'normal'
            and sightings.run < ? and (not in_history or is_rejected) and {_IS_UNMENDED}""",
        *(but_for, feed, before, but_for),
    )


def _add_revisions(
    database: Database, feed: str, run: str, revisions: list[Revision], replaced: list[str]
) -> set[int]:
    """Store what a run says of earlier cases' records, and return the ids of those cases.

    It takes the place of what the `replaced` runs said, and keeps that place among later ones.
    """
    earlier = database.pairs(f"select key, seq from changes where run {AMONG}", replaced)
    database.do(f"delete from changes where run {AMONG}", replaced)
    for revision in revisions:
        case = revision.case
        database.insert(
            "changes",
            seq=earlier.pop(case.key, None),
            feed=feed,
            key=case.key,
            run=run,
            row=case.row,
            former_run=case.former_run,
            former_row=case.former_row,
            cells=[change.model_dump() for change in case.changes],
            money=case.money,
            mended=revision.is_mended,
            taken=now(),
        )
    keys = [*earlier, *(revision.case.key for revision in revisions)]
    query = f"select case_id from records where feed = ? and key {AMONG}"
    return set(database.column(query, feed, keys))


def _note_relapses(database: Database, feed: str, run: str, changed_rows: list[int]) -> None:
    """Take `mended` from the records that this run flags in a version that they once had."""
    database.do(
        f"""insert into changes (feed, key, run, row, former_run, former_row, cells, mended, taken)
        select feed, key, run, row, run, row, '[]', 0, ? from sightings
            join records on records.id = record
        where run = ? and row {AMONG} and feed = ?
            and (select mended and changes.run != sightings.run {LAST_CHANGE})""",
        *(now(), run, changed_rows, feed),
    )


def changes_of(database: Database, record: int) -> list[Row]:
    """Return the changes of a case's record, oldest first, each with its run's `title`."""
    return database.rows(
        "select changes.*, title from records join changes using (feed, key)"
        " left join runs on runs.name = run where records.id = ? and (cells != '[]' or"
        " changes.mended) order by seq",
        record,
    )


def take_back_mending(database: Database, record: int, event: int) -> None:
    """Note that by this event a reviewer has overruled that a record's last change mended it."""
    database.do(
        "update changes set mended = 0, reopened_by = ? where mended"
        f" and seq = (select (select seq {LAST_CHANGE}) from records where id = ?)",
        *(event, record),
    )


def restore_mending(database: Database, event: int) -> None:
    """Reverse what `take_back_mending` did for this event."""
    database.do("update changes set mended = 1, reopened_by = null where reopened_by = ?", event)


def outdated_rows(database: Database, feed: str) -> set[tuple[str, int]]:
    """Return the runs and rows of the records that were mended, or raised in a later version."""
    query = """select run, row from records join sightings on record = id
        where feed = ?1 and key in (select key from changes where feed = ?1)
            and (mended or run < (select max(run) from sightings where record = id))"""
    return {(run, row) for run, row in database.rows(query, feed)}


def rejected_before(database: Database, feed: str, but_for: list[str]) -> list[str]:
    """Return the keys of the rejected rows for which other runs than these have raised a case."""
    return database.column(
        "select key from evidence indexed by rejected_evidence cross join records using (id)"
        f" where is_rejected and feed = ? and counts and not mended and run not {AMONG}"
        " order by key",
        feed,
        but_for,
    )
