"""What verdicts taught a model, and the term `learnt` that this adds to a score."""

from dataclasses import replace

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, Check, Outcome, findings
from micad.checks.learnt.classifier import Evidence, FeedbackClassifier
from micad.checks.value import values_in
from micad.core.engine import Engine, Judgement
from micad.core.plain import stored
from micad.core.wording import listing

_MOST_NAMED = 3
_WORTH_NAMING = 0.25  # of the largest attribution
_GROSS = 1.5  # times the threshold before learning
_SHARE_OF_ALARMS = 0.25  # of the false-alarm rate, for records that the forest alone would flag


@stored
class OutOfFold:
    """The verdicts, each with the probability by a forest that had not seen it."""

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

    def anchored(self, proba: np.ndarray, loud: np.ndarray, rate: float) -> "Learnt":
        """Return a copy scaled to a reference, whose `loud` records were flagged without it."""
        cuts = np.unique(np.append(proba[proba > 0.5], 0.5))
        alarms = _above(proba[~loud], cuts) * self.out_of_fold.normal_share(cuts, loud=False)
        cut = cuts[np.argmax(alarms <= _SHARE_OF_ALARMS * rate * len(proba))]
        return replace(self, centre=float(np.median(proba)), cut=float(cut))

    def sound(self, proba: np.ndarray, loud: np.ndarray) -> np.ndarray:
        """Return which records of a reference stand for its sound ones.

        Above the cut, only as large a share is kept as the verdicts found to be normal there.
        """
        kept, order = proba <= self.cut, np.argsort(proba, kind="stable")
        for kind in (False, True):
            above = order[(~kept & (loud == kind))[order]]
            share = self.out_of_fold.normal_share(np.array(self.cut), loud=kind)
            kept[above[: round(len(above) * float(share))]] = True
        return kept

    def rate_left(self, rate: float, unlearnt: np.ndarray, records: int) -> float:
        """Return the part of a false-alarm rate that the threshold may use up.

        Gross values that verdicts tend to clear take their share first, and the records that the
        forest was trained on look sounder than new ones will.
        """
        loud = self.out_of_fold.loud
        cleared = (loud & ~self.out_of_fold.anomalous).sum() / (loud.sum() + 1)
        taken = cleared * np.mean(unlearnt > _GROSS * self.unit)
        left = min(rate, 2 * (rate - taken))  # the engine itself keeps half in reserve for these
        return float(max(left * max(1 - len(loud) / records, 0.6), rate / 4))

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
        proba, moves = self.classifier.predict_proba(batch.records, evidence_of(engine, judgement))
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
            for each in moves[:, rows].T
            for least in [min(_WORTH_NAMING * each.max(), each.max())]
        ]
        evidence = STRONG + term[rows] - threshold
        return Outcome(findings(self.name, rows, evidence, counted=term[rows], about=about), term)

    def describe(self, batch: Batch, found: pd.DataFrame) -> pd.DataFrame:
        values = values_in(batch, found["row"].tolist(), found["about"].tolist())
        like = "The record resembles those confirmed as anomalies, in "
        return found.assign(message=[like + listing(each) for each in values])


def evidence_of(engine: Engine, judgement: Judgement) -> Evidence:
    """Return the evidence against each variable that has a say in the score."""
    found = zip(engine.variables, engine.weights, judgement.evidence, strict=True)
    return {variable.name: evidence for variable, weight, evidence in found if weight > 0}


def _log_odds(proba: np.ndarray | float) -> np.ndarray:
    return np.log(np.add(proba, 0.02) / np.subtract(1.02, proba))


def _above(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    return len(values) - np.searchsorted(np.sort(values), cuts, side="right")
