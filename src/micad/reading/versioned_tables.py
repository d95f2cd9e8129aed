"""Folders of Delta, Iceberg, Hudi and Hive tables, whose files also hold rows that were deleted.

A simple Delta table is read by replaying its log. Every other is refused.
"""

import json
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from micad.config import InputError

_DELTA_LOG = "_delta_log"
_DELTA_COMMIT = "[0-9]" * 20 + ".json"
_ICEBERG_METADATA = "metadata/*.metadata.json"
_UNSUPPORTED_LOGS = (".hoodie", _ICEBERG_METADATA, "delete_delta_*")

_REFUSAL = (
    "The folder belongs to a Delta, Iceberg, Hudi or Hive table whose live rows cannot be "
    "told from its deleted ones. Export them as plain Parquet, or read them with a query."
)


def is_delta_table(folder: Path) -> bool:
    """Return True if the folder is the root of a Delta table."""
    return (folder / _DELTA_LOG).is_dir()


def check_has_no_log(folder: Path, *, allow_delta: bool) -> None:
    """Raise InputError if the folder holds the log of a versioned table that cannot be read."""
    has_unsupported_log = any(any(folder.glob(pattern)) for pattern in _UNSUPPORTED_LOGS)
    if has_unsupported_log or (not allow_delta and is_delta_table(folder)):
        raise InputError(_REFUSAL)


def check_not_inside_table(folder: Path) -> None:
    """Raise InputError if the folder is a Delta table's partition or an Iceberg table's data."""
    parent = folder.resolve().parent
    if is_delta_table(parent) or (folder.name == "data" and any(parent.glob(_ICEBERG_METADATA))):
        raise InputError(_REFUSAL)


def live_delta_files(folder: Path) -> set[Path]:
    """Return the files that hold a Delta table's current rows.

    Raises InputError unless its log is complete, and only ever adds and removes whole files.
    """
    commits = sorted((folder / _DELTA_LOG).glob(_DELTA_COMMIT))
    versions = [int(commit.stem) for commit in commits]
    if not commits or versions != list(range(len(commits))):
        raise InputError(_REFUSAL)
    live_paths: set[str] = set()
    for commit in commits:
        actions = _read_actions(commit)
        if any(map(_needs_a_delta_reader, actions)):
            raise InputError(_REFUSAL)
        live_paths -= {action["remove"]["path"] for action in actions if "remove" in action}
        live_paths |= {action["add"]["path"] for action in actions if "add" in action}

    files = {folder / unquote(path) for path in live_paths}
    root = folder.resolve()
    if not all(file.is_file() and file.resolve().is_relative_to(root) for file in files):
        raise InputError(_REFUSAL)
    return files


def _read_actions(commit: Path) -> list[dict[str, Any]]:
    """Return the actions in one file of a Delta log."""
    try:
        return [json.loads(line) for line in commit.read_bytes().splitlines() if line]
    except ValueError:
        raise InputError(_REFUSAL) from None


def _needs_a_delta_reader(action: dict[str, Any]) -> bool:
    """Return True if the action renames columns, or deletes single rows of a file."""
    configuration = action.get("metaData", {}).get("configuration", {})
    renames_columns = configuration.get("delta.columnMapping.mode", "none") != "none"
    return renames_columns or bool(action.get("add", {}).get("deletionVector"))
