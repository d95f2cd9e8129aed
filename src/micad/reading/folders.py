"""Which files of a folder hold its table, and the columns that their folders' names hold."""

import json
import os
import re
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds

from micad.config import InputError

_TABLE = re.compile(r"\.((csv|tsv|tab|txt|jsonl|ndjson)(\.gz)?|parquet|pq|xlsx|xlsm|xls|ods)$")
_PART = re.compile(r"(part|data)?[-_]?\d[\w-]*(\.json)?(\.gz)?|.*_(part_)?\d+(\.gz)?")
_UNREADABLE = (".orc", ".avro", ".zip", ".bz2", ".xz", ".zst", ".snappy", ".deflate", ".lz4")
# Beside these, the files also hold rows that were since deleted or replaced.
_LOGS = (".hoodie", "metadata/*.metadata.json", "delete_delta_*")


def is_table(path: str | Path) -> bool:
    """Whether `path` is named like a table, and not like a hidden, lock or temporary file."""
    name = Path(path).name.lower()
    return bool(_TABLE.search(name)) and not name.startswith((".", "~")) and ".tmp." not in name


def list_folder(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the files below `folder` that are parts of its table, in order, and the others."""
    files: list[Path] = []
    seen: set[Path] = set()
    for parent, folders, names in os.walk(folder, onerror=_raise_error, followlinks=True):
        here = Path(parent)
        nested = here != folder and "_delta_log" in folders
        if nested or any(any(here.glob(log)) for log in _LOGS):
            raise _versioned()
        # A writer keeps its unfinished work in folders such as _temporary.
        own = [name for name in folders if not name.startswith((".", "_")) or "=" in name]
        folders[:] = [name for name in own if (here / name).resolve() not in seen]
        seen.update((here / name).resolve() for name in [*folders, "."])
        files += [here / name for name in names if not name.startswith(".")]
    above = folder.resolve().parent
    if (folder / "_delta_log").is_dir():
        parts = _live_files(folder)
    elif (above / "_delta_log").is_dir() or (folder.name == "data" and any(above.glob(_LOGS[1]))):
        raise _versioned()
    else:
        parts = set(filter(_is_part, files)) or {file for file in files if file.suffix == ".json"}
    others = sorted(set(files) - parts)
    for file in others:
        if file.suffix.lower() in _UNREADABLE and (_PART.match(file.name) or is_table(file.stem)):
            raise InputError(f"The part {file.name} cannot be read. Export it as Parquet or CSV.")
    return sorted(parts), others


def partition_values(inner: str) -> dict[str, str | None]:
    """Return the columns that the path of a part keeps in names such as `region=north`."""
    names = [unquote(name.partition("=")[0]) for name in inner.split("/")[:-1] if "=" in name]
    schema = pa.schema(dict.fromkeys(names, pa.string()))
    keys = ds.get_partition_keys(ds.HivePartitioning(schema).parse(inner))
    return {name: keys.get(name) for name in names}


def _is_part(file: Path) -> bool:
    if is_table(file) or not file.is_file() or file.name.startswith(("_", "~")):
        return is_table(file)
    if file.suffix.lower() in (".tmp", ".part", ".bak", ".old") or ".tmp." in file.name:
        return False
    with file.open("rb") as stream:
        start = stream.read(4)
    return bool(start and _PART.fullmatch(file.name)) or (start == b"PAR1" and not file.suffix)


def _live_files(folder: Path) -> set[Path]:
    """Replay a Delta table's log, where it is whole and deletes only whole files."""
    commits = sorted((folder / "_delta_log").glob("[0-9]" * 20 + ".json"))
    if not commits or [int(commit.stem) for commit in commits] != [*range(len(commits))]:
        raise _versioned()
    live: set[str] = set()
    for commit in commits:
        try:
            actions = [json.loads(line) for line in commit.read_bytes().splitlines() if line]
        except ValueError:
            raise _versioned() from None
        live -= {action["remove"]["path"] for action in actions if "remove" in action}
        for action in actions:
            settings = action.get("metaData", {}).get("configuration", {})
            renamed = settings.get("delta.columnMapping.mode", "none") != "none"
            if renamed or action.get("add", {}).get("deletionVector"):
                raise _versioned()
            live |= {action["add"]["path"]} if "add" in action else set()
    files, root = {folder / unquote(path) for path in live}, folder.resolve()
    if not all(file.is_file() and file.resolve().is_relative_to(root) for file in files):
        raise _versioned()
    return files


def _versioned() -> InputError:
    return InputError(
        "The folder belongs to a Delta, Iceberg, Hudi or Hive table whose live rows cannot be "
        "told from its deleted ones. Export them as plain Parquet, or read them with a query."
    )


def _raise_error(error: OSError) -> None:
    raise error
