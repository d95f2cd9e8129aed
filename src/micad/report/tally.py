"""One pass over a run's scores, a part at a time."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from micad.config.detectors import MetricSettings
from micad.core.sampling import lots
from micad.detectors.model import Model
from micad.evaluation.labels import compare, curves
from micad.report.summary import Group, Histogram, Labelled
from micad.store.files import digest
from micad.store.records import read_parts
from micad.store.runs import Run

_BINS_BELOW, _BINS = 10, 40
_RANDOM_ROWS = 20
_MOST_LABELLED = 500_000


class Tally:
    """The counts of a whole batch, and a random sample of the records that were never flagged."""

    def __init__(self, run: Run, model: Model) -> None:
        self._model, threshold = model, model.fitted.threshold
        start = min(float(model.fitted.scores[0]), 0.0)
        width = (threshold - start) / _BINS_BELOW or 0.25
        edges = threshold + width * np.arange(1 - _BINS_BELOW, _BINS - _BINS_BELOW)
        counts, flags = np.zeros(_BINS, dtype=int), Counter[str]()
        self._sizes, self._flagged = Counter[str](), Counter[str]()
        # Another batch gets other lots, and the same batch the same.
        random = np.random.default_rng(int(digest(run.manifest.input_hash)[:16], 16))
        drawn, self.labelled = pd.Series(dtype=float), 0
        for scores, keys in _parts(run, ["score", "flagged", "top_variable", "peer_group"], "row"):
            counts += np.bincount(edges.searchsorted(scores["score"]), minlength=_BINS)
            flagged = scores[scores["flagged"]]
            flags.update(flagged["top_variable"].value_counts().to_dict())
            self._flagged.update(flagged["peer_group"].value_counts().to_dict())
            self._sizes.update(scores["peer_group"].value_counts().to_dict())
            passed = keys["row"][~keys["flagged"]].to_numpy()
            tickets = pd.Series(random.random(len(passed)), index=passed)
            drawn = pd.concat([drawn, tickets.nsmallest(_RANDOM_ROWS)]).nsmallest(_RANDOM_ROWS)
            self.labelled += int(keys["label"].count())
        self.random_rows = sorted(map(int, drawn.index))
        self.flags = dict(flags.most_common())
        self.histogram = Histogram(
            start=start if threshold > start else threshold - width * _BINS_BELOW,
            width=width,
            below=_BINS_BELOW,
            counts=counts.tolist(),
        )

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


def measure(run: Run, model: Model, known: int, settings: MetricSettings, budget: int) -> Labelled:
    """Judge the detectors on the `known` labelled records, or on a random share of very many."""
    toolbox = {f"{name}_score": each for name, each in model.fitted.toolbox.items()}
    share, start, kept = min(_MOST_LABELLED / known, 1), 0, []
    for scores, keys in _parts(run, ["score", "micad_score", "peer_score", *toolbox], "key"):
        chosen = keys["label"].notna() & (lots(start, len(keys)) < share)
        kept.append(scores.join(keys)[chosen])
        start += len(keys)
    table = {name: values.to_numpy() for name, values in pd.concat(kept).items()}
    if learnt := model.fitted.learnt:
        # A model gets no credit for the verdicts that it learnt from.
        held_out = pd.Series(learnt.held_out, learnt.keys).reindex(table["key"]).to_numpy()
        seen = ~np.isnan(held_out)
        table["score"] = np.where(seen, held_out, table["score"])
        table["flagged"] = np.where(seen, held_out > model.fitted.threshold, table["flagged"])
    flags = {
        "score": table["flagged"],
        "micad_score": table["micad_score"] > model.fitted.threshold,
        "peer_score": model.fitted.peers.flag(table["peer_score"]),
        **{name: each.flag(table[name]) for name, each in toolbox.items()},
    }
    labels, budget = table["label"], max(round(budget * share), 1)
    return Labelled(
        records=known,
        measured=len(labels),
        anomalies=int(labels.sum()),
        budget=min(budget, len(labels)),
        detectors=compare(labels, {n: (table[n], flags[n]) for n in flags}, settings, budget),
        curves=curves(labels, table["score"], settings),
    )


def _parts(run: Run, columns: list[str], key: str) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    keys = read_parts(run.work / "keys.parquet", [key, "label", "flagged"])
    return zip(read_parts(run.folder / "scores.parquet", columns), keys, strict=True)
