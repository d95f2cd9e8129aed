"""Grubbs' two-sided test for an outlier in a normal sample."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from micad.core.variables import Columns, Probability, choose, filled_numbers, numbers
from micad.detectors.base import TableDetector

_MAX_ROUNDS = 10  # a skewed number would otherwise be peeled for very long
_MIN_VALUES = 3  # the test is not defined for fewer
# The floors of the deviation keep z finite on a constant, and above rounding error.
_MIN_RELATIVE_DEVIATION = 1e-12
_MIN_DEVIATION = 1e-100


def critical_value(count: int, alpha: float) -> float:
    """Return the z from which one of `count` values (three or more) is an outlier at `alpha`."""
    t = stdtrit(count - 2, alpha / (2 * count))  # a quantile of Student's t
    return float((count - 1) / np.sqrt(count) / np.sqrt(1 + (count - 2) / t**2))


@dataclass(eq=False, repr=False)
class Grubbs(TableDetector):
    """Flag a record with a number whose z = |x - mean| / s reaches Grubbs' critical value.

    The test is repeated on the reference without the outliers found so far, so that one sentinel
    does not hide the next. The score is the record's largest z over the critical value, by the
    last round.

    Attributes:
        alpha: The significance level.
        columns: The numbers to test. By default, all.
        rounds_: For each of them, every round's `mean`, `deviation`, largest `z` and `critical`.
    """

    alpha: Probability = 0.05
    columns: Columns = None

    def _fit(self, table: pd.DataFrame) -> None:
        """Run the rounds of the test on each number."""
        names = choose(table, "number", self.columns)
        self.rounds_ = {name: self._test_repeatedly(filled_numbers(table, name)) for name in names}
        self.threshold_ = float(np.nextafter(1, 0))  # reaching the critical value is enough

    def _test_repeatedly(self, values: np.ndarray) -> list[dict[str, float]]:
        """Return the rounds of the test on one number, each without the earlier ones' outliers."""
        rounds: list[dict[str, float]] = []
        while len(values) >= _MIN_VALUES and len(rounds) < _MAX_ROUNDS:
            mean = float(values.mean())
            floor = max(_MIN_RELATIVE_DEVIATION * (abs(mean) or 1), _MIN_DEVIATION)
            deviation = max(float(values.std(ddof=1)), floor)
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
        """Return each record's largest z, as a multiple of the critical value."""
        scores = np.zeros(len(table))
        for name, rounds in self.rounds_.items():
            if rounds:
                last = rounds[-1]
                z = np.abs(numbers(table, name) - last["mean"]) / last["deviation"]
                scores = np.fmax(scores, z / last["critical"])
        return scores
