"""The check through which the toolbox's detectors have a say in the queue."""

from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, Check, Outcome, Reference, findings, joined
from micad.config import Settings
from micad.core.folds import in_content_order
from micad.core.plain import stored
from micad.core.variables import sample
from micad.schemas.facts import DetectorScore

if TYPE_CHECKING:
    from micad.detectors.base import TableDetector

_CALIBRATION_ROWS = 5000  # which leaves 50 scores in the top 1%
_STRONG_ODDS = 100  # a score that one record in so many exceeds is STRONG evidence


def detectors_of(settings: Settings) -> dict[str, "TableDetector"]:
    """Return the unfitted detectors that the settings switch on."""
    from micad.detectors.toolbox import build

    return build({name: section.model_extra or {} for name, section in settings.detectors.items()})


@stored
class Toolbox(Check):
    """Makes a finding wherever a detector with a weight flags a record.

    Attributes:
        detectors: All that are switched on, fitted, by name.
        reference_scores: For those with a weight, their sorted scores of the reference.
    """

    name = "toolbox"

    detectors: dict[str, "TableDetector"]
    reference_scores: dict[str, np.ndarray]

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        """Fit the detectors that the settings switch on. Return None if there are none."""
        recipe = reference.recipe
        detectors = detectors_of(recipe.settings)
        if not detectors:
            return None
        table = in_content_order(reference.engine.variables, recipe.reference)[recipe.variables]
        for detector in detectors.values():
            detector.fit(table)
        reference_scores = {
            name: np.sort(detector.decision_function(sample(table, _CALIBRATION_ROWS)))
            for name, detector in detectors.items()
            if recipe.settings.detectors[name].weight
        }
        return cls(detectors, reference_scores)

    def run(self, batch: Batch) -> Outcome:
        """Return the findings of all detectors that have a weight."""
        return Outcome(joined([self._flagged_by(name, batch) for name in self.reference_scores]))

    def _flagged_by(self, name: str, batch: Batch) -> pd.DataFrame:
        """Return one detector's findings. Evidence grows as -log(the share that scores higher)."""
        detector, usual = self.detectors[name], self.reference_scores[name]
        scores = detector.decision_function(batch.records)
        rows = np.flatnonzero(detector.flag(scores))
        higher = len(usual) - usual.searchsorted(scores[rows], "right")
        share_higher = (higher + 1) / (len(usual) + 1)
        return findings(
            name,
            rows,
            STRONG - np.log(_STRONG_ODDS * share_higher),
            facts=[DetectorScore(name, score) for score in scores[rows].tolist()],
            weight=batch.recipe.settings.detectors[name].weight,
        )
