"""The first pass: every source is read once, sampled, and set aside on disk as it was written."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import call
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa

from micad.config import InputError, Settings
from micad.reading.background import Background
from micad.reading.cells import Block, Choices, Faults, Sift
from micad.reading.limits import check_width
from micad.reading.locations import is_database, redact
from micad.reading.names import UNNAMED, align, distinct_names
from micad.reading.samples import Sample
from micad.reading.sources import Table, opened

# Does pieces of work elsewhere, and yields their results in order.
Spread = Callable[[Sequence[Callable[[], Any]]], Iterator[Any]]
_WORTH_PACKING = 20  # bytes a cell; numbers and short words gain little, at twice the time


class NoRows(InputError):
    """A query ran and returned no rows."""


@dataclass
class Part:
    """One file, sheet or query: its columns, the number of its first row, and its stored blocks."""

    name: str
    names: list[str] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    start: int = 0
    rows: int = 0
    stored: list[tuple[Path, Faults]] = field(default_factory=list)

    def add(self, block: Block, folder: Path, sample: Callable[[int], Sample]) -> None:
        """Sample `block` and store it. It has the columns of those before it, and maybe more."""
        self.names, self.rows = block.names, self.rows + len(block)
        self.samples += [sample(len(block.names)) for _ in block.names[len(self.samples) :]]
        if not len(block):
            return
        whole = np.delete(np.arange(len(block)), list(block.faults))
        for each, array in zip(self.samples, block.arrays, strict=True):
            each.add(array.take(whole) if block.faults else array)
        path, batch = folder / uuid4().hex, pa.record_batch(block.arrays, block.names)
        long = batch.nbytes > _WORTH_PACKING * len(block) * len(block.names)
        options = pa.ipc.IpcWriteOptions(compression="lz4" if long else None)
        with pa.ipc.new_stream(str(path), batch.schema, options=options) as writer:
            writer.write_batch(batch)
        self.stored.append((path, block.faults))

    def blocks(self, *, kept: bool) -> Iterator[Block]:
        """Yield the blocks. Each leaves the disk, unless it is `kept` for a worker that is lost."""
        for path, faults in self.stored:
            with pa.OSFile(str(path)) as file:
                batch = pa.ipc.open_stream(file).read_next_batch()
            if not kept:
                path.unlink()
            yield Block(self.names[: batch.num_columns], batch.columns, faults)


class Spool:
    """The rows of some sources under common column names, with a sample of each column."""

    def __init__(self, settings: Settings, known: Sequence[str], folder: Path) -> None:
        self.parts: list[Part] = []
        self.samples: dict[str, Sample] = {}
        self.choices: dict[str, Choices] = {}
        self.rows = 0
        self._settings, self._known, self._folder = settings, known, folder

    def read(self, sources: Sequence[str], sift: Sift | None, spread: Spread | None) -> None:
        """With `spread`, the files of a local folder are read by workers."""
        if not sources:
            raise InputError("There is nothing to read. Name at least one file.")
        for source in map(str, sources):
            # Two URLs may differ only in what is hidden.
            *_, key = distinct_names([*self.choices, redact(source)], ())
            before, self.choices[key] = self.rows, {}
            each = spread if spread and Path(source).is_dir() else partial(map, call)
            with opened(source, self._settings.reading, self.choices[key], sift) as tables:
                numbered = enumerate(tables, len(self.parts))
                work = [partial(_set_aside, table, self._folder, k) for k, table in numbered]
                for table, (parts, choices) in zip(tables, each(work), strict=True):
                    table.choices |= choices  # a worker had a copy
                    for part in parts:
                        self._append(part)
            if self.rows == before and is_database(source):
                raise NoRows(f"The query on {redact(source)} returned no rows.")
            if self.rows == before:
                state = "has a header but no rows" if self.parts[-1].names else "is empty"
                raise InputError(f"{redact(source)} {state}. Export the table again.")
        # A separator at the end of each line leaves a column with neither name nor values.
        for name, sample in list(self.samples.items()):
            if UNNAMED.fullmatch(name) and not sample.filled and name not in self._known:
                del self.samples[name]

    def _append(self, part: Part) -> None:
        known = dict.fromkeys([*self._known, *self.samples])
        part.names, part.start = align(part.names, known, self._settings.rename), self.rows
        for name, sample in zip(part.names, part.samples, strict=True):
            if self.samples.setdefault(name, sample) is not sample:
                self.samples[name].merge(sample)
        check_width(len(self.samples))
        self.parts.append(replace(part, samples=[]))
        self.rows += part.rows


def _set_aside(table: Table, folder: Path, seed: int) -> tuple[list[Part], Choices]:
    """Return a part for each of the table's sheets, and how it was read."""
    parts: dict[str, Part] = {}
    with Background() as background:
        for block in table.blocks():
            name = f"{table.name}, sheet '{block.sheet}'" if parts else table.name
            part = parts.setdefault(block.sheet, Part(name))
            sample = partial(Sample, seed=seed, separator=table.choices.get("separator"))
            background.run(part.add, block, folder, sample)
    return list(parts.values()) or [Part(table.name)], table.choices
