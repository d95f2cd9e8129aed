"""Setting the threshold and the p-values, so that `false_alarm_rate` covers all checks together."""

import numpy as np
import pandas as pd

from micad.checks.learnt.term import Learnt
from micad.core.sampling import rows_within_budget, uniform_hash
from micad.model.judging import run_checks
from micad.model.model import Model
from micad.ranking.combine import Ranker, strong_evidence

_CALIBRATION_ROWS = 20_000  # of 20 variables, which leaves 200 scores in the top 1%
# The evidence above the bar from which a finding in the reference is taken for a true fault, and
# so does not raise the bar. Chosen on the tuning tables.
_BEYOND_DOUBT = 1.5


def calibration_records(model: Model) -> pd.DataFrame:
    """Return the records of the reference on which scores are calibrated."""
    table = model.recipe.reference
    wanted = rows_within_budget(_CALIBRATION_ROWS, len(model.recipe.variables))
    return table[uniform_hash(0, len(table)) < wanted / len(table)]


def calibrated(model: Model) -> Model:
    """Return `model` with a ranker that keeps its checks within the false-alarm rate.

    MICAD's threshold spends at most half of the rate, and the other checks the other half. What
    was learnt from verdicts spends what is left.
    """
    rate = model.recipe.settings.false_alarm_rate
    batch = model.batch(calibration_records(model), own=True)
    count = len(batch.records)
    learnt = model.check(Learnt)
    if learnt:
        batch.threshold = learnt.unit
    else:
        batch.threshold = model.fitted.engine.threshold(batch.judgement, model.terms(batch), rate)

    terms, findings = run_checks(model.fitted.checks, batch)
    evidence = _strongest_evidence(findings)
    bar = _bar(evidence, rate, count)
    if learnt:
        rate_taken = min((evidence > bar).sum() / count, rate / 2)
        scaled, batch.threshold = learnt.calibrated(batch, rate, rate_taken)
        checks = [scaled if check is learnt else check for check in model.fitted.checks]
        model = model.with_fitted(checks=checks)
        terms, findings = run_checks(checks, batch)

    ranker = Ranker(batch.threshold, bar, scores=np.empty(0))
    _, added = ranker.combine(findings, count)
    ranker.scores = np.sort(sum(terms.values(), added))
    return model.with_fitted(ranker=ranker)


def _strongest_evidence(findings: pd.DataFrame) -> np.ndarray:
    """Return each record's strongest evidence from the checks that have no term of their own."""
    by_evidence = findings[findings["counted"].isna() & (findings["weight"] > 0)]
    return by_evidence.groupby("row")["evidence"].max().to_numpy()


def _bar(evidence: np.ndarray, rate: float, records: int) -> float:
    """Return the evidence that flags a record.

    It rises from its usual value until the borderline findings among so many `records` of the
    reference spend no more than half of the `rate`.
    """
    usual = strong_evidence(rate)
    borderline = np.sort(evidence[evidence < usual + _BEYOND_DOUBT])[::-1]
    allowed = int(rate / 2 * records) + 1
    return max(usual, borderline[allowed]) if len(borderline) > allowed else usual
