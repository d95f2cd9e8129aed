"""How well a fitted engine predicts each variable."""

from typing import Any

import numpy as np

from micad.core.encoding import Variable
from micad.core.engine import Engine
from micad.core.parallel import map_in_threads
from micad.evaluation.quality import category_quality, regression_quality

_GROSS_EVIDENCE = 6  # against a value, which is odds of about 400 that it is wrong


def prediction_quality(engine: Engine, raw: np.ndarray) -> dict[str, dict[str, Any]]:
    """Return, by name, how well each variable is predicted by models that did not see the records.

    Records with a gross error are left out: one stand-in would decide every squared error.

    Args:
        raw: Records of the reference, encoded, shaped (variables, records).
    """
    evidence = engine.judge(raw, own=True, localised=False).evidence
    is_sound = evidence.max(axis=0) < _GROSS_EVIDENCE
    if is_sound.any():
        raw = raw[:, is_sound]
    figures = map_in_threads(lambda place: _quality_of(engine, raw, place), range(len(raw)))
    names = [variable.name for variable in engine.variables]
    return dict(zip(names, figures, strict=True))


def _quality_of(engine: Engine, raw: np.ndarray, place: int) -> dict[str, Any]:
    """Return the kind of the variable at this place, and the figures that suit that kind."""
    variable = engine.variables[place]
    actual, expected = raw[place], engine.expect(raw, place, own=True, context=False).value
    if variable.kind == "category":
        figures = category_quality(_level_names(variable, actual), _level_names(variable, expected))
    else:
        figures = regression_quality(actual, expected)
    return {"kind": variable.kind, **figures}


def _level_names(variable: Variable, codes: np.ndarray) -> np.ndarray:
    """Return the names of a category's codes, of which NaN is a blank and a negative one rare."""
    names = np.array([*variable.spellings, "(rare)", "(blank)"], dtype=object)
    rare, blank = len(names) - 2, len(names) - 1
    return names[np.select([np.isnan(codes), codes < 0], [blank, rare], codes).astype(int)]
