"""What a feature's model expects, in the feature's own units."""

import numpy as np

from micad.checks.conditional.conditional import Conditional
from micad.checks.conditional.discretizer import Discretizer
from micad.checks.conditional.features import BLANK, NEW, View
from micad.checks.conditional.parameters import P

_MOST_PROBABILITIES = 250_000  # at a time


def expect(
    model: Conditional, fold: int, view: View, suspect: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return three rows, the median or likeliest level and a range; and where that level is
    unlikely. NaN is a blank, or no range. A `suspect` value is kept out of what is expected."""
    step = max(_MOST_PROBABILITIES // len(model.class_of_code), 1)
    out, unsure = np.full((3, len(view)), np.nan), np.zeros(len(view), dtype=bool)
    for start in range(0, len(view), step):
        rows = np.arange(start, min(start + step, len(view)))
        some = view.take(rows) if len(view) > step else view
        pmf, codes = model.pmf(fold, some), some.codes[model.place]
        doubted = np.flatnonzero([] if suspect is None else suspect[rows])
        pmf[doubted, codes[doubted] if model.number else model.class_of_code[codes[doubted]]] = 0
        if model.number:
            out[:, rows] = _range(model.number, pmf, some.values[model.place], doubted)
            # A number that is there is compared with a number, unless a blank is all but sure.
            out[:, rows[pmf[:, BLANK] > np.where(codes == BLANK, 0.5, P.coverage)]] = np.nan
        else:
            pmf[:, NEW] = 0
            likeliest = pmf.argmax(axis=1)
            out[0, rows] = np.where(likeliest == BLANK, np.nan, likeliest - 2)
            unsure[rows] = pmf.max(axis=1) < P.likely
    if not (model.number and model.bins):
        return out, unsure
    out = out.clip(*model.bins.possible)
    if model.constraint:
        exact = model.by_constraint(fold, view, suspect)
        out = np.where(np.isnan(exact[0]), out, exact)
    return out.round(model.number.decimals) + 0.0, unsure


def _range(
    number: Discretizer, pmf: np.ndarray, values: np.ndarray, doubted: np.ndarray
) -> np.ndarray:
    """A doubted value can lie between two modes, as a price of 1 between gifts and sales. A range
    over both would seem to excuse it, so that of one side is given: the one with more bins in it,
    which for a value among bins is the likelier of the two."""
    out = _quantiles(number, pmf)
    between = doubted[(out[1, doubted] <= values[doubted]) & (values[doubted] <= out[2, doubted])]
    middles = np.concatenate([[np.nan], number.scale.to_z(number.masses), number.middles])
    above = middles > number.scale.to_z(values[between])[:, None]
    # Point masses count for little: "expected 0" would be more exact than the model is.
    weighed = pmf[between] * np.where(np.arange(len(middles)) < number.first_bin, 0.05, 1)
    upwards = (weighed * above).sum(axis=1) > (weighed * ~above)[:, 1:].sum(axis=1)
    out[:, between] = _quantiles(number, pmf[between] * (above == upwards[:, None]))
    return out


def _quantiles(number: Discretizer, pmf: np.ndarray) -> np.ndarray:
    """The median and the central range, interpolated within their bins."""
    masses, only = number.scale.to_z(number.masses), np.append(number.masses, number.only_value)
    lows, highs = np.append(masses, number.bounds[:-1]), np.append(masses, number.bounds[1:])
    order = np.argsort(np.where(np.isnan(only), (lows + highs) / 2, number.scale.to_z(only)))
    pmf = pmf.take(1 + order, axis=1)
    running, records, out = pmf.cumsum(axis=1), np.arange(len(pmf)), []
    for level in (0.5, (1 - P.coverage) / 2, (1 + P.coverage) / 2):
        wanted = level * running[:, -1]
        at = (running < wanted[:, None]).sum(axis=1)
        past = (running[records, at] - wanted) / (pmf[records, at] + 1e-300)
        code = order[at]
        inside = number.scale.from_z(highs[code] - past * (highs[code] - lows[code]))
        out.append(np.where(np.isnan(only[code]), inside, only[code]))
    return np.array(out)
