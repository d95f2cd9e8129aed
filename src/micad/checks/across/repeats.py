"""Records that repeat another under a different id."""

import numpy as np
import pandas as pd
from pandas.util import hash_array

from micad.core.variables import as_table, categories, kind_of

_MIX = np.uint64(0x9E3779B97F4A7C15)
_BLOCK = 500_000


def record_hashes(frame: pd.DataFrame) -> np.ndarray:
    """Return a uint64 for each record's values: the same in any run, chunk and order of columns."""
    table = as_table(frame)
    hashes = np.zeros(len(table), dtype=np.uint64)
    for name in sorted(table.columns):
        values = table[name]
        cells = np.where(values.isna(), np.uint64(0), _hash_values(values) + _MIX)
        hashes = hash_array(hashes * _MIX + cells + _MIX)
    return hashes


def find_repeats(hashes: np.ndarray, id_hashes: np.ndarray) -> pd.DataFrame:
    """Return the `place` of each repeat, and that of the `first` record with the same values.

    A record that comes again under the same id is not listed again. Nothing is listed where
    records have so few possible values that they coincide by chance.
    """
    places = _shared_places(hashes)
    places = places[np.lexsort((id_hashes[places], hashes[places]))]
    alike = len(places)
    places = places[_starts(hashes[places]) | _starts(id_hashes[places])]
    starts = np.flatnonzero(_starts(hashes[places]))
    sizes = np.diff(starts, append=len(places))
    if _by_chance(sizes, records=len(hashes) - alike + len(places)):
        places, starts, sizes = places[:0], starts[:0], sizes[:0]
    first = np.minimum.reduceat(places, starts).repeat(sizes)
    again = np.flatnonzero(places != first)
    again = again[np.argsort(places[again])]
    return pd.DataFrame({"place": places[again], "first": first[again]}, dtype="int64")


def _hash_values(values: pd.Series) -> np.ndarray:
    kind = kind_of(values)
    if kind == "number":
        if values.dtype.kind in "iu":  # a long id has more digits than a float holds
            whole = values.to_numpy("int64", na_value=0)
            exact = np.abs(whole) <= 2**53
            return np.where(exact, hash_array(whole.astype(float)), hash_array(whole))
        return hash_array(values.to_numpy(float, na_value=np.nan) + 0.0)  # -0.0 becomes 0.0
    if kind == "date":
        return hash_array(values.dt.as_unit("us").array.asi8)
    codes, spellings = categories(values)
    return hash_array(np.array([*spellings, ""], dtype=object), categorize=False)[codes]


def _starts(ordered: np.ndarray) -> np.ndarray:
    starts = np.ones(len(ordered), dtype=bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    return starts


def _shared_places(hashes: np.ndarray) -> np.ndarray:
    """The places of the hashes that occur more than once, in the smallest type that holds them."""
    ordered = np.sort(hashes)
    starts = _starts(ordered)
    shared = ordered[:-1][starts[:-1] & ~starts[1:]]
    del ordered
    dtype = np.min_scalar_type(len(hashes))
    found = [np.zeros(0, dtype)]
    for start in range(0, len(hashes) if len(shared) else 0, _BLOCK):
        # In sorted order the look-ups stay in the processor's cache.
        order = np.argsort(hashes[start : start + _BLOCK])
        block = hashes[start + order]
        hit = shared.take(np.searchsorted(shared, block), mode="clip") == block
        found.append((start + np.sort(order[hit])).astype(dtype))
    return np.concatenate(found)


def _by_chance(sizes: np.ndarray, records: int) -> bool:
    """Chance that makes many pairs also makes threes and fours; entering a bill twice does not."""
    pairs, larger = int((sizes == 2).sum()), int((sizes > 2).sum())
    share = (sizes - 1).sum() / max(records, 1)
    if share > 0.5:
        return True
    if share > 0.05 and larger >= 2:
        return larger >= 0.2 * share * (pairs + larger)
    return pairs + larger >= 20 and larger >= max(3, 0.05 * (pairs + larger))
