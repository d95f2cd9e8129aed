"""Tukey's boxplot rule."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from micad.core.space import centre_and_spread
from micad.core.variables import Columns, Positive, choose, filled_numbers, numbers
from micad.detectors.base import TableDetector

_MIN_WIDTH = 1e-100  # keeps scores finite


@dataclass(eq=False, repr=False)
class Boxplot(TableDetector):
    """Flag a record with a number outside [Q1 - `factor` IQR, Q3 + `factor` IQR].

    The score is the furthest that any of its numbers lies outside the box, in IQRs. Where the
    quartiles are equal, every other value is outside the fences, and the further the stranger.

    Attributes:
        factor: The distance of the fences from the box, in IQRs.
        columns: The numbers to test. By default, all.
        boxes_: For each of them: Q1, Q3, and the IQR or, where that is 0, a robust deviation.
    """

    factor: Positive = 1.5
    columns: Columns = None

    def _fit(self, table: pd.DataFrame) -> None:
        """Find the box of each number."""
        self.boxes_ = {}
        for name in choose(table, "number", self.columns):
            values = filled_numbers(table, name)
            low, high = np.quantile(values, [0.25, 0.75]).tolist()
            width = high - low
            if width == 0:
                _, width = centre_and_spread(values)
            self.boxes_[name] = [low, high, max(width, _MIN_WIDTH)]
        self.threshold_ = float(self.factor)

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        """Return each record's largest distance outside a box, in widths of that box."""
        scores = np.zeros(len(table))
        for name, (low, high, width) in self.boxes_.items():
            values = numbers(table, name)
            outside = np.maximum(low - values, values - high) / width
            if low == high:
                outside[outside > 0] += self.factor
            scores = np.fmax(scores, outside)
        return scores
