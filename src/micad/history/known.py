"""A run's folder `work/known`: what its feed's history knew of its batch."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from micad.history.sifting import Sifted
from micad.reading.chunks import ChunkWriter
from micad.schemas.columns import ROW
from micad.schemas.stages import FeedHistory
from micad.schemas.versions import entry_of, row_of
from micad.store.files import atomic, digest, read_json, remove, write_json
from micad.store.records import count_parts, read_arrow_part

_ABOUT = "history.json"  # a hash of the history, and the run of each entry that the batch repeats


@dataclass(frozen=True)
class Known:
    """A batch's VERSIONS and CHANGES, and the numbers of the entries whose records it repeats."""

    versions: pd.DataFrame
    changes: pd.DataFrame
    repeated: list[int]


def write_known(folder: Path, sifted: Sifted, history: FeedHistory) -> None:
    """Store a batch's `sifted` tables in place of any earlier ones."""
    repeated = set(entry_of(sifted.passed_over["place"]).unique())
    runs = {entry.number: entry.run for entry in history.entries if entry.number in repeated}
    remove(folder)
    with atomic(folder) as draft:
        write_json(draft / _ABOUT, {"history": _hash_of(history), "runs": runs})
        sifted.versions.to_parquet(draft / "versions.parquet", index=False)
        sifted.changes.to_parquet(draft / "changes.parquet", index=False)
        in_steps = dict.fromkeys(sifted.passed_over, "DELTA_BINARY_PACKED")  # both mostly count up
        sifted.passed_over.to_parquet(
            draft / "passed_over.parquet",
            index=False,
            use_dictionary=False,
            column_encoding=in_steps,
        )


def read_known(folder: Path, broken: list[str]) -> Known:
    """Return what `write_known` stored, without the changes in the batch's `broken` columns.

    A record that has changed in nothing else keeps its former version.
    """
    versions = pd.read_parquet(folder / "versions.parquet")
    changes = pd.read_parquet(folder / "changes.parquet")
    sound = changes[~changes["variable"].isin(broken)]
    is_only_broken = versions["row"].isin(changes["row"]) & ~versions["row"].isin(sound["row"])
    versions["counts"] &= ~is_only_broken
    return Known(versions, sound, [int(number) for number in read_json(folder / _ABOUT)["runs"]])


def count_changed(folder: Path) -> int:
    """Return the number of the batch's records that differ from their former versions."""
    return pd.read_parquet(folder / "changes.parquet", columns=["row"])["row"].nunique()


def is_up_to_date(folder: Path, history: FeedHistory) -> bool:
    """Return True if the batch was sifted against this very history."""
    return (folder / _ABOUT).exists() and read_json(folder / _ABOUT)["history"] == _hash_of(history)


def passed_over(folder: Path) -> pd.DataFrame:
    """Return the `row` of each record that was not judged, and where it had been.

    That is its `place`, and the `former_run` and `former_row` of that.
    """
    if not folder.exists():
        return pd.DataFrame(columns=["row", "place", "former_run", "former_row"])
    table = pd.read_parquet(folder / "passed_over.parquet")
    runs = {int(number): run for number, run in read_json(folder / _ABOUT)["runs"].items()}
    places = table["place"]
    return table.assign(former_run=entry_of(places).map(runs), former_row=row_of(places))


def drop_rows(records: Path, rows: pd.Series, chunk_rows: int) -> None:
    """Take these rows out of a file or folder of records."""
    kept, unwanted = records.with_name(f"kept-{records.name}"), pa.array(rows)
    with atomic(kept) as draft:
        with ChunkWriter(draft, rows=chunk_rows) as writer:
            for number in range(count_parts(records)):
                part = read_arrow_part(records, number)
                writer.write(part.filter(pc.invert(pc.is_in(part[ROW], unwanted))))
        if not pq.read_metadata(draft).num_rows:  # the stages are then given one empty part
            pq.write_table(part[:0], draft)
    remove(records)
    kept.rename(records)


def _hash_of(history: FeedHistory) -> str:
    return digest([history.number, [(entry.number, entry.stamp) for entry in history.entries]])
