"""One feed's night: which batches are due, one after the other, and what became of each."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from micad.config import InputError, given_settings, settings_file
from micad.monitoring.calendar import overdue_since
from micad.monitoring.holidays import holidays_of
from micad.nights.inbox import Inbox, look_in_inbox
from micad.nights.outcomes import BatchOutcome, outcome_of_batch, outcomes_of_inbox
from micad.nights.tracking import batch_of, take_state_of_run
from micad.runs.opening import open_run
from micad.runs.sources import stored_source
from micad.store import batches
from micad.store.batches import NightlyBatch
from micad.store.database import Database
from micad.store.feed_choice import has_nightly_source
from micad.store.feeds import Feed
from micad.store.files import code_version, digest
from micad.store.runs import Run


class Night:
    """Hold the feed's lock `nightly` while using it.

    Args:
        config: The settings file; without one, the micad.toml in `base`, if there is one.
        base: The project's folder.
    """

    def __init__(self, feed: Feed, config: Path | None, base: Path) -> None:
        self.feed = feed
        self.base = base
        self.config = settings_file(config, base)
        self.settings = given_settings(self.config, feed=feed.name)
        self.inbox = Inbox()
        self._tried: set[tuple[str, str]] = set()  # the key and the file's name of each batch
        self._touched: set[str] = set()  # the keys of the batches that came up tonight
        self._has_queried = False

    def due_runs(self) -> Iterator[Run]:
        """Yield the run of each batch that is due. The caller attempts it before taking the next.

        The inbox is looked through anew each time, since it changes while a batch is scored.
        """
        if not has_nightly_source(self.feed, self.config):
            raise InputError(
                f"The feed '{self.feed.name}' has no source of its own. Set `inbox` under "
                f"[feeds.{self.feed.name}.nightly]."
            )
        self.feed.require_current()
        while due := self._next_due():
            batch, run = due
            circumstances = self._circumstances(batch)
            yield run
            self._note_refusal(batch.key, circumstances)

    def outcomes(self) -> list[BatchOutcome]:
        """Return what was done tonight, and all that still waits."""
        shown = [batch for batch in self._batches() if batch.waits or batch.key in self._touched]
        of_batches = [outcome_of_batch(batch, self._stored_run(batch)) for batch in shown]
        return [*of_batches, *outcomes_of_inbox(self.inbox)]

    def overdue(self) -> datetime | None:
        """Return the last arrival, if nothing came tonight and the feed's habit promised more."""
        every = self._batches()
        if self.inbox.unsettled or any(batch.key in self._touched for batch in every):
            return None
        arrivals = [batch.arrived for batch in every if batch.arrived]
        zone, holidays = self.settings.nightly.timezone, holidays_of(self.settings.holidays)
        return overdue_since(arrivals, datetime.now(UTC), zone, holidays)

    def _batches(self) -> list[NightlyBatch]:
        with self.feed.workspace.database() as database:
            return batches.of_feed(database, self.feed.name)

    def _next_due(self) -> tuple[NightlyBatch, Run] | None:
        """Return the next batch to try with its run, or None once the night is over."""
        nightly = self.settings.nightly
        if not nightly.source:
            folder = nightly.inbox_folder(self.config, self.base)
            self.inbox = look_in_inbox(self.feed, folder, nightly.settle_seconds)
        with self.feed.workspace.database(write=True) as database:
            self._add_new_files(database)
            self._add_query(database)
            waiting = batches.waiting(database, [self.feed.name])
            # A batch that brought a whole night down is not first again.
            waiting.sort(key=lambda batch: (batch.tries, batch.arrived, batch.name))
            for batch in filter(self._is_due, waiting):
                self._touched.add(batch.key)
                if run := self._prepare_run(database, batch):
                    self._tried.add((batch.key, batch.name))
                    batch.run = run.name
                    batch.tries += 1
                    batches.save(database, batch)
                    return batch, run
        return None

    def _add_new_files(self, database: Database) -> None:
        """Store a batch for each content that is new, and the present name of those that wait."""
        stored = {batch.key: batch for batch in batches.of_feed(database, self.feed.name)}
        for key, file in self.inbox.settled.items():
            batch = stored.get(key)
            if batch is None or not (batch.waits or batch.was_scored):
                batch = NightlyBatch(feed=self.feed.name, key=key, name="", arrived=file.written)
            if batch.waits and batch.name != file.name:
                batch.name = file.name
                batches.save(database, batch)

    def _add_query(self, database: Database) -> None:
        """Store a batch for the query's new rows: once a night, and only if no other one waits."""
        source = self.settings.nightly.source
        if not source or self._has_queried:
            return
        if not any(batch.is_query for batch in batches.waiting(database, [self.feed.name])):
            run = self._open_run(source, from_source=True)
            batch = batch_of(database, run)
            batch.run = run.name
            batches.save(database, batch)
            self._has_queried = True

    def _is_due(self, batch: NightlyBatch) -> bool:
        """Return False for a batch that was tried tonight, or refused when all was as it is now."""
        if (batch.key, batch.name) in self._tried:
            return False
        return batch.refused_under != self._circumstances(batch)

    def _prepare_run(self, database: Database, batch: NightlyBatch) -> Run | None:
        """Return the batch's one run, pointed at today's file, settings and model.

        Returns None if another process has the run, or the batch has to be given up.
        """
        file, run = self.inbox.settled.get(batch.key), self._stored_run(batch)
        source = str(file.path) if file else None
        if batch.is_query:
            source = self.settings.nightly.source
        if run and run.is_held():
            return None
        superseded = run is not None and batches.why_superseded(database, run.name) is not None
        if run and superseded and run.has_read:
            take_state_of_run(database, batch, run)
            return None
        if not source and not (run and run.has_read):
            replaced = any(other.name == batch.name for other in self.inbox.settled.values())
            how = "replaced by another of its name" if replaced else "taken away"
            _give_up(database, batch, f"Its file was {how} before it was scored.")
            return None
        if file and (run is None or superseded):
            return self._open_run(str(file.path), input_hash=batch.key, from_inbox=True)
        if run is None:  # a query's run was deleted, and its rows come with the next
            _give_up(database, batch, "Its run was deleted.")
            return None
        self._refresh(run, source)
        return run

    def _refresh(self, run: Run, source: str | None) -> None:
        """Point a run at today's settings; and at its source and today's model, if it has one."""
        with run.hold():
            manifest = run.manifest
            manifest.config = str(self.config) if self.config else None
            manifest.base = str(self.base)
            if source:
                manifest.sources = [stored_source(self.feed, source)]
            if source and not manifest.scored_at:
                manifest.model_version = self.feed.current()
            run.save()

    def _note_refusal(self, key: str, circumstances: str) -> None:
        """Note that a batch was refused under these circumstances, if they still hold."""
        with self.feed.workspace.database(write=True) as database:
            batch = batches.find(database, self.feed.name, key)
            if batch and batch.state == "refused" and circumstances == self._circumstances(batch):
                batch.refused_under = circumstances
                batches.save(database, batch)

    def _circumstances(self, batch: NightlyBatch) -> str:
        """Return a hash of all that could make a refused batch acceptable."""
        file = self.inbox.settled.get(batch.key)
        # A database's rows may be mended at any time, so its circumstances are never the same.
        source = [str(file.path), file.stamp] if file else str(datetime.now(UTC))
        settings = given_settings(self.config, feed=self.feed.name).given()
        return digest([source, settings, self.feed.current(), code_version()])

    def _stored_run(self, batch: NightlyBatch) -> Run | None:
        """Return the batch's run, or None if it has none, or that is deleted or damaged."""
        with suppress(InputError):
            return self.feed.find_run(batch.run) if batch.run else None
        return None

    def _open_run(self, source: str, **fields: Any) -> Run:
        return open_run(self.feed, "score", [source], self.config, {}, self.base, **fields)


def _give_up(database: Database, batch: NightlyBatch, why: str) -> None:
    """Mark a batch that can never be scored as superseded, and its run with it."""
    batch.state, batch.why = "superseded", why
    batches.save(database, batch)
    if batch.run:
        batches.supersede(database, [batch.run], why)
