"""What verdicts taught a model, and the term `learnt` that this adds to a score."""

from dataclasses import replace

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, Check, Level, Outcome, findings
from micad.checks.learnt.classifier import FeedbackClassifier
from micad.core.encoding import record_hashes
from micad.core.engine import Engine, Judgement
from micad.core.plain import stored
from micad.schemas.facts import LikeConfirmed

# A finding names at most so many variables, of those with this share of the largest attribution.
_MOST_NAMED, _WORTH_NAMING = 3, 0.25
_GROSS = 1.5  # times the threshold before learning: a score that verdicts may not talk down
_SPENT = 0.8  # of the false-alarm rate; the rest is a margin for the error of estimating it
_LEAST_LEFT = 0.25  # of that rate, which this term may spend whatever the other checks have taken
_EVEN_ODDS = 0.5  # the probability under which the forest never flags a record by itself
_SMOOTHING = 0.02  # added to both sides of the odds, since a forest can say 0 or 1
# A gross wrong value stays above the threshold by these shares of `unit`: one that keeps its flag,
# and one that is scaled by its probability, so that such records stay in the forest's order.
_GROSS_MARGIN, _GROSS_SPREAD = 0.01, 0.25


@stored
class OutOfFold:
    """The records with a verdict. Each attribute has an entry for each.

    Attributes:
        hashes: Of the values that have a say in the score.
        proba: The probability of an anomaly, by a forest that had not seen the record.
        anomalous: True if the verdict confirmed an anomaly.
        loud: True if the record was flagged before anything was learnt.
    """

    hashes: np.ndarray
    proba: np.ndarray
    anomalous: np.ndarray
    loud: np.ndarray

    def normal_share(self, cuts: np.ndarray, *, loud: bool) -> np.ndarray:
        """Return the share of normal records above each cut, among those that are so `loud`.

        It errs upwards, and is 1 where there are no verdicts.
        """
        alike = self.loud == loud
        normal = _count_above(self.proba[alike & ~self.anomalous], cuts)
        return (normal + 0.5) / (_count_above(self.proba[alike], cuts) + 0.5)


