"""What people do to cases: verdicts, corrections, comments and hand-overs, and undoing them."""

import json
from dataclasses import dataclass
from sqlite3 import Row
from typing import Any

from micad.config import InputError
from micad.store.cases import NO_VALUES, SPEAKS_FOR_ROW, refresh_cases
from micad.store.changes import set_mended
from micad.store.database import AMONG, Database, now
from micad.store.exceptions import revoke_exception

MOST_LETTERS = 5000  # of a comment
_CASE_COLUMNS = {"follow", "assignee", "exception"}

# What an action does to a case. `verdicts` lists [record, verdict], and `corrections` lists
# [record, variable, value], where None takes one back. `mended` lists [record, 0 or 1]. Any other
# key is one of _CASE_COLUMNS.
Change = dict[str, Any]


@dataclass(frozen=True)
class Reviewer:
    """A user at work on one feed's records, within one write transaction."""

    database: Database
    feed: str
    user: str

    def log_event(self, action: str, text: str, **about: Any) -> int:
        """Add a line to the timeline of a `case_id` or of a record's `key`; return its number."""
        event = {"feed": self.feed, "user": self.user, "taken": now(), "action": action}
        return self.database.insert("events", **event, text=text, **about)

    def change_case(self, case: int, action: str, text: str, change: Change) -> int:
        """Make a change, and log it with what would undo it. Return the event's number."""
        reverse = self.apply_change(case, change)
        return self.log_event(action, text, case_id=case, change={"done": change, "back": reverse})

    def add_comment(self, text: str, **about: Any) -> None:
        """Store a comment on a `case_id`, or on a record's `key`."""
        if len(text) > MOST_LETTERS:
            raise InputError(f"A comment can have {MOST_LETTERS:,} letters at most. Shorten it.")
        self.log_event("commented", text, **about)

    def add_verdicts(self, verdicts: list[dict[str, Any]]) -> None:
        """Store rows of the table `verdicts`, and bring their records' cases up to date."""
        for verdict in verdicts:
            self.database.insert("verdicts", **verdict, feed=self.feed, user=self.user, taken=now())
        cases = self.database.column(
            f"select distinct case_id from records where feed = ? and key {AMONG}",
            self.feed,
            [verdict["key"] for verdict in verdicts],
        )
        refresh_cases(self.database, cases)

    def add_verdicts_on_whole_records(self, verdicts: list[dict[str, Any]]) -> None:
        """Store verdicts that answer all of a record's reason, and so each case that flags it."""
        on_causes = []
        for verdict in verdicts:
            keys = self.database.column(
                "select key from sightings join records on records.id = record"
                " join cases on cases.id = case_id"
                " where run = ? and row = ? and cause_only and score != 0",
                verdict["run"],
                verdict["row"],
            )
            no_values = dict.fromkeys(("record", "written"), NO_VALUES)
            on_causes += [verdict | no_values | {"key": key} for key in keys]
        self.add_verdicts([*verdicts, *on_causes])

    def add_correction(self, key: str, variable: str, value: str | None) -> None:
        """Store the right value of a record's cell. None takes an earlier correction back."""
        correction = {"feed": self.feed, "key": key, "variable": variable, "value": value}
        self.database.insert("corrections", **correction, user=self.user, taken=now())

    def has_event(self, key: str, action: str, text: str) -> bool:
        """Return True if anybody has done just this to the record before."""
        query = "select 1 from events where key = ? and feed = ? and action = ? and text = ?"
        return self.database.row(query, key, self.feed, action, text) is not None

    def apply_change(self, case: int, change: Change) -> Change:
        """Make a change to a case without logging it, and return the change that would undo it."""
        database = self.database
        reverse: Change = {name: [] for name in change}
        verdicts = []
        for record, verdict in change.get("verdicts", ()):
            stored = _record_with_values(database, record)
            reverse["verdicts"].append([record, stored["verdict"]])
            verdicts.append({**stored, "verdict": verdict, "named": "", "source": ""})
        for record, variable, value in change.get("corrections", ()):
            former = corrections_of(database, record).get(variable)
            reverse["corrections"].append([record, variable, former])
            self.add_correction(_record_with_values(database, record)["key"], variable, value)
        for record, is_mended in change.get("mended", ()):
            reverse["mended"].append([record, set_mended(database, record, is_mended)])
        for column in change.keys() & _CASE_COLUMNS:
            reverse[column] = database.value(f"select {column} from cases where id = ?", case)
            database.do(f"update cases set {column} = ? where id = ?", change[column], case)
        self.add_verdicts(verdicts)
        refresh_cases(database, [case])
        return reverse


