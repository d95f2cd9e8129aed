"""The detectors that micad is measured beside, behind one signature."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from micad import Detector
from micad.detectors.peer_groups import PeerGroups

# Takes a reference and a batch, and returns a row a record with at least `score`.
# With no batch, it judges the reference itself.
Judge = Callable[[pd.DataFrame, pd.DataFrame | None], pd.DataFrame]


def _micad(method: str) -> Judge:
    def judge(reference: pd.DataFrame, batch: pd.DataFrame | None) -> pd.DataFrame:
        detector = Detector(method=method)
        return (
            detector.fit_score(reference) if batch is None else detector.fit(reference).score(batch)
        ).rows

    return judge


def _peer_groups(reference: pd.DataFrame, batch: pd.DataFrame | None) -> pd.DataFrame:
    groups = PeerGroups().fit(reference)
    return pd.DataFrame({"score": groups.decision_function(reference if batch is None else batch)})


def _on_matrices(score: Callable[[np.ndarray, np.ndarray | None], np.ndarray]) -> Judge:
    """scikit-learn's detectors get standardised numbers and one-hot categories."""

    def judge(reference: pd.DataFrame, batch: pd.DataFrame | None) -> pd.DataFrame:
        encoder = make_column_transformer(
            (
                make_pipeline(SimpleImputer(), StandardScaler()),
                make_column_selector(dtype_include="number"),
            ),
            (
                OneHotEncoder(handle_unknown="ignore", sparse_output=False),
                make_column_selector(dtype_exclude=["number", "datetime"]),
            ),
        )
        known = encoder.fit_transform(reference)
        return pd.DataFrame(
            {"score": score(known, None if batch is None else encoder.transform(batch))}
        )

    return judge


def _isolation(known: np.ndarray, new: np.ndarray | None) -> np.ndarray:
    forest = IsolationForest(random_state=0).fit(known)
    return -forest.score_samples(known if new is None else new)


def _neighbours(count: int) -> Callable[[np.ndarray, np.ndarray | None], np.ndarray]:
    def score(known: np.ndarray, new: np.ndarray | None) -> np.ndarray:
        search = NearestNeighbors(n_neighbors=min(count, len(known) // 3)).fit(known)
        return search.kneighbors(new)[0].mean(axis=1)

    return score


def _lof(known: np.ndarray, new: np.ndarray | None) -> np.ndarray:
    if new is None:
        return -LocalOutlierFactor().fit(known).negative_outlier_factor_
    return -LocalOutlierFactor(novelty=True).fit(known).score_samples(new)


JUDGES: dict[str, Judge] = {
    "micad": _micad("calibrated"),
    "classic MICAD": _micad("classic"),
    "peer groups": _peer_groups,
    "isolation forest": _on_matrices(_isolation),
    "LOF": _on_matrices(_lof),
    "5 neighbours": _on_matrices(_neighbours(5)),
    "200 neighbours": _on_matrices(_neighbours(200)),
}
