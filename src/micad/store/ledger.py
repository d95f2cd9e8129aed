"""The ledger: one durable state for each batch of the nightly feed, under a hash of its content."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from micad.store.files import FORMAT_VERSION, read_json, write_text
from micad.store.layout import Workspace
from micad.store.runs import Run

log = logging.getLogger("micad")

LEDGER = "batches.json"


class Batch(BaseModel):
    name: str
    arrived: datetime | None = None
    state: Literal["waiting", "refused", "scored", "superseded"] = "waiting"
    why: str = "It has not been tried yet."
    run: str | None = None
    tries: int = 0
    refused_under: str | None = None  # a hash of the file's stamp, the settings, model and code
    was_scored: bool = False

    @property
    def waits(self) -> bool:
        return self.state in ("waiting", "refused")

    def follow(self, run: Run) -> None:
        """Take the state that the batch's run has come to."""
        manifest, self.run, self.refused_under = run.manifest, run.name, None
        self.was_scored |= manifest.state == "completed"
        if why := run.superseded:
            self.state, self.why = "superseded", why
        elif manifest.state == "completed":
            self.state, self.why = "scored", ""
        else:
            self.state = "refused" if manifest.refused else "waiting"
            self.why = manifest.error or "Its run has not ended."


class Ledger(BaseModel):
    """`files` has each inbox file's stamp and hash, so that it is not read every night."""

    format_version: int = FORMAT_VERSION
    batches: dict[str, Batch] = {}
    files: dict[str, tuple[list[int], str]] = {}
    told_overdue: datetime | None = None  # the last arrival before the gap of which a notice told

    def of(self, run: Run) -> Batch:
        """Return the batch that a nightly run reads."""
        new = Batch(name=Path(run.manifest.sources[0]).name, arrived=run.manifest.created)
        return self.batches.setdefault(batch_key(run), new)


def batch_key(run: Run) -> str:
    """A query's rows are not known before they are read, so that batch goes by its run."""
    return run.name if run.manifest.from_source else str(run.manifest.input_hash)


@contextmanager
def ledger(workspace: Workspace) -> Iterator[Ledger]:
    """Yield the ledger under its lock, and store it afterwards."""
    path = workspace.folder("history") / LEDGER
    with workspace.lock("ledger"):
        try:
            book = Ledger.model_validate_json(path.read_bytes())
        except (FileNotFoundError, ValueError):
            if path.exists():
                log.warning("%s is damaged. It is made anew from the runs.", path)
            book = _from_runs(workspace)
        yield book
        write_text(path, book.model_dump_json(indent=1))


def waiting(workspace: Workspace) -> list[Batch]:
    """Return the batches that wait or were refused, without waiting for a night that is on."""
    with suppress(FileNotFoundError, ValueError):
        book = Ledger.model_validate_json((workspace.root / "history" / LEDGER).read_bytes())
        return [each for each in book.batches.values() if each.waits]
    return []


def _from_runs(workspace: Workspace) -> Ledger:
    """Format 1 kept only the hashes that were scored, which outlast their runs."""
    book = Ledger()
    for run in workspace.runs():
        if run.manifest.nightly and not book.of(run).was_scored:
            book.of(run).follow(run)
    with suppress(OSError, ValueError, LookupError, TypeError):
        for content in read_json(workspace.root / "staging/inbox.json")["scored"]:
            if content not in book.batches or not book.batches[content].was_scored:
                book.batches[content] = Batch(name="", state="scored", why="", was_scored=True)
    return book
