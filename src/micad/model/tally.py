"""What is counted of a run's scores. Each part has a tally, and they are merged."""

from collections import Counter

import numpy as np
import pandas as pd

from micad.config.detectors import MetricSettings
from micad.core.encoding import scramble
from micad.evaluation.labels import compare, curves
from micad.model.model import Model
from micad.ranking.combine import Ranker
from micad.schemas.recipe import HELD_OUT
from micad.schemas.summary import Group, Histogram, Labelled

_BINS_BELOW, _BINS = 10, 40
_RANDOM_ROWS = 20
_MOST_LABELLED = 500_000


class Tally:
    """The counts of some records, and a random sample of those that were never flagged.

    It takes rows of `scores.parquet` and `keys.parquet`. Another `seed` draws another sample.
    """

    def __init__(self, ranker: Ranker, seed: str, scores: pd.DataFrame, keys: pd.DataFrame) -> None:
        start = min(float(ranker.scores[0]), 0.0)
        width = (ranker.threshold - start) / _BINS_BELOW or 0.25
        edges = ranker.threshold + width * np.arange(1 - _BINS_BELOW, _BINS - _BINS_BELOW)
        counts = np.bincount(edges.searchsorted(scores["score"]), minlength=_BINS).tolist()
        self.histogram = Histogram(
            start=edges[0] - width, width=width, below=_BINS_BELOW, counts=counts
        )
        flagged, rows = scores[scores["flagged"]], keys["row"].to_numpy(np.uint64)
        self.flags = Counter(flagged["top_variable"].value_counts().to_dict())
        self._flagged = Counter(flagged["peer_group"].value_counts().to_dict())
        self._sizes = Counter(scores["peer_group"].value_counts().to_dict())
        self.flagged, self.cleared = len(flagged), int(keys["flagged"].sum()) - len(flagged)
        lots = pd.Series(scramble(rows ^ np.uint64(int(seed[:16], 16))) / 2.0**64, rows)
        self._drawn = lots[~keys["flagged"].to_numpy()].nsmallest(_RANDOM_ROWS)
        known = scores.filter(regex="score$").join(keys).assign(lot=scramble(rows) / 2.0**64)
        self._labelled, self._known = known[known["label"].notna()], int(keys["label"].count())

    def merge(self, other: "Tally") -> "Tally":
        self.histogram.counts = np.add(self.histogram.counts, other.histogram.counts).tolist()
        for name in ("flags", "_flagged", "_sizes", "flagged", "cleared", "_known"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self._drawn = pd.concat([self._drawn, other._drawn]).nsmallest(_RANDOM_ROWS)
        labelled = pd.concat([self._labelled, other._labelled])
        self._labelled = labelled.nsmallest(_MOST_LABELLED, "lot")
        return self

    @property
    def random_rows(self) -> list[int]:
        return sorted(map(int, self._drawn.index))

    def groups(self, model: Model) -> list[Group]:
        """Return the peer groups that have records in the batch, largest first."""
        described = {g["name"]: g["description"] for g in model.fitted.groups}
        return [
            Group(
                name=name,
                description=described.get(name, ""),
                records=size,
                flagged=self._flagged[name],
            )
            for name, size in self._sizes.most_common()
        ]

    def measure(self, model: Model, settings: MetricSettings, budget: int) -> Labelled | None:
        """Judge the detectors on the labelled records, or on a random share of very many."""
        if not self._known:
            return None
        threshold = model.fitted.ranker.threshold
        table = {name: values.to_numpy() for name, values in self._labelled.items()}
        if (verdicts := model.recipe.verdicts) is not None:
            # A model gets no credit for the verdicts that it learnt from.
            held_out = verdicts[HELD_OUT].reindex(table["key"]).to_numpy()
            seen = ~np.isnan(held_out)
            table["score"] = np.where(seen, held_out, table["score"])
            table["flagged"] = np.where(seen, held_out > threshold, table["flagged"])
        flags = {
            "score": table["flagged"],
            "micad_score": table["micad_score"] > threshold,
            "peer_score": model.peers.flag(table["peer_score"]),
            **{f"{n}_score": each.flag(table[f"{n}_score"]) for n, each in model.toolbox.items()},
        }
        labels = table["label"]
        budget = max(round(budget * len(labels) / self._known), 1)
        return Labelled(
            records=self._known,
            measured=len(labels),
            anomalies=int(labels.sum()),
            budget=min(budget, len(labels)),
            detectors=compare(labels, {n: (table[n], flags[n]) for n in flags}, settings, budget),
            curves=curves(labels, table["score"], settings),
        )
