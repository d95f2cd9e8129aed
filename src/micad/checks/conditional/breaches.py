"""Which exact rule a record with a suspect value breaks, and by how much."""

from dataclasses import replace

import numpy as np

from micad.checks.conditional.formula import Formula
from micad.checks.conditional.rule_listing import ListedRule
from micad.core.engine import Breach

_HARDLY_BROKEN = 0.01  # of the reference: no more than the default false-alarm rate
_ROUNDED_FACTORS = 0.005  # the share of a product that factors of three digits leave open


def breaches_of(
    rule: ListedRule, names: list[str], values: np.ndarray, other_numbers: np.ndarray
) -> dict[int, Breach]:
    """Return, by the record's place, each breach of a rule that has no ordinary explanation.

    Args:
        names: What each feature is called.
        values: The records, shaped (features, records).
        other_numbers: Their numbers that are not in the rule, shaped (numbers, records).
    """
    formula, actual = rule.formula, values[rule.target]
    is_broken = formula.residuals(values, actual) > 1
    if formula.is_product:  # the rounding of each factor grows with the others
        due = formula.predict(values)
        is_broken &= np.abs(actual - due) > _ROUNDED_FACTORS * np.abs(due)

    is_identity = rule.is_of_numbers and formula.is_identity
    is_strict = rule.is_of_numbers and formula.violated_share <= _HARDLY_BROKEN
    total, solved = _solved_for_total(formula, rule.target)
    sides = solved.sides(names[total], [names[index] for index in solved.inputs])
    due = solved.predict(values)
    if formula.is_product:
        due = np.nan_to_num(due)  # its logarithm knows no factor of 0
    # A part that hardly any record has can escape the rule, and is then the whole gap.
    gaps = np.abs(values[total] - due)
    is_broken &= ~(np.abs(np.abs(other_numbers) - gaps) <= formula.tolerance).any(axis=0)
    return {
        row: Breach(
            is_identity, is_strict, formula.is_product, *sides, values[total, row], due[row]
        )
        for row in np.flatnonzero(is_broken).tolist()
    }


def _solved_for_total(formula: Formula, target: int) -> tuple[int, Formula]:
    """Return `total` and `quantity x price` for `quantity = total / price`, and so for a sum.

    Any other formula stays as it is, with its `target`.
    """
    is_added = formula.slopes > 0
    if not formula.is_identity or is_added.sum() != 1 or formula.input_adjustments.any():
        return target, formula
    total = formula.inputs[int(is_added.argmax())]
    parts = [target if index == total else index for index in formula.inputs]
    return total, replace(formula, inputs=parts, slopes=np.ones(len(parts)), constant=0.0)
