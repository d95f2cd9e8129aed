"""Fitting one feature's conditional model."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from micad.checks.conditional.conditional import Bins, Conditional, inputs_of
from micad.checks.conditional.constraints import Constraint
from micad.checks.conditional.discretizer import Discretizer
from micad.checks.conditional.error_model import bin_errors, class_errors, tail_evidence, usual_sign
from micad.checks.conditional.features import BLANK, NEW, Feature, View
from micad.checks.conditional.forest import MOST_CODES
from micad.checks.conditional.location_scale import DEVIATION, smoothing_kernel
from micad.checks.conditional.mixture import TrainingSet, fit_mixture
from micad.checks.conditional.parameters import P
from micad.checks.conditional.predictors import Design


@dataclass
class Reference:
    """The records that the models learn from, in random order."""

    features: list[Feature]
    view: View
    fold: np.ndarray
    folds: int
    keys: set[int]  # the features that a frequency table may go by


def fit_conditional(
    reference: Reference, place: int, predictors: list[int], constraint: Constraint | None = None
) -> Conditional:
    """Fit the model of one feature."""
    feature, view = reference.features[place], reference.view
    number, codes = None if feature.aspect == "time" else feature.number, view.codes[place]
    class_of_code = _classes(feature, codes, reference.fold)
    design = Design.of(reference.features, predictors)
    size = int(class_of_code.max()) + 1
    data = TrainingSet(
        design,
        inputs_of(design, constraint, number, view),
        reference.fold,
        reference.folds,
        class_of_code[codes],
        partial(_shares, size=size, seldom=[BLANK, size - 1 if number else NEW]),
        [k for k, predictor in enumerate(predictors) if predictor in reference.keys],
    )
    errors = class_errors(np.bincount(data.codes, minlength=size), number is not None)
    model = Conditional(place, number, design, class_of_code, fit_mixture(data), errors)
    if number:
        model.bins = _fit_bins(data, number, codes - number.first_bin, view.values[place])
    model.constraint = constraint
    if constraint and constraint.exact:
        residuals = constraint.residuals(view.values, view.values[place])
        known, size = np.flatnonzero(~np.isnan(residuals)), len(constraint.multiples) + 2
        outcomes = constraint.outcomes(view.values, view.values[place])
        data = replace(data, codes=outcomes, marginal=partial(_shares, size=size, seldom=[]))
        model.violations = fit_mixture(data.take(known))
        counts = np.bincount(outcomes[known], minlength=size)
        model.rate_errors = class_errors(np.append([0, 0], counts), is_number=False)[2:]
    return model


def _classes(feature: Feature, codes: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """The class of each code. Time moves on, so of the time itself only a blank is judged."""
    if feature.number:
        every = np.arange(len(feature.number.rank_of_code))
        if feature.aspect == "time":
            return np.where(every == BLANK, BLANK, NEW + 1)
        return np.minimum(every, feature.number.first_bin)
    every = np.arange(feature.levels + 2)
    # A level that only one fold holds is new to the models that judge it.
    in_folds = np.unique(codes * (fold.max() + 1) + fold) // (fold.max() + 1)
    known = np.bincount(in_folds, minlength=len(every)) > 1
    return np.where((every <= NEW) | (known & (every < MOST_CODES)), every, NEW)


def _shares(codes: np.ndarray, size: int, seldom: list[int]) -> np.ndarray:
    """Smoothed shares. The `seldom` classes, which may never occur, get next to no prior."""
    prior = np.full(size, P.pseudocount)
    prior[seldom] = P.stray
    return (np.bincount(codes, minlength=size) + prior) / (len(codes) + prior.sum())


def _fit_bins(data: TrainingSet, number: Discretizer, bins: np.ndarray, values: np.ndarray) -> Bins:
    bounds, z, sign = number.bounds, number.scale.to_z(values), usual_sign(values)
    rows = np.flatnonzero(bins >= 0)
    width = float(np.clip(P.bandwidth * (len(rows) + 1) ** -0.25, 0.15, 1))
    smoothing = smoothing_kernel(bounds, number.middles, width)
    prior = smoothing_kernel(bounds, np.zeros(1), 1.0)[0] + 1e-100  # the farthest bins underflow

    def marginal(codes: np.ndarray) -> np.ndarray:
        counts = np.bincount(codes, minlength=len(prior))
        own = counts * counts / (counts + 3)  # a bin's count is trusted as it grows
        smooth = own + (counts - own) @ smoothing + prior
        return smooth / smooth.sum()

    data = replace(data, codes=bins, marginal=marginal, bounds=bounds)
    data.z = z.clip(-P.z_limit, P.z_limit)
    mixture = fit_mixture(some := data.take(rows))
    gross, foretold = np.zeros(len(rows), dtype=bool), False
    if mixture.folds[0].density:
        location, scale = np.zeros((2, len(rows)))
        for fold, each in enumerate(mixture.folds):
            own = np.flatnonzero(some.fold == fold)
            location[own], scale[own] = each.location_and_scale(some.inputs.take(own))
        foretold = usual_sign(values[rows] * number.scale.from_z(location)) > 0
        gross = _gross_errors(number, values[rows], location, scale, foretold)
    if gross.any():
        rows = rows[~gross]
        mixture = fit_mixture(data.take(rows))
    errors, tail = bin_errors(number, marginal(bins[rows])), tail_evidence(bounds, z[rows])
    # Where errors have proved common, a stray value is all the likelier to be another.
    tail += np.log(max(gross.sum() / max(len(gross), 1) / P.error_rate, 1))
    possible = _possible(np.append(values[rows], number.masses), sign)
    return Bins(mixture, errors, tail, sign, foretold and not sign, possible)


def _gross_errors(
    number: Discretizer, values: np.ndarray, location: np.ndarray, scale: np.ndarray, signed: bool
) -> np.ndarray:
    """Values that lie far off, with a gap between them and the rest, where heavy tails have none.

    Left in, a twentieth of slipped decimal points would be learnt as something that happens.
    """
    none = np.zeros(len(values), dtype=bool)
    # Among small counts, three where one is usual is no gross error.
    if len(np.unique(values)) < 15 and np.ptp(values) < 15:
        return none
    expected, apart = number.scale.from_z(location), np.abs(number.scale.to_z(values) - location)
    threefold = np.abs(values - expected) > 2 * np.minimum(np.abs(values), np.abs(expected))
    # A count that is nearly always 0 has a scale far under its step of 1.
    step = number.scale.to_z(np.abs(expected) + 10.0**-number.decimals) - number.scale.to_z(
        np.abs(expected)
    )
    deviations = apart / np.maximum(DEVIATION * scale, step / 2)
    if not signed:  # where the other sign recurs, as refunds do, it is sound
        deviations[values * expected < 0] = 0
    for near, far, fewest in P.gross_gaps:  # in deviations; the least excess over the shoulder
        gross = (threefold | (apart > 2)) & (deviations > far)
        shoulder = ((deviations > near) & ~gross).sum()
        gap = _heaps_up(deviations[deviations > near] / near, far / near)
        if gap and 1.5 * shoulder + fewest < gross.sum() < P.max_gross * len(values):
            return gross
    return none


def _heaps_up(deviations: np.ndarray, factor: float) -> bool:
    """Whether some stretch, from d to `factor` d, holds more than a nearer one: beyond chance, and
    by a tenth of all. A skewed count's tail is heavy too, but only thins out. They start at 1."""
    halves = np.bincount((2 * np.log(deviations) / np.log(factor)).astype(int), minlength=2)
    counts = halves[1:] + halves[:-1]
    valley = np.minimum.accumulate(counts)
    return bool((counts - valley > np.maximum(3 * np.sqrt(valley), len(deviations) / 10)).any())


def _possible(values: np.ndarray, sign: int) -> np.ndarray:
    """An end of the values is a bound if it keeps their sign, or recurs, as 100 for a share."""
    values = values[values * sign >= 0]
    if not len(values):
        return np.array([-np.inf, np.inf])
    ends, outwards = np.array([values.min(), values.max()]), np.array([-1, 1])
    recurs = (values == ends[:, None]).sum(axis=1) >= P.min_bin_records
    return np.where(recurs | (outwards == -sign), ends, outwards * np.inf)
