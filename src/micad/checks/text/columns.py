"""What the checks of text share."""

from collections.abc import Sequence

from micad.reading.kinds import RUNNING
from micad.schemas.recipe import Recipe

PERVASIVE = 0.1  # the share of a column from which one cause is one case, and flags no record


def text_columns(recipe: Recipe, kinds: Sequence[str]) -> list[str]:
    """Return the columns of these kinds that are neither ignored, broken nor of weight 0."""
    return [
        column.name
        for column in recipe.columns
        if column.kind in kinds
        and column.name in recipe.reference
        and (column.role == "variable" or column.kind in ("id", "text"))
        and column.note != RUNNING
        and column.name not in recipe.settings.ignore
        and recipe.settings.weights.get(column.name, 1)
    ]
