"""The first half of the micad stage: records are compared with each other and with earlier ones.

Each part first writes the few columns that a check compares. Those are then read back by bucket,
so that records that can match meet in one worker, and no worker holds all of a large batch.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from micad.checks.base import Outcome
from micad.execution.workers import BUCKET, Workers
from micad.history.recalling import Recalled
from micad.model.comparing import Comparison, comparisons, joined_outcomes
from micad.schemas.columns import ROW
from micad.scoring.parts import Parts, part_file
from micad.store.files import atomic, remove

_COLLECTED = "collected"  # the folder of what the parts write for the comparisons
_FEWEST_ROWS_IN_GROUP = 10_000  # each row group of a Parquet file has a cost of its own


def compare_across(
    parts: Parts, record_count: int, recalled: Recalled | None, workers: Workers
) -> Outcome:
    """Return what all the checks across records find in a batch, beside its history if any."""
    model = parts.model()
    planned = comparisons(model, record_count)
    parts.map(collect_part, workers, planned)
    files = {
        comparison: [_collected_file(parts, part, comparison) for part in range(parts.count)]
        for comparison in planned
    }
    compare = {c: partial(compare_bucket, parts, c, recalled) for c in planned}
    outcomes: list[Outcome] = []
    if all(comparison.buckets == 1 for comparison in planned):
        calls = [partial(_compare_as_one_bucket, compare[c], files[c]) for c in planned]
        outcomes += workers.run_all(calls, "comparisons")
    else:
        for comparison in planned:
            outcomes += workers.map_buckets(
                compare[comparison], files[comparison], comparison.buckets
            )
    remove(parts.folder / _COLLECTED)
    return joined_outcomes(outcomes)


def collect_part(parts: Parts, part: int, planned: list[Comparison]) -> None:
    """Write what each comparison needs of one part's records, with each record's bucket."""
    model, batch = parts.batch(part)
    tables_by_check = {check.name: check.collect(batch) for check in model.across}
    for comparison in planned:
        table = tables_by_check[comparison.check]
        table = table.assign(**{BUCKET: comparison.bucket_of(model, table)})
        with atomic(_collected_file(parts, part, comparison)) as draft:
            # In row groups by bucket, so that a bucket is read without the others.
            table.sort_values(BUCKET, kind="stable").to_parquet(
                draft,
                index=False,
                row_group_size=max(len(table) // comparison.buckets, _FEWEST_ROWS_IN_GROUP),
                use_dictionary=False,
            )


def compare_bucket(
    parts: Parts,
    comparison: Comparison,
    recalled: Recalled | None,
    records: pd.DataFrame,
    bucket: int,
) -> Outcome:
    """Return what a comparison finds among one bucket's records and those of earlier batches."""
    records = records.sort_values(ROW, ignore_index=True)
    earlier = None
    if recalled and comparison.check in recalled.files and len(records):
        records, earlier = recalled.dated(records), recalled.earlier(comparison.check, records)
    return comparison.run(parts.model(), records, bucket, earlier, own=parts.own)


def _compare_as_one_bucket(
    compare: Callable[[pd.DataFrame, int], Outcome], files: list[Path]
) -> Outcome:
    """Return the result of `compare` on all the records in the files."""
    return compare(pd.read_parquet(files).drop(columns=BUCKET), 0)


def _collected_file(parts: Parts, part: int, comparison: Comparison) -> Path:
    """Return where one part's table for a comparison lies."""
    return part_file(parts.folder / _COLLECTED, part, f"{comparison.check}-{comparison.shuffle}")
