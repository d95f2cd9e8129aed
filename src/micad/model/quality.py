"""How well a fitted engine predicts each variable."""

from typing import Any

import numpy as np

from micad.core.engine import Engine
from micad.core.parallel import in_threads
from micad.evaluation.quality import category_quality, regression_quality

_GROSS_EVIDENCE = 6


def prediction_quality(engine: Engine, raw: np.ndarray) -> dict[str, dict[str, Any]]:
    """Return how well each variable is predicted in records that its model has not seen.

    Those with a gross error are left out: one sentinel would decide every squared error.
    """
    sound = engine.judge(raw, own=True, localised=False).evidence.max(axis=0) < _GROSS_EVIDENCE
    raw = raw[:, sound] if sound.any() else raw

    def measure(place: int) -> dict[str, Any]:
        variable = engine.variables[place]
        expected = engine.expect(raw, place, own=True, context=False).value
        if variable.kind != "category":
            return {"kind": variable.kind, **regression_quality(raw[place], expected)}
        names = np.array([*variable.spellings, "(rare)", "(blank)"], dtype=object)
        actual, guessed = (
            names[np.where(np.isnan(v), -1, np.where(v < 0, -2, v)).astype(int)]
            for v in (raw[place], expected)
        )
        return {"kind": variable.kind, **category_quality(actual, guessed)}

    found = in_threads(measure, range(len(raw)))
    return {variable.name: each for variable, each in zip(engine.variables, found, strict=True)}
