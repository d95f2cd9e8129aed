"""How many anomalies were not flagged, judging by verdicts on a random sample."""

from typing import NamedTuple

from scipy.special import betaincinv


class Misses(NamedTuple):
    estimate: float
    low: float
    high: float


def misses(found: int, checked: int, unflagged: int) -> Misses:
    """The share that was found wrong, with Clopper and Pearson's 95% interval, times all."""
    low = betaincinv(found, checked - found + 1, 0.025) if found else 0.0
    high = betaincinv(found + 1, checked - found, 0.975) if found < checked else 1.0
    return Misses(*(unflagged * float(share) for share in (found / checked, low, high)))
