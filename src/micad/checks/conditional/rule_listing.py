"""The exact rules of a fitted engine, as they are shown to users."""

from typing import NamedTuple

from micad.checks.conditional.aspects import Aspect
from micad.checks.conditional.conditional import ConditionalModel
from micad.checks.conditional.features import Feature
from micad.checks.conditional.formula import Formula
from micad.core.encoding import Variable


class ListedRule(NamedTuple):
    """One exact rule."""

    text: str  # such as `total = bill + fee`
    target: int  # the index of the feature on the left-hand side
    formula: Formula
    variables: set[int]  # the indices of the variables on both sides
    is_of_numbers: bool  # False if it has the time between two dates, or an hour


def list_rules(
    variables: list[Variable], features: list[Feature], models: list[ConditionalModel]
) -> list[ListedRule]:
    """Return the models' exact rules, each once.

    A rule is found once for each of its numbers, as total = bill + fee and as bill = total - fee.
    The plainest form is kept.
    """
    names = [feature_name(variables, feature.aspect) for feature in features]
    forms = []
    for model in models:
        if model.rule:
            formula = model.rule.formula
            text = formula.text(names[model.target], [names[index] for index in formula.inputs])
            involved = {features[index].variable for index in (model.target, *formula.inputs)}
            members = (model.target, *formula.inputs)
            is_of_numbers = all(features[index].aspect.kind == "value" for index in members)
            forms.append(ListedRule(text, model.target, formula, involved, is_of_numbers))
    # A later form of the same features replaces an earlier one.
    by_features = {
        frozenset([form.target, *form.formula.inputs]): form
        for form in sorted(forms, key=_plainness)
    }
    return list(by_features.values())


def _plainness(rule: ListedRule) -> tuple[bool, int, int]:
    """Return a sort key that is highest for the plainest form of a rule.

    That form is never silent, subtracts or divides least, and writes any rates most briefly.
    """
    formula = rule.formula
    negative_slopes = int((formula.slopes < 0).sum())
    length = len(rule.text) if formula.has_rates else 0
    return not formula.silent_below, -negative_slopes, -length


def feature_name(variables: list[Variable], aspect: Aspect) -> str:
    """Return what a feature is called in a rule."""
    name = variables[aspect.variable].name
    if aspect.kind == "gap":
        return f"days from {variables[aspect.partner].name} to {name}"
    if aspect.kind == "hour":
        return f"hour of {name}"
    return name
