"""Saving and loading a model. Its recipe is what is promised; what was fitted is a cache."""

import json
import logging
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from filelock import FileLock

from micad.core.plain import from_plain, to_plain
from micad.model.model import Model
from micad.schemas.recipe import Recipe
from micad.store.files import atomic, checksum, code_version, read_json, remove
from micad.store.model_info import read_info
from micad.store.models import read_recipe, write_recipe

log = logging.getLogger("micad")

# The packages whose code decides what a fit gives. A change in any of them makes a cache stale.
_FITTING_PACKAGES = (
    "core",
    "data",
    "detectors",
    "evaluation",
    "checks",
    "ranking",
    "model",
    "feedback",
)
_LOADING = Lock()


def save_model(model: Model, folder: Path, **about: Any) -> None:
    """Write `model` as the new folder `folder`. `about` has its `origin`, `run` and `note`."""
    with atomic(folder) as draft:
        write_recipe(model.recipe, draft, **about)
        _write_cache(model, draft)


def load_model(folder: Path) -> Model:
    """Return the model in `folder`, fitted anew if its cache is missing, stale or damaged."""
    with _LOADING:
        return _load(folder, read_info(folder).created)


def save_plain(content: Any, folder: Path) -> None:
    """Write a tree of `@stored` objects into `folder`."""
    tree, arrays = to_plain(content)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "fitted.json").write_text(json.dumps(tree, separators=(",", ":")))
    np.savez(folder / "arrays.npz", allow_pickle=False, **arrays)


def load_plain(folder: Path) -> Any:
    """Return the objects that `save_plain` wrote into `folder`."""
    with np.load(folder / "arrays.npz", allow_pickle=False) as arrays:
        return from_plain(read_json(folder / "fitted.json"), dict(arrays))


@lru_cache(maxsize=1)
def _load(folder: Path, created: object) -> Model:
    """Return the model in `folder`. When it was `created` only keys the cache in memory."""
    recipe = read_recipe(folder)
    if fitted := _read_cache(folder):
        return Model(recipe, fitted)
    with FileLock(folder / ".lock"):
        if fitted := _read_cache(folder):  # another process has fitted it meanwhile
            return Model(recipe, fitted)
        log.warning("Fitting the model in %s anew from its reference, for this micad.", folder)
        model = _refit(recipe)
        with suppress(OSError):  # on a full disk, the next load fits again
            _write_cache(model, folder)
        return model


def _refit(recipe: Recipe) -> Model:
    """Return the model that a recipe gives. The imports are slow, and seldom needed."""
    from micad.feedback.training import with_verdicts
    from micad.model.fitting import Fit

    return with_verdicts(Fit(recipe).run())


def _cache_name(fitted: Path) -> str:
    """Return a valid cache's name: a hash of the fitting code, and one of its content."""
    return f".fitted-{code_version(*_FITTING_PACKAGES)[:12]}-{checksum(fitted)[:12]}"


def _read_cache(folder: Path) -> Any:
    """Return what was fitted, or None if the model has no cache that is current and undamaged."""
    for cache in folder.glob(".fitted-*"):
        if cache.name == _cache_name(cache):
            return load_plain(cache)
    return None


def _write_cache(model: Model, folder: Path) -> None:
    """Store what was fitted in the model's folder, in place of any other cache."""
    for stale in folder.glob(".fitted*"):
        remove(stale)
    cache = folder / ".fitted"
    with atomic(cache) as draft:
        save_plain(model.fitted, draft)
    cache.rename(folder / _cache_name(cache))
