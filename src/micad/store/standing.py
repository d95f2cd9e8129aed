"""Where each case stands. All of that is derived here, and set nowhere else.

Its sources are what the runs found, the log of what people did, and the exceptions in force.
"""

from collections.abc import Iterable

from micad.store.changes import LAST_CHANGE
from micad.store.database import AMONG, Database
from micad.store.levels import place_cases
from micad.store.money import refresh_confirmed_money
from micad.store.record_kinds import RecordKind, cases_of_kind

UNDID = "undid"  # the action of an event that reverses another

# Conditions in SQL: on `records`, on `exceptions`, and on a row `e` of `events`.
IS_MENDED = "(mended and verdict is not 'normal')"
IN_FORCE = "(revoked is null and (until is null or until >= date('now', 'localtime')))"
STANDS = f"not exists (select 1 from events where undoes = e.seq and action = '{UNDID}')"
# On a row `found` of `cases_of_kind`: the kind covers all of the case that is still to be decided.
COVERS_THE_REST = """found.undecided > 0 and found.undecided = (select count(*) from records
    where case_id = found.id and counts and verdict is null and not mended)"""


def refresh_cases(database: Database, cases: Iterable[int]) -> None:
    """Work out anew these cases' status, assignee, size, money and level, as a new version."""
    ids = list(cases)
    database.do(
        f"""update records set
            verdict = (select verdict from verdicts
                       where feed = records.feed and key = records.key order by seq desc limit 1),
            mended = coalesce((select mended {LAST_CHANGE}), 0),
            put_right = (select iif(mended, abs(money), null) {LAST_CHANGE}),
            counts = exists (select 1 from sightings where record = records.id)
        where case_id {AMONG}""",
        ids,
    )
    database.do(
        f"""update cases set version = version + 1, exception = null,
            assignee = {_last_set("assignee")}, follow = coalesce({_last_set("follow")}, 0)
        where id {AMONG}""",
        ids,
    )
    _apply_exceptions(database, ids)
    # While any record is undecided, only those are at stake.
    database.do(
        f"""update cases set (size, stake, put_right, status) = (
            select count(*),
                abs(total(iif(has_undecided and (verdict not null or mended)
                    or has_unmended and {IS_MENDED}, 0, stake))),
                total(iif({IS_MENDED}, records.put_right, 0)), case
                when not max(has_undecided) or count(*) = 0 then case
                    when max(verdict = 'anomaly' and not mended) then 'confirmed'
                    when max({IS_MENDED}) then 'mended'
                    else 'dismissed' end
                when exception then 'excepted'
                when follow then 'follow up'
                else 'open' end
            from (
                select *, max(not mended) over () as has_unmended,
                    max(verdict is null and not mended) over () as has_undecided
                from records where case_id = cases.id and counts
            ) records
        ) where id {AMONG}""",
        ids,
    )
    refresh_confirmed_money(database, ids)
    place_cases(database, ids)


def reopened_since(time: str) -> str:
    """Return the condition that someone has reopened the case `found.id` since an SQL `time`.

    That takes it out of the exceptions that there were then.
    """
    return f"""exists (select 1 from events e where case_id = found.id and taken > {time}
        and json_type(change, '$.done.exception') = 'null' and {STANDS})"""


def _last_set(name: str) -> str:
    """Return the SQL for what the last action on a case that still stands has set `name` to."""
    return f"""(select json_extract(change, '$.done.{name}') from events e
        where case_id = cases.id and json_type(change, '$.done.{name}') not null and {STANDS}
        order by seq desc limit 1)"""


def _apply_exceptions(database: Database, cases: list[int]) -> None:
    """Give each of these cases the oldest exception in force that covers it, if there is one."""
    in_force = database.rows(
        f"select * from exceptions where {IN_FORCE}"
        f" and feed in (select feed from cases where id {AMONG}) order by id desc",
        cases,
    )
    for exception in in_force:
        kind = RecordKind.model_validate_json(exception["kind"])
        query, values = cases_of_kind(database, exception["feed"], kind, among=cases)
        database.do(
            f"update cases set exception = ? from ({query}) found"
            f" where found.id = cases.id and {COVERS_THE_REST} and not {reopened_since('?')}",
            *(exception["id"], *values, exception["taken"]),
        )
