"""What lies in the inbox. A file counts by its content, and is only ever read."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from micad.config import InputError
from micad.reading import is_table
from micad.store.files import files_of, text_of
from micad.store.ledger import Ledger
from micad.tasks.ingest import content_hash


@dataclass
class Arrival:
    path: Path
    stamp: list[int]

    @property
    def written(self) -> datetime:
        return datetime.fromtimestamp(self.stamp[0] / 1e9, UTC)


@dataclass
class Inbox:
    """The `settled` files by their content, and the others by their name."""

    settled: dict[str, Arrival] = field(default_factory=dict)
    unsettled: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    others: list[str] = field(default_factory=list)  # not named like a table


def look_in(folder: Path, settle_seconds: float, book: Ledger) -> Inbox:
    if not folder.is_dir():
        raise InputError(f"There is no inbox folder {folder}. Make it, or set nightly.inbox.")
    inbox, known, book.files = Inbox(), book.files, {}
    for path in sorted(folder.iterdir()):
        name = text_of(path.name)
        if not is_table(path):
            inbox.others += [] if name.startswith((".", "~")) else [name]
            continue
        try:
            stamp, (then, content) = _stamp(path), known.get(name, ([], ""))
            if stamp != then:
                settled = abs(time.time() - stamp[0] / 1e9) >= settle_seconds
                content = content_hash([str(path)]) if settled else ""
        except (InputError, OSError) as error:
            inbox.unreadable[name] = text_of(str(error))
            continue
        if content and (stamp == then or stamp == _stamp(path)):
            book.files[name] = stamp, content
            inbox.settled.setdefault(content, Arrival(path, stamp))
        else:
            inbox.unsettled.append(name)
    return inbox


def _stamp(path: Path) -> list[int]:
    """When a file or a folder's files were last written and changed, and their size."""
    found = [file.stat() for file in files_of(path)]
    written = max((each.st_mtime_ns for each in found), default=0)
    changed = max((each.st_ctime_ns for each in found), default=0)
    return [written, changed, sum(each.st_size for each in found)]
