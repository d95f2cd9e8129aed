"""Matching a batch's records with the versions that their feed's history holds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.data.recognition import NO_HASH, VERSION, Recognition
from micad.history.archive import Archive, Pack, read_cached
from micad.schemas.columns import ROW
from micad.schemas.versions import entry_of

UNMATCHED = -1  # in place of a place
PAIRS_AT_ONCE = 500_000  # whose values are in memory together
# A record that a batch lacks, though it has those around it, has been changed or taken out.
_IS_AMID = "is amid"
_NEIGHBOURS = 50  # on each side, of which one will do: all lines of a document may have changed

RecordsAt = Callable[[np.ndarray], pd.DataFrame]  # from some ROWs to their records, in that order


@dataclass
class Matches:
    """What the history knows of a batch. Each array has an entry for each row of its hashes.

    Attributes:
        former: The place of the record's version that counts so far; UNMATCHED for a new record.
        equal: The place of a version with the very same values, or UNMATCHED. That is `former`,
            unless the record has changed, or has gone back to what it once was.
    """

    former: np.ndarray
    equal: np.ndarray


def match(
    hashes: pd.DataFrame,
    size: int,
    records_at: RecordsAt,
    archive: Archive,
    recognition: Recognition,
) -> Matches:
    """Return which of a batch's records the feed has had before.

    Each earlier record is matched once at most: of two equal rows where there was one, one is new.

    Args:
        hashes: The ROW and the `Recognition.hashes` of the batch's records that may be known.
        size: The number of all its records.
    """
    return _Matcher(hashes, size, records_at, archive, recognition).run()


class _Matcher:
    """Matches records by ever weaker signs. Each step takes those that are left."""

    def __init__(
        self,
        hashes: pd.DataFrame,
        size: int,
        records_at: RecordsAt,
        archive: Archive,
        recognition: Recognition,
    ) -> None:
        self._hashes, self._size, self._records_at = hashes, size, records_at
        self._archive, self._recognition = archive, recognition
        self._former, self._equal = np.full((2, len(hashes)), UNMATCHED)
        earlier = _candidates(hashes, archive, recognition)
        is_replaced = earlier[ROW].isin(archive.replaced_places)
        self._current, self._replaced = earlier[~is_replaced], earlier[is_replaced]

    def run(self) -> Matches:
        """Return the matches."""
        if len(self._current) or len(self._replaced):
            self._by_all_values()
            identities = self._recognition.identities
            if "name" in identities:
                self._by_name()
            if "payment" in identities:
                self._by_payment()
            if "name" not in identities:
                self._by_absence()
        return Matches(self._former, self._equal)

    def _by_all_values(self) -> None:
        """Match the rows that equal a version: the one that counts, or else an earlier one."""
        self._former = _paired(self._hashes[VERSION], self._current, VERSION)
        self._equal = self._former.copy()
        rest, _ = self._unmatched()
        self._equal[rest] = _paired(self._hashes[VERSION].iloc[rest], self._replaced, VERSION)
        gone_back = rest[self._equal[rest] != UNMATCHED]
        records = first_places(self._equal[gone_back], self._archive)
        self._former[gone_back] = self._archive.newest_places[records]

    def _by_name(self) -> None:
        """Match the rows that alone have a known id, each with the last record that had it."""
        rest, theirs = self._unmatched()
        rest = rest[self._hashes["name"].iloc[rest].isin(theirs["name"])]
        ours = self._hashes["name"].iloc[rest]
        ours = ours.mask(ours.duplicated(keep=False), NO_HASH)
        self._link(rest, _paired(ours, theirs.drop_duplicates("name", keep="last"), "name"))

    def _by_payment(self) -> None:
        """Match the rows that are a known payment, but for some further column.

        Without a number, two payments may well agree so far. It then takes a batch most of whose
        rows do, as when a whole column was mended; or else an earlier record that is absent.
        """
        rest, theirs = self._unmatched()
        places = _paired(self._hashes["payment"].iloc[rest], theirs, "payment")
        if not self._recognition.is_numbered and (places != UNMATCHED).sum() < self._size / 2:
            places = _paired(
                self._hashes["payment"].iloc[rest], theirs[theirs[_IS_AMID]], "payment"
            )
        self._link(rest, places)

    def _by_absence(self) -> None:
        """Match the rows that nearly equal a record that the batch lacks amid its neighbours."""
        rest, theirs = self._unmatched()
        absent = theirs[ROW][theirs[_IS_AMID]].to_numpy()
        if not (0 < len(absent) <= PAIRS_AT_ONCE and 0 < len(rest) <= PAIRS_AT_ONCE):
            return
        old, new = self._archive.records_at(absent), self._batch_records(rest)
        places, without = np.full(len(rest), UNMATCHED), self._recognition.hashes_but_for_a_change
        for of_old, of_new in zip(without(old), without(new), strict=True):
            ours = pd.Series(of_new).where(places == UNMATCHED, NO_HASH)
            left = pd.DataFrame({ROW: absent, VERSION: of_old})[~np.isin(absent, places)]
            alone = ours.mask(ours.duplicated(keep=False), NO_HASH)
            paired = _paired(alone, left.drop_duplicates(VERSION, keep=False), VERSION)
            places = np.maximum(places, paired)
        self._link(rest, places)

    def _link(self, rest: np.ndarray, places: np.ndarray) -> None:
        """Match the rows at `rest` with the versions at `places`, if their values agree."""
        unchanged = int((self._equal != UNMATCHED).sum())
        rest, places = rest[places != UNMATCHED], places[places != UNMATCHED]
        for start in range(0, len(rest), PAIRS_AT_ONCE):
            some, at = rest[start : start + PAIRS_AT_ONCE], places[start : start + PAIRS_AT_ONCE]
            old, new = self._archive.records_at(at), self._batch_records(some)
            differences = differences_from_history(old, new, self._archive, self._recognition)
            is_version = self._recognition.are_versions(old, new, differences, unchanged)
            is_equal = ~differences.any(axis=1).to_numpy()
            self._former[some] = np.where(is_version | is_equal, at, UNMATCHED)
            self._equal[some] = np.where(is_equal, at, UNMATCHED)

    def _unmatched(self) -> tuple[np.ndarray, pd.DataFrame]:
        """Return the positions of the batch's records that are left, and the history's hashes."""
        is_left = ~self._current[ROW].isin(self._former)
        return np.flatnonzero(self._former == UNMATCHED), self._current[is_left]

    def _batch_records(self, positions: np.ndarray) -> pd.DataFrame:
        return self._records_at(self._hashes[ROW].to_numpy()[positions])


def first_places(places: np.ndarray, archive: Archive, column: str = "record") -> np.ndarray:
    """Return where these versions' `record` began, or `since` when each is the same payment."""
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


