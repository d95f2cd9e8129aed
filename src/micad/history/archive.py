"""Reading a feed's history in the columns of one model, and caching what follows from it.

History is kept as the records that were read, so it outlives any model. What a model makes of them
is cached in *packs* of entries, so that a night opens a few dozen files and not one for each night.
"""

import os
from collections.abc import Callable, Iterator
from functools import cached_property
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.data.rereading import read_as
from micad.schemas.columns import ROW, Column
from micad.schemas.stages import FeedHistory, HistoryEntry
from micad.schemas.versions import VERSIONS, empty, entry_of, place_of, row_of
from micad.store import history as stored
from micad.store.files import atomic, code_version, digest, discard, read_json, remove
from micad.store.records import count_parts, in_order, pick, read_part

_ENTRIES_IN_A_PACK = 16  # about the root of a year's nights, which makes the fewest files
_RECORDS_AT_ONCE = 100_000  # a frame for each night would cost more than reading it
_KEPT_CACHES = 4  # the last used: the versions, the hashes, and the checks of two models

Pack = list[HistoryEntry]


class Archive:
    """The records of a feed's history. Their ROW is their place.

    Args:
        columns: A model's, in whose kinds the records are read.
    """

    def __init__(self, history: FeedHistory, columns: list[Column]) -> None:
        self.history = history
        self.entries = {entry.number: entry for entry in history.entries}
        self._columns = columns

    @cached_property
    def packs(self) -> list[Pack]:
        """The entries in their order. Each of the last few, and each large one, is a pack alone."""
        packs: list[Pack] = []
        last_block = self.history.number // _ENTRIES_IN_A_PACK

        def pack_of(entry: HistoryEntry) -> int:
            block = entry.number // _ENTRIES_IN_A_PACK
            is_alone = block >= last_block or entry.records > _RECORDS_AT_ONCE
            return -entry.number if is_alone else block

        for _, entries in groupby(self.history.entries, pack_of):
            packs.append(list(entries))
        return packs

    @cached_property
    def later_versions(self) -> pd.DataFrame:
        """The VERSIONS of all entries that replaced a former one, by place and in that order."""

        def of_pack(pack: Pack) -> Iterator[pd.DataFrame]:
            for entry in pack:
                versions = self._versions(entry)
                yield versions[versions["counts"]].assign(
                    row=lambda table, number=entry.number: place_of(number, table["row"])
                )

        files = self.cached("versions", [], of_pack)
        tables = [read_cached(file) for file in files]
        table = pa.concat_tables(tables).to_pandas() if tables else empty(VERSIONS)
        return table.set_index("row").sort_index()

    @cached_property
    def newest_places(self) -> pd.Series:
        """The place of the version that counts, for each `record` that has had several."""
        records = self.later_versions["record"].drop_duplicates(keep="last")
        return pd.Series(records.index, records.to_numpy())

    @cached_property
    def replaced_places(self) -> np.ndarray:
        """The places of all versions that a newer one has replaced."""
        newest = self.newest_places
        return np.setdiff1d(np.union1d(self.later_versions.index, newest.index), newest)

    def cached(
        self,
        name: str,
        inputs: list[object],
        make: Callable[[Pack], Iterator[pd.DataFrame]],
        packs: list[Pack] | None = None,
    ) -> list[Path]:
        """Return a file for `read_cached` with what `make` yields of each pack that gives anything.

        Args:
            inputs: All that the result depends on, beside the entries and the code.
            packs: Those that are wanted, if not all are.
        """
        key = digest([code_version(), version("pandas"), inputs])[:16]
        folder = stored.cache_folder(self.history.folder) / key
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        for stale in sorted(folder.parent.iterdir(), key=os.path.getmtime)[:-_KEPT_CACHES]:
            discard(stale)

        files = []
        for pack in self.packs if packs is None else packs:
            stamps = digest([(entry.number, entry.stamp) for entry in pack])[:16]
            files.append(folder / f"{name}-{pack[0].number}-{pack[-1].number}-{stamps}.arrow")
            if not files[-1].exists():
                _write_cached(files[-1], make(pack))
        for unused in set(folder.glob(f"{name}-*")) - set(files):
            if stored.entries_in_cached(unused)[-1] < self.history.number:  # or a later run's
                remove(unused)
        return [file for file in files if file.stat().st_size]

    def frames(
        self, pack: Pack, *, sound: bool = False, most: int | None = None
    ) -> Iterator[pd.DataFrame]:
        """Yield the records that a pack's entries added to the history, many at a time.

        Args:
            sound: True for blanks in the columns that were broken in their batch.
            most: About how many of an entry's last records are wanted, if not all are.
        """
        waiting: list[pd.DataFrame] = []
        for entry in pack:
            for as_read in self.as_read(entry, most=most):
                part = self._as_modelled(as_read, entry, entry.broken if sound else [])
                if sum(map(len, waiting)) >= _RECORDS_AT_ONCE:
                    yield pd.concat(waiting, ignore_index=True)
                    waiting = []
                waiting.append(part)
        if waiting:
            yield pd.concat(waiting, ignore_index=True)

    def records_at(self, places: np.ndarray) -> pd.DataFrame:
        """Return the records at these places, of which there is at least one, in that order."""
        tables = []
        for number in np.unique(entry_of(places)):
            entry, rows = self.entries[number], row_of(places[entry_of(places) == number])
            records = pick(self._folder(entry) / stored.RECORDS, ROW, rows)
            tables.append(self._as_modelled(records, entry))
        return in_order(pd.concat(tables), ROW, places)

    def column_names(self, entry: HistoryEntry) -> set[str]:
        """Return the names of the columns that an entry's batch had."""
        return {column.name for column in self._columns_of(entry)}

    def as_read(
        self, entry: HistoryEntry, names: list[str] | None = None, most: int | None = None
    ) -> Iterator[pd.DataFrame]:
        """Yield the records that an entry added, as its run read them and with their own ROW.

        Args:
            names: The columns that are wanted, with ROW, if not all are.
            most: As for `frames`.
        """
        if not entry.records:
            return
        path, versions = self._folder(entry) / stored.RECORDS, self._versions(entry)
        count = count_parts(path)
        first = int(count * (1 - most / entry.records)) if most and entry.records > most else 0
        for number in range(first, count):
            part = read_part(path, number, names)
            part = part[~part[ROW].isin(versions["row"][~versions["counts"]])]
            if len(part):
                yield part

    def _as_modelled(
        self, records: pd.DataFrame, entry: HistoryEntry, without: list[str] | None = None
    ) -> pd.DataFrame:
        """Return an entry's records in the model's columns, with their places as ROW."""
        columns = [c for c in self._columns_of(entry) if c.name not in (without or [])]
        table = read_as(records, columns, self._columns)
        return table.assign(**{ROW: place_of(entry.number, table[ROW])})

    def _columns_of(self, entry: HistoryEntry) -> list[Column]:
        """Return the columns in which an entry's records were read."""
        described = read_json(self._folder(entry) / stored.DESCRIPTION)["columns"]
        return [Column.model_validate(column) for column in described]

    def _versions(self, entry: HistoryEntry) -> pd.DataFrame:
        return pd.read_parquet(self._folder(entry) / stored.VERSIONS)

    def _folder(self, entry: HistoryEntry) -> Path:
        return stored.folder_of(self.history.folder, entry)


def read_cached(file: Path) -> pa.Table:
    """Return the table in one of the files that `Archive.cached` gives."""
    options = pa.ipc.IpcReadOptions(use_threads=False)
    with pa.OSFile(str(file)) as source:
        return pa.ipc.open_file(source, options=options).read_all()


def _write_cached(file: Path, frames: Iterator[pd.DataFrame]) -> None:
    """Write the frames as one table; or an empty file, if they have no rows."""
    tables = [pa.Table.from_pandas(frame, preserve_index=False) for frame in frames if len(frame)]
    with atomic(file) as draft:
        draft.touch()
        if tables:
            table = pa.concat_tables(tables, promote_options="permissive")
            options = pa.ipc.IpcWriteOptions(compression="lz4")
            # The writer would leave a file open that it was given by name.
            with (
                draft.open("wb") as stream,
                pa.ipc.new_file(stream, table.schema, options=options) as writer,
            ):
                writer.write_table(table)
