"""What lies in a feed's inbox. A file counts by its content, and is only ever read."""

import json
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from micad.config import InputError
from micad.reading import is_table
from micad.runs.sources import content_hash
from micad.store.feeds import Feed
from micad.store.files import files_of, storable_text


class Stamp(NamedTuple):
    """When a file, or the last of a folder's files, was written and changed; and the size."""

    written_ns: int
    changed_ns: int
    size: int


@dataclass
class InboxFile:
    """A table that is no longer being written."""

    path: Path
    stamp: Stamp

    @property
    def name(self) -> str:
        return storable_text(self.path.name)

    @property
    def written(self) -> datetime:
        return datetime.fromtimestamp(self.stamp.written_ns / 1e9, UTC)


@dataclass
class Inbox:
    """An inbox's files.

    Attributes:
        settled: The tables that can be scored, by a hash of their content.
        unsettled: The names of those that are still being written.
        unreadable: Why a file could not be read, by its name.
        others: The names of the files that are not named like a table.
    """

    settled: dict[str, InboxFile] = field(default_factory=dict)
    unsettled: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    others: list[str] = field(default_factory=list)


def look_in_inbox(feed: Feed, folder: Path, settle_seconds: float) -> Inbox:
    """Return what lies in `folder`. Only a file whose stamp has changed is hashed again."""
    if not folder.is_dir():
        raise InputError(f"There is no inbox folder {folder}. Make it, or set nightly.inbox.")
    inbox, hashed_before, hashed_now = Inbox(), _read_hashes(feed), {}
    for path in sorted(folder.iterdir()):
        name = storable_text(path.name)
        if not is_table(path):
            if not name.startswith((".", "~")):
                inbox.others.append(name)
            continue
        try:
            stamp = _stamp_of(path)
            content = hashed_before.get((name, stamp)) or _hash_if_settled(
                path, stamp, settle_seconds
            )
        except (InputError, OSError) as error:
            inbox.unreadable[name] = storable_text(str(error))
            continue
        if content:
            hashed_now[name, stamp] = content
            inbox.settled.setdefault(content, InboxFile(path, stamp))
        else:
            inbox.unsettled.append(name)
    if hashed_now != hashed_before:
        _save_hashes(feed, hashed_now)
    return inbox


def _hash_if_settled(path: Path, stamp: Stamp, settle_seconds: float) -> str | None:
    """Return the file's hash; or None if it was written lately, or while it was hashed."""
    if abs(time.time() - stamp.written_ns / 1e9) < settle_seconds:
        return None
    content = content_hash([str(path)])
    return content if _stamp_of(path) == stamp else None


def _stamp_of(path: Path) -> Stamp:
    statuses = [file.stat() for file in files_of(path)]
    return Stamp(
        written_ns=max((status.st_mtime_ns for status in statuses), default=0),
        changed_ns=max((status.st_ctime_ns for status in statuses), default=0),
        size=sum(status.st_size for status in statuses),
    )


def _read_hashes(feed: Feed) -> dict[tuple[str, Stamp], str]:
    """Return the hash of each file that the last look found, by its name and stamp."""
    with feed.workspace.database() as database:
        rows = database.rows(
            "select name, stamp, content from inbox_files where feed = ?", feed.name
        )
    return {(name, Stamp(*json.loads(stamp))): content for name, stamp, content in rows}


def _save_hashes(feed: Feed, hashes: dict[tuple[str, Stamp], str]) -> None:
    """Replace the feed's rows of the table `inbox_files`, from which `_read_hashes` reads."""
    with feed.workspace.database(write=True) as database:
        database.do("delete from inbox_files where feed = ?", feed.name)
        for (name, stamp), content in hashes.items():
            database.insert(
                "inbox_files", feed=feed.name, name=name, stamp=list(stamp), content=content
            )
