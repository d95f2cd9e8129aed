"""The fit stage. Each variable is fitted apart, from a copy of the recipe, and so anywhere."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import Any
from uuid import uuid4

from micad.config import FITTED, InputError
from micad.core.parallel import single_threaded
from micad.feedback.training import with_verdicts
from micad.model.fitting import Fit
from micad.model.model import Model
from micad.model.recipes import make_recipe
from micad.model_files import save_model
from micad.schemas.recipe import Recipe
from micad.store.files import remove
from micad.store.model_info import read_info
from micad.store.models import read_recipe, write_recipe
from micad.store.records import read_parts
from micad.tasks.job import Job
from micad.tasks.runner import Piece
from micad.tasks.stage import stage

_PLANNING = Lock()


@stage("fit", "work/model", inputs=lambda job: job.settings_of(*FITTED, "amount"))
def fit(job: Job) -> str:
    recipe = make_recipe(partial(read_parts, job.records), job.ingested().columns, job.settings)
    kind = job.run.manifest.kind
    if kind == "retrain":
        former = read_recipe(job.stored_model)
        recipe = replace(recipe, verdicts=former.verdicts, leaks=former.leaks)
    note = "" if recipe.verdicts is None else "keeps what was learnt from verdicts"
    model = fit_in_pieces(recipe, job)
    save_model(model, job.run.work / "model", origin=kind, run=job.run.name, note=note)
    records = f"{len(recipe.reference):,} of {recipe.records:,} records"
    forgotten = _forgotten(job) if kind == "train" else ""
    return f"{len(recipe.variables)} variables fitted on {records}{forgotten}"


def _forgotten(job: Job) -> str:
    version = job.workspace.current()
    with suppress(InputError):  # training anew is the remedy for a damaged model
        if version and "verdicts.parquet" in read_info(job.workspace.model_folder(version)).files:
            return (
                f". This model starts afresh, without what {version} had learnt from verdicts: "
                "`micad learn` learns from them again"
            )
    return ""


def fit_in_pieces(recipe: Recipe, job: Job) -> Model:
    """Spread a fit over the job's workers, one variable each."""
    remove(job.run.work / "fitting")
    folder = job.run.work / "fitting" / uuid4().hex
    write_recipe(replace(recipe, population=None, verdicts=None), folder, origin="fit")
    pieces = [Piece(name, fit_variable, (folder, k)) for k, name in enumerate(recipe.variables)]
    try:
        with single_threaded():
            parts = job.workers.spread(pieces)
        planned = _planned(folder)
        planned.recipe = recipe
        return with_verdicts(planned.finish(parts))
    finally:
        _read_fit.cache_clear()
        remove(folder.parent)


def fit_variable(folder: Path, variable: int) -> Any:
    with single_threaded():
        return _planned(folder).plan.fit_variable(variable)


def _planned(folder: Path) -> Fit:
    with _PLANNING:
        fit = _read_fit(folder)
        _ = fit.plan
        return fit


@lru_cache(maxsize=1)
def _read_fit(folder: Path) -> Fit:
    return Fit(read_recipe(folder))
