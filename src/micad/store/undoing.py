"""Undoing one named action. The result is as if it had never been done: all others stand."""

import json
from sqlite3 import Row

from micad.config import InputError
from micad.store.changes import restore_mending
from micad.store.database import AMONG, Database
from micad.store.decisions import Reviewer
from micad.store.exceptions import set_revoked
from micad.store.standing import STANDS, UNDID, refresh_cases

_CAN_BE_UNDONE = f"user = ? and feed {AMONG} and version not null and part_of is null and {STANDS}"
# On `verdicts` or `corrections`: a person gave it, and no undoing did, and it was not undone.
_IS_GIVEN = f"""(event is null
    or exists (select 1 from events e where seq = event and undoes is null and {STANDS}))"""
# For each table of the log: the columns that say what a row is about, and that of its value.
_LOGS = {"verdicts": (["key"], "verdict"), "corrections": (["key", "variable"], "value")}


def last_action(database: Database, user: str, feeds: list[str]) -> Row | None:
    """Return the first event of the user's latest action that can be undone, if there is one."""
    query = f"select * from events e where {_CAN_BE_UNDONE} order by seq desc limit 1"
    return database.row(query, user, feeds)


def undo(database: Database, user: str, feeds: list[str], action: int) -> int:
    """Reverse one of the user's actions, given its first event. Return the first new event."""
    if not database.row(
        f"select 1 from events e where {_CAN_BE_UNDONE} and seq = ?", user, feeds, action
    ):
        raise InputError("That is no action of yours, or it was undone already.")
    events = database.rows(
        f"select * from events where (seq = ?1 or part_of = ?1) and feed {AMONG} order by seq",
        *(action, feeds),
    )
    first = None
    for event in events:
        undoing = Reviewer(database, event["feed"], user).log_event(
            UNDID,
            event["action"].removesuffix(":"),
            case_id=event["case_id"],
            record=event["record"],
            undoes=event["seq"],
            part_of=first,
        )
        first = first or undoing
        _reverse(database, event, undoing)
    refresh_cases(database, [event["case_id"] for event in events])
    return first or 0


def _reverse(database: Database, event: Row, undoing: int) -> None:
    """Take out what an event did, by adding to the log under the event `undoing`."""
    change = json.loads(event["change"])
    if "exception" in change:
        set_revoked(database, change["exception"], event["user"])
    if "revoked" in change:
        set_revoked(database, change["revoked"], None)
    restore_mending(database, event["seq"])

    for table, (subject, value) in _LOGS.items():
        is_same = " and ".join(f"{name} = ?" for name in ("feed", *subject))
        for undone in database.rows(f"select * from {table} where event = ?", event["seq"]):
            standing = database.row(
                f"select * from {table} where {is_same} and {_IS_GIVEN} order by seq desc limit 1",
                *(undone[name] for name in ("feed", *subject)),
            )
            row = dict(standing) if standing else {**undone, value: None}
            if table == "verdicts":  # so that a file is not taken to have said it twice
                row |= {"named": "", "source": ""}
            database.insert(table, **row | {"seq": None, "event": undoing})
