"""A run's records in parts, on each of which a piece of a stage can work anywhere."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from micad.checks.base import Batch
from micad.config import Settings
from micad.model.model import Model
from micad.model_files import load_model
from micad.store.records import count_parts, read_part
from micad.tasks.job import Job
from micad.tasks.runner import Piece


@dataclass(frozen=True)
class Parts:
    """All that a piece needs. It leaves its files in `folder`."""

    records: Path
    count: int
    model_folder: Path
    settings: Settings
    own: bool
    folder: Path

    @classmethod
    def of(cls, job: Job, stage: str) -> Self:
        settings = job.model().recipe.settings.for_workers()
        model, folder = job.workspace.model_of(job.run), job.run.work / stage
        return cls(job.records, count_parts(job.records), model, settings, job.own, folder)

    def model(self) -> Model:
        return load_model(self.model_folder).under(self.settings)

    def batch(self, part: int) -> tuple[Model, Batch]:
        model = self.model()
        return model, model.batch(read_part(self.records, part), own=self.own)

    def spread(self, job: Job, name: str, function: Callable[..., Any], *more: Any) -> list[Any]:
        """Return `function(self, part, *more)` of each part."""
        pieces = [
            Piece(f"{name} {part + 1} of {self.count}", function, (self, part, *more))
            for part in range(self.count)
        ]
        return job.workers.spread(pieces)


def part_file(folder: Path, part: int, name: str = "rows") -> Path:
    return folder / f"{part:06}-{name}.parquet"
