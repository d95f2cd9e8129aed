"""From a table of any length to a recipe, and from one recipe to another."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from micad.checks.conditions import check_conditions
from micad.checks.toolbox import detectors_of
from micad.config import InputError, Settings, parse_settings
from micad.config.settings import ROLE_SETTINGS
from micad.core.sampling import Chunks, draw_sample, sample_size
from micad.data.finding import find_roles
from micad.data.roles import NUMBER_ROLES
from micad.reading.names import resolve_column_names
from micad.schemas.columns import LABEL, ROW, Column, written_name
from micad.schemas.recipe import Recipe

FEWEST_RECORDS = 30  # of a reference; with fewer, a fold has next to nothing to learn from
_POPULATION_CELLS = 10_000_000  # which bounds the size of a model's folder
_LONGEST_TEXT = 100  # characters on average, beyond which a column is prose and is not kept
_COLUMNS_IN_MESSAGE = 10


def make_recipe(chunks: Chunks, columns: list[Column], settings: Settings) -> Recipe:
    """Check the settings against the columns, and draw the records to learn from.

    Args:
        chunks: Given the names of some columns, reads those of the table in chunks.

    Raises:
        InputError: If the settings do not fit the table, or it has too few records.
    """
    settings = resolve_column_names(settings, [column.name for column in columns], strict=False)
    _check_settings(columns, settings)
    # A related table's values predict ours, and are not judged anew in each record that has them.
    if joined := [c.name for c in columns if c.table and c.role == "variable"]:
        settings = parse_settings({"weights": dict.fromkeys(joined, 0)}, settings.given())
    stored_names = _columns_to_store(chunks, columns, settings)

    def usable(names: list[str]) -> Iterator[pd.DataFrame]:
        """Yield these columns of the records that may be learnt from."""
        for chunk in chunks([*names, LABEL]):
            yield chunk.loc[chunk[LABEL] == 0, names] if settings.clean_only else chunk[names]

    variables = [column for column in columns if column.role == "variable"]
    categories = [column.name for column in variables if column.kind == "category"]
    reference, records = draw_sample(usable, stored_names, categories, sample_size(len(variables)))
    if records < FEWEST_RECORDS:
        clean = " known to be clean" if settings.clean_only else ""
        raise InputError(
            f"The reference has {records} records{clean}, and a fit needs at least "
            f"{FEWEST_RECORDS}. Give a longer table, or score this one with a trained model."
        )
    recipe = Recipe(columns, settings, reference.reset_index(drop=True), records)
    if records == len(reference):
        return recipe
    names = _population_columns(recipe, stored_names)
    if not names:
        return recipe
    return replace(recipe, population=_newest(usable(names), _POPULATION_CELLS // len(names)))


def without_variables(recipe: Recipe, names: list[str], note: str) -> Recipe:
    """Return the recipe with these variables left out, wherever the settings name them too.

    Args:
        note: Why they are left out, in words that can follow "is", such as `a leak`.
    """
    columns = [
        column.replace(role="left out", note=note) if column.name in names else column
        for column in recipe.columns
    ]
    settings = recipe.settings
    if not _has_weighted_variable(columns, settings):
        listed = ", ".join(f"'{name}'" for name in names)
        raise InputError(f"Every variable is {note}: {listed}. Check the export, or train anew.")
    detectors = {
        detector: section.model_copy(update=_options_without(section.model_extra or {}, names))
        for detector, section in settings.detectors.items()
    }
    changes: dict[str, Any] = {"detectors": detectors}
    if settings.peer_groups.by in names:
        changes["peer_groups"] = settings.peer_groups.model_copy(update={"by": None})
    return replace(recipe, columns=columns, settings=settings.model_copy(update=changes))


def _columns_to_store(chunks: Chunks, columns: list[Column], settings: Settings) -> list[str]:
    """Return the names of the columns that a reference keeps, with ROW and their written forms.

    Prose, the label and ignored columns are left out, unless the settings give them a role.
    """
    all_names = [ROW]
    for column in columns:
        all_names += [column.name, written_name(column.name)]
    first_chunk = next(iter(chunks(all_names)), pd.DataFrame())
    needed = {settings.peer_groups.by, *(getattr(settings, role) for role in ROLE_SETTINGS)}
    unwanted = {*settings.ignore, settings.label} - needed
    names = [
        column.name
        for column in columns
        if column.name in first_chunk
        and column.name not in unwanted
        and (column.name in needed or not _is_prose(column, first_chunk[column.name]))
    ]
    return [name for name in (ROW, *names, *map(written_name, names)) if name in first_chunk]


def _is_prose(column: Column, values: pd.Series) -> bool:
    """Return True for a column of text that is long on average, or blank."""
    return column.kind == "text" and not values.str.len().mean() <= _LONGEST_TEXT


def _population_columns(recipe: Recipe, stored_names: list[str]) -> list[str]:
    """Return those stored columns that checks count or search: all of a ledger's, or else text."""
    roles = find_roles(recipe)
    has_tables = any(column.table for column in recipe.columns)  # whose sums need all records
    if has_tables or roles.is_ledger or roles.record in ("invoice line", "journal line"):
        return stored_names
    texts = {column.name for column in recipe.columns if column.kind in ("category", "text")}
    return [name for name in stored_names if name in texts or name == recipe.id]


def _newest(chunks: Iterator[pd.DataFrame], rows: int) -> pd.DataFrame:
    """Return the last `rows` of a table, holding no more than those and one chunk."""
    newest = next(chunks)
    for chunk in chunks:
        newest = pd.concat([newest[-rows:], chunk])
    return newest[-rows:].reset_index(drop=True)


def _options_without(options: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """Return those of a detector's options that list columns, less the columns `names`."""
    changed: dict[str, Any] = {}
    for key, option in options.items():
        if isinstance(option, dict):
            changed[key] = {name: value for name, value in option.items() if name not in names}
        elif isinstance(option, list):
            changed[key] = [name for name in option if name not in names] or None
    return changed


def _has_weighted_variable(columns: list[Column], settings: Settings) -> bool:
    """Return True if some variable has a weight above 0."""
    return any(
        column.role == "variable" and settings.weights.get(column.name, 1) for column in columns
    )


def _check_settings(columns: list[Column], settings: Settings) -> None:
    """Raise InputError if no model can be fitted on these columns with these settings."""
    if not any(column.role == "variable" for column in columns):
        raise InputError(_no_variables_message(columns))
    if not _has_weighted_variable(columns, settings):
        raise InputError("Every variable has the weight 0. Give at least one a weight above it.")
    if settings.clean_only and not settings.label:
        raise InputError(
            "Fitting on the clean records needs a label that marks them. Give --label."
        )
    kinds = {column.name: column.kind for column in columns}
    for role in NUMBER_ROLES:
        name = getattr(settings, role)
        if name and kinds.get(name) != "number":
            raise InputError(f"The {role} '{name}' is not a column of numbers. Name one that is.")
    if settings.date and kinds.get(settings.date) != "date":
        raise InputError(f"The date '{settings.date}' is not a column of dates. Name one that is.")
    detectors_of(settings)  # which refuses an unknown detector or option
    check_conditions(settings, columns)


def _no_variables_message(columns: list[Column]) -> str:
    """Return the error message for a table without variables, with why its columns are none."""
    reasons = "; ".join(
        f"'{column.name}': {column.note or column.role}" for column in columns[:_COLUMNS_IN_MESSAGE]
    )
    message = f"No column is left to judge ({reasons}). Set a column's kind, or mend the table."
    if len(columns) == 1:
        message += " If that is several columns, set reading.separator."
    return message
