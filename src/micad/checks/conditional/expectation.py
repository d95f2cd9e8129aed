"""What a feature's model expects, in the feature's own units."""

import numpy as np

from micad.checks.conditional.axis import Axis
from micad.checks.conditional.conditional import Conditional
from micad.checks.conditional.features import BLANK, NEW, View

COVERAGE = 0.9
_MOST_CELLS = 1_000_000


def expect(model: Conditional, fold: int, view: View) -> np.ndarray:
    """Return four rows: the median or likeliest level, a range that holds COVERAGE, and a level's
    chance. NaN stands for a blank, and for what does not apply."""
    step = max(_MOST_CELLS // (len(model.wrong_class) + len(model.wrong_cell)), 1)
    out = np.full((4, len(view)), np.nan)
    for start in range(0, len(view), step):
        rows = np.arange(start, min(start + step, len(view)))
        some = view.take(rows) if len(view) > step else view
        table = model.table(fold, some)
        if model.axis:
            out[:3, rows] = _quantiles(model.axis, table)
            # A number that is there is compared with a number, unless a blank is all but sure.
            blank = table[:, BLANK] > np.where(some.codes[model.place] == BLANK, 0.5, 0.9)
            out[:, rows[blank]] = np.nan
        else:
            table[:, NEW] = 0
            likeliest = table.argmax(axis=1)
            out[0, rows] = np.where(likeliest == BLANK, np.nan, likeliest - 2)
            out[3, rows] = table.max(axis=1)
    if model.rule:
        exact = model.by_rule(fold, view)
        slack = model.rule.tolerance * np.array([[0], [-0.98], [0.98]])
        out[:3] = np.where(np.isnan(exact), out[:3], exact + slack)
    return out.round(model.axis.decimals) + 0.0 if model.axis else out


def _quantiles(axis: Axis, table: np.ndarray) -> np.ndarray:
    """The median and the range, from the chances of the codes."""
    bounds, masses = axis.bounds(), axis.scale.to_z(axis.masses)
    lows, highs = np.append(masses, bounds[:-1]), np.append(masses, bounds[1:])
    only = np.append(axis.masses, axis.only_value)
    order = np.argsort(np.where(np.isnan(only), (lows + highs) / 2, axis.scale.to_z(only)))
    chances = table[:, 1 + order]
    running = chances.cumsum(axis=1)
    records, out = np.arange(len(table)), []
    for level in (0.5, (1 - COVERAGE) / 2, (1 + COVERAGE) / 2):
        wanted = level * running[:, -1]
        at = (running < wanted[:, None]).sum(axis=1)
        past = (running[records, at] - wanted) / chances[records, at]
        code = order[at]
        inside = axis.scale.from_z(highs[code] - past * (highs[code] - lows[code]))
        out.append(np.where(np.isnan(only[code]), inside, only[code]))
    return np.array(out)
