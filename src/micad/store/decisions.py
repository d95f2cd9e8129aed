"""What people do to cases: verdicts, corrections, comments and hand-overs, and undoing them."""

import json
from collections.abc import Iterable, Mapping
from sqlite3 import Row
from typing import Any, TypedDict, cast

from micad.config import InputError
from micad.store.cases import cases_of, settle
from micad.store.database import AMONG, Database, now
from micad.store.exceptions import revoke

MOST_LETTERS = 5000  # of a comment


class Change(TypedDict, total=False):
    """None takes a verdict or a correction back."""

    verdicts: list[tuple[int, str | None]]  # by record
    corrections: list[tuple[int, str, str | None]]  # record, variable, value
    follow: int
    assignee: str | None
    exception: int | None


def act(database: Database, case: int, user: str, action: str, text: str, change: Change) -> int:
    """Make a change, and note who did, with what would undo it. Return the event's number."""
    both = {"done": change, "back": _apply(database, case, user, change)}
    return _note(database, user, action, text, case_id=case, change=json.dumps(both))


def made_exception(database: Database, case: int, user: str, text: str, id: int | None) -> int:
    """Note that an exception was made from a case, so that undoing revokes it."""
    change = json.dumps({"exception": id})
    return _note(database, user, "made an exception:", text, case_id=case, change=change)


def comment(database: Database, user: str, text: str, **about: Any) -> None:
    """`about` is a `case_id`, or the `key` of a record."""
    if len(text) > MOST_LETTERS:
        raise InputError(f"A comment can have {MOST_LETTERS:,} letters at most. Shorten it.")
    _note(database, user, "commented", text, **about)


def last_action(database: Database, user: str) -> Row | None:
    """Return the user's latest action that has not been undone."""
    return database.execute(
        "select * from events e where user = ? and change is not null"
        " and not exists (select 1 from events where undoes = e.seq) order by seq desc limit 1",
        [user],
    ).fetchone()


def undo(database: Database, user: str) -> Row:
    """Take back the user's latest action, and return it. Another's later decision stands."""
    if (event := last_action(database, user)) is None:
        raise InputError("You have done nothing that can be undone.")
    change, case = json.loads(event["change"]), event["case_id"]
    action, text = "undid", event["action"].removesuffix(":")
    database.execute("savepoint undoing")
    if "exception" in change:
        revoke(database, user, change["exception"])
    elif json.loads(json.dumps(_apply(database, case, user, change["back"]))) != change["done"]:
        database.execute("rollback to undoing")
        action = "found it changed since, and could not undo"
    _note(database, user, action, text, case_id=case, undoes=event["seq"])
    return database.execute("select * from events where undoes = ?", [event["seq"]]).fetchone()


def take_verdicts(database: Database, user: str, verdicts: Iterable[Mapping[str, Any]]) -> None:
    """Store verdicts that name their records by key, and settle those records' cases."""
    rows = [{"named": "", "source": "", **each, "user": user, "taken": now()} for each in verdicts]
    database.executemany(
        "insert into verdicts (key, verdict, run, row, record, written, named, source, taken, user)"
        " values (:key, :verdict, :run, :row, :record, :written, :named, :source, :taken, :user)",
        rows,
    )
    settle(database, cases_of(database, [each["key"] for each in rows]))


def take_correction(database: Database, user: str, key: str, name: str, value: str | None) -> None:
    database.execute(
        "insert into corrections values (null, ?, ?, ?, ?, ?)", [key, name, value, user, now()]
    )


def take_remarks(
    database: Database,
    user: str,
    comments: Iterable[tuple[str, str]],
    corrections: Iterable[tuple[str, str, str]],
    *,
    again: bool,
) -> int:
    """Store a file's comments and corrections, by key. Return how many were new."""
    count = 0
    given = "select 1 from events where key = ? and action = ? and text = ?"
    for key, text in comments:
        if not database.execute(given, [key, "commented", text]).fetchone():
            comment(database, user, text, key=key)
            count += 1
    for key, name, value in corrections:
        text = f"{name} to {value}"
        if again or not database.execute(given, [key, "corrected", text]).fetchone():
            take_correction(database, user, key, name, value)
            _note(database, user, "corrected", text, key=key)
            count += 1
    return count