def undo_last_action(database: Database, user: str, feeds: list[str]) -> tuple[int, int]:
    """Take back the user's latest action in these feeds. Return its case, and the new event.

    Another's later decision stands. An exception that was made from the case is revoked.
    """
    event = database.row(
        f"select * from events e where user = ? and feed {AMONG} and change is not null"
        " and not exists (select 1 from events where undoes = e.seq) order by seq desc limit 1",
        user,
        feeds,
    )
    if event is None:
        raise InputError("You have done nothing that can be undone.")
    reviewer = Reviewer(database, event["feed"], user)
    change, case, action = json.loads(event["change"]), event["case_id"], "undid"
    database.do("savepoint undoing")
    if "exception" in change:
        revoke_exception(database, user, change["exception"])
    elif reviewer.apply_change(case, change["back"]) != change["done"]:
        database.do("rollback to undoing")
        action = "found it changed since, and could not undo"
    text = event["action"].removesuffix(":")
    return case, reviewer.log_event(action, text, case_id=case, undoes=event["seq"])


def corrections_of(database: Database, record: int) -> dict[str, str]:
    """Return the corrections in force on a case's record, by variable."""
    latest = database.pairs(
        "select corrections.variable, value from records join corrections using (feed, key)"
        " where id = ? order by seq",
        record,
    )
    return {variable: value for variable, value in latest.items() if value is not None}


def timeline(database: Database, feed: str, keys: list[str], cases: list[int]) -> list[Row]:
    """Return `taken`, `user`, `action`, `text` and `undoes` of all that was done, oldest first.

    Args:
        keys: The records whose verdicts and remarks from files are wanted.
        cases: The cases whose actions in the app are wanted.
    """
    return database.rows(
        f"""select taken, user, action, text, undoes from events
        where feed = ? and (key {AMONG} or case_id {AMONG})
        union all
        select min(taken), user, iif(verdict = 'anomaly', 'confirmed', 'dismissed'),
            iif(count(*) > 1, count(*) || ' records ', '') || 'in a file', null
        from verdicts where feed = ? and key {AMONG} and source != ''
        group by source, verdict, substr(taken, 1, 16)
        order by taken""",
        *(feed, keys, cases),
        *(feed, keys),
    )


def verdicts_in_force(database: Database, run: str) -> dict[int, Row]:
    """Return, by row, the `verdict` on each of a run's decided records, its `user` and `taken`."""
    latest = database.rows(
        "select sightings.row, verdicts.verdict, user, taken, max(seq) from sightings"
        " join records on id = sightings.record join verdicts using (feed, key)"
        f" where sightings.run = ? and {SPEAKS_FOR_ROW} group by sightings.row",
        run,
    )
    return {verdict["row"]: verdict for verdict in latest if verdict["verdict"]}


def last_verdict(database: Database) -> int:
    """Return the number of the newest verdict in any feed, or 0. It only ever grows."""
    return database.value("select coalesce(max(seq), 0) from verdicts")


def _record_with_values(database: Database, record: int) -> Row:
    """Return what a verdict on a case's record stores of it, and its `verdict` so far."""
    return database.row(
        "select key, run, row, record, written, verdict from evidence join records using (id)"
        " where id = ?",
        record,
    )
