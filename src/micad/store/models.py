"""Storing models as JSON, arrays and Parquet. Loading one runs no code that came with it."""

import json
import shutil
from datetime import UTC, datetime
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd

import micad.detectors.fitting  # noqa: F401  (defines the classes that a stored model names)
from micad.config import parse_settings
from micad.core.plain import from_plain, to_plain
from micad.detectors.model import Model
from micad.schemas.columns import Column
from micad.store.files import atomic, checksum, read_json
from micad.store.layout import Workspace
from micad.store.model_info import ModelInfo, read_info, write_info

# Where and when the work runs is the machine's business, not the model's.
_OPERATIONS = ("nightly", "prefect", "compute")
_LOADING = Lock()


def save_plain(content: Any, folder: Path) -> None:
    """Write a tree of `@stored` objects into `folder`."""
    tree, arrays = to_plain(content)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "fitted.json").write_text(json.dumps(tree, separators=(",", ":")))
    np.savez(folder / "arrays.npz", allow_pickle=False, **arrays)


def load_plain(folder: Path) -> Any:
    with np.load(folder / "arrays.npz", allow_pickle=False) as arrays:
        return from_plain(read_json(folder / "fitted.json"), dict(arrays))


def save_model(
    model: Model, folder: Path, *, origin: str, run: str | None = None, note: str = ""
) -> None:
    """Write `model` as the new folder `folder`."""
    with atomic(folder) as draft:
        save_plain(model.fitted, draft)
        model.reference.to_parquet(draft / "reference.parquet", index=False)
        info = ModelInfo(
            created=datetime.now(UTC),
            micad_version=version("micad"),
            origin=origin,
            run=run,
            note=note,
            records=model.records,
            columns=[column.model_dump() for column in model.columns],
            settings={
                key: value
                for key, value in model.settings.given().items()
                if key not in _OPERATIONS
            },
            files={file.name: checksum(file) for file in sorted(draft.iterdir())},
        )
        write_info(draft, info)


def load_model(folder: Path) -> Model:
    """Return the model in `folder`, or raise InputError for a damaged one or a newer format."""
    with _LOADING:
        return _load(folder, read_info(folder, verify=True).created)


def publish(workspace: Workspace, folder: Path) -> str:
    """Copy the model in `folder` to the next version, and return that. It is not made current."""
    with workspace.lock("models"):
        versions = workspace.versions()
        # A run that was killed just after this step must not store its model twice.
        if versions and checksum(workspace.model_folder(versions[-1]) / "model.json") == checksum(
            folder / "model.json"
        ):
            return versions[-1]
        name = f"v{int(versions[-1][1:]) + 1 if versions else 1:04}"
        staged = workspace.folder("staging") / "model"
        shutil.rmtree(staged, ignore_errors=True)
        with atomic(staged) as draft:
            shutil.copytree(folder, draft)
        staged.rename(workspace.folder("models") / name)
        return name


@lru_cache(maxsize=1)
def _load(folder: Path, created: datetime) -> Model:
    info = read_info(folder)
    return Model(
        [Column.model_validate(column) for column in info.columns],
        parse_settings(info.settings),
        pd.read_parquet(folder / "reference.parquet"),
        info.records,
        load_plain(folder),
    )
