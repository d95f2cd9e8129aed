"""How many false alarms to expect. Without labels, that can only be bracketed."""

import numpy as np

from micad.schemas.summary import Alarms

_GROSS = 3  # times the threshold: a score so high that it is taken for a true fault


def false_alarms(known: np.ndarray, threshold: float, rate: float, records: int) -> Alarms:
    """Return a low and a high estimate of the false alarms among so many `records`.

    Args:
        known: The reference's out-of-fold scores, sorted.
        rate: The false-alarm rate aimed at, which caps both estimates.
    """
    high = min(_share_flagged(known, threshold), rate)
    low = min(_share_by_extrapolation(known, threshold), high)
    return Alarms(low=low * records, high=high * records)


def among_flags(expected: Alarms, flagged: int, unusual: int, likely: int) -> Alarms:
    """Return the estimates as they hold for the records that a batch did flag.

    The reference cannot tell how a batch differs from it, nor which of its own large values are in
    order. So any record of an `unusual` case may be a false alarm, however many those are, and
    only one of a `wrong` case is surely none.

    Args:
        flagged: The number of flagged records. So many are in `unusual` and in `likely` cases.
    """
    high = min(max(expected.high, unusual), flagged)
    return Alarms(low=min(expected.low, unusual + likely, high), high=high)


def _share_flagged(scores: np.ndarray, threshold: float) -> float:
    """Return the share of false alarms if every flag but those on gross errors is one."""
    flags = np.count_nonzero((scores > threshold) & (scores < _GROSS * threshold))
    return (flags + 1) / (len(scores) + 1)


def _share_by_extrapolation(scores: np.ndarray, threshold: float) -> float:
    """Return the share of false alarms if the sorted scores go on thinning out past the threshold.

    The way from the median to the threshold is cut into three bands. If the last two hold `far`
    and `near` scores, a geometric series leaves near² / (far - near) beyond them.
    """
    edges = np.linspace(min(np.median(scores), threshold), threshold, 4)
    _, far, near = np.diff(scores.searchsorted(edges, side="right"))
    return near**2 / (far - near) / len(scores) if far > near else 0.0
