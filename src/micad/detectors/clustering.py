"""k-means for peer groups: quick on any table, with no cluster under a least size.

`points` are always coordinates from `space.to_points`, shaped (records, variables).
"""

import numpy as np

from micad.core.parallel import single_threaded
from micad.core.space import closest

# These four bound the time of a fit.
_MAX_CLUSTERS = 8  # tried, where no count is given
_MAX_VARIABLES = 30
_SILHOUETTE_RECORDS = 600
_STARTS = 3  # of k-means, from different random centres


def choose_cluster_variables(points: np.ndarray) -> np.ndarray:
    """Return the indices of the variables to cluster on; of many, the most correlated ones."""
    if points.shape[1] <= _MAX_VARIABLES:
        return np.arange(points.shape[1])
    normalised = np.nan_to_num(points)
    normalised -= normalised.mean(axis=0)
    normalised /= np.maximum(np.linalg.norm(normalised, axis=0), 1)
    correlations = normalised.T @ normalised
    strengths = (correlations**2).sum(axis=0).round(6)  # rounded, so that ties fall alike anywhere
    return np.sort(np.argsort(-strengths, kind="stable")[:_MAX_VARIABLES])


def find_centres(points: np.ndarray, count: int | None, min_size: float) -> np.ndarray:
    """Return the centres of clusters of at least `min_size` points, as (clusters, variables).

    There are at most `count`. If that is None, there are as many as give the best silhouette.
    """
    points = np.nan_to_num(points)
    max_count = min(int(len(points) / min_size), len(np.unique(points, axis=0)))
    if max_count < 2 or count == 1:
        return np.zeros((1, points.shape[1]))
    if count:
        return _k_means(points, min(count, max_count), min_size)
    counts = range(2, min(max_count, _MAX_CLUSTERS) + 1)
    candidates = [_k_means(points, tried, min_size) for tried in counts]
    sample = points[np.random.default_rng(0).permutation(len(points))[:_SILHOUETTE_RECORDS]]
    return max(candidates, key=lambda centres: _silhouette(sample, closest(sample, centres)))


def dissolve_small_clusters(
    points: np.ndarray, centres: np.ndarray, min_size: float
) -> tuple[np.ndarray, np.ndarray]:
    """Dissolve the clusters of under `min_size` points, smallest first, into their neighbours.

    Returns:
        The remaining centres, and each point's index among them.
    """
    labels = closest(points, centres)
    while len(centres) > 1:
        sizes = np.bincount(labels, minlength=len(centres))
        smallest = sizes.argmin()
        if sizes[smallest] >= min_size:
            break
        centres = np.delete(centres, smallest, axis=0)
        is_orphan = labels == smallest
        labels[labels > smallest] -= 1
        labels[is_orphan] = closest(points[is_orphan], centres)
    return centres, labels


def _k_means(points: np.ndarray, count: int, min_size: float) -> np.ndarray:
    """Return the whole-number centres of `count` clusters, less those that are too small."""
    from sklearn.cluster import KMeans

    # On so few points, threads only wait for each other.
    with single_threaded("openmp"):
        centres = KMeans(count, n_init=_STARTS, random_state=0).fit(points).cluster_centers_
    centres, _ = dissolve_small_clusters(points, np.rint(centres), min_size)
    return centres


def _silhouette(points: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean silhouette of a clustering, from -1 to 1; 0 where it is not defined."""
    from sklearn.metrics import silhouette_score

    is_defined = 1 < len(np.unique(labels)) < len(labels)
    return float(silhouette_score(points, labels)) if is_defined else 0.0
