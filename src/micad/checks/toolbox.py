"""A say in the queue for the toolbox's detectors."""

from typing import TYPE_CHECKING, Self

import numpy as np

from micad.checks.base import STRONG, Batch, Check, Outcome, Reference, findings, joined
from micad.config import Settings
from micad.core.folds import in_content_order
from micad.core.plain import stored
from micad.core.variables import sample

if TYPE_CHECKING:
    from micad.detectors.base import TableDetector

_CALIBRATION_ROWS = 5000


def detectors_of(settings: Settings) -> dict[str, "TableDetector"]:
    """Return the unfitted detectors that the settings switch on."""
    from micad.detectors.toolbox import build

    return build({name: each.model_extra or {} for name, each in settings.detectors.items()})


@stored
class Toolbox(Check):
    """Those `detectors` with a weight make a finding where they flag. `known` has their scores of
    the reference, sorted: evidence = -log of the share that scores higher, plus the usual margin.
    """

    name = "toolbox"

    detectors: dict[str, "TableDetector"]
    known: dict[str, np.ndarray]

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        recipe = reference.recipe
        if not (detectors := detectors_of(recipe.settings)):
            return None
        table = in_content_order(reference.engine.variables, recipe.reference)[recipe.variables]
        for each in detectors.values():
            each.fit(table)
        known = {
            name: np.sort(each.decision_function(sample(table, _CALIBRATION_ROWS)))
            for name, each in detectors.items()
            if recipe.settings.detectors[name].weight
        }
        return cls(detectors, known)

    def run(self, batch: Batch) -> Outcome:
        found = []
        for name, known in self.known.items():
            scores = self.detectors[name].decision_function(batch.records)
            rows = np.flatnonzero(self.detectors[name].flag(scores))
            higher = (len(known) - known.searchsorted(scores[rows], "right") + 1) / (len(known) + 1)
            messages = [
                f"The detector {name} scores the record {each:.3g}" for each in scores[rows]
            ]
            weight = batch.recipe.settings.detectors[name].weight
            evidence = STRONG - np.log(100 * higher)
            found.append(findings(name, rows, evidence, message=messages, weight=weight))
        return Outcome(joined(found))
