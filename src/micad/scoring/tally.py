"""What is counted of a run's scores. Each part has a tally, and the tallies are merged."""

from collections import Counter
from typing import Self

import numpy as np
import pandas as pd

from micad.config.detectors import MetricSettings
from micad.evaluation.labels import curves, detector_metrics
from micad.model.model import Model
from micad.ranking.combine import Ranker
from micad.schemas.recipe import HELD_OUT
from micad.schemas.summary import Histogram, Labelled, PeerGroupCounts
from micad.scoring.steps import uniform_draws

# The histogram of scores has a quarter of its bins under the threshold.
_BINS = 40
_BINS_BELOW = 10
_FALLBACK_BIN_WIDTH = 0.25  # where the threshold is the lowest score
_RANDOM_ROWS = 20  # unflagged records for a reviewer to check, few enough that they will
_MOST_LABELLED = 500_000  # records that the detectors are measured on, which bounds the memory


class Tally:
    """The counts of some records, and random samples of the unflagged and of the labelled ones.

    A sample is the records with the smallest draws, so it is the same however a batch is cut up.

    Args:
        seed: Hexadecimal digits. Others give another sample of unflagged records.
        scores: The records' rows of `scores.parquet`.
        keys: Their rows of `keys.parquet`, under the same index.

    Attributes:
        flagged: The number of flagged records.
        cleared: The number of those that would be flagged but for a verdict of normal.
        flags_by_variable: The flagged records, counted by their top variable.
    """

    def __init__(self, ranker: Ranker, seed: str, scores: pd.DataFrame, keys: pd.DataFrame) -> None:
        flagged = scores[scores["flagged"]]
        self.histogram = _histogram(ranker, scores["score"])
        self.flagged = len(flagged)
        self.cleared = int(keys["flagged"].sum()) - len(flagged)
        self.flags_by_variable = _counts(flagged["top_variable"])
        self._flags_by_group = _counts(flagged["peer_group"])
        self._records_by_group = _counts(scores["peer_group"])

        unflagged_rows = keys["row"][~keys["flagged"]].to_numpy()
        draws = pd.Series(uniform_draws(unflagged_rows, int(seed[:16], 16)), unflagged_rows)
        self._unflagged_draws = draws.nsmallest(_RANDOM_ROWS)

        has_label = keys["label"].notna()
        labelled = scores.filter(regex="score$")[has_label].join(keys[has_label])
        self._labelled = labelled.assign(draw=uniform_draws(labelled["row"].to_numpy()))
        self._labelled_count = len(labelled)

    def merge(self, other: Self) -> Self:
        """Add the tally of other records to this one, and return this one."""
        self.histogram.counts = np.add(self.histogram.counts, other.histogram.counts).tolist()
        self.flagged += other.flagged
        self.cleared += other.cleared
        self.flags_by_variable += other.flags_by_variable
        self._flags_by_group += other._flags_by_group
        self._records_by_group += other._records_by_group

        draws = pd.concat([self._unflagged_draws, other._unflagged_draws])
        self._unflagged_draws = draws.nsmallest(_RANDOM_ROWS)
        labelled = pd.concat([self._labelled, other._labelled])
        self._labelled = labelled.nsmallest(_MOST_LABELLED, "draw")
        self._labelled_count += other._labelled_count
        return self

    @property
    def random_rows(self) -> list[int]:
        """The rows of the random sample of records that were never flagged, in order."""
        return sorted(map(int, self._unflagged_draws.index))

    def peer_groups(self, model: Model) -> list[PeerGroupCounts]:
        """Return the peer groups that have records in the batch, largest first."""
        descriptions = {group["name"]: group["description"] for group in model.fitted.groups}
        return [
            PeerGroupCounts(
                name=name,
                description=descriptions.get(name, ""),
                records=size,
                flagged=self._flags_by_group[name],
            )
            for name, size in self._records_by_group.most_common()
        ]

    def measure(self, model: Model, settings: MetricSettings, budget: int) -> Labelled | None:
        """Return how the detectors do on the labelled records; None if there are none."""
        if not self._labelled_count:
            return None
        labels = self._labelled["label"].to_numpy()
        detectors = self._scores_and_flags(model)
        combined_scores, _ = detectors["score"]
        scaled_budget = max(round(budget * len(labels) / self._labelled_count), 1)
        return Labelled(
            records=self._labelled_count,
            measured=len(labels),
            anomalies=int(labels.sum()),
            budget=min(scaled_budget, len(labels)),
            detectors=detector_metrics(labels, detectors, settings, scaled_budget),
            curves=curves(labels, combined_scores, settings),
        )

    def _scores_and_flags(self, model: Model) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return each detector's scores and flags for the labelled records, by its column."""
        threshold = model.fitted.ranker.threshold
        columns = {name: values.to_numpy() for name, values in self._labelled.items()}
        scores, flags = columns["score"], columns["flagged"]
        if model.recipe.verdicts is not None:
            # A model gets no credit for the verdicts that it learnt from.
            held_out = model.recipe.verdicts[HELD_OUT].reindex(columns["key"]).to_numpy()
            was_learnt = ~np.isnan(held_out)
            scores = np.where(was_learnt, held_out, scores)
            flags = np.where(was_learnt, held_out > threshold, flags)
        detectors = {
            "score": (scores, flags),
            "micad_score": (columns["micad_score"], columns["micad_score"] > threshold),
        }
        for name, detector in {"peer": model.peers, **model.toolbox}.items():
            its_scores = columns[f"{name}_score"]
            detectors[f"{name}_score"] = its_scores, detector.flag(its_scores)
        return detectors


def _histogram(ranker: Ranker, scores: pd.Series) -> Histogram:
    """Return the counts of scores in bins that the model alone sets. The outer two are open."""
    lowest = min(float(ranker.scores[0]), 0.0)
    width = (ranker.threshold - lowest) / _BINS_BELOW or _FALLBACK_BIN_WIDTH
    edges = ranker.threshold + width * np.arange(1 - _BINS_BELOW, _BINS - _BINS_BELOW)
    counts = np.bincount(edges.searchsorted(scores), minlength=_BINS).tolist()
    return Histogram(start=edges[0] - width, width=width, below=_BINS_BELOW, counts=counts)


def _counts(values: pd.Series) -> Counter[str]:
    """Return how often each value occurs."""
    return Counter(values.value_counts().to_dict())
