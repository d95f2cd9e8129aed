"""A monetary-unit sample, and the upper bound on overstatement that its verdicts give."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv


@dataclass(frozen=True)
class Sample:
    """The records that hold every `interval`-th unit of money, from the one at `start` on.

    Attributes:
        places: Theirs among the amounts, each once.
        book_value: The sum of the positive amounts, from which it was drawn.
    """

    places: np.ndarray
    book_value: float
    interval: float
    start: float


@dataclass(frozen=True)
class Bound:
    """The `projected` overstatement of a population, and its `upper` limit."""

    projected: float
    upper: float


def draw_sample(amounts: np.ndarray, size: int, seed: int) -> Sample | None:
    """Return a systematic sample of `size` units of the positive amounts; None if there is none."""
    running = np.cumsum(np.where(amounts > 0, amounts, 0))
    if not len(running) or not running[-1]:
        return None
    interval = float(running[-1]) / size
    start = np.random.default_rng(seed).random() * interval
    places = np.searchsorted(running, start + interval * np.arange(size), side="right")
    return Sample(np.unique(places), float(running[-1]), interval, start)


def confidence_factor(errors: int, confidence: float) -> float:
    """Return the mean of a Poisson count that exceeds `errors` with this chance."""
    return float(gammaincinv(errors + 1, confidence))


def stringer_bound(
    checked: Iterable[tuple[float, float]], interval: float, confidence: float
) -> Bound:
    """Return the bound from each sampled record's book value and its overstatement.

    A record as large as the interval is sure to be drawn, so its error counts as it is. Any other
    stands for its interval, by its taint: its error as a share of its value. With the taints in
    falling order and F the confidence factor,

        upper = sure errors + interval x (F(0) + the sum of (F(i) - F(i - 1)) x taint i).

    Understatements do not lower it.
    """
    errors = [(value, error) for value, error in checked if error > 0]
    sure = sum(error for value, error in errors if value >= interval)
    taints = sorted((error / value for value, error in errors if value < interval), reverse=True)
    factors = [confidence_factor(count, confidence) for count in range(len(taints) + 1)]
    upper = factors[0] + float(np.dot(np.diff(factors), taints))
    return Bound(sure + interval * sum(taints), sure + interval * upper)
