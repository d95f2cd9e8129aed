"""The first half of the micad stage: records are compared with each other and with earlier ones."""

from functools import partial
from pathlib import Path

import pandas as pd

from micad.checks.base import Outcome
from micad.model.comparing import Comparison, as_one, comparisons
from micad.schemas.columns import ROW
from micad.store import history
from micad.store.files import atomic, remove
from micad.tasks.history import earlier_batches
from micad.tasks.job import Job
from micad.tasks.parts import Parts, part_file
from micad.tasks.runner import BUCKET, Piece


def compare_across(job: Job, parts: Parts) -> Outcome:
    wanted = comparisons(job.model(), job.ingested().accepted)
    parts.spread(job, "collect", collect_part, wanted)
    files = {each: [_file(parts, k, each) for k in range(parts.count)] for each in wanted}
    remembering = [each for each in wanted if each.of(job.model()).remembers and not each.shuffle]
    earlier = earlier_batches(job, {each.check: files[each] for each in remembering})
    compare = {c: partial(compare_bucket, parts, c, earlier.get(c.check, [])) for c in wanted}
    if all(each.buckets == 1 for each in wanted):
        pieces = [Piece(f"compare {c.check}", _whole, (compare[c], files[c])) for c in wanted]
        outcomes = job.workers.spread(pieces)
    else:
        outcomes = [
            outcome
            for each in wanted
            for outcome in job.workers.by_buckets(files[each], each.buckets, compare[each])
        ]
    remove(parts.folder / "collected")
    return as_one(outcomes)


def collect_part(parts: Parts, part: int, wanted: list[Comparison]) -> None:
    model, batch = parts.batch(part)
    collected = {check.name: check.collect(batch) for check in model.across}
    for each in wanted:
        table = collected[each.check]
        table = table.assign(**{BUCKET: each.bucket_of(model, table)})
        with atomic(_file(parts, part, each)) as draft:
            # In row groups by bucket, so that a bucket is read without the others.
            table.sort_values(BUCKET, kind="stable").to_parquet(
                draft,
                index=False,
                row_group_size=max(len(table) // each.buckets, 10_000),
                use_dictionary=False,
            )


def compare_bucket(
    parts: Parts, comparison: Comparison, earlier: list[Path], records: pd.DataFrame, bucket: int
) -> Outcome:
    records = records.sort_values(ROW, ignore_index=True)
    return comparison.run(parts.model(), records, bucket, history.read(earlier), own=parts.own)


def _whole(compare: partial[Outcome], files: list[Path]) -> Outcome:
    return compare(pd.read_parquet(files).drop(columns=BUCKET), 0)


def _file(parts: Parts, part: int, comparison: Comparison) -> Path:
    return part_file(parts.folder / "collected", part, f"{comparison.check}-{comparison.shuffle}")
