"""The workspace: the folder that holds runs, models and verdicts, for its owner alone."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from micad.config import InputError, suggestion
from micad.store.files import FORMAT_VERSION, atomic, read_text, write_json, write_text
from micad.store.runs import Kind, Manifest, Run

_FORMAT = "format-version"
_OURS = ("runs", "trainings", "models", "review", "history", "prefect", "staging", "demo")


class Workspace:
    """Runs that judge a table lie in `runs/`, and those that make a model in `trainings/`."""

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root).expanduser().absolute()
        if self._format() > FORMAT_VERSION:
            raise InputError(f"The workspace {self.root} is of a newer micad. Upgrade micad.")
        if self._format() < FORMAT_VERSION:
            from micad.store.migrations import from_format_1

            with self.lock("migration"):
                if self._format() < FORMAT_VERSION:
                    from_format_1(self.root)
                    write_text(self.root / _FORMAT, f"{FORMAT_VERSION}\n")

    def _format(self) -> int:
        """Format 1 had no mark, and a folder that has stored nothing has none yet."""
        stored = any((self.root / name).is_dir() for name in ("runs", "trainings", "models"))
        return int(read_text(self.root / _FORMAT) or (1 if stored else FORMAT_VERSION))

    def folder(self, name: str) -> Path:
        """Return one of the workspace's folders, made private: the root may have been there."""
        assert name in _OURS
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._format() == FORMAT_VERSION and not (self.root / _FORMAT).exists():
                write_text(self.root / _FORMAT, f"{FORMAT_VERSION}\n")
            (self.root / name).mkdir(mode=0o700, exist_ok=True)
        except (PermissionError, FileExistsError, NotADirectoryError) as error:
            raise InputError(
                f"Cannot use {self.root} as the workspace: {error.strerror}. Choose another --out."
            ) from None
        return self.root / name

    def lock(self, name: str) -> FileLock:
        return FileLock(self.folder("staging") / f"{name}.lock")

    def new_run(self, kind: Kind, sources: list[str], **fields: Any) -> Run:
        """Make a run's folder. Its name starts with the time in UTC, so that names sort by time."""
        now = datetime.now(UTC)
        manifest = Manifest(kind=kind, created=now, sources=sources, home=str(self.root), **fields)
        stem = manifest.names[0].partition(".")[0].lower() if sources else ""
        slug = re.sub(r"[^a-z0-9]+", "-", stem).strip("-")[:40]
        name = f"{now:%Y%m%d-%H%M%S-%f}-{slug or kind}"
        with atomic(self.folder("staging") / name) as draft:
            write_json(draft / "manifest.json", manifest.model_dump(mode="json"))
        home = self.folder("runs" if kind in ("run", "score") else "trainings")
        return Run((self.root / "staging" / name).rename(home / name))

    def runs(self, *, trainings: bool = False) -> list[Run]:
        """Return the runs that can be read, oldest first."""
        found = []
        for folder in self.run_folders(trainings=trainings):
            with suppress(InputError):
                found.append(Run(folder))
        return found

    def run(self, name: str) -> Run:
        wanted = Path(name).name
        for folder in (self.root / home / wanted for home in ("runs", "trainings")):
            if re.fullmatch(r"\d[\w-]{,99}", wanted) and folder.is_dir():
                return Run(folder)
        names = [folder.name for folder in self.run_folders(trainings=True)]
        hint = suggestion(name, names) or " `micad runs` lists them."
        raise InputError(f"There is no run '{name}' in {self.root}.{hint}")

    def versions(self) -> list[str]:
        """Return the model versions, oldest first."""
        return sorted(path.name for path in (self.root / "models").glob("v[0-9]*"))

    def current(self) -> str | None:
        version = read_text(self.root / "current-model")
        return version and version.strip()

    def require_current(self) -> str:
        if (version := self.current()) is None:
            raise InputError(
                f"There is no model in {self.root} yet. Make one with `micad train DATA`."
            )
        return version

    def model_folder(self, version: str) -> Path:
        """Return the folder of a version, which may be given as `v0003`, `v3` or `3`."""
        number = version.lower().removeprefix("v")
        name = f"v{int(number):04}" if number.isdecimal() else version
        if name not in self.versions():
            raise InputError(
                f"There is no model '{version}' in {self.root}. `micad models` lists them."
            )
        return self.root / "models" / name

    def model_of(self, run: Run) -> Path:
        """Return the model that judges a run: one fitted in it, or else the stored version."""
        own, version = run.work / "model", run.manifest.published or run.manifest.model_version
        return own if own.exists() else self.model_folder(str(version))

    def make_current(self, version: str) -> None:
        write_text(self.root / "current-model", self.model_folder(version).name + "\n")

    def run_folders(self, *, trainings: bool = False) -> list[Path]:
        homes = ["runs", "trainings"] if trainings else ["runs"]
        found = (path for home in homes for path in (self.root / home).glob("[0-9]*"))
        return sorted(found, key=lambda path: path.name)
