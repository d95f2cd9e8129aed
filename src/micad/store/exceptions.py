"""Exceptions: making, previewing, revoking and listing them."""

from datetime import date
from sqlite3 import Row

from micad.store.cases import IS_OPEN, IS_RAISED, RUN_COUNTS
from micad.store.database import AMONG, Database, now
from micad.store.record_kinds import RecordKind, cases_of_kind
from micad.store.standing import COVERS_THE_REST, IN_FORCE, refresh_cases
from micad.store.workspace import Workspace

_LEAVES_THE_QUEUE = f"{IS_OPEN} and (found.undecided = size or {COVERS_THE_REST})"


def effect_of(database: Database, feed: str, kind: RecordKind) -> Row:
    """Return what an exception of this kind would do in a feed.

    The row counts the `open` and the `past` cases that it takes out, its `dismissed` records, and
    the cases with a `confirmed` record of which it would hide a finding. `example` is one of those.
    """
    query, values = cases_of_kind(database, feed, kind)
    return database.row(
        f"""select count(*) filter (where {_LEAVES_THE_QUEUE}) as open,
            count(*) filter (where covered = size and not {IS_OPEN}) as past,
            total(dismissed) as dismissed, count(*) filter (where found.confirmed) as confirmed,
            max(id) filter (where found.confirmed) as example
        from ({query}) found cross join cases using (id) where {IS_RAISED}""",
        *values,
    )


def add_exception(
    database: Database, feed: str, user: str, kind: RecordKind, note: str, until: date | None
) -> int:
    """Make an exception, and return its id. The open cases that it covers leave the queue."""
    id = database.insert(
        "exceptions",
        feed=feed,
        kind=kind.model_dump_json(),
        why=f"{note} ({kind.words()})" if note else kind.words(),
        until=until.isoformat() if until else None,
        user=user,
        taken=now(),
    )
    _refresh_cases_of(database, id)
    return id


def set_revoked(database: Database, id: int, user: str | None) -> None:
    """Note that a user has revoked an exception; or with None, that it holds again."""
    database.do(
        "update exceptions set revoked_by = ?, revoked = ? where id = ? and (revoked is null or ?)",
        *(user, now() if user else None, id, user is None),
    )
    _refresh_cases_of(database, id)


def reopen_cases_of_ended_exceptions(workspace: Workspace) -> None:
    """Bring back the cases whose exception has had its last day, unless another covers them."""
    query = (
        f"select id from cases where exception in (select id from exceptions where not {IN_FORCE})"
    )
    with workspace.database() as database:
        is_due = database.value(query) is not None
    if is_due:
        with workspace.database(write=True) as database:
            refresh_cases(database, database.column(query))


def list_exceptions(database: Database, feeds: list[str]) -> list[Row]:
    """Return the feeds' exceptions, each with `active`, its `cases` and the findings `held`."""
    return database.rows(
        f"""select exceptions.*, {IN_FORCE} as active, coalesce(held, 0) as held, (
            select count(*) from cases where exception = exceptions.id and size > 0
        ) as cases from exceptions left join (
            select feed, key as why, sum(value) as held from runs, json_each(held_back)
            where {RUN_COUNTS} group by 1, 2
        ) using (feed, why) where feed {AMONG} order by active desc, id desc""",
        feeds,
    )


def runs_held_back_by(database: Database, exception: Row) -> list[Row]:
    """Return each run in which it `held` findings, newest first: `name`, `title`, `currency`."""
    return database.rows(
        "select name, title, json_extract(about, '$.money_unit') as currency, value as held"
        " from runs, json_each(held_back)"
        f" where feed = ? and key = ? and {RUN_COUNTS} order by name desc",
        *(exception["feed"], exception["why"]),
    )


def excepted_kinds(database: Database, feed: str, also: str = "false") -> dict[RecordKind, str]:
    """Return the kinds that are excepted in a feed, each with its reason.

    Args:
        also: An SQL condition for those to return although they are no longer in force.
    """
    query = f"select kind, why from exceptions where feed = ? and ({IN_FORCE} or {also})"
    return {RecordKind.model_validate_json(kind): why for kind, why in database.rows(query, feed)}


def _refresh_cases_of(database: Database, id: int) -> None:
    """Refresh the cases that an exception has closed, and the open ones that it would close."""
    feed, kind = database.row("select feed, kind from exceptions where id = ?", id)
    query, values = cases_of_kind(database, feed, RecordKind.model_validate_json(kind))
    cases = database.column(
        f"select id from ({query}) found cross join cases using (id) where {_LEAVES_THE_QUEUE}"
        " union select id from cases where exception = ?",
        *(*values, id),
    )
    refresh_cases(database, cases)
