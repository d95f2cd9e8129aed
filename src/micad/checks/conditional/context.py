"""The context of an expectation: the predictors without which the expected value is unlikely."""

import numpy as np

from micad.checks.conditional.conditional import ConditionalModel
from micad.checks.conditional.evidence import complement
from micad.checks.conditional.expectation import VALUE
from micad.checks.conditional.features import Feature, FeatureView, feature_of_terms, level_codes
from micad.checks.conditional.parameters import P

_BLOCK_RECORDS = 100  # done at a time, since each becomes over a hundred trial records
_MAX_NAMED = 3  # more predictors would make a reason hard to read
# A predictor is named if its influence, in log odds, exceeds this and this share of the largest.
_MIN_INFLUENCE = 0.1
_MIN_RELATIVE_INFLUENCE = 0.25


def background_records(raw: np.ndarray) -> np.ndarray:
    """Return a few synthetic records that hold evenly spaced quantiles of each variable of `raw`.

    Their values stand in for a predictor's own when its influence is measured.
    """
    levels = (np.arange(P.background_records) + 0.5) / P.background_records
    return np.sort(raw, axis=1)[:, (levels * raw.shape[1]).astype(int)]


def find_context(
    model: ConditionalModel,
    features: list[Feature],
    fold: int,
    view: FeatureView,
    expected: np.ndarray,
    background: FeatureView,
) -> list[list[int]]:
    """Return, for each record, the indices of the variables that most account for its expectation.

    Args:
        model: The model that made the expectation.
        features: All the features.
        fold: The fold of the records.
        view: The records.
        expected: The expected value of each.
        background: The view of `background_records`.
    """
    is_by_rule = ~np.isnan(model.expect_by_rule(fold, view)[VALUE])
    rule_features = _rule_features(model, fold)
    named_features = [rule_features if by_rule else [] for by_rule in is_by_rule]
    if model.rule and model.rule.formula.blank_is_zero:
        for row in np.flatnonzero(is_by_rule):
            is_filled = ~np.isnan(view.values[:, row])
            named_features[row] = [index for index in rule_features if is_filled[index]]
    if model.predictors.features:
        other_rows = np.flatnonzero(~is_by_rule)
        for start in range(0, len(other_rows), _BLOCK_RECORDS):
            rows = other_rows[start : start + _BLOCK_RECORDS]
            block = view.take(rows)
            influences = _measure_influence(
                model, features, fold, block, expected[rows], background
            )
            for row, influence in zip(rows, influences, strict=True):
                named_features[row] = _most_influential(model.predictors.features, influence)
    return [_variables_of(features, named) for named in named_features]


def _rule_features(model: ConditionalModel, fold: int) -> list[int]:
    """Return the inputs of the model's exact rule, and the feature that best tells its rate."""
    if not model.rule:
        return []
    features = list(model.rule.formula.inputs)
    tables = model.rule.outcomes.components[fold].tables
    if len(model.rule.formula.rates) > 1 and tables:
        features.append(model.predictors.features[tables[0].predictor])  # such as a tax code
    return features


def _most_influential(predictors: list[int], influence: np.ndarray) -> list[int]:
    """Return the few `predictors` whose influence on one record is worth naming, largest first."""
    threshold = max(_MIN_INFLUENCE, _MIN_RELATIVE_INFLUENCE * influence.max())
    largest = np.argsort(-influence, kind="stable")[:_MAX_NAMED]
    return [predictors[position] for position in largest if influence[position] > threshold]


def _variables_of(features: list[Feature], indices: list[int]) -> list[int]:
    """Return the variables behind these features, each once. A gap gives both of its dates."""
    variables = []
    for index in indices:
        aspect = features[index].aspect
        variables.append(aspect.variable)
        if aspect.kind == "gap":
            variables.append(aspect.partner)
    return list(dict.fromkeys(variables))


def _measure_influence(
    model: ConditionalModel,
    features: list[Feature],
    fold: int,
    view: FeatureView,
    expected: np.ndarray,
    background: FeatureView,
) -> np.ndarray:
    """Return how far the expected value's log odds fall when each predictor is exchanged.

    The result is a mean over the background's values, shaped (records, predictors).
    """
    predictors = model.predictors.features
    # The trial records have this shape. The last turn leaves every predictor as it is.
    turns = len(predictors) + 1
    shape = (turns, P.background_records, len(view))
    trials = view.take(np.tile(np.arange(len(view)), turns * P.background_records))
    stand_ins = background.take(np.repeat(np.arange(P.background_records), len(view)))
    feature_of_term = feature_of_terms(features)
    for turn, feature in enumerate(predictors):
        rows = slice(turn * len(stand_ins), (turn + 1) * len(stand_ins))
        terms = feature_of_term == feature
        trials.values[feature, rows] = stand_ins.values[feature]
        trials.codes[feature, rows] = stand_ins.codes[feature]
        trials.ranks[feature, rows] = stand_ins.ranks[feature]
        trials.terms[terms, rows] = stand_ins.terms[terms]

    codes = model.number.codes(expected) if model.number else level_codes(expected).astype(int)
    p = model.probabilities(fold, model.inputs(trials), np.resize(codes, len(trials)))
    log_odds = np.log(p / complement(p)).reshape(shape)
    return (log_odds[-1] - log_odds[:-1]).mean(axis=1).T
