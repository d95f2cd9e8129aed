"""k-means for peer groups: quick on any table, with no cluster under a least size."""

import numpy as np

from micad.core.parallel import single_threaded
from micad.core.space import closest

_MOST_CLUSTERS = 8
_MOST_VARIABLES = 30
_SILHOUETTE_ROWS = 600
_STARTS = 3


def cluster_variables(points: np.ndarray) -> np.ndarray:
    """Return the places of the variables to cluster on; of many, those that most go with others."""
    if points.shape[1] <= _MOST_VARIABLES:
        return np.arange(points.shape[1])
    centred = np.nan_to_num(points)
    centred -= centred.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1)
    strength = ((centred.T @ centred) ** 2).sum(axis=0).round(6)
    return np.sort(np.argsort(-strength, kind="stable")[:_MOST_VARIABLES])


def find_centres(points: np.ndarray, count: int | None, min_size: float) -> np.ndarray:
    """Return up to `count` centres, or as many as give the best silhouette."""
    points = np.nan_to_num(points)
    most = min(int(len(points) / min_size), len(np.unique(points, axis=0)))
    if most < 2 or count == 1:
        return np.zeros((1, points.shape[1]))
    if count:
        return _k_means(points, min(count, most), min_size)
    counts = range(2, min(most, _MOST_CLUSTERS) + 1)
    judged = points[np.random.default_rng(0).permutation(len(points))[:_SILHOUETTE_ROWS]]
    tried = (_k_means(points, k, min_size) for k in counts)
    return max(tried, key=lambda centres: _silhouette(judged, closest(judged, centres)))


def drop_small(
    points: np.ndarray, centres: np.ndarray, min_size: float
) -> tuple[np.ndarray, np.ndarray]:
    """Dissolve clusters under `min_size`, smallest first. Return the rest, and the labels."""
    labels = closest(points, centres)
    while len(centres) > 1:
        sizes = np.bincount(labels, minlength=len(centres))
        smallest = sizes.argmin()
        if sizes[smallest] >= min_size:
            break
        centres = np.delete(centres, smallest, axis=0)
        moved = labels == smallest
        labels -= labels > smallest
        labels[moved] = closest(points[moved], centres)
    return centres, labels


def _k_means(points: np.ndarray, count: int, min_size: float) -> np.ndarray:
    from sklearn.cluster import KMeans

    # On so few points, threads only wait for each other.
    with single_threaded("openmp"):
        centres = KMeans(count, n_init=_STARTS, random_state=0).fit(points).cluster_centers_
    return drop_small(points, np.rint(centres), min_size)[0]


def _silhouette(points: np.ndarray, labels: np.ndarray) -> float:
    from sklearn.metrics import silhouette_score

    defined = 1 < len(np.unique(labels)) < len(labels)
    return float(silhouette_score(points, labels)) if defined else 0.0