def hashes_of_history(archive: Archive, recognition: Recognition) -> Iterator[pa.Table]:
    """Return tables with the place, as ROW, and the `Recognition.hashes` of every version."""

    def of_pack(pack: Pack) -> Iterator[pd.DataFrame]:
        for records in archive.frames(pack):
            yield recognition.hashes(records).assign(**{ROW: records[ROW]})

    return map(read_cached, archive.cached("hashes", recognition.description, of_pack))


def _candidates(hashes: pd.DataFrame, archive: Archive, recognition: Recognition) -> pd.DataFrame:
    """Return the hashes of the history's versions that share any with the batch's, or _IS_AMID."""
    tables = [hashes[:0].assign(**{_IS_AMID: False})]
    if hashes.empty:
        return tables[0]
    ours = {name: np.sort(hashes[name]) for name in hashes.columns.drop(ROW)}
    for table in hashes_of_history(archive, recognition):
        shared = {}
        for name, in_order in ours.items():  # sorting is quicker than a hash table of millions
            theirs = table[name].to_numpy()
            nearest = in_order.take(in_order.searchsorted(theirs), mode="clip")
            shared[name] = (nearest == theirs) & (theirs != NO_HASH)
        is_amid = _is_amid(shared[VERSION])
        is_wanted = np.any([is_amid, *shared.values()], axis=0)
        if is_wanted.any():
            tables.append(
                table.filter(is_wanted).to_pandas().assign(**{_IS_AMID: is_amid[is_wanted]})
            )
    return pd.concat(tables, ignore_index=True)


def _is_amid(came_again: np.ndarray) -> np.ndarray:
    """Return True for each record of which neighbours on both sides came again; at an end, one."""
    if not came_again.any():
        return came_again
    so_far = np.concatenate([[0], np.pad(came_again, _NEIGHBOURS, constant_values=True).cumsum()])
    in_window = so_far[_NEIGHBOURS:] > so_far[:-_NEIGHBOURS]
    return in_window[: len(came_again)] & in_window[_NEIGHBOURS + 1 :]


def _paired(ours: pd.Series, theirs: pd.DataFrame, name: str) -> np.ndarray:
    """Return the place of the record of `theirs` that has each of our hashes under `name`.

    Equal hashes are paired in their order, and those that are left over are UNMATCHED.
    """
    theirs = theirs[theirs[name] != NO_HASH]
    places, is_shared = np.full(len(ours), UNMATCHED), ours.isin(theirs[name]).to_numpy()
    positions = pd.Index(_numbered(theirs[name])).get_indexer(_numbered(ours[is_shared]))
    places[is_shared] = np.append(theirs[ROW], UNMATCHED)[positions]
    return places


def _numbered(hashes: pd.Series) -> np.ndarray:
    """Return the hashes made distinct: the second of a value is one higher, the third two."""
    numbered, is_repeat = hashes.to_numpy(copy=True), hashes.duplicated().to_numpy()
    repeats = hashes[is_repeat]
    numbered[is_repeat] += repeats.groupby(repeats.to_numpy()).cumcount().to_numpy(np.uint64) + 1
    return numbered
