"""`model.json`: what a stored model is, and the checksums that show it to be whole."""

from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from micad.config import InputError
from micad.schemas.columns import Column
from micad.store.files import FORMAT_VERSION, checksum, digest, read_json, write_json


class ModelInfo(BaseModel):
    """The content of `model.json`.

    Attributes:
        origin: The command that made the model.
        run: The run in which it did.
        records: How many it was fitted on, of which it keeps a sample.
        leaks: The variables that were left out for giving verdicts away.
        files: The SHA-256 of each of its other files, by name.
    """

    format_version: int = FORMAT_VERSION
    created: datetime
    micad_version: str
    origin: str
    run: str | None = None
    note: str = ""
    records: int
    columns: list[dict[str, Any]]
    settings: dict[str, Any]
    leaks: list[str] = []
    files: dict[str, str]


def write_info(folder: Path, info: ModelInfo) -> None:
    """Write `model.json`, with a checksum of its own content."""
    content = info.model_dump(mode="json")
    write_json(folder / "model.json", {**content, "checksum": digest(content)})


def read_info(folder: Path, *, verify: bool = False) -> ModelInfo:
    """Return a model's description. With `verify`, check its other files against it as well."""
    remedy = "Go back to another with `micad models use VERSION`, or train anew."
    try:
        content = read_json(folder / "model.json")
        newer = content["format_version"] > FORMAT_VERSION
        whole = content.pop("checksum") == digest(content)
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        newer = whole = False
    if newer:
        raise InputError(
            f"The model in {folder} has format version {content['format_version']}, which is newer "
            f"than this micad reads ({FORMAT_VERSION}). Upgrade micad, or train anew."
        )
    if not whole:
        raise InputError(f"The model in {folder} is damaged: model.json has changed. {remedy}")
    info = ModelInfo.model_validate(content)
    for name, expected in info.files.items():
        if verify and checksum(folder / name) != expected:
            raise InputError(f"The model in {folder} is damaged: {name} has changed. {remedy}")
    return info


def columns_of_model(folder: Path) -> list[Column]:
    """Return the kinds and formats in which a stored model's batches are read."""
    return [Column.model_validate(column) for column in read_info(folder).columns]
