"""The rules that a table seems to follow, as SQL conditions that its user may adopt."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
import pandas as pd

from micad.checks.conditional.constraints import find_constraint
from micad.checks.conditional.parameters import P
from micad.checks.conditions import holds, identifier
from micad.checks.money.roles import is_money
from micad.config.checks import RuleSettings

_MOST_COLUMNS = 30  # of each kind
_MOST_BROKEN = 0.02
_FEWEST_RECORDS = 30


def offered_rules(records: pd.DataFrame) -> list[RuleSettings]:
    """Return the formulas, orders of dates and signs of amounts that nearly all records keep."""
    offered = []
    for name, condition in _candidates(records):
        kept, broken = (holds(condition, records, fails=each).sum() for each in (False, True))
        if kept >= _FEWEST_RECORDS and broken <= _MOST_BROKEN * kept:
            offered.append(RuleSettings(name=name, holds=condition))
    return offered


def _candidates(records: pd.DataFrame) -> Iterator[tuple[str, str]]:
    numbers = records.select_dtypes("number").iloc[:, :_MOST_COLUMNS]
    yield from _formulas(numbers)
    for first, last in permutations(list(records.select_dtypes("datetime"))[:_MOST_COLUMNS], 2):
        before, after = (records[last] < records[first]), (records[last] > records[first])
        if before.sum() < _MOST_BROKEN * after.sum():
            yield f"{last} is not before {first}", f"{identifier(last)} >= {identifier(first)}"
    for name in filter(is_money, numbers):
        yield f"{name} is not negative", f"{identifier(name)} >= 0"


def _formulas(numbers: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """The last columns come first, since a total usually follows its parts."""
    names, values = list(numbers), numbers.to_numpy(float, na_value=np.nan).T
    places, used = range(len(names)), set[frozenset[int]]()
    for target in reversed(places):
        own = values[target][np.isfinite(values[target])]
        decimals = next((k for k in range(6) if np.allclose(own, own.round(k), 0, 1e-9)), 6)
        inputs = [k for k in places if k != target]
        found = find_constraint(values, target, inputs, decimals, P.max_residual)
        if found and found.exact and (members := frozenset([target, *found.inputs])) not in used:
            used.add(members)
            template = found.text("{0}", [f"{{{k + 1}}}" for k in range(len(found.inputs))])
            left, right = template.replace(" x ", " * ").split(" = ")
            named = [names[k] for k in (target, *found.inputs)]
            condition = f"abs({left} - ({right})) <= {2 * found.tolerance:.1g}"
            yield template.format(*named), condition.format(*map(identifier, named))
