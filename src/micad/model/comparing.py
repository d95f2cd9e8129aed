"""Running the checks across records. A very large batch is compared in buckets, by their keys."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from micad.checks.base import Batch, CheckAcross, Outcome, findings, joined
from micad.checks.history import Earlier, with_history
from micad.model.model import Model
from micad.schemas.columns import RUN
from micad.schemas.facts import REFERENCE_RUN

# The records of a bucket, which bounds the memory of a comparison. The number of buckets follows
# from the batch's size alone, so no result depends on the chunks.
BUCKET_RECORDS = 2_000_000


@dataclass(frozen=True)
class Comparison:
    """One way in which a check across records splits a batch and compares its parts.

    Attributes:
        check: The check's name.
        shuffle: The place among the check's `shuffles`.
        buckets: How many parts there are. With one, this comparison is the whole check.
    """

    check: str
    shuffle: int
    buckets: int

    def of(self, model: Model) -> CheckAcross:
        """Return the fitted check that this comparison belongs to."""
        return next(check for check in model.across if check.name == self.check)

    def bucket_of(self, model: Model, collected: pd.DataFrame) -> np.ndarray:
        """Return the bucket of each record that the check collected."""
        if self.buckets == 1 or collected.empty:
            return np.zeros(len(collected), np.int64)
        key, _ = self.of(model).shuffles()[self.shuffle]
        return (key(collected) % self.buckets).astype(np.int64)

    def run(
        self,
        model: Model,
        records: pd.DataFrame,
        bucket: int,
        earlier: Earlier | None = None,
        *,
        own: bool,
    ) -> Outcome:
        """Return the outcome of comparing one bucket's records with each other and their history.

        Args:
            records: What the check collected of the records in this `bucket`.
            earlier: What it collected of earlier batches, in all buckets.
            own: True if the records are the reference's own, and so have no history.
        """
        if not len(records):
            return Outcome(findings())
        check = self.of(model)
        history = records[:0]
        if check.remembers and not own:
            history = self._history(model, records, bucket, earlier or Earlier())
        if self.buckets == 1:
            return check.compare(model.recipe, records, history)
        _, compare = check.shuffles()[self.shuffle]
        return compare(model.recipe, records, history)

    def _history(
        self, model: Model, records: pd.DataFrame, bucket: int, earlier: Earlier
    ) -> pd.DataFrame:
        """Return the earlier records of one bucket, those of the model's reference among them."""

        def in_bucket(table: pd.DataFrame) -> pd.DataFrame:
            return table if self.buckets == 1 else table[self.bucket_of(model, table) == bucket]

        check, tables, remembered = self.of(model), list(earlier.others), earlier.remembered
        if not earlier.has_reference:
            reference = check.collect(model.batch(model.recipe.longest_with(check.needs), own=True))
            tables.insert(0, reference.assign(**{RUN: REFERENCE_RUN}))
        remembered = None if remembered is None else in_bucket(remembered)
        return with_history(records, [in_bucket(table) for table in tables], remembered)


def comparisons(model: Model, records: int) -> list[Comparison]:
    """Return all comparisons that the model's checks make of a batch of so many `records`."""
    buckets = math.ceil(records / BUCKET_RECORDS)
    if buckets <= 1:
        return [Comparison(check.name, shuffle=0, buckets=1) for check in model.across]
    return [
        Comparison(check.name, shuffle, buckets)
        for check in model.across
        for shuffle in range(len(check.shuffles()))
    ]


def compare_in_memory(model: Model, batch: Batch) -> Outcome:
    """Return the joint outcome of all checks across records, with the reference as history."""
    outcomes = []
    for comparison in comparisons(model, len(batch.records)):
        collected = comparison.of(model).collect(batch)
        for bucket, records in collected.groupby(comparison.bucket_of(model, collected)):
            records = records.reset_index(drop=True)
            outcomes.append(comparison.run(model, records, bucket, own=batch.own))
    return joined_outcomes(outcomes)


def joined_outcomes(outcomes: Sequence[Outcome]) -> Outcome:
    """Return several outcomes joined, with each note once and each table in its file's order."""
    notes = []
    parts_by_name = defaultdict(list)
    for outcome in outcomes:
        notes += outcome.notes
        for name, table in outcome.tables.items():
            parts_by_name[name].append(table)
    tables = {}
    for name, parts in parts_by_name.items():
        table = pd.concat(parts)
        sort_key = "p_value" if "p_value" in table else "row"
        tables[name] = table.sort_values(sort_key, kind="stable", ignore_index=True)
    all_findings = joined([outcome.findings for outcome in outcomes])
    return Outcome(all_findings, tables=tables, notes=list(dict.fromkeys(notes)))
