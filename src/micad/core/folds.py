"""Which sub-model judges a record, and which copies of a record are learnt from.

A record's content chooses its fold, and the sub-model of that fold is fitted on the other folds.
So a record is judged by a model that has seen neither it nor a copy, in any batch.
"""

import numpy as np
import pandas as pd

from micad.core.encoding import Variable, encode, scramble
from micad.core.kernels import kernel

_scramble = kernel(scramble)


def content_hashes(raw: np.ndarray) -> np.ndarray:
    """Return a hash of each encoded record. The last digits of a number do not count."""
    hashes = np.zeros(raw.shape[1], dtype=np.uint64)
    _mix_in(np.ascontiguousarray(raw), hashes)
    return hashes


@kernel
def _mix_in(raw: np.ndarray, hashes: np.ndarray) -> None:
    for variable in range(len(raw)):
        for i in range(len(hashes)):
            value = raw[variable, i]
            bits = np.float64(value if value == value else np.inf).view(np.uint64)
            hashes[i] = _scramble(hashes[i] ^ ((bits + np.uint64(1 << 11)) >> np.uint64(12)))


def in_content_order(variables: list[Variable], table: pd.DataFrame) -> pd.DataFrame:
    """Return the records shuffled by their content, so that the table's order has no bearing."""
    return table.take(np.argsort(scramble(content_hashes(encode(variables, table))), kind="stable"))


def fold_count(records: int, variables: int) -> int:
    """Return the number of folds: small references can spare less of themselves."""
    return 5 if records <= 10_000 else 3 if records * max(variables, 20) <= 500_000 else 2


def fold_of(hashes: np.ndarray, folds: int) -> np.ndarray:
    """Return the fold of each record."""
    return (hashes % np.uint64(folds)).astype(np.int64)


def training_order(raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the places of the records to learn from, and the hash that gives each its fold.

    The order is random, and does not depend on the table's own. A record that was merely entered
    several times is learnt from once. Where records recur by nature, their copies are spread over
    all the folds, since a combination that is common must be known to every sub-model.
    """
    hashes, first, copies = np.unique(content_hashes(raw), return_index=True, return_counts=True)
    if len(first) >= 100:
        copies = copies // copies.min()
    copies = np.where(_recur_by_nature(raw[:, first], copies), copies, 1)
    copy = (np.arange(copies.sum()) - np.repeat(copies.cumsum() - copies, copies)).astype(np.uint64)
    fold_hashes = np.repeat(hashes, copies) + copy
    order = np.argsort(scramble(fold_hashes), kind="stable")
    return np.repeat(first, copies)[order], fold_hashes[order]


def _recur_by_nature(distinct: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """True where repeats are the rule in this table, or the other records make one likely."""
    total = copies.sum()
    if copies[copies >= 4].sum() > total / 2 or copies.max() == 1:
        return np.ones(len(copies), dtype=bool)
    log_expected = np.full(len(copies), np.log(total))
    for values in distinct:
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        others = np.bincount(codes, copies)[codes] - copies
        log_expected += np.log((others + 1e-3) / total)
    return (log_expected > np.log(0.01)) | (copies > total / 4)
