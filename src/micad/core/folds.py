"""Which sub-model judges a record, and which copies of a record are learnt from.

A record's content chooses its fold, and the sub-model of that fold is fitted on the other folds.
So a record is judged by a model that has seen neither it nor a copy, in any batch.
"""

import numpy as np
import pandas as pd

from micad.core.encoding import Variable, encode, scramble
from micad.core.kernels import kernel

_IGNORED_BITS = 12  # the last bits of a float, about four digits, which arithmetic may disturb

# More folds leave more records to learn from, and take longer. These limits are time budgets:
# k folds cost k - 1 fits on the whole reference.
_MAX_RECORDS_FOR_FIVE_FOLDS = 1_500
_MAX_RECORDS_FOR_THREE_FOLDS = 10_000

# The thresholds for copies are empirical choices.
_MIN_DISTINCT_RECORDS = 100  # among so many, a count that all share means a table loaded twice
_MANY_COPIES = 4  # repeats are the rule if most records have at least this many copies
_MIN_EXPECTED_COPIES = 0.01  # a record that chance would give this often may well recur
_DOMINANT_SHARE = 0.25  # as does one that makes up more of the table than this
_PSEUDOCOUNT = 1e-3  # for a value that no other record has

_scramble = kernel(scramble)


def content_hashes(raw: np.ndarray) -> np.ndarray:
    """Return a uint64 hash of each encoded record. The last digits of a number do not count."""
    hashes = np.zeros(raw.shape[1], dtype=np.uint64)
    _hash_records(np.ascontiguousarray(raw), hashes)
    return hashes


@kernel
def _hash_records(raw: np.ndarray, hashes: np.ndarray) -> None:
    """Mix each record's values into its entry of `hashes`, one variable after the other."""
    half = np.uint64(1 << (_IGNORED_BITS - 1))
    for variable in range(len(raw)):
        for i in range(len(hashes)):
            value = raw[variable, i]
            # NaN, which alone differs from itself, has many bit patterns. Infinity has one.
            bits = np.float64(value if value == value else np.inf).view(np.uint64)
            rounded = (bits + half) >> np.uint64(_IGNORED_BITS)
            hashes[i] = _scramble(hashes[i] ^ rounded)


def in_content_order(variables: list[Variable], table: pd.DataFrame) -> pd.DataFrame:
    """Return the records shuffled by their content, so that the table's order has no bearing."""
    hashes = content_hashes(encode(variables, table))
    return table.take(np.argsort(scramble(hashes), kind="stable"))


def fold_count(records: int) -> int:
    """Return the number of folds. A small reference gets more, as it can spare fewer records."""
    if records <= _MAX_RECORDS_FOR_FIVE_FOLDS:
        return 5
    return 3 if records <= _MAX_RECORDS_FOR_THREE_FOLDS else 2


def fold_of(hashes: np.ndarray, folds: int) -> np.ndarray:
    """Return the fold of each record, from its hash."""
    return (hashes % np.uint64(folds)).astype(np.int64)


def training_order(raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the records to learn from, and the hash that gives each its fold.

    The order is random, and does not depend on the table's own. A record that was merely entered
    several times is learnt from once. Where records recur by nature, their copies are spread over
    all the folds, since a combination that is common must be known to every sub-model.
    """
    hashes, first_rows, copies = np.unique(
        content_hashes(raw), return_index=True, return_counts=True
    )
    if len(first_rows) >= _MIN_DISTINCT_RECORDS:
        copies = copies // copies.min()
    copies = np.where(_recurs_by_nature(raw[:, first_rows], copies), copies, 1)
    # The copies of a record are numbered from 0. Adding that to the hash deals them over the folds.
    copy_numbers = np.arange(copies.sum()) - np.repeat(copies.cumsum() - copies, copies)
    fold_hashes = np.repeat(hashes, copies) + copy_numbers.astype(np.uint64)
    order = np.argsort(scramble(fold_hashes), kind="stable")
    return np.repeat(first_rows, copies)[order], fold_hashes[order]


def _recurs_by_nature(distinct: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Return True for each distinct record whose copies are natural, and not repeated entries.

    They are if repeats are the rule in this table, or if the record's values are so common in the
    other records that chance would combine them again.

    Args:
        distinct: The distinct records, shaped (variables, records).
        copies: How often each occurs.
    """
    total = copies.sum()
    if copies.max() == 1 or copies[copies >= _MANY_COPIES].sum() > total / 2:
        return np.ones(len(copies), dtype=bool)
    log_expected_copies = np.full(len(copies), np.log(total))  # if the variables were independent
    for values in distinct:
        codes, _ = pd.factorize(values, use_na_sentinel=False)
        others_with_value = np.bincount(codes, copies)[codes] - copies
        log_expected_copies += np.log((others_with_value + _PSEUDOCOUNT) / total)
    is_likely = log_expected_copies > np.log(_MIN_EXPECTED_COPIES)
    return is_likely | (copies > _DOMINANT_SHARE * total)
