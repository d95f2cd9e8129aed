"""k-means for peer groups: quick on any table, with no cluster under a least size."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import pdist, squareform

from micad.core.space import closest

_MOST_CLUSTERS = 8
_MOST_VARIABLES = 30
_SILHOUETTE_ROWS = 600
_STARTS = 3


def telling_variables(points: np.ndarray) -> np.ndarray:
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
    distances = squareform(pdist(judged))
    return max(
        (_k_means(points, k, min_size) for k in counts),
        key=lambda centres: _silhouette(distances, closest(judged, centres)),
    )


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
    random = np.random.default_rng(count)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")  # dropped below
        tries = [
            kmeans2(points, _seeds(points, count, random), minit="matrix") for _ in range(_STARTS)
        ]
    centres, _ = min(tries, key=lambda found: ((points - found[0][found[1]]) ** 2).sum())
    return drop_small(points, np.rint(centres), min_size)[0]


def _seeds(points: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """k-means++. scipy's own measures against every earlier seed anew, which is quadratic."""
    seeds = [points[random.integers(len(points))]]
    squared = np.full(len(points), np.inf)
    while len(seeds) < count:
        squared = np.minimum(squared, ((points - seeds[-1]) ** 2).sum(axis=1))
        seeds.append(points[random.choice(len(points), p=squared / squared.sum())])
    return np.array(seeds)


def _silhouette(distances: np.ndarray, labels: np.ndarray) -> float:
    """The mean silhouette, on distances that every candidate shares; 0 for one cluster."""
    members = labels[:, None] == np.unique(labels)
    if members.shape[1] < 2:
        return 0.0
    sizes, sums = members.sum(axis=0), distances @ members
    within = (sums / np.maximum(sizes - 1, 1))[members]
    between = np.where(members, np.inf, sums / sizes).min(axis=1)
    widths = (between - within) / np.maximum(np.maximum(between, within), 1)
    return float(np.where(members @ sizes > 1, widths, 0).mean())
