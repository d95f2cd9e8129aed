"""The compare stage of a retraining: does the new model predict held-back records no worse?"""

from pathlib import Path

import numpy as np
import pandas as pd

from micad.core.encoding import encode
from micad.execution.stage import stage
from micad.model.model import Model
from micad.model_files import load_model
from micad.schemas.stages import ModelComparison, StoredFile
from micad.store.files import stored_file, write_json

# A variable's errors are divided by the old model's mean error, so that its unit does not matter.
_GROSS_QUANTILE = 0.99  # errors beyond it are faults of the records, and do not set that scale
_LEAST_SCALE = 0.05  # of the variable's spread, or one that is predicted exactly would decide alone
_LARGEST_ERROR = 20  # in scales: a gross error counts no more than a large one


@stage("compare")
def compare(
    held_back: StoredFile, old_model: StoredFile, new_model: StoredFile, folder: Path
) -> ModelComparison:
    """Return whether the new model's mean error is at most a standard error above the old one's."""
    records = pd.read_parquet(held_back.path)
    old_errors = _errors(load_model(old_model.path), records)
    model = load_model(new_model.path)
    new_errors = _errors(model, records)

    gross = np.nanquantile(np.hstack([old_errors, new_errors]), _GROSS_QUANTILE, axis=1)
    usual = np.nanmean(np.fmin(old_errors, gross[:, None]), axis=1)
    scales = np.fmax(usual, _LEAST_SCALE * _spreads(model))[:, None]
    old = np.nanmean(np.minimum(old_errors / scales, _LARGEST_ERROR), axis=0)  # one for each record
    new = np.nanmean(np.minimum(new_errors / scales, _LARGEST_ERROR), axis=0)
    standard_error = np.std(new - old) / np.sqrt(len(records))
    no_worse = bool(np.mean(new - old) <= standard_error)

    before, after, path = float(old.mean()), float(new.mean()), folder / "work/comparison.json"
    write_json(
        path, {"records": len(records), "before": before, "after": after, "no_worse": no_worse}
    )
    errors = f"{before:.3f} before, {after:.3f} after"
    return ModelComparison(
        message=f"error on {len(records):,} held-back records: {errors}",
        figures=stored_file(path),
        no_worse=no_worse,
    )


def _errors(model: Model, records: pd.DataFrame) -> np.ndarray:
    """Return how far each value lies from the expected one, shaped (variables, records).

    A category's error is 0 or 1. A date's is 0, since dates move on by nature.
    """
    engine = model.fitted.engine
    encoded = encode(engine.variables, records)
    errors = np.zeros(encoded.shape)
    for place, variable in enumerate(engine.variables):
        expected = engine.expect(encoded, place, own=True, context=False).value
        distance = np.abs(expected - encoded[place])
        if variable.kind == "number":
            errors[place] = np.nan_to_num(distance)
        elif variable.kind == "category":
            errors[place] = np.where(np.isnan(encoded[place]), 0.0, distance != 0)
    return errors


def _spreads(model: Model) -> np.ndarray:
    """Return each number's range from its first decile to its last; 1 for any other variable."""
    variables = model.fitted.engine.variables
    reference = pd.DataFrame(encode(variables, model.recipe.reference).T)
    ranges = (reference.quantile(0.9) - reference.quantile(0.1)).to_numpy()
    is_number = np.array([variable.kind == "number" for variable in variables])
    return np.where(is_number & (ranges > 0), ranges, 1.0)
