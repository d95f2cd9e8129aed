"""What verdicts taught a model, and the term `learnt` that this adds to a score."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from micad.checks.learnt.classifier import Evidence, FeedbackClassifier
from micad.core.engine import Engine, Judgement
from micad.core.plain import stored

_GROSS = 1.5  # times the threshold before learning
_SHARE_OF_ALARMS = 0.25  # of the false-alarm rate, for records that the forest alone would flag


@dataclass
class Opinion:
    """`say` shares the term out over the engine's variables, where the term is what stands out."""

    term: np.ndarray
    say: np.ndarray  # (variables, records)


@stored
class Trials:
    """The verdicts, each with the vote of a forest that had not seen it."""

    votes: np.ndarray
    anomalous: np.ndarray
    loud: np.ndarray  # flagged before anything was learnt

    def normal_share(self, cuts: np.ndarray, *, loud: bool) -> np.ndarray:
        """Return the share of normal records above each cut, erring upwards: 1 without verdicts."""
        alike = self.loud == loud
        normal, every = (_above(self.votes[k], cuts) for k in (alike & ~self.anomalous, alike))
        return (normal + 0.5) / (every + 0.5)


@stored
class Learnt:
    """The term is 0 at the reference's median vote `centre`, and `unit` at the vote `cut`."""

    jury: FeedbackClassifier
    given: dict[str, float]  # each variable's weight before learning
    unit: float  # the threshold before learning
    trials: Trials
    leaks: list[str]
    keys: np.ndarray  # of the verdicts learnt from
    held_out: np.ndarray  # their scores by models that had not seen them
    discount: float = 0.0  # the share of its score that a record loses at a vote of 0
    centre: float = 0.0
    cut: float = 1.0

    def anchored(self, votes: np.ndarray, loud: np.ndarray, rate: float) -> "Learnt":
        """Return a copy scaled to a reference, whose `loud` records were flagged without it."""
        cuts = np.unique(np.append(votes[votes > 0.5], 0.5))
        alarms = _above(votes[~loud], cuts) * self.trials.normal_share(cuts, loud=False)
        cut = cuts[np.argmax(alarms <= _SHARE_OF_ALARMS * rate * len(votes))]
        return replace(self, centre=float(np.median(votes)), cut=float(cut))

    def sound(self, votes: np.ndarray, loud: np.ndarray) -> np.ndarray:
        """Return which records of a reference stand for its sound ones.

        Above the cut, only as large a share is kept as the verdicts found to be normal there.
        """
        kept, order = votes <= self.cut, np.argsort(votes, kind="stable")
        for kind in (False, True):
            above = order[(~kept & (loud == kind))[order]]
            share = self.trials.normal_share(np.array(self.cut), loud=kind)
            kept[above[: round(len(above) * float(share))]] = True
        return kept

    def rate_left(self, rate: float, unlearnt: np.ndarray, records: int) -> float:
        """Return the part of a false-alarm rate that the threshold may use up.

        Gross values that verdicts tend to clear take their share first, and the records that the
        forest was trained on look sounder than new ones will.
        """
        loud = self.trials.loud
        cleared = (loud & ~self.trials.anomalous).sum() / (loud.sum() + 1)
        taken = cleared * np.mean(unlearnt > _GROSS * self.unit)
        left = min(rate, 2 * (rate - taken))  # the engine itself keeps half in reserve for these
        return float(max(left * max(1 - len(loud) / records, 0.6), rate / 4))

    def unlearnt(self, engine: Engine, judgement: Judgement) -> np.ndarray:
        """Return the scores under the weights before learning."""
        given = np.array([self.given.get(variable.name, 1.0) for variable in engine.variables])
        back = np.divide(given, engine.weights, out=np.zeros(len(given)), where=engine.weights > 0)
        return sum(judgement.contributions * back[:, None], judgement.rarity)

    def term(self, votes: np.ndarray, base: np.ndarray) -> np.ndarray:
        """Return what the votes add to `base`, the sum of a score's other terms."""
        span = max(_log_odds(self.cut) - _log_odds(self.centre), 1.0)
        rise = self.unit * (_log_odds(votes) - _log_odds(self.centre)) / span
        return rise - self.discount * (1 - votes) * base

    def opinion(
        self, engine: Engine, table: pd.DataFrame, judgement: Judgement, threshold: float
    ) -> Opinion:
        """Return the term of each record. It never takes the flag from a gross wrong value."""
        votes, moves = self.jury.predict_proba(table, evidence_of(engine, judgement))
        base = judgement.micad_scores() + judgement.rarity
        term = self.term(votes, base)
        gross = self.unlearnt(engine, judgement) > _GROSS * self.unit
        least = threshold + self.unit * (0.01 + votes / 4) - base
        term = np.where(gross, np.maximum(term, least), term)

        say = np.zeros(judgement.contributions.shape)
        places = {variable.name: place for place, variable in enumerate(engine.variables)}
        for variable, moved in zip(self.jury.features.variables, moves, strict=True):
            if variable.name in places:
                say[places[variable.name]] = np.maximum(moved, 0)
        stands_out = ~gross & (base <= threshold) & (term > np.minimum(base, threshold - base))
        total = sum(say, np.full(len(base), 1e-12))
        return Opinion(term, say * np.where(stands_out, term / total, 0))


def evidence_of(engine: Engine, judgement: Judgement) -> Evidence:
    """Return the evidence against each variable that has a say in the score."""
    found = zip(engine.variables, engine.weights, judgement.evidence, strict=True)
    return {variable.name: evidence for variable, weight, evidence in found if weight > 0}


def _log_odds(votes: np.ndarray | float) -> np.ndarray:
    return np.log(np.add(votes, 0.02) / np.subtract(1.02, votes))


def _above(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    return len(values) - np.searchsorted(np.sort(values), cuts, side="right")
