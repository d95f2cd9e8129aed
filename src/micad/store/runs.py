"""A run's folder, and the manifest that says how far it has come."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel

from micad.config import InputError
from micad.schemas.summary import SUMMARY, Summary
from micad.store.files import (
    FORMAT_VERSION,
    is_held,
    read_json,
    read_text,
    remove_drafts,
    write_json,
    write_text,
)

Kind = Literal["run", "score", "train", "retrain"]


class StageRecord(BaseModel):
    """`inputs` is a hash of all that the stage depends on; `outputs` has one for each file."""

    state: Literal["running", "completed", "failed"]
    started: datetime
    seconds: float = 0.0
    reused: bool = False
    inputs: str = ""
    outputs: dict[str, str] = {}


class Manifest(BaseModel):
    """`manifest.json`. `config` and `options` are read anew whenever the run is resumed."""

    format_version: int = FORMAT_VERSION
    kind: Kind
    created: datetime
    state: Literal["pending", "running", "completed", "failed"] = "pending"
    sources: list[str]
    input_hash: str | None = None
    from_inbox: bool = False
    from_source: bool = False  # the new rows of `nightly.query`
    home: str | None = None  # where the workspace lay, so that paths can follow it
    base: str | None = None  # the folder in which a micad.toml may yet appear
    config: str | None = None
    options: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    model_version: str | None = None
    published: str | None = None  # the version that its model became
    package_versions: dict[str, str] = {}
    rows: dict[str, int] = {}
    incidents: int = 0
    day: date | None = None  # that the batch is about
    scored_at: datetime | None = None  # when it first completed
    notices: dict[str, bool] = {}  # whether each could be sent
    supersedes: list[str] = []  # earlier runs of the same batch, which count no more
    error: str | None = None
    refused: bool = False  # the input or the settings are at fault
    stages: dict[str, StageRecord] = {}

    @property
    def nightly(self) -> bool:
        return self.from_inbox or self.from_source

    @property
    def names(self) -> list[str]:
        """Each source's file or database."""
        return [each.partition("?")[0].rstrip("/").rpartition("/")[2] for each in self.sources]


class Run:
    """One table's way through the stages. Its folder holds the outputs, and `work/` the rest."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.name, self.work = folder, folder.name, folder / "work"
        self.manifest = self._read()

    @property
    def state(self) -> str:
        """The manifest's state, or `superseded`, or `crashed` for a run whose process died."""
        if self.superseded:
            return "superseded"
        if self.manifest.state == "running" and not self.is_held():
            return "crashed"
        return self.manifest.state

    @property
    def superseded(self) -> str | None:
        """Why the run counts no more. It is a file of its own, so the run's lock is not needed."""
        return read_text(self.folder / "superseded")

    def supersede(self, why: str) -> None:
        write_text(self.folder / "superseded", why)

    @property
    def has_read(self) -> bool:
        """Whether the run holds its batch's records."""
        read = self.manifest.stages.get("ingest")
        return read is not None and read.state == "completed"

    @property
    def title(self) -> str:
        """The run's date and file."""
        names = self.manifest.names
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        return f"{self.manifest.created:%Y-%m-%d} {names[0] if names else 'recent batches'}{more}"

    def summary(self) -> Summary:
        return Summary.model_validate_json((self.folder / SUMMARY).read_bytes())

    def save(self) -> None:
        write_json(self.folder / "manifest.json", self.manifest.model_dump(mode="json"))

    def is_held(self) -> bool:
        return is_held(FileLock(self.folder / ".lock"))

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Keep other processes off this run. The lock goes when its holder dies."""
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(self.folder / ".lock", timeout=2))
            except Timeout:
                going = f"The run {self.name} is still going in another process. Let it end."
                raise InputError(going) from None
            self.manifest = self._read()
            remove_drafts(self.folder)
            yield

    def _read(self) -> Manifest:
        try:
            content = read_json(self.folder / "manifest.json")
            if content["format_version"] <= FORMAT_VERSION:
                return self._moved(Manifest.model_validate(content))
            fault = f"The run {self.name} was made by a newer micad. Upgrade micad."
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            fault = f"The manifest of {self.folder} is damaged. Run its table again."
        raise InputError(fault)

    def _moved(self, manifest: Manifest) -> Manifest:
        """Where the project was moved, point at the files that moved along with the workspace."""
        then, manifest.home = manifest.home, str(self.folder.parents[1])

        def moved(path: str) -> str:
            now = os.path.normpath(Path(str(manifest.home), os.path.relpath(path, then)))
            return now if Path(path).is_absolute() and Path(now).exists() else path

        if then and then != manifest.home:
            manifest.sources = list(map(moved, manifest.sources))
            manifest.config = manifest.config and moved(manifest.config)
            manifest.base = manifest.base and moved(manifest.base)
        return manifest
