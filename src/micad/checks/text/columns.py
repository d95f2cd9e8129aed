"""What the checks of text share."""

from collections.abc import Sequence

from micad.schemas.columns import own_columns
from micad.schemas.recipe import Recipe


def checked_columns(recipe: Recipe, kinds: Sequence[str]) -> list[str]:
    """Return the columns of these kinds that are not joined, ignored, broken or of weight 0."""
    return [
        column.name
        for column in own_columns(recipe.columns)
        if column.kind in kinds
        and column.name in recipe.reference
        and (column.role == "variable" or column.kind in ("id", "text"))
        and not column.running_number
        and column.name not in recipe.settings.ignore
        and recipe.settings.weights.get(column.name, 1)
    ]
