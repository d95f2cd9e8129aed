"""How many anomalies were not flagged, judging by verdicts on a random sample."""

from typing import NamedTuple

from scipy.special import betaincinv

_TAIL = 0.025  # on each side of a 95% interval


class Misses(NamedTuple):
    """The estimated number of unflagged anomalies, and the ends of its 95% interval."""

    estimate: float
    low: float
    high: float


def estimate_misses(found: int, checked: int, unflagged: int) -> Misses:
    """Return how many of the unflagged records are anomalies, with Clopper and Pearson's interval.

    Args:
        found: The number of anomalies in a random sample of the unflagged records.
        checked: The size of that sample, which must not be 0.
        unflagged: The number of all unflagged records.
    """
    low_share = betaincinv(found, checked - found + 1, _TAIL) if found > 0 else 0.0
    high_share = betaincinv(found + 1, checked - found, 1 - _TAIL) if found < checked else 1.0
    return Misses(
        estimate=unflagged * float(found / checked),
        low=unflagged * float(low_share),
        high=unflagged * float(high_share),
    )
