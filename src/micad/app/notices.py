"""The line that tells a user what they have just done, and offers to undo it by name."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from sqlite3 import Row

from micad.app.site import Visit
from micad.feedback.kinds import Suggestion, suggest_exceptions
from micad.report import words
from micad.store import undoing, users
from micad.store.database import AMONG, Database

_UNDO_IS_OFFERED_FOR = timedelta(seconds=users.LIFETIME_SECONDS["session"])


@dataclass(frozen=True)
class Done:
    """An action's first `event`, and its `subject` in words: a record, a group or several cases."""

    event: Row
    subject: str
    is_on_several: bool


@dataclass(frozen=True)
class Notice:
    """What a page says of the user's actions.

    Attributes:
        done: The one that led to the page, or else the last.
        undoable: The last that can be undone.
        hint: An exception that a dismissal suggests.
        standing: After a verdict was undone, whose verdict holds now, if anyone's does.
    """

    done: Done | None
    undoable: Done | None
    hint: Suggestion | None = None
    standing: str | None = None


def notice_of(database: Database, visit: Visit) -> Notice:
    """Return the notice for the page that is being visited."""
    last = undoing.last_action(database, visit.user, visit.feeds)
    if last and datetime.fromisoformat(last["taken"]) < datetime.now(UTC) - _UNDO_IS_OFFERED_FOR:
        last = None
    undoable = _described(database, last) if last else None
    event = database.row(
        f"select * from events where seq = ? and user = ? and feed {AMONG}",
        *(visit.last_event, visit.user, visit.feeds),
    )
    if event is None:
        return Notice(undoable, undoable)
    hints = []
    if event["action"] == "dismissed":
        hints = suggest_exceptions(database, event["feed"], case=event["case_id"])
    query = "select user from verdicts where event = ? and verdict not null and ?"
    standing = database.value(query, event["seq"], event["undoes"] is not None)
    return Notice(_described(database, event), undoable, next(iter(hints), None), standing)


def _described(database: Database, event: Row) -> Done:
    """Return an event with what it was about."""
    if others := database.value("select count(*) from events where part_of = ?", event["seq"]):
        return Done(event, words.counted(others + 1, "case"), is_on_several=True)
    name, size = database.row(
        "select (select name from records where case_id = ?1 and counts and ?2 in (0, id)),"
        " (select size from cases where id = ?1 and not ?2)",
        *(event["case_id"], event["record"] or 0),
    )
    subject = f"The group of {name}" if (size or 0) > 1 else name or ""
    return Done(event, subject, is_on_several=False)
