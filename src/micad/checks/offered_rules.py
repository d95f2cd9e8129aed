"""The rules that a table seems to follow, as SQL conditions that its user may adopt."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
import pandas as pd

from micad.checks.conditional.constraints import find_formula
from micad.checks.conditional.formula import Formula
from micad.checks.conditional.parameters import P
from micad.checks.conditions import holds, identifier
from micad.config.checks import RuleSettings
from micad.data.amount_roles import is_money

_MOST_COLUMNS = 30  # of each kind that are tried, which bounds the time
_MOST_DECIMALS = 6
# A rule is offered if so many records keep it, and at most this share as many break it. An
# adopted rule makes a case of each breach, so more would flood the queue.
_FEWEST_RECORDS, _MOST_BROKEN = 30, 0.02


def offered_rules(records: pd.DataFrame) -> list[RuleSettings]:
    """Return the formulas, orders of dates and signs of amounts that nearly all records keep."""
    numbers = records.select_dtypes("number").iloc[:, :_MOST_COLUMNS]
    dates = records.select_dtypes("datetime").iloc[:, :_MOST_COLUMNS]
    candidates = [*_formulas(numbers), *_orders_of_dates(dates), *_signs(numbers)]
    return [rule for rule in candidates if _is_nearly_always_kept(rule, records)]


def _is_nearly_always_kept(rule: RuleSettings, records: pd.DataFrame) -> bool:
    """Return True if enough records keep a rule, and hardly any break it."""
    keeping = holds(rule.holds, records).sum()
    breaking = holds(rule.holds, records, fails=True).sum()
    return keeping >= _FEWEST_RECORDS and breaking <= _MOST_BROKEN * keeping


def _orders_of_dates(dates: pd.DataFrame) -> Iterator[RuleSettings]:
    """Yield a rule for each pair of dates of which one nearly always comes later."""
    for first, last in permutations(dates, 2):
        reversed_count = (dates[last] < dates[first]).sum()
        if reversed_count < _MOST_BROKEN * (dates[last] > dates[first]).sum():
            condition = f"{identifier(last)} >= {identifier(first)}"
            yield RuleSettings(name=f"{last} is not before {first}", holds=condition)


def _signs(numbers: pd.DataFrame) -> Iterator[RuleSettings]:
    """Yield, for each column of money, the rule that it is not negative."""
    for name in filter(is_money, numbers):
        yield RuleSettings(name=f"{name} is not negative", holds=f"{identifier(name)} >= 0")


def _formulas(numbers: pd.DataFrame) -> Iterator[RuleSettings]:
    """Yield a rule for each exact formula, once for each set of columns.

    The last columns are tried first, since a total usually follows its parts.
    """
    names = list(numbers)
    values = numbers.to_numpy(float, na_value=np.nan).T
    offered: set[frozenset[int]] = set()
    for target in reversed(range(len(names))):
        others = [place for place in range(len(names)) if place != target]
        formula = find_formula(values, target, others, _decimals(values[target]), P.max_residual)
        if not (formula and formula.exact):
            continue
        members = frozenset([target, *formula.inputs])
        if members not in offered:
            offered.add(members)
            inputs = [names[place] for place in formula.inputs]
            yield RuleSettings(
                name=formula.text(names[target], inputs),
                holds=_as_condition(formula, names[target], inputs),
            )


def _decimals(values: np.ndarray) -> int:
    """Return the number of decimals in which all the finite values are written."""
    values = values[np.isfinite(values)]
    for decimals in range(_MOST_DECIMALS):
        if np.allclose(values, values.round(decimals), rtol=0, atol=1e-9):
            return decimals
    return _MOST_DECIMALS


def _as_condition(formula: Formula, target: str, inputs: list[str]) -> str:
    """Return a formula without rates as SQL: `abs(total - (units * price)) <= 0.01`.

    The tolerance is doubled, to allow for the rounding of the numbers as they are written here.
    """
    slopes, adjustments = formula.slopes, formula.input_adjustments
    order = np.lexsort((adjustments != 0, slopes < 0))  # what is adjusted or taken away comes last
    operands = [(slopes[k], _operand(inputs[k], adjustments[k])) for k in order]
    right = (
        _product(formula, operands) if formula.is_product else formula.written_sum(operands, "*")
    )
    left = _operand(target, formula.target_adjustment)
    return f"abs({left} - ({right})) <= {2 * formula.tolerance:.1g}"


def _operand(name: str, adjustment: float) -> str:
    """Return a column as it enters a formula: `price`, or `(1 - discount / 100)`."""
    if not adjustment:
        return identifier(name)
    sign = "+" if adjustment > 0 else "-"
    percent = " / 100" if abs(adjustment) < 1 else ""
    return f"(1 {sign} {identifier(name)}{percent})"


def _product(formula: Formula, operands: list[tuple[float, str]]) -> str:
    """Return the SQL of a product, given each factor's power and SQL."""
    sql = f"{np.exp(formula.constant):.4g}"
    for power, operand in operands:
        operator = "*" if power > 0 else "/"
        exponent = "" if abs(power) == 1 else f"^{abs(power):.3g}"
        sql += f" {operator} {operand}{exponent}"
    return sql.removeprefix("1 * ")
