"""Sharing a stage's work among threads. `cluster.py` shares it among Dask's workers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from micad.config.operations import ComputeSettings
from micad.core.parallel import USE_ONE_CORE, cores, map_in_threads, single_threaded
from micad.execution.progress import Progress

Result = TypeVar("Result")

BUCKET = "__bucket__"  # the column that says in which bucket a row is compared
_MOST_THREADS = 4  # each holds its records in memory, and more would wait for the GIL
_RESULTS_AT_ONCE = 16  # that a stream holds


class Workers:
    """Does pieces of work side by side. No result depends on the workers, or on `compute`."""

    def __init__(self, compute: ComputeSettings | None = None) -> None:
        self.compute = compute or ComputeSettings()

    def run_all(self, pieces: Sequence[Callable[[], Result]], unit: str = "parts") -> list[Result]:
        """Return each piece's result, in order.

        Args:
            pieces: Calls whose records come and go as files, and whose results are small.
            unit: What the pieces are, for the lines on progress.
        """
        threads = min(cores(), _MOST_THREADS)
        # The last pieces are too few to keep all threads busy, so they may start their own.
        in_full_rounds = len(pieces) - len(pieces) % threads
        progress = Progress(unit, len(pieces))

        def run(place: int) -> Result:
            result = in_one_thread(pieces[place]) if place < in_full_rounds else pieces[place]()
            progress.advance()
            return result

        return map_in_threads(run, range(len(pieces)), threads)

    def stream(self, pieces: Sequence[Callable[[], Any]], unit: str = "files") -> Iterator[Any]:
        """Yield the pieces' results in order, with only a few in memory at once."""
        for start in range(0, len(pieces), _RESULTS_AT_ONCE):
            yield from self.run_all(pieces[start : start + _RESULTS_AT_ONCE], unit)

    def map_buckets(
        self, function: Callable[[pd.DataFrame, int], Any], files: Sequence[Path], buckets: int
    ) -> list[Any]:
        """Return `function(rows, bucket)` for each bucket, whose rows BUCKET marks in `files`."""
        read = partial(pd.read_parquet, files)
        return [
            function(read(filters=[(BUCKET, "=", bucket)]).set_index(BUCKET), bucket)
            for bucket in range(buckets)
        ]


def in_one_thread(piece: Callable[[], Result]) -> Result:
    """Return a piece's result, and keep it from starting threads: other pieces use the cores."""
    token = USE_ONE_CORE.set(True)
    try:
        with single_threaded():
            return piece()
    finally:
        USE_ONE_CORE.reset(token)