@stored
class Learnt(Check):
    """Scores each record by how much it resembles those that verdicts confirmed.

    Attributes:
        classifier: The forest that was trained on the verdicts.
        given: Each variable's weight before learning.
        unit: The threshold before learning.
        out_of_fold: The verdicts, as forests judged them that had not seen them.
        discount: The share of its score that a record loses at a probability of 0.
        centre: The probability at which the term is 0: the reference's median.
        cut: The probability at which the term is `unit`.
    """

    name = "learnt"

    classifier: FeedbackClassifier
    given: dict[str, float]
    unit: float
    out_of_fold: OutOfFold
    discount: float = 0.0
    centre: float = 0.0
    cut: float = 1.0

    def run(self, batch: Batch) -> Outcome:
        """Return the term, and a finding wherever it is what makes a record stand out.

        The term never takes the flag from a gross wrong value.
        """
        judgement, threshold = batch.judgement, batch.threshold
        evidence = evidence_of(batch.engine, judgement)
        proba = self.classifier.predict_proba(batch.records, evidence)
        base = judgement.micad_scores() + judgement.rarity
        term = self.term(proba, base)
        is_gross = self.unlearnt(batch.engine, judgement) > _GROSS * self.unit
        keeps_flag = threshold + self.unit * (_GROSS_MARGIN + _GROSS_SPREAD * proba) - base
        term = np.where(is_gross, np.maximum(term, keeps_flag), term)

        stands_out = ~is_gross & (base <= threshold) & (term > np.minimum(base, threshold - base))
        may_be_shown = (base + term > threshold / 2) | batch.every
        rows = np.flatnonzero(stands_out & may_be_shown)
        attributions = self.classifier.attribute(batch.records.take(rows), evidence.take(rows))
        table = findings(
            self.name,
            rows,
            STRONG + term[rows] - threshold,
            level=Level.LIKELY,
            counted=term[rows],
            about=[self._most_telling(shares) for shares in attributions],
        )
        return Outcome(table, term)

    def describe(self, batch: Batch, shown: pd.DataFrame) -> pd.DataFrame:
        """Add each record's values in the variables that its finding is about."""
        records = batch.named_values(shown["row"].tolist(), shown["about"].tolist())
        return shown.assign(facts=[LikeConfirmed(values) for values in records])

    def term(self, proba: np.ndarray, base: np.ndarray) -> np.ndarray:
        """Return what these probabilities add to `base`, the sum of a score's other terms."""
        span = max(_log_odds(self.cut) - _log_odds(self.centre), 1.0)
        rise = self.unit * (_log_odds(proba) - _log_odds(self.centre)) / span
        return rise - self.discount * (1 - proba) * base

    def unlearnt(self, engine: Engine, judgement: Judgement) -> np.ndarray:
        """Return the scores under the weights before learning."""
        given = np.array([self.given.get(variable.name, 1.0) for variable in engine.variables])
        ratio = np.divide(given, engine.weights, out=np.zeros(len(given)), where=engine.weights > 0)
        return sum(judgement.contributions * ratio[:, None], judgement.rarity)

    def calibrated(self, batch: Batch, rate: float, taken: float) -> tuple["Learnt", float]:
        """Return a copy scaled to a reference, and the threshold at which it spends the `rate`.

        Args:
            batch: Records of the reference.
            rate: The false-alarm rate of all checks together.
            taken: The part of that rate that other checks spend. Gross values that verdicts tend
                to clear spend some too.
        """
        judgement, verdicts = batch.judgement, self.out_of_fold
        proba = self._honest_proba(batch)
        base = judgement.micad_scores() + judgement.rarity
        unlearnt = self.unlearnt(batch.engine, judgement)
        is_loud, is_gross = unlearnt > self.unit, unlearnt > _GROSS * self.unit
        scaled = self.anchored(proba, is_loud, rate)

        share_cleared = (verdicts.loud & ~verdicts.anomalous).sum() / (verdicts.loud.sum() + 1)
        rate_left = max(_SPENT * rate - taken - share_cleared * is_gross.mean(), _LEAST_LEFT * rate)
        scores = base + scaled.term(proba, base)
        sound_scores = scores[scaled._taken_as_sound(proba, is_loud) & ~is_gross]
        threshold = float(np.quantile(np.append(sound_scores, 0), 1 - rate_left))
        return scaled, max(self.unit, threshold)

    def anchored(self, proba: np.ndarray, loud: np.ndarray, rate: float) -> "Learnt":
        """Return a copy whose `centre` and `cut` suit records with these probabilities.

        The cut is the lowest at which the new false alarms stay within the `rate`. Records that
        are `loud` were flagged without this term, and so are no new alarms.
        """
        cuts = np.unique(np.append(proba[proba > _EVEN_ODDS], _EVEN_ODDS))
        alarms = _count_above(proba[~loud], cuts) * self.out_of_fold.normal_share(cuts, loud=False)
        cut = cuts[np.argmax(alarms <= _SPENT * rate * len(proba))]
        return replace(self, centre=float(np.median(proba)), cut=float(cut))

    def _honest_proba(self, batch: Batch) -> np.ndarray:
        """Return the forest's probabilities; out of fold for the records that it was trained on."""
        evidence = evidence_of(batch.engine, batch.judgement)
        proba = self.classifier.predict_proba(batch.records, evidence)
        by_record = pd.Series(self.out_of_fold.proba).groupby(self.out_of_fold.hashes).mean()
        held_out = by_record.reindex(record_hashes(batch.records[list(evidence)])).to_numpy()
        return np.where(np.isnan(held_out), proba, held_out)

    def _taken_as_sound(self, proba: np.ndarray, loud: np.ndarray) -> np.ndarray:
        """Return True for all records up to the cut, and for an even spread of those above it.

        That spread is as large a share as held-out verdicts found normal there.
        """
        is_sound = proba <= self.cut
        order = np.argsort(proba, kind="stable")
        for loudness in (False, True):
            above = order[(~is_sound & (loud == loudness))[order]]
            share = self.out_of_fold.normal_share(np.array(self.cut), loud=loudness)
            count = round(len(above) * float(share))
            evenly_spread = ((np.arange(count) + 0.5) * len(above) / count).astype(int)
            is_sound[above[evenly_spread]] = True
        return is_sound

    def _most_telling(self, attributions: np.ndarray) -> list[str]:
        """Return the variables to name for one record, given the forest's attribution to each."""
        variables = self.classifier.features.variables
        largest = attributions.max()
        least = min(_WORTH_NAMING * largest, largest)  # the largest is named even if negative
        places = np.argsort(-attributions, kind="stable")[:_MOST_NAMED]
        return [variables[place].name for place in places if attributions[place] >= least]


def evidence_of(engine: Engine, judgement: Judgement) -> pd.DataFrame:
    """Return the evidence against each variable that has a say in the score, a column for each."""
    columns = {
        variable.name: judgement.evidence[place]
        for place, variable in enumerate(engine.variables)
        if engine.weights[place] > 0
    }
    return pd.DataFrame(columns, copy=False)


def _log_odds(proba: np.ndarray | float) -> np.ndarray:
    """Return the log odds of probabilities, smoothed so that they are finite."""
    return np.log(np.add(proba, _SMOOTHING) / np.subtract(1 + _SMOOTHING, proba))


def _count_above(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Return how many of the values lie above each cut."""
    return len(values) - np.searchsorted(np.sort(values), cuts, side="right")
