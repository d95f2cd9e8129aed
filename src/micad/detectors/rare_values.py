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
    """

    share: Probability = 0.01
    columns: Columns = None

    def _fit(self, table: pd.DataFrame) -> None:
        self.rarities_: dict[str, dict[str, float]] = {}
        self.unseen_: dict[str, float] = {}
        for name in choose(table, "category", self.columns):
            counts = count_categories(table[name])
            sizes = np.array(list(counts.values()))
            ordered, total = np.sort(sizes), sizes.sum()
            as_rare = ordered.cumsum()[np.searchsorted(ordered, sizes, side="right") - 1]
            rarities = np.log10(total / as_rare).tolist()
            self.rarities_[name] = dict(zip(counts, rarities, strict=True))
            new = (sizes == 1).sum() / (total + 1) or min(1 / total, self.share) / 2
            self.unseen_[name] = float(-np.log10(new))
        self.threshold_ = float(np.log10(1 / self.share))

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        scores = np.zeros(len(table))
        for name, rarities in self.rarities_.items():
            found = look_up(column(table, name), rarities, self.unseen_[name], blank=0)
            scores = np.maximum(scores, found)
        return scores
