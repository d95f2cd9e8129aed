"""Which predictors moved an expectation: those whose exchange makes the expected value unlikely."""

import numpy as np

from micad.checks.conditional.conditional import Conditional
from micad.checks.conditional.features import BLANK, Feature, View, term_owners

_DRAWS = 6
_STEP = 100  # records at a time
_MOST_NAMED = 3


def find_context(
    model: Conditional,
    features: list[Feature],
    fold: int,
    view: View,
    expected: np.ndarray,
    donors: View,
) -> list[list[int]]:
    """Return, for each record, the variables that most account for its `expected` value."""
    predictors = np.array(model.design.features, dtype=int)
    exact = ~np.isnan(model.by_rule(fold, view))
    named = [list(model.rule.inputs) if model.rule and holds else [] for holds in exact]
    others = np.flatnonzero(~exact) if len(predictors) else np.empty(0, dtype=int)
    for start in range(0, len(others), _STEP):
        rows = others[start : start + _STEP]
        drops = _drops(model, features, fold, view.take(rows), expected[rows], donors)
        for row, drop in zip(rows, drops, strict=True):
            order = np.argsort(-drop, kind="stable")[:_MOST_NAMED]
            named[row] = list(predictors[order[drop[order] > max(0.1, drop.max() / 4)]])
    return [list(dict.fromkeys(features[place].variable for place in each)) for each in named]


def _drops(
    model: Conditional,
    features: list[Feature],
    fold: int,
    view: View,
    expected: np.ndarray,
    donors: View,
) -> np.ndarray:
    """The fall in the expected value's log chance with each predictor: (records, predictors)."""
    predictors, owners = model.design.features, term_owners(features)
    shape = (len(predictors) + 1, _DRAWS, len(view))
    trials = view.take(np.tile(np.arange(len(view)), shape[0] * _DRAWS))
    given = donors.take(np.repeat(np.arange(_DRAWS) % len(donors), len(view)))
    for turn, place in enumerate(predictors):
        span = slice(turn * len(given), (turn + 1) * len(given))
        trials.values[place, span], trials.codes[place, span] = (
            given.values[place],
            given.codes[place],
        )
        trials.bins[place, span] = given.bins[place]
        trials.terms[owners == place, span] = given.terms[owners == place]
    if model.axis:
        codes = model.axis.codes(expected, model.axis.scale.to_z(expected))
    else:
        codes = np.where(np.isnan(expected), BLANK, expected + 2).astype(int)
    of_class, of_cell = model.chances(fold, trials, np.tile(codes, shape[0] * _DRAWS))
    logs = np.log(of_class * of_cell).reshape(shape)
    return (logs[-1] - logs[:-1]).mean(axis=1).T


def varied_donors(raw: np.ndarray) -> np.ndarray:
    """Return a few made-up records that run through each variable's range, for the exchanges."""
    places = ((np.arange(_DRAWS) + 0.5) / _DRAWS * raw.shape[1]).astype(int)
    return np.sort(raw, axis=1)[:, places]
