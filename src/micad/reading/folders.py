"""Which files of a folder hold its table, and the columns that their folders' names hold."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds

from micad.config import InputError
from micad.reading import versioned_tables

PARQUET_SIGNATURE = b"PAR1"

_TABLE_SUFFIX = re.compile(
    r"\.((csv|tsv|tab|txt|jsonl|ndjson)(\.gz)?|parquet|pq|xlsx|xlsm|xls|ods)$"
)
# How Spark, Hive and warehouses name the parts of an export, such as part-00000 or 000000_0.
_PART_NAME = re.compile(r"(part|data)?[-_]?\d[\w-]*(\.json)?(\.gz)?|.*_(part_)?\d+(\.gz)?")
_UNREADABLE_SUFFIXES = (
    ".orc",
    ".avro",
    ".zip",
    ".bz2",
    ".xz",
    ".zst",
    ".snappy",
    ".deflate",
    ".lz4",
)
_LEFTOVER_SUFFIXES = (".tmp", ".part", ".bak", ".old")


def is_table(path: str | Path) -> bool:
    """Return True if the file is named like a table, and not like a hidden or temporary file."""
    name = Path(path).name.lower()
    is_hidden_or_temporary = name.startswith((".", "~")) or ".tmp." in name
    return bool(_TABLE_SUFFIX.search(name)) and not is_hidden_or_temporary


def list_folder(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the files below a folder that are parts of its table, and the others, both sorted.

    For a Delta table, the files of its log stand for the parts. Raises InputError where reading
    the parts would give too few rows or too many.
    """
    if versioned_tables.is_delta_table(folder):
        return versioned_tables.delta_log_files(folder), []
    versioned_tables.check_not_inside_table(folder)
    files = _visible_files(folder)
    parts = set(filter(_is_part, files))
    if not parts:  # beside other tables, a JSON file is more likely their description
        parts = {file for file in files if file.suffix == ".json"}
    others = sorted(set(files) - parts)
    for file in others:
        if _is_unreadable_part(file):
            raise InputError(f"The part {file.name} cannot be read. Export it as Parquet or CSV.")
    return sorted(parts), others


def partition_values(relative_path: str) -> dict[str, str | None]:
    """Return the columns and values in a part's path, such as `region=north/part-0.parquet`."""
    folders = relative_path.split("/")[:-1]
    names = [unquote(folder.split("=")[0]) for folder in folders if "=" in folder]
    partitioning = ds.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    values = ds.get_partition_keys(partitioning.parse(relative_path))
    return {name: values.get(name) for name in names}


def _visible_files(root: Path) -> list[Path]:
    """Return the files below a folder that are not hidden, following each link once.

    Raises InputError if any folder holds the log of a versioned table that cannot be read.
    """
    files = []
    visited: set[Path] = set()
    for parent, subfolders, names in os.walk(root, onerror=_raise_error, followlinks=True):
        folder = Path(parent)
        versioned_tables.check_has_no_log(folder)
        subfolders[:] = [  # os.walk enters only those that stay in this list
            name
            for name in subfolders
            if not _is_working_folder(name) and (folder / name).resolve() not in visited
        ]
        visited.add(folder.resolve())
        visited.update((folder / name).resolve() for name in subfolders)
        files += [folder / name for name in names if not name.startswith(".")]
    return files


def _is_working_folder(name: str) -> bool:
    """Return True for a folder such as `_temporary`, in which a writer keeps unfinished work."""
    return name.startswith((".", "_")) and "=" not in name


def _is_part(file: Path) -> bool:
    """Return True if a file is named like a table or a part, or is Parquet with no suffix."""
    if is_table(file):
        return True
    if not file.is_file() or file.name.startswith(("_", "~")):
        return False
    if file.suffix.lower() in _LEFTOVER_SUFFIXES or ".tmp." in file.name:
        return False
    with file.open("rb") as stream:
        signature = stream.read(len(PARQUET_SIGNATURE))
    if signature == PARQUET_SIGNATURE and not file.suffix:
        return True
    return bool(signature and _PART_NAME.fullmatch(file.name))


def _is_unreadable_part(file: Path) -> bool:
    """Return True if a file is named like a part of the table, in a format that is not read."""
    is_named_like_part = bool(_PART_NAME.match(file.name)) or is_table(file.stem)
    return is_named_like_part and file.suffix.lower() in _UNREADABLE_SUFFIXES


def _raise_error(error: OSError) -> None:
    """Raise an error that os.walk would otherwise pass over."""
    raise error
