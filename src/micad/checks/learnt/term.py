"""What verdicts taught a model, and the term `learnt` that this adds to a score."""

from dataclasses import replace

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, Check, Outcome, findings
from micad.checks.learnt.classifier import FeedbackClassifier
from micad.checks.value import values_in
from micad.core.encoding import record_hashes
from micad.core.engine import Engine, Judgement
from micad.core.plain import stored
from micad.core.wording import listing

_MOST_NAMED = 3
_WORTH_NAMING = 0.25  # of the largest attribution
_GROSS = 1.5  # times the threshold before learning
_SPENT = 0.8  # of the false-alarm rate; the rest is a margin for the error of estimating it


@stored
class OutOfFold:
    """The verdicts, each with the probability by a forest that had not seen it."""

    hashes: np.ndarray  # of the values that have a say
    proba: np.ndarray
    anomalous: np.ndarray
    loud: np.ndarray  # flagged before anything was learnt

    def normal_share(self, cuts: np.ndarray, *, loud: bool) -> np.ndarray:
        """Return the share of normal records above each cut, erring upwards: 1 without verdicts."""
        alike = self.loud == loud
        normal, every = (_above(self.proba[k], cuts) for k in (alike & ~self.anomalous, alike))
        return (normal + 0.5) / (every + 0.5)


@stored
class Learnt(Check):
    """The term is 0 at the reference's median probability `centre`, and `unit` at `cut`."""

    name = "learnt"

    classifier: FeedbackClassifier
    given: dict[str, float]  # each variable's weight before learning
    unit: float  # the threshold before learning
    out_of_fold: OutOfFold
    discount: float = 0.0  # the share of its score that a record loses at a probability of 0
    centre: float = 0.0
    cut: float = 1.0

    def calibrated(self, batch: Batch, rate: float, taken: float) -> tuple["Learnt", float]:
        """Return a copy scaled to a reference, and the threshold at which it spends the `rate`.

        Other checks have `taken` a part of that, and so do gross values that verdicts tend to
        clear. Above the cut, only the share that held-out verdicts found normal counts as sound.
        """
        judgement, known = batch.judgement, self.out_of_fold
        evidence = evidence_of(batch.engine, judgement)
        proba = self.classifier.predict_proba(batch.records, evidence)
        # The forest is too sure of the records that it was trained on.
        held_out = pd.Series(known.proba).groupby(known.hashes).mean()
        seen = held_out.reindex(record_hashes(batch.records[list(evidence)])).to_numpy()
        proba = np.where(np.isnan(seen), proba, seen)
        unlearnt = self.unlearnt(batch.engine, judgement)
        base = judgement.micad_scores() + judgement.rarity
        loud, gross = unlearnt > self.unit, unlearnt > _GROSS * self.unit
        scaled = self.anchored(proba, loud, rate)
        cleared = (known.loud & ~known.anomalous).sum() / (known.loud.sum() + 1)
        left = max(_SPENT * rate - taken - cleared * gross.mean(), rate / 4)
        scores = (base + scaled.term(proba, base))[scaled._sound(proba, loud) & ~gross]
        return scaled, max(self.unit, float(np.quantile(np.append(scores, 0), 1 - left)))

    def anchored(self, proba: np.ndarray, loud: np.ndarray, rate: float) -> "Learnt":
        """Return a copy scaled to records of which the `loud` were flagged without it."""
        cuts = np.unique(np.append(proba[proba > 0.5], 0.5))
        alarms = _above(proba[~loud], cuts) * self.out_of_fold.normal_share(cuts, loud=False)
        cut = cuts[np.argmax(alarms <= _SPENT * rate * len(proba))]
        return replace(self, centre=float(np.median(proba)), cut=float(cut))

    def _sound(self, proba: np.ndarray, loud: np.ndarray) -> np.ndarray:
        kept, order = proba <= self.cut, np.argsort(proba, kind="stable")
        for kind in (False, True):
            above = order[(~kept & (loud == kind))[order]]
            share = self.out_of_fold.normal_share(np.array(self.cut), loud=kind)
            count = round(len(above) * float(share))
            kept[above[((np.arange(count) + 0.5) * len(above) / count).astype(int)]] = True
        return kept

    def unlearnt(self, engine: Engine, judgement: Judgement) -> np.ndarray:
        """Return the scores under the weights before learning."""
        given = np.array([self.given.get(variable.name, 1.0) for variable in engine.variables])
        back = np.divide(given, engine.weights, out=np.zeros(len(given)), where=engine.weights > 0)
        return sum(judgement.contributions * back[:, None], judgement.rarity)

    def term(self, proba: np.ndarray, base: np.ndarray) -> np.ndarray:
        """Return what the proba add to `base`, the sum of a score's other terms."""
        span = max(_log_odds(self.cut) - _log_odds(self.centre), 1.0)
        rise = self.unit * (_log_odds(proba) - _log_odds(self.centre)) / span
        return rise - self.discount * (1 - proba) * base

    def run(self, batch: Batch) -> Outcome:
        """The term never takes the flag from a gross wrong value."""
        engine, judgement, threshold = batch.engine, batch.judgement, batch.threshold
        evidence = evidence_of(engine, judgement)
        proba = self.classifier.predict_proba(batch.records, evidence)
        base = judgement.micad_scores() + judgement.rarity
        term = self.term(proba, base)
        gross = self.unlearnt(engine, judgement) > _GROSS * self.unit
        least = threshold + self.unit * (0.01 + proba / 4) - base
        term = np.where(gross, np.maximum(term, least), term)

        stands_out = ~gross & (base <= threshold) & (term > np.minimum(base, threshold - base))
        rows = np.flatnonzero(stands_out & ((base + term > threshold / 2) | batch.every))
        names = [variable.name for variable in self.classifier.features.variables]
        about = [
            [names[k] for k in np.argsort(-each, kind="stable")[:_MOST_NAMED] if each[k] >= least]
            for each in self.classifier.attribute(batch.records.take(rows), evidence.take(rows))
            for least in [min(_WORTH_NAMING * each.max(), each.max())]
        ]
        strength = STRONG + term[rows] - threshold
        return Outcome(findings(self.name, rows, strength, counted=term[rows], about=about), term)

    def describe(self, batch: Batch, found: pd.DataFrame) -> pd.DataFrame:
        values = values_in(batch, found["row"].tolist(), found["about"].tolist())
        like = "The record resembles those confirmed as anomalies, in "
        return found.assign(message=[like + listing(each) for each in values])


def evidence_of(engine: Engine, judgement: Judgement) -> pd.DataFrame:
    """Return the evidence against each variable that has a say in the score."""
    found = zip(engine.variables, engine.weights, judgement.evidence, strict=True)
    return pd.DataFrame({each.name: own for each, weight, own in found if weight > 0}, copy=False)


def _log_odds(proba: np.ndarray | float) -> np.ndarray:
    return np.log(np.add(proba, 0.02) / np.subtract(1.02, proba))


def _above(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    return len(values) - np.searchsorted(np.sort(values), cuts, side="right")
