"""The first pass: every source is read once, sampled, and set aside on disk as it was written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa

from micad.config import InputError, Settings
from micad.reading.background import Background
from micad.reading.cells import Block, tidy
from micad.reading.databases import Sift
from micad.reading.limits import check_width
from micad.reading.locations import is_database, redact
from micad.reading.names import UNNAMED, align, distinct_names
from micad.reading.samples import Sample
from micad.reading.sources import read_parts


class NoRows(InputError):
    """A query ran and returned no rows."""


@dataclass
class Part:
    """One file or query: its columns, and where its blocks wait."""

    name: str
    names: list[str] = field(default_factory=list)
    rows: int = 0
    stored: list[tuple[Path, dict[int, tuple[str, str]]]] = field(default_factory=list)

    def blocks(self) -> Iterator[Block]:
        """Yield the blocks, once: each leaves the disk as it is read."""
        for path, faults in self.stored:
            with pa.OSFile(str(path)) as file:
                batch = pa.ipc.open_stream(file).read_next_batch()
            path.unlink()
            yield Block(batch.schema.names, batch.columns, faults)


class Spool:
    """The rows of `sources` under common column names, with a sample of each column."""

    def __init__(
        self,
        sources: Sequence[str],
        settings: Settings,
        known: Sequence[str],
        folder: Path,
        sift: Sift | None = None,
    ) -> None:
        self.parts: list[Part] = []
        self.samples: dict[str, Sample] = {}
        self.types: dict[str, set[pa.DataType]] = {}
        self.choices: dict[str, dict[str, Any]] = {}
        self._known, self._rename, self._folder = dict.fromkeys(known), settings.rename, folder
        self._numbers, self._sift = count(), sift
        if not sources:
            raise InputError("There is nothing to read. Name at least one file.")
        for source in map(str, sources):
            # Two URLs may differ only in what is hidden.
            *_, key = distinct_names([*self.choices, redact(source)], ())
            choices = self.choices[key] = {}
            start = len(self.parts)
            self._read(source, settings, choices)
            if not any(part.rows for part in self.parts[start:]):
                if is_database(source):
                    raise NoRows(f"The query on {redact(source)} returned no rows.")
                state = "has a header but no rows" if self.parts[-1].names else "is empty"
                raise InputError(f"{redact(source)} {state}. Export the table again.")
        # A separator at the end of each line leaves a column with neither name nor values.
        for name, sample in list(self.samples.items()):
            if UNNAMED.fullmatch(name) and not sample.filled and name not in known:
                del self.samples[name]

    def _read(self, source: str, settings: Settings, choices: dict[str, Any]) -> None:
        with Background() as background:
            for name, blocks in read_parts(source, settings.reading, choices, self._sift):
                self.parts.append(Part(name))
                sheet = None
                for block in blocks:
                    if sheet not in (None, block.sheet):
                        self.parts.append(Part(f"{name}, sheet '{block.sheet}'"))
                    sheet = block.sheet
                    own = next(reversed(choices.get("files", {}).values()), choices)
                    background.run(self._add, self.parts[-1], block, own.get("separator"))

    def _add(self, part: Part, block: Block, separator: str | None) -> None:
        part.names = align(block.names, self._known, self._rename)
        self._known.update(dict.fromkeys(part.names))
        whole = None
        if block.faults:
            whole = pa.array([row not in block.faults for row in range(len(block))])
        for name, array in zip(part.names, block.arrays, strict=True):
            if name not in self.samples:
                self.samples[name], self.types[name] = Sample(len(part.names)), set()
            self.samples[name].separator = separator
            self.samples[name].add(tidy(array if whole is None else array.filter(whole)))
            if array.null_count < len(array):
                self.types[name].add(array.type)
        check_width(len(self.samples))
        if not len(block):
            return
        path = self._folder / f"{next(self._numbers)}.arrow"
        batch = pa.record_batch(block.arrays, part.names)
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        with pa.ipc.new_stream(str(path), batch.schema, options=options) as writer:
            writer.write_batch(batch)
        part.stored.append((path, block.faults))
        part.rows += len(block)
