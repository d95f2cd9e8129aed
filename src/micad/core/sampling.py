"""A bounded sample of a reference of any size, which still holds its rare categories."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from micad.core.encoding import scramble

# Given column names, yields a table from its start in chunks that have at least those columns.
Chunks = Callable[[list[str]], Iterable[pd.DataFrame]]

# A fit's time is taken to be records x variables x (predictors + overhead). These are budgets.
_WORK_BUDGET = 20e6
_MAX_PREDICTORS = 24  # as in calibrated MICAD's parameters
_OVERHEAD = 10  # the fixed cost of a variable, in predictors
_MIN_SAMPLE = 12_000
_MAX_SAMPLE = 300_000

_USUAL_VARIABLES = 20  # the width of table for which budgets of records are stated
_MIN_BUDGET_SHARE = 0.25  # of such a budget, however wide the table

_RECORDS_A_LEVEL = 8  # a rare level is topped up to this, from which the models see it recur
_MAX_LEVELS = 20_000  # a category with more is not topped up, which bounds the memory of counting
_MAX_TOP_UP = 0.5  # the most records that topping up may add, as a share of the sample


def sample_size(variables: int) -> int:
    """Return how many records a fit uses. Narrow tables are cheap, and so get more."""
    work_a_record = variables * (min(variables, _MAX_PREDICTORS) + _OVERHEAD)
    return int(np.clip(_WORK_BUDGET / work_a_record, _MIN_SAMPLE, _MAX_SAMPLE))


def rows_within_budget(rows: int, variables: int) -> int:
    """Return `rows` for up to 20 variables, and fewer for more, down to a quarter."""
    return int(rows * np.clip(_USUAL_VARIABLES / variables, _MIN_BUDGET_SHARE, 1))


def uniform_hash(start: int, count: int) -> np.ndarray:
    """Return a pseudo-random number from 0 to 1 for each of `count` positions from `start` on.

    A number depends on its position alone, so it is the same however a table is cut into chunks.
    """
    return scramble(np.arange(start, start + count, dtype=np.uint64)) / 2.0**64


def draw_sample(
    chunks: Chunks, columns: list[str], categories: list[str], size: int
) -> tuple[pd.DataFrame, int]:
    """Return a random sample of a table, in the table's order, and the table's length.

    The table is read twice: once to count, and once to draw.

    Args:
        chunks: Reads the table.
        columns: The columns that the sample must have.
        categories: The columns whose rare levels are drawn with a higher chance.
        size: The expected number of records, before those of rare levels are added.
    """
    table_length, level_counts = _count_levels(chunks(categories or columns[:1]), categories)
    base_chance = size / max(table_length, 1)
    raised_chances = _raised_chances(level_counts, base_chance, _MAX_TOP_UP * size)
    drawn = []
    start = 0
    for chunk in chunks(columns):
        chances = np.full(len(chunk), base_chance)
        for name, chance_of_level in raised_chances.items():
            codes, levels = pd.factorize(chunk[name], use_na_sentinel=False)
            chance_of_code = chance_of_level.reindex(levels, fill_value=0).to_numpy()
            chances = np.fmax(chances, chance_of_code[codes])
        drawn.append(chunk[uniform_hash(start, len(chunk)) < chances])
        start += len(chunk)
    return pd.concat(drawn or [pd.DataFrame()]), table_length


def _count_levels(
    chunks: Iterable[pd.DataFrame], names: list[str]
) -> tuple[int, dict[str, pd.Series]]:
    """Return the number of records, and the level counts of each column with not too many."""
    records = 0
    counts: dict[str, pd.Series] = {}
    for chunk in chunks:
        records += len(chunk)
        for name in names:
            in_chunk = chunk[name].value_counts()
            counts[name] = counts[name].add(in_chunk, fill_value=0) if name in counts else in_chunk
        names = [name for name in names if len(counts[name]) <= _MAX_LEVELS]
    return records, {name: counts[name] for name in names}


def _raised_chances(
    level_counts: dict[str, pd.Series], base_chance: float, spare_records: float
) -> dict[str, pd.Series]:
    """Return, by column, the higher chances of the levels that a plain sample would serve badly.

    Columns with fewer levels are served first, until the `spare_records` are used up.
    """
    chances = {}
    for name in sorted(level_counts, key=lambda name: (len(level_counts[name]), name)):
        counts = level_counts[name]
        rare_counts = counts[counts * base_chance < np.minimum(counts, _RECORDS_A_LEVEL)]
        lacking = float(
            (np.minimum(rare_counts, _RECORDS_A_LEVEL) - rare_counts * base_chance).sum()
        )
        if lacking > 0 and spare_records > 0:
            wanted_rise = np.minimum(_RECORDS_A_LEVEL / rare_counts, 1) - base_chance
            chances[name] = base_chance + wanted_rise * min(spare_records / lacking, 1)
            spare_records -= lacking
    return chances
