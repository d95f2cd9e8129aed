"""Which predictors moved an expectation: those whose exchange makes the expected value unlikely."""

import numpy as np

from micad.checks.conditional.conditional import Conditional
from micad.checks.conditional.features import BLANK, Feature, View, term_owners
from micad.checks.conditional.parameters import P

_STEP = 100  # records at a time
_MOST_NAMED = 3


def find_context(
    model: Conditional,
    features: list[Feature],
    fold: int,
    view: View,
    expected: np.ndarray,
    background: View,
) -> list[list[int]]:
    """Return, for each record, the variables that most account for its `expected` value."""
    predictors = np.array(model.design.features, dtype=int)
    exact = ~np.isnan(model.by_constraint(fold, view)[0])
    given = list(model.constraint.inputs) if model.constraint else []
    if model.constraint and model.violations and len(model.constraint.multiples) > 1:
        # Such as a tax code, which tells the rate.
        given += [predictors[each.predictor] for each in model.violations.folds[fold].tables[:1]]
    named = [given if holds else [] for holds in exact]
    others = np.flatnonzero(~exact) if len(predictors) else np.empty(0, dtype=int)
    for start in range(0, len(others), _STEP):
        rows = others[start : start + _STEP]
        drops = _drops(model, features, fold, view.take(rows), expected[rows], background)
        for row, drop in zip(rows, drops, strict=True):
            order = np.argsort(-drop, kind="stable")[:_MOST_NAMED]
            named[row] = list(predictors[order[drop[order] > max(0.1, drop.max() / 4)]])
    # A gap between two dates is named by both.
    own = [(f.variable, f.partner)[: 1 + (f.aspect == "gap")] for f in features]
    return [list(dict.fromkeys(k for place in each for k in own[place])) for each in named]


def _drops(
    model: Conditional,
    features: list[Feature],
    fold: int,
    view: View,
    expected: np.ndarray,
    background: View,
) -> np.ndarray:
    """The fall in the expected value's log odds with each predictor: (records, predictors)."""
    predictors, owners = model.design.features, term_owners(features)
    shape = (len(predictors) + 1, P.background_records, len(view))
    trials = view.take(np.tile(np.arange(len(view)), shape[0] * P.background_records))
    given = background.take(np.repeat(np.arange(P.background_records) % len(background), len(view)))
    for turn, place in enumerate(predictors):
        span = slice(turn * len(given), (turn + 1) * len(given))
        for part in ("values", "codes", "ranks"):
            getattr(trials, part)[place, span] = getattr(given, part)[place]
        trials.terms[owners == place, span] = given.terms[owners == place]
    if model.number:
        codes = model.number.codes(expected)
    else:
        codes = np.where(np.isnan(expected), BLANK, expected + 2).astype(int)
    p = model.probabilities(fold, model.inputs(trials), np.resize(codes, len(trials)))
    logs = np.log(p / np.maximum(1 - p, 0.01)).reshape(shape)
    return (logs[-1] - logs[:-1]).mean(axis=1).T


def background_records(raw: np.ndarray) -> np.ndarray:
    """Return a few synthetic records that run through each variable's range, for the exchanges."""
    places = ((np.arange(P.background_records) + 0.5) / P.background_records * raw.shape[1]).astype(
        int
    )
    return np.sort(raw, axis=1)[:, places]
