"""Storing a model's recipe as JSON and Parquet. Reading one runs no code that came with it."""

import shutil
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from micad.config import InputError, parse_settings
from micad.schemas.columns import Column
from micad.schemas.recipe import Recipe
from micad.schemas.stages import StoredFile
from micad.store.feeds import Feed
from micad.store.files import atomic, checksum
from micad.store.model_info import ModelInfo, read_info, write_info

_TABLES = ("reference", "population", "verdicts")


def write_recipe(
    recipe: Recipe, folder: Path, *, origin: str, run: str | None = None, note: str = ""
) -> None:
    """Write a recipe as the new `folder`. The other arguments go into its `model.json`."""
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
    """Return the recipe in `folder`, or raise InputError if it is damaged or too new."""
    info = read_info(folder, verify=True)
    return Recipe(
        columns=[Column.model_validate(column) for column in info.columns],
        settings=parse_settings(info.settings),
        records=info.records,
        leaks=info.leaks,
        **{name.removesuffix(".parquet"): pd.read_parquet(folder / name) for name in info.files},
    )


def stored_model(feed: Feed, version: str) -> StoredFile:
    """Return a version's folder as a stage's argument, or raise InputError if it is damaged."""
    folder = feed.model_folder(version)
    read_info(folder, verify=True)
    return StoredFile(path=folder, sha256=checksum(folder / "model.json"))  # it hashes the rest


def trainings_of_models(feed: Feed) -> dict[str, Path]:
    """Return the folder of each sound model that `micad train` has made, by the name of its run."""
    folders = {}
    for folder in map(feed.model_folder, feed.versions()):
        with suppress(InputError):
            info = read_info(folder)
            if info.origin == "train" and info.run:
                folders[info.run] = folder
    return folders


def add_version(feed: Feed, folder: Path) -> str:
    """Copy the model in `folder` to the next version, and return that. It is not made current."""
    with feed.lock("models"):
        versions = feed.versions()
        # A run that was killed just after this step must not store its model twice.
        description = checksum(folder / "model.json")
        for stored in versions:
            if checksum(feed.root / "models" / stored / "model.json") == description:
                return stored
        last_number = int(versions[-1].removeprefix("v")) if versions else 0
        name = f"v{last_number + 1:04}"
        staged = feed.folder("staging") / "model"
        shutil.rmtree(staged, ignore_errors=True)
        with atomic(staged) as draft:
            shutil.copytree(folder, draft)
        staged.rename(feed.folder("models") / name)
        return name
