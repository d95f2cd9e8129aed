"""Fitting a model anew without the columns that a feed has broken."""

from typing import Any

from micad.config import InputError
from micad.detectors.fitting import Fit
from micad.detectors.model import Model


def refit_without(model: Model, broken: list[str]) -> Fit:
    """Begin to fit `model` anew on its own reference, without the variables that are broken."""
    note = "broken in this batch"
    columns = [
        column.model_copy(update={"role": "left out", "note": note})
        if column.name in broken
        else column
        for column in model.columns
    ]
    settings = model.settings
    if settings.peer_groups.by in broken:
        groups = settings.peer_groups.model_copy(update={"by": None})
        settings = settings.model_copy(update={"peer_groups": groups})
    detectors = {name: _spared(keys, broken) for name, keys in settings.detectors.items()}
    settings = settings.model_copy(update={"detectors": detectors})
    if not any(c.role == "variable" and settings.weights.get(c.name, 1) for c in columns):
        names = ", ".join(f"'{name}'" for name in broken)
        raise InputError(
            f"Every variable of this batch is broken: {names}. Check the export, or train anew."
        )
    return Fit(columns, settings, model.reference, model.records, model.fitted.learnt)


def _spared(keys: dict[str, Any], broken: list[str]) -> dict[str, Any]:
    """A detector's settings, less the broken columns wherever they list some."""
    spared = dict(keys)
    for key, value in keys.items():
        if isinstance(value, dict):
            spared[key] = {name: each for name, each in value.items() if name not in broken}
        elif isinstance(value, list):
            spared[key] = [name for name in value if name not in broken] or None
    return spared
