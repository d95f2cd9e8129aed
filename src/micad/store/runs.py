"""A run's folder, and the manifest that says how far it has come."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel

from micad.config import DEFAULT_FEED, InputError
from micad.schemas.columns import Column
from micad.schemas.summary import SUMMARY, Summary
from micad.store import batches
from micad.store.database import DATABASE
from micad.store.files import FORMAT_VERSION, is_held, read_json, remove_drafts, write_json
from micad.store.old_cases import upgraded_summary

if TYPE_CHECKING:
    from micad.store.feeds import Feed

RunKind = Literal["run", "score", "train", "retrain"]
JUDGING_KINDS = ("run", "score")  # the others make a model
_JUDGING_STAGES = ["peer-groups", "micad", "rank", "report"]
_STAGES = {  # as flows/stages.py calls them
    "run": ["ingest", "fit", *_JUDGING_STAGES],
    "score": ["ingest", "load-model", *_JUDGING_STAGES],
    "train": ["ingest", "fit", "publish"],
    "retrain": ["gather", "fit", "compare", "publish"],
}
FITTED_MODEL = "work/model"
REVIEW_SHEET = "review.xlsx"
_CANCELLED = ".cancelled"  # apart from the manifest, as another process writes it
_LOCK_SECONDS = 2  # enough for another process that only looks whether the lock is held


class StageRecord(BaseModel):
    """How one stage of a run went.

    Attributes:
        reused: Whether the last attempt took the stored result.
        inputs: A hash of the stage's arguments and of micad's code.
        outputs: The SHA-256 of each file that it wrote, by its path in the run's folder.
        result: What it returned, as plain data.
    """

    state: Literal["running", "completed", "failed"]
    started: datetime
    seconds: float = 0.0
    reused: bool = False
    inputs: str = ""
    outputs: dict[str, str] = {}
    result: dict[str, Any] | None = None


class Manifest(BaseModel):
    """`manifest.json`. `config` and `options` are read anew whenever the run is resumed."""

    format_version: int = FORMAT_VERSION
    kind: RunKind
    feed: str = DEFAULT_FEED
    created: datetime
    state: Literal["pending", "running", "completed", "failed"] = "pending"
    sources: list[str]
    input_hash: str | None = None
    from_inbox: bool = False
    from_source: bool = False  # the new rows of `nightly.query`
    from_app: bool = False  # a file that was dropped on the app, and is no night's batch
    is_trial: bool = False  # it changes nothing in its feed
    is_other_table: bool = False  # its columns are not the feed's, whose settings do not fit it
    judges_all: bool = False  # also the records that were judged before
    withdraws: bool = False  # the undecided cases of the runs that it supersedes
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
    supersedes: list[str] = []  # earlier runs of the same file, which count no more
    error: str | None = None
    refused: bool = False  # the table could not be read, through a fault of it or of the settings
    stages: dict[str, StageRecord] = {}

    @property
    def nightly(self) -> bool:
        """Whether a night started the run, and no command."""
        return self.from_inbox or self.from_source

    @property
    def origin(self) -> str:
        """What started the run, in words."""
        if self.nightly:
            return "a night"
        return "the app" if self.from_app else "a command"

    @property
    def stage_names(self) -> list[str]:
        """All the stages of this run in their order, whether or not it has come to them."""
        exports = self.kind in JUDGING_KINDS and self.settings.get("publish", {}).get("url")
        return (
            [*_STAGES[self.kind], "export"] if exports and not self.is_trial else _STAGES[self.kind]
        )

    @property
    def source_names(self) -> list[str]:
        """The name of each source's file or database, without its folder or options."""
        paths = [
            source.partition("?")[0].replace(os.sep, "/").rstrip("/") for source in self.sources
        ]
        return [path.rpartition("/")[2] for path in paths]


