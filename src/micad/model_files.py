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

_ALGORITHM = ("core", "detectors", "evaluation", "checks", "ranking", "model", "feedback")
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
    with np.load(folder / "arrays.npz", allow_pickle=False) as arrays:
        return from_plain(read_json(folder / "fitted.json"), dict(arrays))


@lru_cache(maxsize=1)
def _load(folder: Path, created: object) -> Model:
    recipe = read_recipe(folder)
    if fitted := _read_cache(folder):
        return Model(recipe, fitted)
    with FileLock(folder / ".lock"):
        if fitted := _read_cache(folder):
            return Model(recipe, fitted)
        log.warning("Fitting the model in %s anew from its reference, for this micad.", folder)
        model = _refit(recipe)
        with suppress(OSError):  # on a full disk, the next load fits again
            _write_cache(model, folder)
        return model


def _refit(recipe: Recipe) -> Model:
    from micad.feedback.training import with_verdicts
    from micad.model.fitting import Fit

    return with_verdicts(Fit(recipe).run())


def _cache_name(fitted: Path) -> str:
    """A cache is named for the code that fitted it, and for its own content."""
    return f".fitted-{code_version(*_ALGORITHM)[:12]}-{checksum(fitted)[:12]}"


def _read_cache(folder: Path) -> Any:
    whole = (each for each in folder.glob(".fitted-*") if each.name == _cache_name(each))
    return next(map(load_plain, whole), None)


def _write_cache(model: Model, folder: Path) -> None:
    for stale in folder.glob(".fitted*"):
        remove(stale)
    with atomic(folder / ".fitted") as draft:
        save_plain(model.fitted, draft)
    (folder / ".fitted").rename(folder / _cache_name(folder / ".fitted"))
