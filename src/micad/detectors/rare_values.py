"""Categories that are rare in a variable where rare ones are unusual."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from micad.core.variables import Columns, Probability, choose, column, count_categories, look_up
from micad.detectors.base import TableDetector


@dataclass(eq=False, repr=False)
class RareValues(TableDetector):
    """Flag a record whose category, with all that are as rare, holds under `share` of the records.

    The score is -log10 of that joint share, for the record's rarest category. An unseen category
    is as likely as one that was seen once (Good and Turing's estimate), so a fifth region is
    flagged, and a new supplier among thousands is not.

    Attributes:
        share: The joint share under which a category is flagged.
        columns: The categorical variables to test. By default, all.
        rarities_: For each of them, the score of every level, by its key.
        unseen_: For each of them, the score of an unseen level.
    """

    share: Probability = 0.01
    columns: Columns = None

    def _fit(self, table: pd.DataFrame) -> None:
        """Work out the score of every level."""
        self.rarities_: dict[str, dict[str, float]] = {}
        self.unseen_: dict[str, float] = {}
        for name in choose(table, "category", self.columns):
            count_of_key = count_categories(table[name])
            counts = np.array(list(count_of_key.values()))
            self.rarities_[name] = dict(zip(count_of_key, _rarities(counts).tolist(), strict=True))
            self.unseen_[name] = float(-np.log10(self._unseen_share(counts)))
        self.threshold_ = float(np.log10(1 / self.share))

    def _unseen_share(self, counts: np.ndarray) -> float:
        """Return the share of records to expect in unseen levels, from the known levels' counts."""
        seen_once = (counts == 1).sum()
        if seen_once:
            return seen_once / (counts.sum() + 1)
        # Where every level recurs, a new one is rarer than any, and is always flagged.
        return min(1 / counts.sum(), self.share) / 2

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        """Return the score of each record's rarest level. A blank scores 0."""
        scores = np.zeros(len(table))
        for name, rarity_of_key in self.rarities_.items():
            rarities = look_up(column(table, name), rarity_of_key, self.unseen_[name], blank=0)
            scores = np.maximum(scores, rarities)
        return scores


def _rarities(counts: np.ndarray) -> np.ndarray:
    """Return, for each level, -log10 of the share of records in it and in all that are as rare."""
    ascending = np.sort(counts)
    last_as_rare = np.searchsorted(ascending, counts, side="right") - 1
    return np.log10(counts.sum() / ascending.cumsum()[last_as_rare])
