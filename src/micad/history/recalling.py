"""The earlier records with which the checks across records compare a batch."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.checks.base import CheckAcross
from micad.checks.history import DATE, SINCE, Earlier
from micad.history.archive import Archive, Pack, read_cached
from micad.model.model import Model
from micad.schemas.columns import ROW, RUN
from micad.schemas.facts import REFERENCE_RUN
from micad.schemas.stages import FeedHistory
from micad.schemas.versions import entry_of, place_of, row_of
from micad.store.history import files_of_format_2

MONTHS = 13  # that a batch looks back, so that a yearly payment is seen
MOST_RECORDS = 2_000_000  # of history, which is held in memory


@dataclass(frozen=True)
class Recalled:
    """All that a worker needs to read the history of one batch.

    Attributes:
        files: By check, those with what it collects of the history's records.
        hidden: The places of the versions that a newer one, or one in this batch, replaces.
        since: The `since` of the history's versions and of the batch's, by place, where it is not
            that place itself.
    """

    history: FeedHistory
    files: dict[str, list[Path]]
    hidden: np.ndarray
    since: pd.Series

    @classmethod
    def of(
        cls, history: FeedHistory, versions: pd.DataFrame, model: Model, inputs: list[object]
    ) -> Self:
        """Collect what is not cached yet, and return where it lies.

        Args:
            versions: The batch's VERSIONS.
            inputs: What tells this model, under the batch's settings, from any other.
        """
        archive = Archive(history, model.recipe.columns)
        packs = _newest_packs(archive)
        files = {
            check.name: archive.cached(
                check.name, inputs, partial(_collected, archive, model, check), packs
            )
            for check in model.across
            if check.remembers
        }
        of_batch = versions["since"].set_axis(place_of(history.number, versions["row"]))
        since = pd.concat([archive.later_versions["since"], of_batch])
        return cls(history, files, np.union1d(archive.replaced_places, versions["former"]), since)

    def dated(self, records: pd.DataFrame) -> pd.DataFrame:
        """Return what a check collected of the batch, with SINCE."""
        return records.assign(**{SINCE: self._since(place_of(self.history.number, records[ROW]))})

    def earlier(self, check: str, records: pd.DataFrame) -> Earlier:
        """Return the check's history, for a batch of which it has collected these `records`."""
        history = self.history
        of_lost_runs = [
            pd.read_parquet(file).assign(**{RUN: file.stem})
            for file in files_of_format_2(history.folder, check)
        ]
        tables = [read_cached(file) for file in self.files[check]]
        if not tables:
            return Earlier(None, of_lost_runs, history.has_reference)
        table = pa.concat_tables(tables, promote_options="permissive")
        places = table[ROW].to_numpy()
        runs = np.full(max(history.number, 1), REFERENCE_RUN, object)
        for entry in history.entries:
            if entry.run != history.reference_run:
                runs[entry.number] = entry.run
        of_reference = (runs == REFERENCE_RUN)[entry_of(places)]
        is_recent = _is_recent(table[DATE].to_numpy(), records[DATE])
        is_wanted = (is_recent | of_reference) & ~np.isin(places, self.hidden)
        if not is_wanted.all():
            table, places = table.filter(is_wanted), places[is_wanted]
        remembered = table.to_pandas(split_blocks=True, use_threads=False)
        remembered[ROW], remembered[SINCE] = row_of(places), self._since(places)
        remembered[RUN] = pd.Categorical(runs).take(entry_of(places))
        return Earlier(remembered, of_lost_runs, history.has_reference)

    def _since(self, places: np.ndarray) -> np.ndarray:
        """Return the `since` of the versions at these places."""
        positions = self.since.index.get_indexer(places)
        return np.where(positions < 0, places, np.append(self.since, 0)[positions])


def _newest_packs(archive: Archive) -> list[Pack]:
    """Return the packs that hold the newest MOST_RECORDS, and that of the model's reference."""
    newest_first, records = [], 0
    for pack in reversed(archive.packs):
        has_reference = any(entry.run == archive.history.reference_run for entry in pack)
        if records < MOST_RECORDS or has_reference:
            newest_first.append(pack)
            records += sum(entry.records for entry in pack)
    return newest_first[::-1]


def _collected(
    archive: Archive, model: Model, check: CheckAcross, pack: Pack
) -> Iterator[pd.DataFrame]:
    """Yield what a check collects of a pack's records, whose ROW stays their place."""
    for records in archive.frames(pack, sound=True, most=MOST_RECORDS):
        # A batch of another table, for which the feed once had a model, lacks these columns.
        collected = check.collect(model.batch(records))
        is_blank = records[[name for name in check.needs if name in records]].isna().all(axis=1)
        yield collected[~collected[ROW].isin(records[ROW][is_blank])]


def _is_recent(dates: np.ndarray, of_batch: pd.Series) -> np.ndarray:
    """Return True for each date that is blank, or at most MONTHS before the batch's month."""
    middles = pd.Series([of_batch.median(), pd.Series(dates[-len(of_batch) :]).median()]).dropna()
    if middles.empty:
        return np.ones(len(dates), bool)
    # A batch that is misdated into the future goes by the last records before it.
    first_month = middles.min().to_datetime64().astype("datetime64[M]") - MONTHS
    return ~(dates < first_month)