def corrections_of(database: Database, record: int) -> dict[str, str]:
    found = database.execute(
        "select variable, value from aliases join corrections using (key) where record = ?"
        " order by seq",
        [record],
    )
    return {name: value for name, value in dict(map(tuple, found)).items() if value is not None}


def timeline(database: Database, keys: list[str], case: int | None) -> list[Row]:
    """Return `taken`, `user`, `action` and `text` of all that was done to a case or its records."""
    return database.execute(
        f"""select taken, user, action, text from events where case_id = ? or key {AMONG}
        union all
        select min(taken), user, iif(verdict = 'anomaly', 'confirmed', 'dismissed'),
            iif(count(*) > 1, count(*) || ' records ', '') || 'in a file'
        from verdicts where key {AMONG} and source != ''
        group by source, verdict, substr(taken, 1, 16)
        order by taken""",
        [case, json.dumps(keys), json.dumps(keys)],
    ).fetchall()


def standing(database: Database, run: str) -> dict[int, Row]:
    """Return, by row, the latest `verdict` on a run's recorded records, its `user` and `taken`."""
    found = database.execute(
        "select s.row, v.verdict, user, taken, max(seq) from sightings s"
        " join aliases using (record) join verdicts v using (key) where s.run = ? group by s.row",
        [run],
    )
    return {each["row"]: each for each in found if each["verdict"]}


def verdict_on(database: Database, keys: list[str]) -> Row | None:
    """Return the verdict in force on the record with these keys."""
    last = database.execute(
        f"select verdict, user, taken, max(seq) from verdicts where key {AMONG}", [json.dumps(keys)]
    ).fetchone()
    return last if last["verdict"] else None


def last_verdict(database: Database) -> int:
    return database.execute("select coalesce(max(seq), 0) from verdicts").fetchone()[0]


def runs_decided_after(database: Database, verdict: int) -> list[str]:
    """Return the runs that hold a record with a verdict later than the one numbered so."""
    found = database.execute(
        "select distinct s.run from verdicts cross join aliases a using (key)"
        " cross join sightings s on s.record = a.record where seq > ?",
        [verdict],
    )
    return [name for (name,) in found]


def _apply(database: Database, case: int, user: str, change: Change) -> Change:
    """Make a change, and return the one that would undo it."""
    back: dict[str, Any] = {}
    query = "select key, run, row, record, written, verdict from evidence join records using (id)"
    verdicts = []
    for record, verdict in change.get("verdicts", ()):
        stored = database.execute(f"{query} where id = ?", [record]).fetchone()
        back.setdefault("verdicts", []).append((record, stored["verdict"]))
        verdicts.append({**stored, "verdict": verdict})
    for record, name, value in change.get("corrections", ()):
        stored = database.execute(f"{query} where id = ?", [record]).fetchone()
        before = corrections_of(database, record).get(name)
        back.setdefault("corrections", []).append((record, name, before))
        take_correction(database, user, stored["key"], name, value)
    for name in ("follow", "assignee", "exception"):
        if name in change:
            (back[name],) = database.execute(
                f"select {name} from cases where id = ?", [case]
            ).fetchone()
            database.execute(f"update cases set {name} = ? where id = ?", [change.get(name), case])
    take_verdicts(database, user, verdicts)
    settle(database, [case])
    return cast(Change, {name: back.get(name, []) for name in change})


def _note(database: Database, user: str, action: str, text: str, **more: Any) -> int:
    row = {"user": user, "taken": now(), "action": action, "text": text, **more}
    return database.execute(
        f"insert into events ({', '.join(row)}) values ({', '.join('?' * len(row))}) returning seq",
        list(row.values()),
    ).fetchall()[0][0]
