"""What people do to cases: verdicts, corrections, comments and hand-overs, and undoing them."""

import json
from sqlite3 import Row
from typing import Any

from micad.config import InputError
from micad.store.cases import settle
from micad.store.database import AMONG, Database, now
from micad.store.exceptions import revoke

MOST_LETTERS = 5000  # of a comment

# `verdicts` lists [record, verdict], and `corrections` [record, variable, value]; None takes one
# back. Any other key is a column of the case: `follow`, `assignee` or `exception`.
Change = dict[str, Any]


def note(database: Database, user: str, action: str, text: str, **more: Any) -> int:
    """Store an event about a `case_id`, or the record with a `key`. Return its number."""
    return database.insert("events", user=user, taken=now(), action=action, text=text, **more)


def act(database: Database, case: int, user: str, action: str, text: str, change: Change) -> int:
    """Make a change, and note who did, with what would undo it. Return the event's number."""
    both = {"done": change, "back": _apply(database, case, user, change)}
    return note(database, user, action, text, case_id=case, change=both)


def comment(database: Database, user: str, text: str, **about: Any) -> None:
    if len(text) > MOST_LETTERS:
        raise InputError(f"A comment can have {MOST_LETTERS:,} letters at most. Shorten it.")
    note(database, user, "commented", text, **about)


def undo(database: Database, user: str) -> tuple[int, int]:
    """Take back the user's latest action; return its case and the new event.

    Another's later decision stands. An exception that was made from the case is revoked.
    """
    event = database.row(
        "select * from events e where user = ? and change is not null"
        " and not exists (select 1 from events where undoes = e.seq) order by seq desc limit 1",
        user,
    )
    if event is None:
        raise InputError("You have done nothing that can be undone.")
    change, case = json.loads(event["change"]), event["case_id"]
    action, text = "undid", event["action"].removesuffix(":")
    database.do("savepoint undoing")
    if "exception" in change:
        revoke(database, user, change["exception"])
    elif _apply(database, case, user, change["back"]) != change["done"]:
        database.do("rollback to undoing")
        action = "found it changed since, and could not undo"
    return case, note(database, user, action, text, case_id=case, undoes=event["seq"])


def take_verdicts(database: Database, user: str, verdicts: list[dict[str, Any]]) -> None:
    """Store verdicts that name their records by key, and settle those records' cases."""
    for each in verdicts:
        database.insert("verdicts", **each, user=user, taken=now())
    cases = f"select distinct case_id from aliases join records on id = record where key {AMONG}"
    settle(database, database.column(cases, [each["key"] for each in verdicts]))


def take_remark(
    database: Database, user: str, key: str, name: str | None, text: str, *, again: bool
) -> bool:
    """Store a file's correction of `name`, or else its comment, if that is new or `again`."""
    action, said = ("corrected", f"{name} to {text}") if name else ("commented", text)
    given = "select 1 from events where key = ? and action = ? and text = ?"
    if database.row(given, key, action, said) and not (name and again):
        return False
    if name:
        _correct(database, user, key, name, text)
        note(database, user, action, said, key=key)
    else:
        comment(database, user, text, key=key)
    return True


def corrections_of(database: Database, record: int) -> dict[str, str]:
    own = "aliases join corrections using (key) where record = ?"
    found = database.pairs(f"select variable, value from {own} order by seq", record)
    return {name: value for name, value in found.items() if value is not None}


def timeline(database: Database, keys: list[str], cases: list[int]) -> list[Row]:
    """Return `taken`, `user`, `action` and `text` of all that was done to cases or records."""
    return database.rows(
        f"""select taken, user, action, text from events where key {AMONG} or case_id {AMONG}
        union all
        select min(taken), user, iif(verdict = 'anomaly', 'confirmed', 'dismissed'),
            iif(count(*) > 1, count(*) || ' records ', '') || 'in a file'
        from verdicts where key {AMONG} and source != ''
        group by source, verdict, substr(taken, 1, 16)
        order by taken""",
        keys,
        cases,
        keys,
    )


def standing(database: Database, run: str) -> dict[int, Row]:
    """Return, by row, the latest `verdict` on a run's recorded records, its `user` and `taken`."""
    found = database.rows(
        "select s.row, v.verdict, user, taken, max(seq) from sightings s"
        " join aliases using (record) join verdicts v using (key) where s.run = ? group by s.row",
        run,
    )
    return {each["row"]: each for each in found if each["verdict"]}


def last_verdict(database: Database) -> int:
    return database.value("select coalesce(max(seq), 0) from verdicts")


def _correct(database: Database, user: str, key: str, name: str, value: str | None) -> None:
    database.insert("corrections", key=key, variable=name, value=value, user=user, taken=now())


def _apply(database: Database, case: int, user: str, change: Change) -> Change:
    """Make a change, and return the one that would undo it."""
    back: Change = {name: [] for name in change}
    fields = "key, run, row, record, written, verdict"
    query = f"select {fields} from evidence join records using (id) where id = ?"
    verdicts = []
    for record, verdict in change.get("verdicts", ()):
        stored = database.row(query, record)
        back["verdicts"].append([record, stored["verdict"]])
        verdicts.append({**stored, "verdict": verdict, "named": "", "source": ""})
    for record, name, value in change.get("corrections", ()):
        back["corrections"].append([record, name, corrections_of(database, record).get(name)])
        _correct(database, user, database.value(query, record), name, value)
    for name in change.keys() & {"follow", "assignee", "exception"}:
        back[name] = database.value(f"select {name} from cases where id = ?", case)
        database.do(f"update cases set {name} = ? where id = ?", change[name], case)
    take_verdicts(database, user, verdicts)
    settle(database, [case])
    return back