class Run:
    """One table's way through the stages. Its folder holds the outputs, and `work/` the rest."""

    def __init__(self, feed: "Feed", folder: Path) -> None:
        self.feed = feed
        self.folder = folder
        self.name = folder.name
        self.work = folder / "work"
        self.manifest = self._read_manifest()

    @property
    def state(self) -> str:
        """The manifest's state, `superseded` or `cancelled`; or `crashed` if its process died."""
        if self.superseded:
            return "superseded"
        if self.manifest.state != "completed" and (self.folder / _CANCELLED).exists():
            return "cancelled"
        if self.manifest.state == "running" and not self.is_held():
            return "crashed"
        return self.manifest.state

    @property
    def superseded(self) -> str | None:
        """Why the run counts no more, or None while it counts."""
        if not (self.feed.workspace.root / DATABASE).exists():  # which asking must not create
            return None
        with self.feed.workspace.database() as database:
            return batches.why_superseded(database, self.name)

    @property
    def has_read(self) -> bool:
        """Whether the run holds its batch's records."""
        ingest = self.manifest.stages.get("ingest")
        return ingest is not None and ingest.state == "completed"

    @property
    def table_name(self) -> str:
        """What the run read, as in `monday.csv and 2 more`."""
        names = self.manifest.source_names or ["recent batches"]
        return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"

    @property
    def title(self) -> str:
        """The run's date and file."""
        return f"{self.manifest.created:%Y-%m-%d} {self.table_name}"

    def model_folder(self) -> Path:
        """Return the model that judges this run: one fitted in it, or else the stored version."""
        fitted = self.folder / FITTED_MODEL
        if fitted.exists():
            return fitted
        return self.feed.model_folder(str(self.manifest.published or self.manifest.model_version))

    def path_of(self, output: str) -> Path:
        """Return where a stage's output lies. A published model lies among the versions."""
        path = self.folder / output
        if output == FITTED_MODEL and self.manifest.published and not path.exists():
            return self.feed.root / "models" / self.manifest.published
        return path

    def columns(self) -> list[Column]:
        """Return the table's columns, as the run read them."""
        return [Column(**column) for column in read_json(self.work / "ingested.json")["columns"]]

    def summary(self) -> Summary:
        """Return all that the report says of a run that was ranked."""
        return Summary.model_validate(upgraded_summary(read_json(self.folder / SUMMARY)))

    def save(self, **changes: Any) -> None:
        """Write the manifest, with these of its fields changed."""
        for name, value in changes.items():
            setattr(self.manifest, name, value)
        write_json(self.folder / "manifest.json", self.manifest.model_dump(mode="json"))

    def note_cancelled(self, is_cancelled: bool) -> None:
        """Note whether the run's last attempt was cancelled."""
        if is_cancelled:
            (self.folder / _CANCELLED).touch()
        else:
            (self.folder / _CANCELLED).unlink(missing_ok=True)

    def is_held(self) -> bool:
        """Return True while a process works on this run."""
        return is_held(FileLock(self.folder / ".lock"))

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Keep other processes off this run, and read its manifest anew."""
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(self.folder / ".lock", timeout=_LOCK_SECONDS))
            except Timeout:
                raise InputError(
                    f"The run {self.name} is still going in another process. Let it end."
                ) from None
            self.manifest = self._read_manifest()
            remove_drafts(self.folder)
            yield

    def _read_manifest(self) -> Manifest:
        """Return the stored manifest, or raise InputError if it is damaged or too new."""
        try:
            content = read_json(self.folder / "manifest.json")
            if content["format_version"] <= FORMAT_VERSION:
                return _after_move(Manifest.model_validate(content), self.feed.workspace.root)
            fault = f"The run {self.name} was made by a newer micad. Upgrade micad."
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            fault = f"The manifest of {self.folder} is damaged. Run its table again."
        raise InputError(fault)


def _after_move(manifest: Manifest, root: Path) -> Manifest:
    """Return the manifest with its paths following the workspace, if that was moved to `root`."""
    former_root = manifest.home
    manifest.home = str(root)

    def moved(path: str) -> str:
        if Path(path).drive != Path(str(former_root)).drive:
            return path
        beside_root = os.path.normpath(root / os.path.relpath(path, former_root))
        return beside_root if Path(path).is_absolute() and Path(beside_root).exists() else path

    if former_root and former_root != manifest.home:
        manifest.sources = [moved(source) for source in manifest.sources]
        manifest.config = moved(manifest.config) if manifest.config else None
        manifest.base = moved(manifest.base) if manifest.base else None
    return manifest
