"""The first half of the micad stage: records are compared with each other and with earlier ones."""

from functools import partial
from pathlib import Path

import pandas as pd

from micad.checks.base import Outcome
from micad.execution.workers import BUCKET, Workers
from micad.model.comparing import Comparison, as_one, comparisons
from micad.schemas.columns import ROW
from micad.schemas.stages import FeedHistory
from micad.scoring.history import earlier_batches
from micad.scoring.parts import Parts, part_file
from micad.store import history
from micad.store.files import atomic, remove


def compare_across(
    parts: Parts, records: int, feed_history: FeedHistory | None, workers: Workers
) -> Outcome:
    model = parts.model()
    wanted = comparisons(model, records)
    parts.map(collect_part, workers, wanted)
    files = {each: [_file(parts, k, each) for k in range(parts.count)] for each in wanted}
    remembering = [each for each in wanted if each.of(model).remembers and not each.shuffle]
    collected = {each.check: files[each] for each in remembering}
    earlier = earlier_batches(feed_history, collected) if feed_history else {}
    compare = {c: partial(compare_bucket, parts, c, earlier.get(c.check, [])) for c in wanted}
    if all(each.buckets == 1 for each in wanted):
        pieces = [partial(_whole, compare[c], files[c]) for c in wanted]
        outcomes = workers.run_all(pieces, "comparisons")
    else:
        outcomes = [
            outcome
            for each in wanted
            for outcome in workers.map_buckets(compare[each], files[each], each.buckets)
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
