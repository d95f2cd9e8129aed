"""The first pass: every source is read once, sampled, and set aside on disk as it was written."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pyarrow as pa

from micad.config import InputError, Settings
from micad.reading.background import Background
from micad.reading.cells import Block, tidy
from micad.reading.databases import Sift
from micad.reading.folders import list_folder
from micad.reading.limits import check_width
from micad.reading.locations import is_database, redact
from micad.reading.names import UNNAMED, align, distinct_names
from micad.reading.samples import Sample
from micad.reading.sources import read_parts

# Does pieces of work elsewhere, and yields their results in order.
Spread = Callable[[Sequence[Callable[[], Any]]], Iterator[Any]]


class NoRows(InputError):
    """A query ran and returned no rows."""


@dataclass
class Part:
    """One file or query: its columns, and where its blocks wait."""

    name: str
    names: list[str] = field(default_factory=list)
    rows: int = 0
    kept: bool = False
    stored: list[tuple[Path, dict[int, tuple[str, str]]]] = field(default_factory=list)

    def blocks(self) -> Iterator[Block]:
        """Yield the blocks. Each leaves the disk, unless it is `kept` for a worker that is lost."""
        for path, faults in self.stored:
            with pa.OSFile(str(path)) as file:
                batch = pa.ipc.open_stream(file).read_next_batch()
            if not self.kept:
                path.unlink()
            yield Block(batch.schema.names, batch.columns, faults)


class Spool:
    """The rows of `sources` under common column names, with a sample of each column."""

    def __init__(self, settings: Settings, known: Sequence[str], folder: Path) -> None:
        self.parts: list[Part] = []
        self.samples: dict[str, Sample] = {}
        self.types: dict[str, set[pa.DataType]] = {}
        self.choices: dict[str, dict[str, Any]] = {}
        self._settings, self._known, self._folder = settings, dict.fromkeys(known), folder
        self._files = self._blocks = 0

    def read(self, sources: Sequence[str], sift: Sift | None, spread: Spread | None) -> None:
        """With `spread`, the files of a folder are read apart, once its first has set the names."""
        known = list(self._known)
        if not sources:
            raise InputError("There is nothing to read. Name at least one file.")
        for source in map(str, sources):
            # Two URLs may differ only in what is hidden.
            *_, key = distinct_names([*self.choices, redact(source)], ())
            choices = self.choices[key] = {}
            start = len(self.parts)
            if spread and Path(source).is_dir():
                self._read(source, choices, only=slice(1))
                self._read_apart(source, choices, spread)
            else:
                self._read(source, choices, sift)
            if not any(part.rows for part in self.parts[start:]):
                if is_database(source):
                    raise NoRows(f"The query on {redact(source)} returned no rows.")
                state = "has a header but no rows" if self.parts[-1].names else "is empty"
                raise InputError(f"{redact(source)} {state}. Export the table again.")
        # A separator at the end of each line leaves a column with neither name nor values.
        for name, sample in list(self.samples.items()):
            if UNNAMED.fullmatch(name) and not sample.filled and name not in known:
                del self.samples[name]

    def _read_apart(self, source: str, choices: dict[str, Any], spread: Spread) -> None:
        shared = source, self._settings, list(self._known), self._folder
        places = range(1, len(list_folder(Path(source))[0]))
        for other, own in spread(
            [partial(_one_file, *shared, k, self._files + k - 1) for k in places]
        ):
            self.parts += other.parts
            self._known |= other._known
            self._files += 1
            for name, sample in other.samples.items():
                self.types[name] = self.types.get(name, set()) | other.types[name]
                if self.samples.setdefault(name, sample) is not sample:
                    self.samples[name].merge(sample)
            choices["files"] |= own["files"]
            if passed := [*choices.get("passed_over", []), *own.get("passed_over", [])]:
                choices["passed_over"] = list(dict.fromkeys(passed))
        check_width(len(self.samples))

    def _read(
        self,
        source: str,
        choices: dict[str, Any],
        sift: Sift | None = None,
        only: slice = slice(None),
    ) -> None:
        with Background() as background:
            for name, blocks in read_parts(source, self._settings.reading, choices, sift, only):
                self.parts.append(Part(name))
                sheet = None
                for block in blocks:
                    if sheet not in (None, block.sheet):
                        self.parts.append(Part(f"{name}, sheet '{block.sheet}'"))
                    sheet = block.sheet
                    own = next(reversed(choices.get("files", {}).values()), choices)
                    background.run(
                        self._add, self.parts[-1], block, own.get("separator"), self._files
                    )
                self._files += 1

    def _add(self, part: Part, block: Block, separator: str | None, file: int) -> None:
        part.names = align(block.names, self._known, self._settings.rename)
        self._known.update(dict.fromkeys(part.names))
        whole = None
        if block.faults:
            whole = pa.array([row not in block.faults for row in range(len(block))])
        for name, array in zip(part.names, block.arrays, strict=True):
            if name not in self.samples:
                self.samples[name], self.types[name] = Sample(len(part.names)), set()
            self.samples[name].separator = separator
            self.samples[name].add(tidy(array if whole is None else array.filter(whole)), file)
            if array.null_count < len(array):
                self.types[name].add(array.type)
        check_width(len(self.samples))
        if not len(block):
            return
        self._blocks += 1
        path = self._folder / f"{self._blocks}.arrow"
        batch = pa.record_batch(block.arrays, part.names)
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        with pa.ipc.new_stream(str(path), batch.schema, options=options) as writer:
            writer.write_batch(batch)
        part.stored.append((path, block.faults))
        part.rows += len(block)


def _one_file(
    source: str, settings: Settings, known: list[str], folder: Path, place: int, number: int
) -> tuple[Spool, dict[str, Any]]:
    """Read the file at a `place` in its folder, which has this `number` among all files."""
    spool, choices = Spool(settings, known, Path(mkdtemp(dir=folder))), dict[str, Any]()
    spool._files = number
    spool._read(source, choices, only=slice(place, place + 1))
    return spool, choices
