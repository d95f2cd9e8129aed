"""Grubbs' two-sided test for an outlier in a normal sample."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from micad.core.variables import Columns, Probability, choose, filled, numbers
from micad.detectors.base import TableDetector

_MOST_ROUNDS = 10


def critical_value(count: int, alpha: float) -> float:
    """Return the z from which a value among `count` (three or more) is an outlier."""
    t = stdtrit(count - 2, alpha / (2 * count))
    return float((count - 1) / np.sqrt(count) / np.sqrt(1 + (count - 2) / t**2))


@dataclass(eq=False, repr=False)
class Grubbs(TableDetector):
    """Flag a record with a number whose z = |x - mean| / s reaches Grubbs' critical value.

    The test is repeated on the reference without the outliers found so far, so that one sentinel
    does not hide the next. The score is the record's largest z over the critical value, by the
    last round. `rounds_` has each variable's rounds: `mean`, `deviation`, largest `z`, `critical`.
    """

    alpha: Probability = 0.05
    columns: Columns = None

    def _fit(self, table: pd.DataFrame) -> None:
        names = choose(table, "number", self.columns)
        self.rounds_ = {name: self._test(filled(table, name)) for name in names}
        self.threshold_ = float(np.nextafter(1, 0))  # reaching the critical value is enough

    def _test(self, values: np.ndarray) -> list[dict[str, float]]:
        rounds: list[dict[str, float]] = []
        while len(values) >= 3 and len(rounds) < _MOST_ROUNDS:
            mean = float(values.mean())
            # The floor keeps z finite on a constant, and above rounding error.
            deviation = max(float(values.std(ddof=1)), 1e-12 * (abs(mean) or 1), 1e-100)
            z = np.abs(values - mean) / deviation
            critical = critical_value(len(values), self.alpha)
            rounds.append(
                {"mean": mean, "deviation": deviation, "z": float(z.max()), "critical": critical}
            )
            if z.max() < critical:
                break
            values = values[z < critical]
        return rounds

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        scores = np.zeros(len(table))
        for name, rounds in self.rounds_.items():
            for last in rounds[-1:]:
                z = np.abs(numbers(table, name) - last["mean"]) / last["deviation"]
                scores = np.fmax(scores, z / last["critical"])
        return scores
