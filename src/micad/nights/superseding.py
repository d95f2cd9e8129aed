"""Telling which runs are of the same batch: the same content, or a mended or finished file."""

from pathlib import Path

import numpy as np
import pandas as pd

from micad.data.keys import content_keys
from micad.execution.runner import Superseded
from micad.schemas.columns import Column
from micad.store import batches
from micad.store.records import read_parts
from micad.store.runs import Run
from micad.store.stage_files import RECORDS


def runs_of_same_batch(run: Run, scored: list[Run]) -> list[str]:
    """Return the names of the runs that this one replaces, among the batches already `scored`.

    Raises Superseded if one of those began later, and so replaces this run.
    """
    manifest = run.manifest
    same = [other for other in scored if other.manifest.input_hash == manifest.input_hash]
    if not manifest.from_source:
        namesakes = [other for other in scored if _file_names(other) == _file_names(run)]
        last_before = [other for other in namesakes if other.name < run.name][-1:]
        first_after = [other for other in namesakes if other.name > run.name][:1]
        candidates = [other for other in last_before + first_after if other not in same]
        same += [other for other in candidates if _is_same_batch(run, other)]
    if later := [other.name for other in same if other.name > run.name]:
        raise Superseded(batches.replaced_by(later[0]))
    with run.feed.workspace.database() as database:
        superseded = batches.superseded_runs(database)
    replaced_before = [name for name in manifest.supersedes if name in superseded]
    return sorted({*replaced_before, *(other.name for other in same)})


def supersede_failed_tries(run: Run) -> None:
    """Give up the earlier runs of `micad score` that failed on the batch that this one scored."""
    if run.manifest.kind != "score":
        return
    given_up = [other.name for other in run.feed.runs() if _is_failed_try(other, run)]
    if given_up:
        with run.feed.workspace.database(write=True) as database:
            batches.replace_runs(database, given_up, by=run.name)


def _is_failed_try(other: Run, run: Run) -> bool:
    """Return True if a command started `other` before `run`, on the same batch, and it failed."""
    theirs, ours = other.manifest, run.manifest
    if theirs.kind != "score" or theirs.scored_at or theirs.nightly or other.name >= run.name:
        return False
    same_request = (theirs.sources, theirs.options) == (ours.sources, ours.options)
    same_batch = theirs.input_hash == ours.input_hash or (same_request and not other.has_read)
    return same_batch and other.state in ("failed", "crashed")


def _file_names(run: Run) -> list[str]:
    return [Path(source).name for source in run.manifest.sources]


def _is_same_batch(run: Run, other: Run) -> bool:
    """Return True if the later run is the earlier one's batch again, mended or finished.

    It must hold most of the earlier's records as they were, and leave none out, or that record's
    case and payment would be lost with the earlier run.
    """
    earlier, later = sorted((run, other), key=lambda either: either.name)
    if not (earlier.folder / RECORDS).exists() or not (later.folder / RECORDS).exists():
        return False
    columns = run.columns()
    old, new = _keys(earlier, columns), _keys(later, columns)
    is_kept = np.isin(old, new)
    if is_kept.sum() <= len(old) / 2:
        return False
    dates = [column.name for column in columns if column.kind == "date"]
    before, now = _date_ranges(earlier, dates), _date_ranges(later, dates)
    if any(name in before and (now[name] > before[name]).all() for name in now):
        return False  # an extract that has moved on
    if ids := [column for column in columns if column.role == "id"]:
        return bool(np.isin(_keys(earlier, ids), _keys(later, ids)).all())
    # Without an id, a changed record is known only by its place.
    return bool(is_kept.all() or (len(new) >= len(old) and (old == new[: len(old)])[is_kept].all()))


def _keys(run: Run, columns: list[Column]) -> np.ndarray:
    """Return a hash of these columns for each of the run's records, in order."""
    return np.concatenate(
        [content_keys(part, columns) for part in read_parts(run.folder / RECORDS)]
    )


def _date_ranges(run: Run, dates: list[str]) -> pd.DataFrame:
    """Return the first and the last value of each of these columns that the run's records have."""
    parts = read_parts(run.folder / RECORDS, dates)
    ranges = [part.agg(["min", "max"]) for part in parts if len(part.columns)]
    return pd.concat(ranges).agg(["min", "max"]) if ranges else pd.DataFrame()
