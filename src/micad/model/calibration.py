"""Setting the threshold and the p-values, so that `false_alarm_rate` covers all checks together."""

import numpy as np
import pandas as pd

from micad.checks.learnt.term import Learnt
from micad.core.sampling import lots, within_budget
from micad.model.model import Model
from micad.ranking.combine import Ranker, strong_evidence
from micad.ranking.judging import run_checks

_CALIBRATION_ROWS = 20_000  # of 20 variables
_BEYOND_DOUBT = 1.5  # the evidence above the bar from which a finding is no false alarm


def calibration_records(model: Model) -> pd.DataFrame:
    """Return the records of the reference on which scores are calibrated."""
    table = model.recipe.reference
    rows = within_budget(_CALIBRATION_ROWS, len(model.recipe.variables))
    return table[lots(0, len(table)) < rows / len(table)]


def calibrated(model: Model) -> Model:
    """Return `model` with the ranker that its checks now call for.

    MICAD's threshold spends at most half of the rate. The bar for the other checks rises where
    their borderline findings in the reference would spend more than the other half. What was
    learnt from verdicts spends what is left.
    """
    engine, rate = model.fitted.engine, model.recipe.settings.false_alarm_rate
    batch = model.batch(calibration_records(model), own=True)
    learnt = model.check(Learnt)
    batch.threshold = (
        learnt.unit if learnt else engine.threshold(batch.judgement, model.terms(batch), rate)
    )

    own, found = run_checks(model.fitted.checks, batch)
    others = found[found["counted"].isna() & (found["weight"] > 0)]
    strongest, bar = others.groupby("row")["evidence"].max().to_numpy(), strong_evidence(rate)
    borderline = np.sort(strongest[strongest < bar + _BEYOND_DOUBT])[::-1]
    allowed = int(rate / 2 * len(batch.records)) + 1
    bar = max([bar, *borderline[allowed : allowed + 1]])
    if learnt:
        taken = min((strongest > bar).sum() / len(batch.records), rate / 2)
        scaled, batch.threshold = learnt.calibrated(batch, rate, taken)
        model = model.with_fitted(
            checks=[scaled if c is learnt else c for c in model.fitted.checks]
        )
        own, found = run_checks(model.fitted.checks, batch)
    ranker = Ranker(batch.threshold, bar, np.empty(0))
    ranker.scores = np.sort(sum(own.values(), ranker.combine(found, len(batch.records))[1]))
    return model.with_fitted(ranker=ranker)
