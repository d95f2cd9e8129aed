"""A feed's folder: one stream of tables, with its own runs, models and history."""

import re
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from micad.config import DEFAULT_FEED, InputError
from micad.store.files import atomic, read_text, write_json, write_text
from micad.store.runs import JUDGING_KINDS, Manifest, Run, RunKind

if TYPE_CHECKING:
    from micad.store.workspace import Workspace

_SLUG_LETTERS = 40  # of a file's name in a run's name, which keeps paths short


@dataclass(frozen=True)
class Feed:
    """The default feed lies in the workspace's root, and any other in `feeds/NAME/`.

    Runs that judge a table lie in its `runs/`, and those that make a model in its `trainings/`.
    """

    workspace: "Workspace"
    name: str

    @property
    def root(self) -> Path:
        """The feed's own folder."""
        return self.workspace.root / ("" if self.is_default else f"feeds/{self.name}")

    @property
    def is_default(self) -> bool:
        return self.name == DEFAULT_FEED

    def command(self, words: str) -> str:
        """Return a command for a message, as in `micad train DATA --feed cards`."""
        return f"`micad {words}`" if self.is_default else f"`micad {words} --feed {self.name}`"

    def is_stored(self) -> bool:
        """Return True if the feed ever had a run or a model."""
        return any((self.root / name).is_dir() for name in ("runs", "trainings", "models"))

    def folder(self, name: str) -> Path:
        """Return one of the feed's folders, which is made private if it is new."""
        return self.workspace.folder(str(self.root.relative_to(self.workspace.root) / name))

    def lock(self, name: str) -> FileLock:
        """Return a lock between processes that work on this feed."""
        return FileLock(self.folder("staging") / f"{name}.lock")

    def new_run(self, kind: RunKind, sources: list[str], **fields: Any) -> Run:
        """Make a run's folder, and return the run. `fields` go into its manifest."""
        now = datetime.now(UTC)
        manifest = Manifest(
            kind=kind,
            feed=self.name,
            created=now,
            sources=sources,
            home=str(self.workspace.root),
            **fields,
        )
        stem = manifest.source_names[0].partition(".")[0].lower() if sources else ""
        slug = re.sub(r"[^a-z0-9]+", "-", stem).strip("-")[:_SLUG_LETTERS]
        name = f"{now:%Y%m%d-%H%M%S-%f}-{slug or kind}"  # so that names sort by time
        staged = self.folder("staging") / name
        with atomic(staged) as draft:
            write_json(draft / "manifest.json", manifest.model_dump(mode="json"))
        parent = self.folder("runs" if kind in JUDGING_KINDS else "trainings")
        return Run(self, staged.rename(parent / name))

    def run_folders(self, *, trainings: bool = False) -> list[Path]:
        """Return the folders of the runs, oldest first; with `trainings`, of those too."""
        parents = ["runs", "trainings"] if trainings else ["runs"]
        folders = [path for parent in parents for path in (self.root / parent).glob("[0-9]*")]
        return sorted(folders, key=lambda path: path.name)

    def runs(self, *, trainings: bool = False, but: Container[str] = ()) -> list[Run]:
        """Return the runs whose manifests can be read, oldest first, `but` for those named."""
        runs = []
        for folder in self.run_folders(trainings=trainings):
            with suppress(InputError):
                if folder.name not in but:
                    runs.append(Run(self, folder))
        return runs

    def runs_to_search(self) -> list[Run]:
        """Return the runs that a command looks through if none is named: newest first, no trial."""
        return [run for run in reversed(self.runs()) if not run.manifest.is_trial]

    def find_run(self, name: str) -> Run | None:
        """Return the run with this name or path, or None if the feed has none."""
        name = Path(name).name
        if re.fullmatch(r"\d[\w-]{,99}", name):
            for folder in (self.root / "runs" / name, self.root / "trainings" / name):
                if folder.is_dir():
                    return Run(self, folder)
        return None

    def versions(self) -> list[str]:
        """Return the model versions, oldest first."""
        return sorted(path.name for path in (self.root / "models").glob("v[0-9]*"))

    def current(self) -> str | None:
        """Return the version of the model that scores new batches, or None if there is none."""
        version = read_text(self.root / "current-model")
        return version.strip() if version else None

    def require_current(self) -> str:
        """Return the current model's version, or raise InputError."""
        version = self.current()
        if version is None:
            raise InputError(
                f"There is no model in {self.root} yet. Make one with {self.command('train DATA')}."
            )
        return version

    def make_current(self, version: str) -> None:
        """Have a stored model score the feed's batches from now on."""
        write_text(self.root / "current-model", self.model_folder(version).name + "\n")

    def model_folder(self, version: str) -> Path:
        """Return the folder of a version, which may be given as `v0003`, `v3` or `3`."""
        number = version.lower().removeprefix("v")
        name = f"v{int(number):04}" if number.isdecimal() else version
        if name not in self.versions():
            raise InputError(
                f"There is no model '{version}' in {self.root}. {self.command('models')} lists "
                "them."
            )
        return self.root / "models" / name
