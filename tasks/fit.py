"""The fit stage: from records to a model."""

from dataclasses import replace
from functools import partial

from micad.config import FitSettings, Settings
from micad.execution.stage import stage
from micad.execution.workers import Workers
from micad.model.recipes import make_recipe
from micad.model_files import save_model
from micad.schemas.stages import FittedModel, Records, StoredFile
from micad.scoring.fitting import fit_on_workers
from micad.store.files import remove, stored_file
from micad.store.models import read_recipe
from micad.store.records import read_parts
from micad.store.runs import FITTED_MODEL, Run
from micad.store.stage_files import description_of


@stage("fit")
def fit(
    records: Records,
    settings: FitSettings,
    master_lists: list[str | None],
    run: Run,
    workers: Workers,
    former_model: StoredFile | None = None,
) -> FittedModel:
    """Fit a model on the records, and return its folder.

    Args:
        settings: The model remembers them, so a training gives all of `ModelSettings`.
        master_lists: A hash of each list that the settings name, so that a change redoes the fit.
        former_model: The model whose verdicts a retraining learns from again.
    """
    columns = description_of(records).columns
    recipe = make_recipe(partial(read_parts, records.table.path), columns, settings.only(Settings))
    if former_model:
        former = read_recipe(former_model.path)
        recipe = replace(recipe, verdicts=former.verdicts, leaks=former.leaks)
    note = "" if recipe.verdicts is None else "keeps what was learnt from verdicts"
    folder = run.folder / FITTED_MODEL
    remove(folder)
    model = fit_on_workers(recipe, workers, scratch=run.work / "fitting")
    save_model(model, folder, origin=run.manifest.kind, run=run.name, note=note)
    sample = f"{len(recipe.reference):,} of {recipe.records:,} records"
    return FittedModel(
        message=f"{len(recipe.variables)} variables fitted on {sample}", model=stored_file(folder)
    )
