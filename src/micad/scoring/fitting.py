"""Fitting a model with each variable on another worker. Workers read the recipe from a file."""

from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import Any
from uuid import uuid4

from micad.core.parallel import single_threaded
from micad.execution.workers import Workers
from micad.feedback.training import with_verdicts
from micad.model.fitting import Fit
from micad.model.model import Model
from micad.schemas.recipe import Recipe
from micad.store.files import remove
from micad.store.models import read_recipe, write_recipe

_PLANNING = Lock()


def fit_on_workers(recipe: Recipe, workers: Workers, scratch: Path) -> Model:
    """Return the fitted model. `scratch` is a folder that the workers can read, and is removed."""
    remove(scratch)
    folder = scratch / uuid4().hex  # a new name, since workers cache what they read by its path
    write_recipe(replace(recipe, population=None, verdicts=None), folder, origin="fit")
    pieces = [partial(_fit_variable, folder, place) for place in range(len(recipe.variables))]
    try:
        with single_threaded():
            variable_models = workers.run_all(pieces, "variables")
        fit = _planned_fit(folder)
        fit.recipe = recipe
        return with_verdicts(fit.finish(variable_models))
    finally:
        _read_fit.cache_clear()
        remove(scratch)


def _fit_variable(folder: Path, place: int) -> Any:
    """Return the model of the variable at this place in the recipe that `folder` holds."""
    with single_threaded():
        return _planned_fit(folder).plan.fit_variable(place)


def _planned_fit(folder: Path) -> Fit:
    """Return the fit of the recipe in `folder`, whose plan is made once in each process."""
    with _PLANNING:
        fit = _read_fit(folder)
        _ = fit.plan  # a cached property, which is worked out here under the lock
        return fit


@lru_cache(maxsize=1)
def _read_fit(folder: Path) -> Fit:
    """Return a fit of the recipe in `folder`, which is read once in each process."""
    return Fit(read_recipe(folder))
