"""What people do to cases. It is only ever added to a log, from which `standing` derives the rest.

The log is the table `events`, with the `verdicts` and `corrections` that each action gave.
"""

from dataclasses import dataclass
from sqlite3 import Row
from typing import Any

from micad.config import InputError
from micad.store.cases import NO_VALUES, SPEAKS_FOR_ROW
from micad.store.changes import take_back_mending
from micad.store.database import AMONG, Database, now
from micad.store.standing import STANDS, refresh_cases

MOST_LETTERS = 5000  # of a comment
COMMENTED = "commented"
_OF_THE_CASE = {"follow", "assignee", "exception"}

# What an action does to a case. `verdicts` lists (record, verdict), and `corrections` lists
# (record, variable, value), where None takes one back. `unmended` lists records. Any other key is
# one of _OF_THE_CASE, where an `exception` of None takes the case out of those that there are.
Change = dict[str, Any]


@dataclass(frozen=True)
class Reviewer:
    """A user at work on one feed's records, within one write transaction."""

    database: Database
    feed: str
    user: str

    def log_event(self, action: str, text: str, **about: Any) -> int:
        """Add a line to the timeline of a `case_id` or of a record's `key`; return its number."""
        if action == COMMENTED and len(text) > MOST_LETTERS:
            raise InputError(f"A comment can have {MOST_LETTERS:,} letters at most. Shorten it.")
        event = {"feed": self.feed, "user": self.user, "taken": now(), "action": action}
        return self.database.insert("events", **event, text=text, **about)

    def change_case(self, case: int, action: str, text: str, change: Change, **about: Any) -> int:
        """Log a change to a case so that it can be undone, and return the event's number.

        Args:
            about: The `record` of a group that it is about, or the action that it is `part_of`.
        """
        database = self.database
        event = self.log_event(
            action,
            text,
            case_id=case,
            change={"done": {name: change[name] for name in change.keys() & _OF_THE_CASE}},
            version=database.value("select version from cases where id = ?", case),
            **about,
        )
        for record, verdict in change.get("verdicts", ()):
            stored = _record_with_values(database, record)
            self._add_verdict({**stored, "verdict": verdict, "named": "", "source": ""}, event)
        for record, variable, value in change.get("corrections", ()):
            key = database.value("select key from records where id = ?", record)
            self._add_correction(key, variable, value, event)
        for record in change.get("unmended", ()):
            take_back_mending(database, record, event)
        refresh_cases(database, [case])
        return event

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
        for verdict in (*verdicts, *on_causes):
            self._add_verdict(verdict)
        self._refresh([verdict["key"] for verdict in (*verdicts, *on_causes)])

    def add_remark(self, key: str, variable: str | None, text: str) -> None:
        """Store a file's comment on a record; or with a `variable`, that one's right value."""
        if variable is not None:
            self._add_correction(key, variable, text)
        self.log_event(*remark_as_event(variable, text), key=key)
        self._refresh([key])

    def has_event(self, key: str, action: str, text: str) -> bool:
        """Return True if anybody has done just this to the record before."""
        query = "select 1 from events where key = ? and feed = ? and action = ? and text = ?"
        return self.database.row(query, key, self.feed, action, text) is not None

    def _add_verdict(self, verdict: dict[str, Any], event: int | None = None) -> None:
        """Store a row of `verdicts`. Unless that confirms its record, its corrections go."""
        given = {"feed": self.feed, "user": self.user, "taken": now(), "event": event}
        self.database.insert("verdicts", **verdict, **given)
        if verdict["verdict"] != "anomaly":
            query = "select distinct variable from corrections where feed = ? and key = ?"
            for variable in self.database.column(query, self.feed, verdict["key"]):
                self._add_correction(verdict["key"], variable, None, event)

    def _add_correction(
        self, key: str, variable: str, value: str | None, event: int | None = None
    ) -> None:
        """Store the right value of a record's cell. None takes an earlier correction back."""
        correction = {"feed": self.feed, "key": key, "variable": variable, "value": value}
        self.database.insert("corrections", **correction, user=self.user, taken=now(), event=event)

    def _refresh(self, keys: list[str]) -> None:
        """Bring the cases of the records with these keys up to date."""
        query = f"select distinct case_id from records where feed = ? and key {AMONG}"
        refresh_cases(self.database, self.database.column(query, self.feed, keys))


def remark_as_event(variable: str | None, text: str) -> tuple[str, str]:
    """Return the action and the text under which `Reviewer.add_remark` logs a remark."""
    return (COMMENTED, text) if variable is None else ("corrected", f"{variable} to {text}")


def timeline(database: Database, feed: str, keys: list[str], cases: list[int]) -> list[Row]:
    """Return `taken`, `user`, `action`, `text` and `undoes` of all that was done, oldest first.

    Each also says whether it `stands`, and which `record` of a group it was about.

    Args:
        keys: The records whose verdicts and remarks from files are wanted.
        cases: The cases whose actions in the app are wanted.
    """
    return database.rows(
        f"""select taken, user, action, text, undoes, {STANDS} as stands,
            (select name from records where id = e.record) as record from events e
        where feed = ? and (key {AMONG} or case_id {AMONG})
        union all
        select min(taken), user, iif(verdict = 'anomaly', 'confirmed', 'dismissed'),
            iif(count(*) > 1, count(*) || ' records ', '') || 'in a file', null, 1, null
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
    """Return what a verdict on a case's record stores of it."""
    return database.row(
        "select key, run, row, record, written from evidence join records using (id) where id = ?",
        record,
    )
