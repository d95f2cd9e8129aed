"""Evidence: the log of how much likelier a value is as an error than as the truth."""

import numpy as np

NO_EVIDENCE = -10.0  # for a value that is not judged. It adds next to nothing to a score

_MIN_COMPLEMENT = 0.01  # keeps logarithms finite where a model is certain


def complement(p: np.ndarray) -> np.ndarray:
    """Return 1 - p, but never less than a small positive floor."""
    return np.maximum(1 - p, _MIN_COMPLEMENT)


def log_evidence(q: np.ndarray, p: np.ndarray) -> np.ndarray:
    """Return log(q (1 - p) / p), for a value's probability q as an error and p as the truth.

    The factor 1 - p is there because an error also needs the true value to be another.
    """
    return np.log(q * complement(p) / p)
