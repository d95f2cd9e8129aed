"""One pass over a run's scores, a part at a time."""

from collections import Counter

import numpy as np
import pandas as pd

from micad.config.detectors import MetricSettings
from micad.core.sampling import lots
from micad.evaluation.labels import compare, curves
from micad.model.model import Model
from micad.schemas.recipe import HELD_OUT
from micad.schemas.summary import Group, Histogram, Labelled

_BINS_BELOW, _BINS = 10, 40
_RANDOM_ROWS = 20
_MOST_LABELLED = 500_000


class Tally:
    """The counts of a whole batch, and a random sample of the records that were never flagged.

    Another `seed` draws another sample.
    """

    def __init__(self, model: Model, seed: str) -> None:
        self._model, ranker = model, model.fitted.ranker
        start = min(float(ranker.scores[0]), 0.0)
        width = (ranker.threshold - start) / _BINS_BELOW or 0.25
        self._edges = ranker.threshold + width * np.arange(1 - _BINS_BELOW, _BINS - _BINS_BELOW)
        self.histogram = Histogram(
            start=self._edges[0] - width, width=width, below=_BINS_BELOW, counts=[0] * _BINS
        )
        self.records = self.flagged = self.cleared = self._known = 0
        self.flags, self._sizes, self._flagged = Counter[str](), Counter[str](), Counter[str]()
        self._random, self._drawn = (
            np.random.default_rng(int(seed[:16], 16)),
            pd.Series(dtype=float),
        )
        self._labelled: list[pd.DataFrame] = []

    def add(self, scores: pd.DataFrame, keys: pd.DataFrame) -> None:
        """Take in the next rows of `scores.parquet` and of `keys.parquet`."""
        counts = np.bincount(self._edges.searchsorted(scores["score"]), minlength=_BINS)
        self.histogram.counts = (counts + self.histogram.counts).tolist()
        flagged = scores[scores["flagged"]]
        self.flags.update(flagged["top_variable"].value_counts().to_dict())
        self._flagged.update(flagged["peer_group"].value_counts().to_dict())
        self._sizes.update(scores["peer_group"].value_counts().to_dict())
        passed = keys["row"][~keys["flagged"]].to_numpy()
        drawn = pd.Series(self._random.random(len(passed)), passed).nsmallest(_RANDOM_ROWS)
        self._drawn = pd.concat([self._drawn, drawn]).nsmallest(_RANDOM_ROWS)
        known = scores.filter(regex="score$").join(keys).assign(lot=lots(self.records, len(keys)))
        known = pd.concat([*self._labelled, known[known["label"].notna()]])
        self._labelled = [known.nsmallest(_MOST_LABELLED, "lot")]
        self._known += int(keys["label"].count())
        self.records, self.flagged = self.records + len(scores), self.flagged + len(flagged)
        self.cleared += int(keys["flagged"].sum()) - len(flagged)

    @property
    def random_rows(self) -> list[int]:
        return sorted(map(int, self._drawn.index))

    def groups(self) -> list[Group]:
        """Return the peer groups that have records in the batch, largest first."""
        described = {g["name"]: g["description"] for g in self._model.fitted.peers.profiles()}
        return [
            Group(
                name=name,
                description=described.get(name, ""),
                records=size,
                flagged=self._flagged[name],
            )
            for name, size in self._sizes.most_common()
        ]

    def measure(self, settings: MetricSettings, budget: int) -> Labelled | None:
        """Judge the detectors on the labelled records, or on a random share of very many."""
        if not self._known:
            return None
        model, threshold = self._model, self._model.fitted.ranker.threshold
        table = {name: values.to_numpy() for name, values in self._labelled[0].items()}
        if (verdicts := model.recipe.verdicts) is not None:
            # A model gets no credit for the verdicts that it learnt from.
            held_out = verdicts[HELD_OUT].reindex(table["verdict_key"]).to_numpy()
            seen = ~np.isnan(held_out)
            table["score"] = np.where(seen, held_out, table["score"])
            table["flagged"] = np.where(seen, held_out > threshold, table["flagged"])
        flags = {
            "score": table["flagged"],
            "micad_score": table["micad_score"] > threshold,
            "peer_score": model.fitted.peers.flag(table["peer_score"]),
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
