"""Matching a batch's records with the versions that their feed's history holds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from micad.data.recognition import NO_HASH, VERSION, Recognition
from micad.history.archive import Archive, Pack, read_cached
from micad.schemas.columns import ROW
from micad.schemas.versions import entry_of

UNMATCHED = -1  # in place of a place
_PAIRS_AT_ONCE = 500_000  # whose values are in memory together

RecordsAt = Callable[[np.ndarray], pd.DataFrame]  # from some ROWs to their records, in that order


@dataclass
class Matches:
    """What the history knows of a batch. Each array has an entry for each of the batch's records.

    Attributes:
        former: The place of the record's version that counts so far; UNMATCHED for a new record.
        equal: The place of a version with the very same values, or UNMATCHED. That is `former`,
            unless the record has changed, or has gone back to what it once was.
    """

    former: np.ndarray
    equal: np.ndarray


def match(
    hashes: pd.DataFrame, records_at: RecordsAt, archive: Archive, recognition: Recognition
) -> Matches:
    """Return which of a batch's records the feed has had before.

    Each earlier record is matched once at most: of two equal rows where there was one, one is new.

    Args:
        hashes: The ROW and the `Recognition.hashes` of each of the batch's records.
    """
    former = np.full(len(hashes), UNMATCHED)
    earlier = _candidates(hashes, archive, recognition)
    if earlier.empty:
        return Matches(former, former.copy())
    is_replaced = earlier[ROW].isin(archive.replaced_places)
    current, replaced = earlier[~is_replaced], earlier[is_replaced]

    former = _paired(hashes[VERSION], current, VERSION)
    equal = former.copy()
    rest = np.flatnonzero(former == UNMATCHED)
    equal[rest] = _paired(hashes[VERSION].iloc[rest], replaced, VERSION)
    gone_back = rest[equal[rest] != UNMATCHED]
    former[gone_back] = archive.newest_places[records_of(equal[gone_back], archive)]

    for identity in recognition.identities:
        unchanged = int((equal != UNMATCHED).sum())
        rest = np.flatnonzero(former == UNMATCHED)
        ours, theirs = hashes[identity].iloc[rest], current[~current[ROW].isin(former)]
        if identity == "name":  # which two rows of one batch cannot share
            ours = ours.mask(ours.duplicated(keep=False), NO_HASH)
            theirs = theirs.drop_duplicates(identity, keep="last")
        places = _paired(ours, theirs, identity)
        rest, places = rest[places != UNMATCHED], places[places != UNMATCHED]
        for start in range(0, len(rest), _PAIRS_AT_ONCE):
            some, at = rest[start : start + _PAIRS_AT_ONCE], places[start : start + _PAIRS_AT_ONCE]
            old, new = archive.records_at(at), records_at(hashes[ROW].to_numpy()[some])
            differences = differences_from_history(old, new, archive, recognition)
            is_version = recognition.are_versions(old, new, differences, unchanged)
            is_equal = ~differences.any(axis=1).to_numpy()
            former[some] = np.where(is_version | is_equal, at, UNMATCHED)
            equal[some] = np.where(is_equal, at, UNMATCHED)
    return Matches(former, equal)


def records_of(places: np.ndarray, archive: Archive, column: str = "record") -> np.ndarray:
    """Return the `record`, or the `since`, of the versions at these places."""
    later = archive.later_versions
    positions = later.index.get_indexer(places)
    return np.where(positions < 0, places, np.append(later[column], 0)[positions])


def differences_from_history(
    old: pd.DataFrame, new: pd.DataFrame, archive: Archive, recognition: Recognition
) -> pd.DataFrame:
    """Return `Recognition.differences`. A column that the old record's batch lacked is none."""
    differences = recognition.differences(old, new)
    numbers = entry_of(old[ROW].to_numpy())
    for number in np.unique(numbers):
        lacking = differences.columns.difference(archive.column_names(archive.entries[number]))
        differences.loc[numbers == number, lacking] = False
    return differences


def _candidates(hashes: pd.DataFrame, archive: Archive, recognition: Recognition) -> pd.DataFrame:
    """Return the hashes of the history's versions that share any hash with the batch's."""

    def of_pack(pack: Pack) -> Iterator[pd.DataFrame]:
        for records in archive.frames(pack):
            yield recognition.hashes(records).assign(**{ROW: records[ROW]})

    tables = []
    ours = {name: pd.Index(hashes[name].unique()) for name in hashes.columns.drop(ROW)}
    for file in archive.cached("hashes", recognition.description, of_pack):
        table = read_cached(file)
        is_shared = np.zeros(len(table), bool)
        for name, index in ours.items():
            theirs = table[name].to_numpy()
            is_shared |= (index.get_indexer(theirs) >= 0) & (theirs != NO_HASH)
        if is_shared.any():
            tables.append(table.filter(is_shared).to_pandas())
    return pd.concat(tables, ignore_index=True) if tables else hashes[:0]


def _paired(ours: pd.Series, theirs: pd.DataFrame, name: str) -> np.ndarray:
    """Return the place of the record of `theirs` that has each of our hashes under `name`.

    Equal hashes are paired in their order, and those that are left over are UNMATCHED.
    """
    theirs = theirs[theirs[name] != NO_HASH]
    positions = pd.Index(_numbered(theirs[name])).get_indexer(_numbered(ours))
    return np.append(theirs[ROW], UNMATCHED)[positions]


def _numbered(hashes: pd.Series) -> np.ndarray:
    """Return the hashes made distinct: the second of a value is one higher, the third two."""
    return hashes.to_numpy() + hashes.groupby(hashes.to_numpy()).cumcount().to_numpy(np.uint64)
