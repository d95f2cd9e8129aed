"""A feed's history: the batches that it remembers, and the files that hold their records.

Each batch is an entry with a number. A version of a record is known by its *place*: that number
and its row, in one integer. An entry counts once it is in the database, which happens in the
transaction that stores its cases.
"""

import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from micad.schemas.stages import HistoryEntry
from micad.store.database import AMONG, Database, now
from micad.store.feeds import Feed
from micad.store.files import atomic, discard

if TYPE_CHECKING:  # `micad explain` does without it
    import pandas as pd

# The files in an entry's folder.
RECORDS = "records.parquet"  # as its run read them
DESCRIPTION = "ingested.json"  # their columns
VERSIONS = "versions.parquet"  # which of them the feed knew already: see `schemas.versions`

_ENTRIES = "records"  # the folder of all entries, in the feed's `history`
_FIELDS = ", ".join(HistoryEntry.model_fields)


def entries(database: Database, feed: str) -> list[HistoryEntry]:
    """Return the feed's entries, in the order in which they joined its history."""
    rows = database.rows(f"select {_FIELDS} from history where feed = ? order by number", feed)
    return [HistoryEntry(**row) for row in rows]


def add_entry(database: Database, feed: str, entry: HistoryEntry, repeated: list[int]) -> None:
    """Store an entry, in place of any with its number.

    Args:
        repeated: The numbers of the entries whose records came again, and so are not old yet.
    """
    database.upsert("history", feed=feed, seen=now(), **entry.model_dump())
    database.do(
        f"update history set seen = ? where feed = ? and number {AMONG}", now(), feed, repeated
    )


def last_seen(database: Database, feed: str) -> dict[int, str]:
    """Return, by its number, when any of an entry's records last came in a batch, as ISO text."""
    return database.pairs("select number, seen from history where feed = ?", feed)


def delete_entries(database: Database, feed: str, numbers: list[int]) -> None:
    """Take these entries out of the feed's history. Their files are not removed here."""
    database.do(f"delete from history where feed = ? and number {AMONG}", feed, numbers)


def folder_of(history: Path, entry: HistoryEntry) -> Path:
    """Return the folder of an entry's files, given the feed's folder `history`."""
    return history / _ENTRIES / f"{entry.number:06}-{entry.stamp}"


def write_files(
    history: Path, entry: HistoryEntry, records: Path, description: Path, versions: "pd.DataFrame"
) -> None:
    """Give an entry its folder. Its records outlive their run's, and take no space beside them."""
    folder = folder_of(history, entry)
    if folder.exists():  # its name is a hash of its content
        return
    with atomic(folder) as draft:
        draft.mkdir()
        if records.is_dir():
            shutil.copytree(records, draft / RECORDS, copy_function=_link)
        else:
            _link(records, draft / RECORDS)
        shutil.copy(description, draft / DESCRIPTION)
        versions.to_parquet(draft / VERSIONS, index=False, compression="zstd")


def remove_unlisted(feed: Feed) -> None:
    """Remove the files of entries that were replaced, deleted or never completed.

    Hold the feed's lock `history`.
    """
    history = feed.folder("history")
    with feed.workspace.database() as database:
        listed = {folder_of(history, entry) for entry in entries(database, feed.name)}
    for folder in set((history / _ENTRIES).glob("*")) - listed:
        discard(folder)


def cache_folder(history: Path) -> Path:
    """Return the folder of what was worked out from the entries. It can be deleted at any time."""
    return history / "cache"


def entries_in_cached(file: Path) -> range:
    """Return the entries' numbers that a file of the cache, `NAME-FIRST-LAST-HASH`, spans."""
    *_, first, last, _ = file.stem.split("-")
    return range(int(first), int(last) + 1)


def files_of_format_2(history: Path, check: str = "*") -> list[Path]:
    """Return, oldest first, what format 2 kept for a check of runs whose records are gone."""
    return sorted(history.glob(f"format-2/{check}/*/[0-9]*.parquet"), key=lambda file: file.name)


def _link(source: Any, target: Any) -> None:
    """Give a file a second name; or copy it, on a file system that has no hard links."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)
