"""Two fields of a record that were entered in each other's place."""

from itertools import combinations

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, Check, Level, Outcome, findings, joined
from micad.core.encoding import UNSEEN, encode
from micad.core.plain import stored
from micad.data.amount_roles import is_money
from micad.schemas.facts import Swapped

# These were chosen on the tuning tables.
_WORTH_TRYING = 0.5  # of the threshold: the `micad_score` from which swaps are tried
_SUSPECTS = 3  # a record's oddest values, among which they are tried
_ODD = 2.0  # the evidence against a category from which it may be one of the two
_FOREIGN = 4.0  # what a category that its column never had reaches, even in a small table
_SOUND = 0.1  # of the threshold: what may be left of the score once they are swapped back
# The confidence of the repair where each value is a category of the other column, and where not.
_SURE, _UNSURE = 0.95, 0.6


@stored
class Swaps(Check):
    """Exchanges a record's oddest values of one kind, and judges it again."""

    name = "swap"

    def run(self, batch: Batch) -> Outcome:
        """Return a finding on both cells, wherever an exchange makes a record sound."""
        trials = _pairs_to_try(batch)
        if trials.empty:
            return Outcome(findings())
        trials["score"] = _scores_when_swapped(batch, trials)
        sound = trials[trials["score"] < _SOUND * batch.threshold]
        best = sound.sort_values("score", kind="stable").drop_duplicates("row")
        tables = [
            _swap_findings(batch, one, other, swaps["row"].to_numpy())
            for (one, other), swaps in best.groupby(["one", "other"])
        ]
        return Outcome(joined(tables))


def _pairs_to_try(batch: Batch) -> pd.DataFrame:
    """Return the exchanges worth trying: a `row`, and the places `one` and `other` of variables."""
    judgement, variables = batch.judgement, batch.engine.variables
    rows = np.flatnonzero(judgement.micad_scores() > _WORTH_TRYING * batch.threshold)
    evidence = np.where(batch.engine.weights[:, None] > 0, judgement.evidence[:, rows], -np.inf)
    oddest = np.argsort(-evidence, axis=0, kind="stable")[:_SUSPECTS]
    trials = []
    for place, row in enumerate(rows):
        for odder, milder in combinations(oddest[:, place], 2):
            if variables[odder].kind != variables[milder].kind:
                continue
            # Among many columns of numbers, two that are only odd often fit each other's place.
            least = _ODD if variables[odder].kind == "category" else STRONG
            are_blank = np.isnan(batch.raw[[odder, milder], row]).all()
            if evidence[milder, place] > least and not are_blank:
                trials.append((row, min(odder, milder), max(odder, milder)))
    table = pd.DataFrame(trials, columns=["row", "one", "other"])
    return table.sort_values(["one", "other"], ignore_index=True)


def _scores_when_swapped(batch: Batch, trials: pd.DataFrame) -> np.ndarray:
    """Return the `micad_score` of each trial's record, with its two values exchanged."""
    variables = batch.engine.variables
    swapped = batch.raw[:, trials["row"]]
    for (one, other), alike in trials.groupby(["one", "other"]):
        pair = [variables[one], variables[other]]
        names = [variable.name for variable in pair]
        exchanged = batch.records[names].take(alike["row"]).set_axis(names[::-1], axis=1)
        swapped[np.ix_([one, other], alike.index)] = encode(pair, exchanged)
    scores = batch.engine.judge(swapped, own=batch.own, localised=False).micad_scores()

    # A category that is new to the other column too is no better there.
    is_category = np.array([variable.kind == "category" for variable in variables])
    for places in (trials["one"], trials["other"]):
        scores[is_category[places] & (swapped[places, trials.index] == UNSEEN)] = np.inf
    return scores


def _swap_findings(batch: Batch, one: int, other: int, rows: np.ndarray) -> pd.DataFrame:
    """Return the findings on both cells of `rows`, in the variables at these two places."""
    name, other_name = batch.variable_names[[one, other]]
    values = batch.expectations.values(name, rows)
    other_values = batch.expectations.values(other_name, rows)
    facts = [
        Swapped(name, value, other_name, other_value)
        for value, other_value in zip(values, other_values, strict=True)
    ]

    # Where both are far out in their own columns, no single mistake explains the record.
    # Otherwise the two may be one conflict seen from both sides, which counts once.
    evidence = batch.judgement.evidence[:, rows]
    weaker = evidence[[one, other]].min(axis=0)
    are_categories = batch.engine.variables[one].kind == "category"
    both_far_out = weaker > (_FOREIGN if are_categories else STRONG)
    strongest = np.maximum(evidence.max(axis=0), weaker + 1)
    is_sure = both_far_out & are_categories  # two odd numbers may yet be true
    unsure = np.nan if is_money(name) or is_money(other_name) else _UNSURE

    tables = [
        findings(
            "dependency",
            rows,
            np.where(both_far_out | (evidence[place] > weaker), strongest, weaker),
            variable=batch.variable_names[place],
            expected=expected,
            facts=facts,
            confidence=np.where(is_sure, _SURE, unsure),
            level=np.where(both_far_out, Level.LIKELY.value, Level.UNUSUAL.value).tolist(),
            pattern="swap",
        )
        for place, expected in ((one, other_values), (other, values))
    ]
    return joined(tables)
