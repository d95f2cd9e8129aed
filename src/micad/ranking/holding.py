"""Findings that want no person: trifles, and what the user's exceptions cover."""

import pandas as pd

from micad.checks.base import Batch


def held_back(batch: Batch, found: pd.DataFrame) -> pd.Series:
    """Return why each finding is held back; None for those that are not."""
    return pd.Series([None] * len(found), found.index, dtype=object)
