"""Two fields of a record that were entered in each other's place."""

from itertools import combinations

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, Check, Outcome, findings, joined
from micad.checks.money.roles import is_money
from micad.core.encoding import UNSEEN, encode
from micad.core.plain import stored
from micad.core.wording import show

_SUSPECTS = 3
_ODD = 2.0  # the evidence against a value from which it may be one of the two
_FOREIGN = 4.0  # what a category that its column never had reaches, even in a small table
_SOUND = 0.1  # of the threshold: what may be left of the score once they are swapped back


@stored
class Swaps(Check):
    """Tries the exchange of a record's oddest values of one kind, and judges it again."""

    name = "swap"

    def run(self, batch: Batch) -> Outcome:
        judgement, variables = batch.judgement, batch.engine.variables
        rows = np.flatnonzero(judgement.micad_scores() > batch.threshold / 2)
        evidence = np.where(batch.engine.weights[:, None] > 0, judgement.evidence[:, rows], -np.inf)
        oddest = np.argsort(-evidence, axis=0, kind="stable")[:_SUSPECTS]
        trials = pd.DataFrame(
            [
                (row, *sorted(pair))
                for k, row in enumerate(rows)
                for pair in combinations(oddest[:, k], 2)
                if variables[pair[0]].kind == variables[pair[1]].kind
                and evidence[pair[1], k] > _ODD
                and not np.isnan(batch.raw[list(pair), row]).all()
            ],
            columns=["row", "one", "other"],
        ).sort_values(["one", "other"], ignore_index=True)
        if trials.empty:
            return Outcome(findings())
        swapped = batch.raw[:, trials["row"]]
        for (one, other), some in trials.groupby(["one", "other"]):
            pair = [variables[one], variables[other]]
            names = [each.name for each in pair]
            table = batch.records[names].take(some["row"]).set_axis(names[::-1], axis=1)
            swapped[np.ix_([one, other], some.index)] = encode(pair, table)
        trials["left"] = batch.engine.judge(swapped, own=batch.own, localised=False).micad_scores()
        # A category that is new to the other column too is no better there.
        for side in (trials["one"], trials["other"]):
            named = np.array([each.kind == "category" for each in variables])[side]
            trials.loc[named & (swapped[side, trials.index] == UNSEEN), "left"] = np.inf
        trials = trials[trials["left"] < _SOUND * batch.threshold]
        trials = trials.sort_values("left", kind="stable")
        found = []
        for (one, other), some in trials.drop_duplicates("row").groupby(["one", "other"]):
            names, rows = [variables[one].name, variables[other].name], some["row"].to_numpy()
            values = [batch.expectations.values(name, rows.tolist()) for name in names]
            said = [
                f"{names[0]} is {show(a, names[0])} and {names[1]} is {show(b, names[1])}; they "
                "look swapped"
                for a, b in zip(*values, strict=True)
            ]
            # Where both are far out in their own columns, no single mistake explains the record.
            least = judgement.evidence[np.ix_([one, other], rows)].min(axis=0)
            far = _FOREIGN if variables[one].kind == "category" else STRONG
            sure = np.where(least > far, 0.95, 0.6) + (np.nan if any(map(is_money, names)) else 0)
            strongest = np.maximum(judgement.evidence[:, rows].max(axis=0), least + 1)
            for place, name, meant in zip((one, other), names, values[::-1], strict=True):
                # Otherwise the two may be one conflict seen from both sides, which counts once.
                own = judgement.evidence[place, rows]
                strength = np.where((least > far) | (own > least), strongest, least)
                fields = {"expected": meant, "message": said, "confidence": sure}
                found.append(findings("dependency", rows, strength, variable=name, **fields))
        return Outcome(joined(found))
