"""Setting the threshold and the p-values, so that `false_alarm_rate` covers all checks together."""

import numpy as np
import pandas as pd

from micad.checks.learnt.term import Learnt, evidence_of
from micad.core.sampling import lots
from micad.model.model import Model
from micad.ranking.combine import Ranker, strong_evidence
from micad.ranking.judging import run_checks

_CALIBRATION_ROWS = 20_000
_BEYOND_DOUBT = 1.5  # the evidence above the bar from which a finding is no false alarm


def calibration_records(model: Model) -> pd.DataFrame:
    """Return the records of the reference on which scores are calibrated."""
    table = model.recipe.reference
    return table[lots(0, len(table)) < _CALIBRATION_ROWS / len(table)]


def calibrated(model: Model) -> Model:
    """Return `model` with the ranker that its checks now call for.

    MICAD's threshold spends at most half of the rate. The bar for the other checks rises where
    their borderline findings in the reference would spend more than the other half.
    """
    engine, rate = model.fitted.engine, model.recipe.settings.false_alarm_rate
    batch = model.batch(calibration_records(model), own=True)
    judgement, sound, left = batch.judgement, np.arange(len(batch.records)), rate
    if learnt := model.check(Learnt):
        proba, _ = learnt.classifier.predict_proba(batch.records, evidence_of(engine, judgement))
        unlearnt = learnt.unlearnt(engine, judgement)
        anchored = learnt.anchored(proba, unlearnt > learnt.unit, rate)
        sound = sound[anchored.sound(proba, unlearnt > learnt.unit)]
        left, batch.threshold = learnt.rate_left(rate, unlearnt, model.recipe.records), learnt.unit
        checks = [anchored if each is learnt else each for each in model.fitted.checks]
        model = model.with_fitted(checks=checks)
    terms = model.terms(batch)
    batch.threshold = engine.threshold(judgement.take(sound), terms[sound], left)

    own, found = run_checks(model.fitted.checks, batch)
    others = found[found["counted"].isna() & (found["weight"] > 0)]
    strongest, bar = others.groupby("row")["evidence"].max().to_numpy(), strong_evidence(rate)
    borderline = np.sort(strongest[strongest < bar + _BEYOND_DOUBT])[::-1]
    allowed = int(rate / 2 * len(batch.records)) + 1
    ranker = Ranker(batch.threshold, max([bar, *borderline[allowed : allowed + 1]]), np.empty(0))
    ranker.scores = np.sort(sum(own.values(), ranker.combine(found, len(batch.records))[1]))
    return model.with_fitted(ranker=ranker)
