"""Writing files so that none is ever seen half written."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout

FORMAT_VERSION = 2  # of all that a workspace stores
_SOURCES = (".py", ".html", ".js", ".css")
_DRAFT = ".draft-"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path for a file or a folder, which becomes `path` once it is on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{_DRAFT}{uuid4().hex}")
    try:
        yield draft
        for file in files_of(draft):
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        remove(draft)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_text(path: Path) -> str | None:
    return path.read_text(encoding="utf-8") if path.exists() else None


def is_held(lock: FileLock) -> bool:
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
        remove(folder.rename(folder.with_name(f"{_DRAFT}{uuid4().hex}")))


def text_of(name: str) -> str:
    """Return text that can be stored, where a file's name holds bytes that are not UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def remove_drafts(folder: Path, *, deep: bool = True) -> None:
    """Remove what a killed process left in a folder that nobody else is writing to."""
    for path in [p for depth in range(3 if deep else 1) for p in folder.glob("*/" * depth + ".*")]:
        if path.name.startswith((_DRAFT, ".reading-")):
            remove(path)


def files_of(path: Path) -> list[Path]:
    """Return the file itself, or the files below a folder in order."""
    return sorted(each for each in (path, *path.rglob("*")) if each.is_file())


def checksum(path: Path) -> str:
    """Return the SHA-256 of a file, of a folder's files but the hidden, or of what is missing."""
    if not path.is_file():
        below = (file.relative_to(path) for file in files_of(path))
        shown = [each for each in below if not any(part[0] == "." for part in each.parts)]
        return digest([(each.as_posix(), checksum(path / each)) for each in shown])
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest(content: Any) -> str:
    """Return the SHA-256 of plain data."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@cache
def code_version(*packages: str) -> str:
    """Return a hash of the source of these subpackages of micad; by default, of all."""
    # In an editable install these four lie beside the package, and not within it.
    names = packages or ("", "config", "flows", "schemas", "tasks")
    specs = (find_spec(f"micad.{name}".rstrip(".")) for name in names)
    homes = {Path(spec.origin).parent for spec in specs if spec and spec.origin}
    sources = {file for home in homes for file in home.rglob("*") if file.suffix in _SOURCES}
    return digest(sorted(map(checksum, sources)))
