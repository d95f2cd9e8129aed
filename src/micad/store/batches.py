"""The state of each feed's batches, and which runs count no more. It lives in the database."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from micad.store.database import AMONG, Database

_WAITS = "state in ('waiting', 'refused')"


class NightlyBatch(BaseModel):
    """One file of a feed's inbox, or one night's rows of its query.

    Attributes:
        key: A file's SHA-256. A query's rows are not known before they are read, so their batch
            has the name of its run.
        name: The name of the file or database, as it is shown.
        why: The reason for the state.
        run: The run that reads it, if it has one.
        tries: How many nights have tried it.
        refused_under: A hash of the file's stamp, the settings, the model and the code under which
            it was refused. It is tried again once that changes.
        was_scored: Whether a run of it ever completed, even one that was superseded since.
    """

    feed: str
    key: str
    name: str
    arrived: datetime | None = None
    state: Literal["waiting", "refused", "scored", "superseded"] = "waiting"
    why: str = "It has not been tried yet."
    run: str | None = None
    tries: int = 0
    refused_under: str | None = None
    was_scored: bool = False

    @property
    def waits(self) -> bool:
        """Whether a night may yet score it."""
        return self.state in ("waiting", "refused")

    @property
    def is_query(self) -> bool:
        """Whether it is a query's rows, and no file."""
        return self.key == self.run


def find(database: Database, feed: str, key: str) -> NightlyBatch | None:
    """Return the feed's batch with this key, or None."""
    row = database.row("select * from batches where feed = ? and key = ?", feed, key)
    return NightlyBatch(**row) if row else None


def of_feed(database: Database, feed: str) -> list[NightlyBatch]:
    """Return all batches of a feed, in the order in which they were first seen."""
    rows = database.rows("select * from batches where feed = ? order by rowid", feed)
    return [NightlyBatch(**row) for row in rows]


def waiting(database: Database, feeds: list[str]) -> list[NightlyBatch]:
    """Return the batches of these feeds that wait, or were refused."""
    query = f"select * from batches where {_WAITS} and feed {AMONG} order by rowid"
    return [NightlyBatch(**row) for row in database.rows(query, feeds)]


def save(database: Database, batch: NightlyBatch) -> None:
    """Store a batch, in place of the one with its feed and key."""
    database.upsert("batches", **batch.model_dump(mode="json"))


def delete(database: Database, feed: str, key: str) -> None:
    """Forget a batch that turned out to have no rows."""
    database.do("delete from batches where feed = ? and key = ?", feed, key)


def supersede(database: Database, runs: Iterable[str], why: str, by: str | None = None) -> None:
    """Note that these runs count no more, and nor do their batches. `by` is the run that counts."""
    for run in runs:
        database.do("insert or ignore into superseded_runs values (?, ?, ?)", run, by, why)
        database.do("update batches set state = 'superseded', why = ? where run = ?", why, run)


def replace_runs(database: Database, runs: Iterable[str], by: str) -> None:
    """Note that the run `by` has scored the batch of these runs, which count no more."""
    supersede(database, runs, replaced_by(by), by)


def restore(database: Database, run: str) -> None:
    """Let a completed run that was superseded count again, and its batch with it."""
    database.do("delete from superseded_runs where run = ?", run)
    database.do("update batches set state = 'scored', why = '' where run = ?", run)


def replaced_by(run: str) -> str:
    """Return the reason why another run of this run's batch counts no more."""
    return f"The run {run} has scored this batch."


def why_superseded(database: Database, run: str) -> str | None:
    """Return why a run counts no more, or None while it counts."""
    return database.value("select why from superseded_runs where run = ?", run)


def superseded_runs(database: Database) -> dict[str, str | None]:
    """Return the names of all runs that count no more, each with the run that replaced it."""
    return database.pairs("select run, by_run from superseded_runs")


def last_overdue_notice(database: Database, feed: str) -> datetime | None:
    """Return the last arrival before the gap of which a notice has told, if one has."""
    arrival = database.value("select last_arrival from overdue_notices where feed = ?", feed)
    return datetime.fromisoformat(arrival) if arrival else None


def note_overdue_notice(database: Database, feed: str, last_arrival: datetime) -> None:
    """Note that a notice told of the gap after this arrival, so that it is told once."""
    database.upsert("overdue_notices", feed=feed, last_arrival=last_arrival.isoformat())
