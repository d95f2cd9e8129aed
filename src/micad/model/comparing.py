"""Running the checks across records. A very large batch is compared in buckets, by their keys."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from micad.checks.base import Batch, CheckAcross, Outcome, joined
from micad.checks.history import with_history
from micad.model.model import Model

# The number of buckets follows from the batch's size alone, so no result depends on the chunks.
BUCKET_RECORDS = 2_000_000


@dataclass(frozen=True)
class Comparison:
    """One of a check's shuffles, into so many `buckets`. With one, it is the whole check."""

    check: str
    shuffle: int
    buckets: int

    def bucket_of(self, model: Model, collected: pd.DataFrame) -> np.ndarray:
        if self.buckets == 1 or collected.empty:
            return np.zeros(len(collected), np.int64)
        key, _ = self.of(model).shuffles()[self.shuffle]
        return (key(collected) % self.buckets).astype(np.int64)

    def of(self, model: Model) -> CheckAcross:
        return next(check for check in model.across if check.name == self.check)

    def run(
        self,
        model: Model,
        records: pd.DataFrame,
        bucket: int,
        earlier: Iterable[pd.DataFrame] = (),
        *,
        own: bool,
    ) -> Outcome:
        """Compare a bucket's records. Its history is the reference, then the `earlier` batches."""
        check, history = self.of(model), records[:0]
        if check.remembers and not own:
            known = check.collect(model.batch(model.recipe.longest_with(check.needs), own=True))
            first, *later = (t[self.bucket_of(model, t) == bucket] for t in (known, *earlier))
            history = with_history(records, first, later)
        compare = check.compare if self.buckets == 1 else check.shuffles()[self.shuffle][1]
        return compare(model.recipe, records, history) if len(records) else Outcome(joined([]))


def comparisons(model: Model, records: int) -> list[Comparison]:
    buckets = max(-(-records // BUCKET_RECORDS), 1)
    return [
        Comparison(check.name, shuffle, buckets)
        for check in model.across
        for shuffle in range(len(check.shuffles()) if buckets > 1 else 1)
    ]


def compare_in_memory(model: Model, batch: Batch) -> Outcome:
    outcomes = []
    for each in comparisons(model, len(batch.records)):
        collected = each.of(model).collect(batch)
        for bucket, own in collected.groupby(each.bucket_of(model, collected)):
            outcomes.append(each.run(model, own.reset_index(drop=True), bucket, own=batch.own))
    return as_one(outcomes)


def as_one(outcomes: Sequence[Outcome]) -> Outcome:
    whole = Outcome(joined([each.findings for each in outcomes]))
    whole.notes = list(dict.fromkeys(note for each in outcomes for note in each.notes))
    for name in {name for each in outcomes for name in each.tables}:
        table = pd.concat([each.tables[name] for each in outcomes if name in each.tables])
        whole.tables[name] = table.sort_values(
            "p_value" if "p_value" in table else "row", kind="stable", ignore_index=True
        )
    return whole
