"""The categories whose records are a payment's peers, beside those of its party."""

import pandas as pd

# These were chosen on the tuning tables.
_MOST_PEER_KEYS = 4  # categories beside the party
_LEAST_EXPLAINED = 0.02  # the share of the log amount's variance that such a category explains
_SAME_CATEGORY = 1.1  # two are the same if their pairs are fewer than this times the levels of one


def peer_keys(
    table: pd.DataFrame, categories: list[str], logs: pd.Series, party: str | None
) -> list[str]:
    """Return the categories that explain most of the log amount, but none that repeats another."""
    explained = {name: _variance_explained(logs, table[name]) for name in categories}
    keys: list[str] = []
    for name in sorted(categories, key=lambda name: -explained[name]):
        if explained[name] > _LEAST_EXPLAINED and len(keys) < _MOST_PEER_KEYS:
            is_repeat = any(_are_one_category(table, name, key) for key in (party, *keys) if key)
            if not is_repeat:
                keys.append(name)
    return keys


def _variance_explained(values: pd.Series, category: pd.Series) -> float:
    """Return the share of the values' variance that the others of each one's level explain."""
    by_level = values.groupby(category, dropna=False)
    # Each value is left out of its level's mean, and the overall mean takes its place.
    predicted = (by_level.transform("sum") - values + values.mean()) / by_level.transform("size")
    return 1 - ((values - predicted) ** 2).mean() / max(values.var(), 1e-9)


def _are_one_category(table: pd.DataFrame, one: str, other: str) -> bool:
    """Return True if two columns name nearly the same levels, as a code and its label do."""
    pairs = len(table[[one, other]].drop_duplicates())
    return pairs < _SAME_CATEGORY * min(table[one].nunique(), table[other].nunique())
