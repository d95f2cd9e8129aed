"""A night: which batches are due, one after the other, and what became of each."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from micad.config import InputError, given_settings, settings_file
from micad.monitoring.calendar import overdue_since
from micad.store.files import code_version, digest, text_of
from micad.store.layout import Workspace
from micad.store.ledger import Batch, Ledger, ledger
from micad.store.runs import Run
from micad.tasks.inbox import Inbox, look_in
from micad.tasks.request import open_run, source_name


@dataclass
class Outcome:
    """`cause` may quote a record's value, and `text` does not."""

    name: str
    state: str
    text: str
    cause: str = ""
    run: Run | None = None


class Night:
    """Iterating yields the runs to attempt. Hold the workspace's `nightly` lock meanwhile."""

    def __init__(self, workspace: Workspace, config: Path | None, base: Path) -> None:
        self.workspace, self.base, self.config = workspace, base, settings_file(config, base)
        self.settings, self.inbox = given_settings(self.config), Inbox()
        self._tried: set[tuple[str, str]] = set()
        self._changed: set[str] = set()
        self._queried = False

    def __iter__(self) -> Iterator[Run]:
        """The inbox is looked through anew for each batch, since it changes while one is scored."""
        self.workspace.require_current()
        while True:
            with ledger(self.workspace) as book:
                due = self._next(book)
            if due is None:
                return
            key, run, under = due
            yield run
            with ledger(self.workspace) as book:
                batch = book.batches.get(key)
                if batch and batch.state == "refused" and under == self._circumstances(key):
                    batch.refused_under = under

    def outcomes(self) -> list[Outcome]:
        """Return what was done tonight, and all that still waits."""
        with ledger(self.workspace) as book:
            batches = [b for key, b in book.batches.items() if b.waits or key in self._changed]
        inbox, settling = self.inbox, "It is still being written, and is left for the next night."
        return [
            *map(self._outcome, batches),
            *(Outcome(name, "waiting", settling) for name in inbox.unsettled),
            *(Outcome(n, "unreadable", "", cause) for n, cause in inbox.unreadable.items()),
            *(Outcome(name, "passed over", "Not named like a table.") for name in inbox.others),
        ]

    def overdue(self) -> datetime | None:
        """Return the last arrival, if nothing came tonight and the feed's habit promised more."""
        with ledger(self.workspace) as book:
            arrivals = [each.arrived for each in book.batches.values() if each.arrived]
            if self._changed & book.batches.keys() or self.inbox.unsettled:
                return None
        return overdue_since(arrivals, datetime.now(UTC), self.settings.nightly.timezone)

    def _next(self, book: Ledger) -> tuple[str, Run, str] | None:
        nightly = self.settings.nightly
        if not nightly.source:
            folder = nightly.inbox_folder(self.config, self.base)
            self.inbox = look_in(folder, nightly.settle_seconds, book)
        for key, file in self.inbox.settled.items():
            batch = book.batches.get(key)
            if batch is None or not (batch.waits or batch.was_scored):
                batch = book.batches[key] = Batch(name="", arrived=file.written)
            batch.name = text_of(file.path.name) if batch.waits else batch.name
        waiting = [(key, each) for key, each in book.batches.items() if each.waits]
        if nightly.source and not self._queried and all(k != each.run for k, each in waiting):
            run = self._open(nightly.source, from_source=True)
            book.of(run).run, self._queried = run.name, True
            waiting.append((run.name, book.of(run)))
        # A batch that brought a whole night down is not first again.
        waiting.sort(key=lambda each: (each[1].tries, each[1].arrived, each[1].name))
        for key, batch in waiting:
            under = self._circumstances(key)
            if (key, batch.name) in self._tried or batch.refused_under == under:
                continue
            self._changed.add(key)
            if due := self._run_of(key, batch):
                self._tried.add((key, batch.name))
                batch.run, batch.tries = due.name, batch.tries + 1
                return key, due, under
        return None

    def _run_of(self, key: str, batch: Batch) -> Run | None:
        """The batch's one run, pointed at today's file, settings and model. None if it has none."""
        file, run = self.inbox.settled.get(key), self._stored(batch)
        source = str(file.path) if file else key == batch.run and self.settings.nightly.source
        if run and run.is_held():
            return None
        if run and run.superseded and run.has_read:
            batch.follow(run)
            return None
        if not source and not (run and run.has_read):
            replaced = batch.name in (text_of(f.path.name) for f in self.inbox.settled.values())
            how = "replaced by another of its name" if replaced else "taken away"
            batch.state, batch.why = "superseded", f"Its file was {how} before it was scored."
            if run:
                run.supersede(batch.why)
            return None
        if file and (run is None or run.superseded):
            return self._open(str(source), input_hash=key, from_inbox=True)
        if run is None:  # a query's run was deleted, and its rows come with the next
            batch.state, batch.why = "superseded", "Its run was deleted."
            return None
        with run.hold():
            manifest = run.manifest
            manifest.config = str(self.config) if self.config else None
            manifest.base = str(self.base)
            if source and not manifest.scored_at:
                manifest.model_version = self.workspace.current()
            if source:
                manifest.sources = [source_name(self.workspace, source)]
            run.save()
        return run

    def _stored(self, batch: Batch) -> Run | None:
        with suppress(InputError):
            return self.workspace.run(batch.run) if batch.run else None
        return None

    def _open(self, source: str, **fields: object) -> Run:
        return open_run(self.workspace, "score", [source], self.config, {}, self.base, **fields)

    def _circumstances(self, key: str) -> str:
        """A hash of all that could make a refused file acceptable. Rows may be mended any time."""
        file, settings = self.inbox.settled.get(key), given_settings(self.config).given()
        about = [str(file.path), file.stamp] if file else str(datetime.now(UTC))
        return digest([about, settings, self.workspace.current(), code_version()])

    def _outcome(self, batch: Batch) -> Outcome:
        run = self._stored(batch)
        if batch.state == "scored" and run:
            counts = "{scored:,} scored, {rejected:,} rejected, {flagged:,} flagged."
            text = "Feed incident. " * bool(run.manifest.incidents) + counts
            return Outcome(batch.name, "scored", text.format(**run.manifest.rows), run=run)
        if batch.state == "refused":
            return Outcome(batch.name, "refused", "Mend the data or the settings.", batch.why, run)
        if batch.waits and run and run.state in ("failed", "crashed", "pending"):
            return Outcome(batch.name, "failed", "The next night tries it again.", batch.why, run)
        return Outcome(batch.name, batch.state, batch.why, run=run)


def night_state(outcomes: list[Outcome]) -> tuple[bool, str, str]:
    """Return whether nothing waits, the name of the night's state, and the night in one line."""
    states = [each.state for each in outcomes]
    counts = [f"{states.count(state)} {state}" for state in dict.fromkeys(states)]
    line = f"{', '.join(counts)}." if counts else ""
    if not set(states) - {"passed over"}:
        return True, "NoFile", f"No new batch arrived, so nothing was checked. {line}".strip()
    scored = [each.run.manifest for each in outcomes if each.state == "scored" and each.run]
    if incidents := sum(each.incidents for each in scored):
        line = f"Feed incidents: {incidents}. {line}"
    for state in ("failed", "unreadable", "refused", "waiting"):
        if state in states:
            first = outcomes[states.index(state)]
            name = "Waiting" if state == "waiting" else "Failed"
            return False, name, f"{line} {first.name}: {state}. {first.text}".strip()
    return True, "Incident" if incidents else "Completed", line
