"""A distribution over codes: the experts, weighted by how they did on records they had not seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from micad.checks.conditional import curve, forest
from micad.checks.conditional.curve import fit_correction, fit_curve
from micad.checks.conditional.experts import BANDS, Experts, Guess, Guide
from micad.checks.conditional.forest import Forest
from micad.checks.conditional.lookup import Lookup, choose_keys
from micad.checks.conditional.predictors import Design, Inputs
from micad.core.plain import stored

_FEWEST_RECORDS = 20
_WEIGHING_ROWS = 20_000
_WORTH_A_FOREST = 0.02  # gain in log likelihood a record, as a share of the code's entropy


@dataclass
class Lesson:
    """What a mixture learns from. `z` is set where the codes are the cells of a number."""

    design: Design
    inputs: Inputs
    fold: np.ndarray
    folds: int
    codes: np.ndarray
    bands: np.ndarray
    shares: Callable[[np.ndarray], np.ndarray]  # the overall shares, from counts of the codes
    keys: list[int]  # the predictors that a lookup may go by
    z: np.ndarray | None = None
    bounds: np.ndarray | None = None

    def of(self, rows: np.ndarray) -> "Lesson":
        """Return the lesson for some of the records."""
        return replace(
            self, inputs=self.inputs.take(rows), fold=self.fold[rows], codes=self.codes[rows]
        )


@stored
class Mixture:
    """`floors` is each code's weight on the overall shares; `weights` are the other experts'."""

    folds: list[Experts]
    floors: np.ndarray
    weights: np.ndarray
    bounds: np.ndarray

    def chances(self, fold: int, inputs: Inputs, codes: np.ndarray) -> np.ndarray:
        experts = self.folds[fold]
        each = experts.chances(inputs, experts.guess(inputs), codes, self.bounds)
        total = self.floors[codes] * each[0]
        for weight, chances in zip(self.weights, each[1:], strict=True):
            total += weight * chances
        return total

    def table(self, fold: int, inputs: Inputs) -> np.ndarray:
        """Return the chances of all codes, shaped (records, codes)."""
        experts = self.folds[fold]
        table = experts.table(inputs, self.weights, self.bounds) + self.floors * experts.overall
        return table / table.sum(axis=1, keepdims=True)


def fit_mixture(lesson: Lesson) -> Mixture:
    """Fit the experts of every fold, and weigh them."""
    codes, size = lesson.codes, len(lesson.bands)
    bounds = np.empty(0) if lesson.bounds is None else lesson.bounds
    inside = [np.flatnonzero(lesson.fold != fold) for fold in range(lesson.folds)]
    counts = [np.bincount(codes[rows], minlength=size) for rows in inside]
    folds = [Experts(lesson.shares(each), None, None, None, []) for each in counts]
    plain = Mixture(folds, np.ones(size), np.empty(0), bounds)
    varied = min(each.sum() - each.max() for each in counts) >= 3
    if not (varied and lesson.design.features and min(map(len, inside)) >= _FEWEST_RECORDS):
        return plain

    held = [np.flatnonzero(lesson.fold == fold) for fold in range(lesson.folds)]
    held_inputs = [lesson.inputs.take(rows) for rows in held]
    keys = choose_keys({key: lesson.inputs.codes[key] for key in lesson.keys}, codes)
    trained = []
    for experts, rows in zip(folds, inside, strict=True):
        inputs = lesson.inputs.take(rows)
        targets = _class_scores(inputs, codes[rows]) if lesson.z is None else lesson.z[None, rows]
        experts.guide, guess = Guide.fit(lesson.design, inputs, targets, lesson.z is not None)
        experts.lookups = [Lookup.fit(*key, inputs.codes[key[0]], codes[rows]) for key in keys]
        trained.append(guess)
    guesses = [experts.guess(inputs) for experts, inputs in zip(folds, held_inputs, strict=True)]
    if lesson.z is not None:
        _add_curves(folds, lesson.z, inside, trained, held, guesses)

    def held_chances(fold: int) -> np.ndarray:
        return folds[fold].chances(held_inputs[fold], guesses[fold], codes[held[fold]], bounds)

    def add_forest(fold: int) -> None:
        rows, bins = inside[fold], trained[fold].bins
        nominal = np.pad(lesson.design.nominal, (0, len(bins) - len(lesson.design.nominal)))
        classes = codes[rows] if lesson.z is None else _coarse_classes(codes[rows])
        folds[fold].forest = Forest.fit(bins, nominal, classes, codes[rows])

    add_forest(0)
    first = 1 + len(curve.WIDTHS) * (lesson.z is not None)
    if _forest_pays(held_chances(0), range(first, first + forest.WIDTHS), lesson.z is not None):
        for fold in range(1, lesson.folds):
            add_forest(fold)
    else:
        folds[0].forest = None
    if not (folds[0].forest or folds[0].curve):
        for experts in folds:
            experts.guide = None

    order = np.concatenate(held)
    chances = np.hstack([held_chances(fold) for fold in range(lesson.folds)])
    some = order < _WEIGHING_ROWS
    overall = lesson.shares(np.bincount(codes, minlength=size))
    floors, weights = _weigh(
        chances[:, some], lesson.bands[codes[order[some]]], lesson.bands, overall
    )
    return Mixture(folds, floors[lesson.bands], weights, bounds)


def _class_scores(inputs: Inputs, codes: np.ndarray) -> np.ndarray:
    """Numbers for the classes, alike where their records are alike: targets for a linear model."""
    present, classes, counts = np.unique(codes, return_inverse=True, return_counts=True)
    if len(present) == 2:
        scores = np.array([[0.0, 1.0]])
    else:
        columns = np.vstack(
            [inputs.terms, *(key == np.arange(2, 8)[:, None] for key in inputs.keys)]
        )
        columns = columns - columns.mean(axis=1, keepdims=True)
        columns /= columns.std(axis=1, keepdims=True) + 1e-6
        means = np.array([np.bincount(classes, column) for column in columns]) / (counts + 3)
        directions = np.linalg.eigh((means * counts) @ means.T)[1]
        scores = directions[:, :-3:-1].T @ means
    targets = scores[:, classes]
    return (targets - targets.mean(axis=1, keepdims=True)) / (
        targets.std(axis=1, keepdims=True) + 1e-9
    )


def _coarse_classes(cells: np.ndarray) -> np.ndarray:
    """Runs of neighbouring cells with about equal numbers of records."""
    counts = np.bincount(cells)
    return ((counts.cumsum() - counts / 2) * 24 / len(cells)).astype(int)[cells]


def _add_curves(
    folds: list[Experts],
    z: np.ndarray,
    inside: list[np.ndarray],
    trained: list[Guess],
    held: list[np.ndarray],
    guesses: list,
) -> None:
    corrections = [
        fit_correction(guess.bins, z[rows] - guess.centre)
        for guess, rows in zip(trained, inside, strict=True)
    ]
    errors, doubt = np.empty(len(z)), np.empty(len(z))
    bins = np.empty((len(trained[0].bins), len(z)), np.uint8)
    for correction, guess, rows in zip(corrections, guesses, held, strict=True):
        errors[rows] = z[rows] - guess.centre - correction.predict(guess.bins)
        doubt[rows], bins[:, rows] = guess.doubt, guess.bins
    for experts, correction, rows in zip(folds, corrections, inside, strict=True):
        experts.curve = fit_curve(correction, bins.take(rows, axis=1), errors[rows], doubt[rows])


def _forest_pays(chances: np.ndarray, own: range, cells: bool) -> bool:
    chances = chances[:, :5000]
    if not chances.shape[1]:
        return True
    without = np.delete(chances, own, axis=0)
    gain = np.mean(np.log(_shares(chances) @ chances) - np.log(_shares(without) @ without))
    return bool(gain > _WORTH_A_FOREST * min(-np.log(chances[0]).mean(), 1.5))


def _shares(chances: np.ndarray, prior: np.ndarray | float = 0.5) -> np.ndarray:
    """The mixture's weights, by expectation-maximisation."""
    weights = np.full(len(chances), 1 / len(chances))
    for _ in range(40):
        weights = weights * (chances @ (1 / (weights @ chances))) + prior
        weights /= weights.sum()
    return weights


def _weigh(
    chances: np.ndarray, band_of_record: np.ndarray, bands: np.ndarray, overall: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each band's weight on the overall shares, and the other experts' weights.

    The forest seldom meets a rare code, so its silence says less of one than of a common code.
    """
    masses = np.bincount(bands, overall, BANDS) + 1e-12
    by_band = chances[0] * (band_of_record == np.arange(BANDS)[:, None]) / masses[:, None]
    # A band with few records keeps its overall shares; one with many follows the evidence.
    prior = np.minimum(masses * chances.shape[1] / 2, 0.5)
    weights = _shares(
        np.vstack([by_band, chances[1:]]), np.append(prior, [0.5] * (len(chances) - 1))
    )
    return weights[:BANDS] / masses, weights[BANDS:]
