"""One attempt at a run: the settings and the model in force, and where its files lie."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from micad.config import Settings
from micad.detectors.model import Model
from micad.reading import Ingested
from micad.reading.names import resolve
from micad.stages.request import given_settings, over_model
from micad.store.files import read_json
from micad.store.layout import Workspace
from micad.store.model_info import read_info
from micad.store.models import load_model
from micad.store.runs import Run

log = logging.getLogger("micad")


@dataclass(frozen=True)
class Piece:
    """A named piece of a stage's work. Its arguments are paths and numbers, never data."""

    name: str
    function: Callable[..., None]
    arguments: tuple[Any, ...]


class Spread(Protocol):
    """Does pieces of work. Those that are `threaded` use every core themselves."""

    def __call__(self, pieces: Sequence[Piece], *, threaded: bool) -> None: ...


class Job:
    """What every stage is given."""

    def __init__(self, workspace: Workspace, run: Run, spread: Spread) -> None:
        self.workspace, self.run, self.spread = workspace, run, spread
        self.records = run.work / "records.parquet"
        manifest = run.manifest
        gone = manifest.config is not None and not Path(manifest.config).exists()
        self.settings = (
            given_settings(None, manifest.settings)
            if gone
            else given_settings(manifest.config, manifest.options)
        )
        if manifest.kind in ("score", "retrain"):
            # Once a batch is read, it stays with the model that it was read for.
            if not any(stage.state == "completed" for stage in manifest.stages.values()):
                manifest.model_version = workspace.require_current()
            self.settings = over_model(self.settings, read_info(self.stored_model).settings)

    @property
    def stored_model(self) -> Path:
        """The version with which a batch is scored, or from which a retraining starts."""
        return self.workspace.model_folder(str(self.run.manifest.model_version))

    @property
    def own(self) -> bool:
        """True where the records that are judged are the reference's own."""
        return self.run.manifest.kind == "run" and not self.settings.clean_only

    def model(self) -> Model:
        return load_model(model_folder(self.workspace, self.run))

    def ingested(self) -> Ingested:
        return Ingested.model_validate(read_json(self.run.work / "ingested.json"))

    def resolved(self) -> Settings:
        """The settings, with columns named as the records name them."""
        return resolve(
            self.settings, [column.name for column in self.ingested().columns], strict=False
        )

    def settings_of(self, *keys: str) -> dict[str, Any]:
        return self.settings.model_dump(mode="json", include=set(keys))


def model_folder(workspace: Workspace, run: Run) -> Path:
    """Return the model that judges a run: one fitted in it, or else the stored version."""
    own = run.work / "model"
    return own if own.exists() else workspace.model_folder(str(run.manifest.model_version))
