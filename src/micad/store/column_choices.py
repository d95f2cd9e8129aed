"""The kinds and roles that reviewers gave to a feed's columns in the app."""

import json
from collections.abc import Collection
from typing import Any

from micad.config import Settings, parse_settings
from micad.schemas.stages import ColumnChoices
from micad.store.database import Database, now
from micad.store.feeds import Feed


def choices_of(feed: Feed) -> list[ColumnChoices]:
    """Return the choices for each of the feed's kinds of table, the newest first."""
    with feed.workspace.database() as database:
        rows = database.rows(
            "select columns, settings from column_choices where feed = ? order by taken desc",
            feed.name,
        )
    return [
        ColumnChoices(columns=json.loads(columns), settings=json.loads(settings))
        for columns, settings in rows
    ]


def choices_for(choices: list[ColumnChoices], columns: Collection[str]) -> ColumnChoices | None:
    """Return the first of the `choices` that was made for a table with these columns, if any was.

    The table must have most of that one's columns, and all that the choices name.
    """
    for candidate in choices:
        shared = set(candidate.columns) & set(columns)
        if len(shared) > len(candidate.columns) / 2 and candidate.named_columns() <= shared:
            return candidate
    return None


def with_choices(settings: Settings, choices: ColumnChoices | None) -> Settings:
    """Return the settings, overridden by the reviewers' choices if there are any."""
    return parse_settings(settings.given(), choices.settings) if choices else settings


def save_choices(
    database: Database,
    feed: str,
    user: str,
    columns: list[str],
    settings: dict[str, Any],
    replacing: ColumnChoices | None,
) -> None:
    """Store the choices for a table with these `columns`. Without `settings`, none stay."""
    if replacing:
        database.do(
            "delete from column_choices where feed = ? and columns = ?", feed, replacing.columns
        )
    if settings:
        row = {"feed": feed, "columns": columns, "settings": settings, "user": user}
        database.upsert("column_choices", **row, taken=now())
