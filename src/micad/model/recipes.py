"""From a table of any length to a recipe, and from one recipe to another."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from micad.checks.conditions import check_conditions
from micad.checks.money.roles import find_roles
from micad.checks.toolbox import detectors_of
from micad.config import InputError, Settings
from micad.core.sampling import Chunks, draw, sample_size
from micad.reading.names import resolve
from micad.schemas.columns import LABEL, ROW, Column, written_name
from micad.schemas.recipe import Recipe

FEWEST_RECORDS = 30
_POPULATION_CELLS = 10_000_000
_LONGEST_TEXT = 100  # characters on average, beyond which a column is prose and is not kept


def make_recipe(chunks: Chunks, columns: list[Column], settings: Settings) -> Recipe:
    """Check the settings against the columns, and draw the records to learn from."""
    settings = resolve(settings, [column.name for column in columns], strict=False)
    _check(columns, settings)
    names = [name for column in columns for name in (column.name, written_name(column.name))]
    kept = _kept_columns(next(iter(chunks([ROW, *names])), pd.DataFrame()), columns, settings)

    def usable(names: list[str]) -> Iterator[pd.DataFrame]:
        for chunk in chunks([*names, LABEL]):
            yield (chunk[chunk[LABEL] == 0] if settings.clean_only else chunk)[names]

    variables = [column for column in columns if column.role == "variable"]
    categories = [column.name for column in variables if column.kind == "category"]
    reference, records = draw(usable, kept, categories, sample_size(len(variables)))
    if records < FEWEST_RECORDS:
        clean = " known to be clean" if settings.clean_only else ""
        raise InputError(
            f"The reference has {records} records{clean}, and a fit needs at least "
            f"{FEWEST_RECORDS}. Give a longer table, or score this one with a trained model."
        )
    recipe = Recipe(columns, settings, reference.reset_index(drop=True), records)
    if records == len(reference):
        return recipe
    if not find_roles(recipe).is_ledger:
        texts = {c.name for c in columns if c.kind in ("category", "text") or c.name == recipe.id}
        kept = [name for name in kept if name in texts]
    newest = _newest(usable(kept), _POPULATION_CELLS // len(kept)) if kept else None
    return replace(recipe, population=newest)


def without(recipe: Recipe, names: list[str], note: str) -> Recipe:
    """Return the recipe with these variables left out, wherever the settings name them too."""
    columns = [
        column.model_copy(update={"role": "left out", "note": note})
        if column.name in names
        else column
        for column in recipe.columns
    ]
    settings = recipe.settings
    if not any(c.role == "variable" and settings.weights.get(c.name, 1) for c in columns):
        listed = ", ".join(f"'{name}'" for name in names)
        raise InputError(f"Every variable is {note}: {listed}. Check the export, or train anew.")
    changes: dict[str, Any] = {
        "detectors": {
            name: each.model_copy(update=_spared(each.model_extra or {}, names))
            for name, each in settings.detectors.items()
        }
    }
    if settings.peer_groups.by in names:
        changes["peer_groups"] = settings.peer_groups.model_copy(update={"by": None})
    return replace(recipe, columns=columns, settings=settings.model_copy(update=changes))


def _kept_columns(first: pd.DataFrame, columns: list[Column], settings: Settings) -> list[str]:
    def is_prose(column: Column) -> bool:
        return column.kind == "text" and not first[column.name].str.len().mean() <= _LONGEST_TEXT

    named = (settings.entity, settings.peer_groups.by)
    unwanted = {*settings.ignore, settings.label} - {*named}
    names = [
        c.name for c in columns if c.name in first and c.name not in unwanted and not is_prose(c)
    ]
    return [name for name in (ROW, *names, *map(written_name, names)) if name in first]


def _newest(chunks: Iterator[pd.DataFrame], rows: int) -> pd.DataFrame:
    kept = next(chunks)
    for chunk in chunks:
        kept = pd.concat([kept[-rows:], chunk])
    return kept[-rows:].reset_index(drop=True)


def _spared(keys: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """A detector's settings, less these columns wherever they list some."""
    spared: dict[str, Any] = {}
    for key, value in keys.items():
        if isinstance(value, dict):
            spared[key] = {name: each for name, each in value.items() if name not in names}
        elif isinstance(value, list):
            spared[key] = [name for name in value if name not in names] or None
    return spared


def _check(columns: list[Column], settings: Settings) -> None:
    names = [column.name for column in columns if column.role == "variable"]
    if not names:
        left = "; ".join(f"'{c.name}': {c.note or c.role}" for c in columns[:10])
        raise InputError(
            f"No column is left to judge ({left}). Set a column's kind, or mend the table."
            + (" If that is several columns, set reading.separator." if len(columns) == 1 else "")
        )
    if not any(settings.weights.get(name, 1) for name in names):
        raise InputError("Every variable has the weight 0. Give at least one a weight above it.")
    if settings.clean_only and not settings.label:
        raise InputError(
            "Fitting on the clean records needs a label that marks them. Give --label."
        )
    if settings.amount and settings.amount not in [c.name for c in columns if c.kind == "number"]:
        raise InputError(
            f"The amount '{settings.amount}' is not a column of numbers. Name one that is."
        )
    if settings.date and settings.date not in [c.name for c in columns if c.kind == "date"]:
        raise InputError(f"The date '{settings.date}' is not a column of dates. Name one that is.")
    detectors_of(settings)
    check_conditions(settings, columns)
