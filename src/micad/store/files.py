"""Writing files so that none is ever seen half written, and hashing them."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout

from micad.schemas.stages import StoredFile

FORMAT_VERSION = 3  # of all that a workspace stores
_SOURCE_SUFFIXES = (".py", ".html", ".js", ".css", ".toml")
_DRAFT = ".draft-"
_WAITS_FOR_READERS = 100
_DRAFT_DEPTH = 3  # a run's deepest drafts lie in work/STAGE/


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path for a file or a folder, which becomes `path` once it is on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_beside(path)
    try:
        yield draft
        for file in files_of(draft):
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
        _replace(draft, path)
    finally:
        remove(draft)


def _draft_beside(path: Path) -> Path:
    """Return a new hidden name. It is short, as a path on Windows ends at 260 characters."""
    return path.with_name(f"{_DRAFT}{uuid4().hex[:10]}")


def _replace(draft: Path, path: Path) -> None:
    """Rename a draft. Windows refuses that while the old file is being read, so wait a while."""
    for _ in range(_WAITS_FOR_READERS if os.name == "nt" else 0):
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(0.05)
    draft.replace(path)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    """Write plain data atomically, as indented JSON."""
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    """Return the plain data in a JSON file."""
    return json.loads(path.read_bytes())


def read_text(path: Path) -> str | None:
    """Return a file's UTF-8 text, or None if there is no such file."""
    return path.read_text(encoding="utf-8") if path.exists() else None


def is_held(lock: FileLock) -> bool:
    """Return True if another process or thread holds the lock."""
    with suppress(Timeout), lock.acquire(timeout=0):
        return False
    return True


def remove(path: Path) -> None:
    """Remove a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def discard(folder: Path) -> None:
    """Remove a folder so that it is never seen half removed."""
    if folder.exists():
        remove(folder.rename(_draft_beside(folder)))


def storable_text(name: str) -> str:
    """Return `name` with backslash escapes for any bytes of a file's name that are not UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def remove_drafts(folder: Path, *, deep: bool = True) -> None:
    """Remove what a killed process left in a folder that nobody else is writing to.

    With `deep`, its subfolders are looked through too.
    """
    for depth in range(_DRAFT_DEPTH if deep else 1):
        for path in list(folder.glob("*/" * depth + ".*")):
            if path.name.startswith((_DRAFT, ".reading-")):
                remove(path)


def files_of(path: Path) -> list[Path]:
    """Return the file itself, or the files below a folder in order."""
    return sorted(file for file in (path, *path.rglob("*")) if file.is_file())


def checksum(path: Path) -> str:
    """Return the SHA-256 of a file, or a hash of the names and contents of a folder's files.

    Hidden files are left out, and a path that is missing counts as an empty folder.
    """
    if path.is_file():
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    below = [file.relative_to(path) for file in files_of(path)]
    visible = [file for file in below if not any(part.startswith(".") for part in file.parts)]
    return digest([(file.as_posix(), checksum(path / file)) for file in visible])


def stored_file(path: Path) -> StoredFile:
    """Return a file or a folder with its checksum, for a stage's result."""
    return StoredFile(path=path, sha256=checksum(path))


def stored_file_if_any(path: Path) -> StoredFile | None:
    """Return the same, or None if nothing lies at `path`."""
    return stored_file(path) if path.exists() else None


def digest(content: Any) -> str:
    """Return the SHA-256 of plain data."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@cache
def code_version(*packages: str) -> str:
    """Return a hash of the source of these subpackages of micad; by default, of all."""
    # In an editable install these four lie beside the package, and not within it.
    names = packages or ("", "config", "flows", "schemas", "tasks")
    specs = (find_spec(f"micad.{name}".rstrip(".")) for name in names)
    folders = {Path(spec.origin).parent for spec in specs if spec and spec.origin}
    files = {file for folder in folders for file in folder.rglob("*")}
    return digest(sorted(checksum(file) for file in files if file.suffix in _SOURCE_SUFFIXES))
