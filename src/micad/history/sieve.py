"""Leaving a huge batch's plainly new records out of the matching, so that they take no memory."""

from collections.abc import Iterable
from functools import cache, partial

import numpy as np
import pandas as pd

from micad.data.recognition import NO_HASH, Recognition
from micad.history.archive import Archive
from micad.history.matching import PAIRS_AT_ONCE, hashes_of_history
from micad.schemas.columns import ROW

# A Bloom filter with one hash. Of n hashes in the history, a new one passes by chance n / _SLOTS.
_SLOTS = 2**27


def worth_matching(
    parts: Iterable[pd.DataFrame], archive: Archive, recognition: Recognition
) -> tuple[pd.DataFrame, int]:
    """Return the hashes of the records that the history may know, and the size of the batch.

    A stranger shares no hash with the history. It can still be a changed record, but that is not
    sought among more than PAIRS_AT_ONCE. So just over that many stay, and the matches are the same.

    Args:
        parts: The ROW and the `Recognition.hashes` of the batch's records.
    """
    taken_slots = cache(partial(_taken_slots, archive, recognition))
    kept, size, strangers = [], 0, 0
    for hashes in parts:
        size += len(hashes)
        may_be_known = np.ones(len(hashes), bool)
        if size > PAIRS_AT_ONCE:
            may_be_known = taken_slots()[hashes.drop(columns=ROW).to_numpy() % _SLOTS].any(axis=1)
        kept.append(hashes[may_be_known] if strangers > PAIRS_AT_ONCE else hashes)
        strangers += int((~may_be_known).sum())
    return pd.concat(kept, ignore_index=True), size


def _taken_slots(archive: Archive, recognition: Recognition) -> np.ndarray:
    """Return True for each slot that a hash of the history falls into."""
    is_taken = np.zeros(_SLOTS, bool)
    for table in hashes_of_history(archive, recognition):
        for column in table.drop_columns(ROW).columns:
            hashes = column.to_numpy()
            is_taken[hashes[hashes != NO_HASH] % _SLOTS] = True
    return is_taken
