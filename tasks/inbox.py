"""Which files of the inbox are due. A file counts by its content, and is only ever read."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from micad.config import InputError, given_settings
from micad.reading import is_table
from micad.store.files import files_of, read_json, write_json
from micad.store.layout import Workspace
from micad.store.runs import Run
from micad.tasks.attempt import circumstances
from micad.tasks.ingest import content_hash
from micad.tasks.request import open_run


@dataclass
class Due:
    """The runs to make or finish, oldest file first, and what is said of the other files."""

    inbox: Path
    runs: list[Run] = field(default_factory=list)
    unsettled: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)  # on an earlier night, and nothing has changed
    unreadable: dict[str, str] = field(default_factory=dict)
    others: list[str] = field(default_factory=list)  # not named like a table


def find_due(workspace: Workspace, config: Path | None, base: Path) -> Due:
    """Look through the inbox, and open a run for each new content."""
    nightly = given_settings(config, {}).nightly
    due = Due(nightly.inbox_folder(config, base))
    if not due.inbox.is_dir():
        raise InputError(f"There is no inbox folder {due.inbox}. Make it, or set nightly.inbox.")
    workspace.require_current()
    runs = workspace.runs()
    known = {run.manifest.input_hash: run for run in runs if run.manifest.from_inbox}
    ledger = _Ledger(workspace, runs)
    for path in sorted(due.inbox.iterdir(), key=lambda path: (_stamp(path)[0], path.name)):
        if path.name.startswith((".", "~")):
            continue
        if not is_table(path):
            due.others.append(path.name)
            continue
        try:
            content = ledger.settled_hash(path, nightly.settle_seconds)
        except (InputError, OSError) as error:
            due.unreadable[path.name] = str(error)
            continue
        run = known.get(content)
        if content is None:
            due.unsettled.append(path.name)
        elif content in ledger.scored or run in due.runs:
            continue
        elif run and run.manifest.refused_under == circumstances(workspace, run):
            due.refused.append(path.name)
        elif not (run and run.is_held()):
            if not (run and run.manifest.sources == [str(path)]):
                run = open_run(
                    workspace, "score", [str(path)], config, {}, input_hash=content, from_inbox=True
                )
            known[content] = run
            due.runs.append(run)
    ledger.save()
    return due


def remember_scored(workspace: Workspace) -> None:
    """Note the contents that were scored, so that deleting old runs does not bring them back."""
    _Ledger(workspace, workspace.runs()).save()


class _Ledger:
    """The contents scored so far, and each file's last hash, so that it is not read every night."""

    def __init__(self, workspace: Workspace, runs: list[Run]) -> None:
        path = workspace.folder("staging") / "inbox.json"
        content = read_json(path) if path.exists() else {"scored": [], "files": {}}
        self._path, self._files, self.scored = path, content["files"], set(content["scored"])
        done = [run.manifest for run in runs if run.manifest.state == "completed"]
        self.scored |= {str(manifest.input_hash) for manifest in done if manifest.from_inbox}

    def settled_hash(self, path: Path, seconds: float) -> str | None:
        """Return the hash of a file, or None while it is still being written."""
        stamp = _stamp(path)
        if self._files.get(str(path), {}).get("stamp") != stamp:
            if abs(time.time() - stamp[0] / 1e9) < seconds:
                return None
            content = content_hash([str(path)])
            if _stamp(path) != stamp:
                return None
            self._files[str(path)] = {"stamp": stamp, "hash": content}
        return self._files[str(path)]["hash"]

    def save(self) -> None:
        files = {name: entry for name, entry in self._files.items() if Path(name).exists()}
        write_json(self._path, {"scored": sorted(self.scored), "files": files})


def _stamp(path: Path) -> list[int]:
    """When a file or a folder's files were last written and changed, and their size."""
    found = [file.stat() for file in files_of(path)]
    times = (
        max((getattr(each, key) for each in found), default=0)
        for key in ("st_mtime_ns", "st_ctime_ns")
    )
    return [*times, sum(each.st_size for each in found)]
