"""A run's records in parts, on each of which a worker anywhere can do a stage's work."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from micad.checks.base import Batch
from micad.config import CheckSettings, Settings
from micad.execution.workers import Workers
from micad.model.model import Model
from micad.model_files import load_model
from micad.schemas.stages import Records, StoredFile
from micad.store.records import count_parts, read_part


@dataclass(frozen=True)
class Parts:
    """All that a worker needs to judge one part.

    Attributes:
        records: The file or folder of all parts.
        count: How many parts there are.
        model_folder: The model that judges them.
        settings: The batch's own; None to judge under the model's.
        own: Whether the model was fitted on these records.
        folder: Where the workers leave their files.
    """

    records: Path
    count: int
    model_folder: Path
    settings: Settings | None
    own: bool
    folder: Path

    @classmethod
    def of(
        cls,
        records: Records,
        model: StoredFile,
        folder: Path,
        settings: CheckSettings | None = None,
        *,
        own: bool = False,
    ) -> Self:
        """Return the parts of a stage's records."""
        table = records.table.path
        in_force = settings.only(Settings) if settings else None
        return cls(table, count_parts(table), model.path, in_force, own, folder)

    def model(self) -> Model:
        """Return the model, under the batch's settings."""
        model = load_model(self.model_folder)
        return model.with_settings(self.settings) if self.settings else model

    def batch(self, part: int) -> tuple[Model, Batch]:
        """Return the model, and one part's records ready for its checks."""
        model = self.model()
        return model, model.batch(read_part(self.records, part), own=self.own)

    def map(self, function: Callable[..., Any], workers: Workers, *arguments: Any) -> list[Any]:
        """Return `function(self, part, *arguments)` for each part."""
        calls = [partial(function, self, part, *arguments) for part in range(self.count)]
        return workers.run_all(calls)


def part_file(folder: Path, part: int, name: str = "rows") -> Path:
    """Return the path of one part's table `name`. The parts' files sort in their order."""
    return folder / f"{part:06}-{name}.parquet"
