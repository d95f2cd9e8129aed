"""Finding the known values that lie a few keystrokes from others, in linear time."""

import numpy as np
import pandas as pd

_FEW = 250  # known values, up to which all are compared
_WINDOW = 6  # known values on each side of a value, in each order


def nearest(
    values: list[str], known: list[str], counts: np.ndarray, least: np.ndarray | None = None
) -> pd.DataFrame:
    """Return, for each `value` that has one, the `target` among `known` that it may be a slip of.

    Both are places. `edits` counts insertions, deletions, substitutions and transpositions, and
    `rivals` the targets that are as close. Of those, the one with the most `counts` is taken. A
    target needs more than the value's `least` count.
    """
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import cpdist

    ours, theirs = np.array(values, dtype=object), np.array(known, dtype=object)
    value, target = _candidates(ours, theirs)
    lengths = np.fromiter(map(len, values), int, len(values))
    allowed = np.maximum(lengths // 4, 1)
    possible = np.abs(np.fromiter(map(len, known), int)[target] - lengths[value]) <= allowed[value]
    if least is not None:
        possible &= counts[target] > least[value]
    value, target = value[possible], target[possible]
    edits = (
        cpdist(ours[value], theirs[target], scorer=OSA.distance, workers=-1)
        if len(value)
        else value
    )
    pairs = pd.DataFrame(
        {"value": value, "target": target, "edits": edits, "count": counts[target]}
    )
    pairs = pairs[(edits > 0) & (edits <= allowed[value])].drop_duplicates()
    pairs = pairs[pairs["edits"] == pairs.groupby("value")["edits"].transform("min")]
    pairs = pairs.assign(rivals=pairs.groupby("value")["edits"].transform("size"))
    return pairs.sort_values(["count", "target"], ascending=[False, True]).drop_duplicates("value")


def _candidates(values: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All pairs, or by the sorted neighbourhood method (Hernandez and Stolfo, 1995).

    A slip leaves the longer of a value's two ends whole, so the target is sorted next to it,
    forwards or backwards. The choice depends on `known` alone, so it is the same in any batch.
    """
    if len(known) <= _FEW:
        value, target = np.indices((len(values), len(known)))
        return value.ravel(), target.ravel()
    targets = []
    for step in (1, -1):
        ours, theirs = (
            np.array([text[::step] for text in each], dtype=object) for each in (values, known)
        )
        order = np.argsort(theirs, kind="stable")
        places = theirs[order].searchsorted(ours)[:, None] + np.arange(-_WINDOW, _WINDOW)
        targets.append(order.take(places, mode="clip"))
    return np.repeat(np.arange(len(values)), 4 * _WINDOW), np.hstack(targets).ravel()
