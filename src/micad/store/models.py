"""Storing a model's recipe as JSON and Parquet. Reading one runs no code that came with it."""

import shutil
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from micad.config import parse_settings
from micad.schemas.columns import Column
from micad.schemas.recipe import Recipe
from micad.store.files import atomic, checksum
from micad.store.layout import Workspace
from micad.store.model_info import ModelInfo, read_info, write_info

_TABLES = ("reference", "population", "verdicts")


def write_recipe(
    recipe: Recipe, folder: Path, *, origin: str, run: str | None = None, note: str = ""
) -> None:
    folder.mkdir(mode=0o700, parents=True)
    for name in _TABLES:
        if (table := getattr(recipe, name)) is not None:
            indexed = name == "verdicts"
            table.to_parquet(folder / f"{name}.parquet", index=indexed, compression="zstd")
    info = ModelInfo(
        created=datetime.now(UTC),
        micad_version=version("micad"),
        origin=origin,
        run=run,
        note=note,
        records=recipe.records,
        columns=[column.model_dump() for column in recipe.columns],
        settings=recipe.settings.of_model(),
        leaks=recipe.leaks,
        files={file.name: checksum(file) for file in sorted(folder.iterdir())},
    )
    write_info(folder, info)


def read_recipe(folder: Path) -> Recipe:
    """Raises InputError for a damaged model, or one of a newer format."""
    info = read_info(folder, verify=True)
    return Recipe(
        columns=[Column.model_validate(column) for column in info.columns],
        settings=parse_settings(info.settings),
        records=info.records,
        leaks=info.leaks,
        **{name.removesuffix(".parquet"): pd.read_parquet(folder / name) for name in info.files},
    )


def publish(workspace: Workspace, folder: Path) -> str:
    """Copy the model in `folder` to the next version, and return that. It is not made current."""
    with workspace.lock("models"):
        versions = workspace.versions()
        # A run that was killed just after this step must not store its model twice.
        own = checksum(folder / "model.json")
        for stored in versions:
            if checksum(workspace.root / "models" / stored / "model.json") == own:
                return stored
        name = f"v{int(versions[-1][1:]) + 1 if versions else 1:04}"
        staged = workspace.folder("staging") / "model"
        shutil.rmtree(staged, ignore_errors=True)
        with atomic(staged) as draft:
            shutil.copytree(folder, draft)
        staged.rename(workspace.folder("models") / name)
        return name
