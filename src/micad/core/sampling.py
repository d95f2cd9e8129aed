"""A bounded sample of a reference of any size, which still holds its rare categories."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from micad.core.encoding import scramble

Chunks = Callable[[list[str]], Iterable[pd.DataFrame]]  # with at least the columns asked for

_WANTED_A_LEVEL = 8
_MOST_LEVELS = 20_000
_TOP_UP = 0.5  # of the sample's size, at most


def sample_size(variables: int) -> int:
    """Return how many records a fit uses. Narrow tables are cheap, and so get more."""
    return int(np.clip(20e6 / (variables * (min(variables, 24) + 10)), 12_000, 300_000))


def within_budget(rows: int, variables: int) -> int:
    """Return `rows` for up to 20 variables, and fewer for more, down to a quarter."""
    return int(rows * np.clip(20 / variables, 0.25, 1))


def lots(start: int, count: int) -> np.ndarray:
    """Return a number between 0 and 1 for each place, the same however a table is cut up."""
    return scramble(np.arange(start, start + count, dtype=np.uint64)) / 2.0**64


def draw(
    chunks: Chunks, columns: list[str], categories: list[str], size: int
) -> tuple[pd.DataFrame, int]:
    """Return a sample of about `size`, in the table's order, and the table's length."""
    rows, counts = _count(chunks(categories or columns[:1]), categories)
    base = size / max(rows, 1)
    chances = _chances(counts, base, _TOP_UP * size)
    kept, start = [], 0
    for chunk in chunks(columns):
        chance = np.full(len(chunk), base)
        for name, by_level in chances.items():
            codes, levels = pd.factorize(chunk[name], use_na_sentinel=False)
            chance = np.fmax(chance, by_level.reindex(levels, fill_value=0).to_numpy()[codes])
        kept.append(chunk[lots(start, len(chunk)) < chance])
        start += len(chunk)
    return pd.concat(kept or [pd.DataFrame()]), rows


def _count(chunks: Iterable[pd.DataFrame], names: list[str]) -> tuple[int, dict[str, pd.Series]]:
    """The number of records, and the counts of each category that has not too many levels."""
    rows, counts = 0, dict[str, pd.Series]()
    for chunk in chunks:
        rows += len(chunk)
        for name in names:
            found = chunk[name].value_counts()
            counts[name] = counts[name].add(found, fill_value=0) if name in counts else found
        names = [name for name in names if len(counts[name]) <= _MOST_LEVELS]
    return rows, {name: counts[name] for name in names}


def _chances(counts: dict[str, pd.Series], base: float, spare: float) -> dict[str, pd.Series]:
    """The raised chances of the levels that a plain sample would serve badly."""
    chances = {}
    for name in sorted(counts, key=lambda name: (len(counts[name]), name)):
        sizes = counts[name][counts[name] * base < np.minimum(counts[name], _WANTED_A_LEVEL)]
        extra = float((np.minimum(sizes, _WANTED_A_LEVEL) - sizes * base).sum())
        if extra > 0 and spare > 0:
            raised = np.minimum(_WANTED_A_LEVEL / sizes, 1) - base
            chances[name] = base + raised * min(spare / extra, 1)
            spare -= extra
    return chances
