"""How many false alarms to expect. Without labels, that can only be bracketed."""

import numpy as np

from micad.schemas.summary import Alarms

_GROSS = 3  # times the threshold


def false_alarms(known: np.ndarray, threshold: float, rate: float, records: int) -> Alarms:
    """Estimate them among `records`, from the reference's out-of-fold scores `known`.

    `high` takes every flag in the reference but its gross errors for a false alarm, up to the
    `rate` aimed at. `low` lets the scores under the threshold go on thinning out beyond it.
    """
    high = min(
        (np.count_nonzero((known > threshold) & (known < _GROSS * threshold)) + 1)
        / (len(known) + 1),
        rate,
    )
    edges = np.linspace(min(np.median(known), threshold), threshold, 4)[1:]
    far, near = np.diff(known.searchsorted(edges, side="right"))
    low = near**2 / (far - near) / len(known) if far > near else 0.0
    return Alarms(low=min(low, high) * records, high=high * records)
