"""A population's monetary-unit sample, with what reviewers have said of its records."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from micad.audit.population import Population
from micad.audit.sampling import Bound, Sample, draw_sample, stringer_bound
from micad.audit.sandbox import RECORD
from micad.data.keys import KnownRecords, key_text
from micad.data.money import Money
from micad.feedback.known import known_records
from micad.store.database import AMONG
from micad.store.money import lowered_by
from micad.store.records import plain_rows


@dataclass
class ReviewedSample:
    """A sample as it stands.

    Attributes:
        items: For each RECORD, its `book value`, and its `verdict` and `overstatement` or nulls.
        left_out: The number of records without a positive value, which it says nothing of.
        bound: None until each item has a verdict.
    """

    sample: Sample
    items: pd.DataFrame
    left_out: int
    bound: Bound | None

    @property
    def undecided(self) -> int:
        """The number of items without a verdict."""
        return int(self.items["verdict"].isna().sum())


def reviewed_sample(population: Population) -> ReviewedSample | None:
    """Return the population's sample, or None if it has no positive amount."""
    money, settings = population.roles.money, population.settings.audit
    values = money.of(population.records).base if money else np.zeros(0)
    sample = draw_sample(values, settings.sample_size, settings.seed)
    if not (money and sample):
        return None
    records = population.records.take(sample.places)
    items = pd.DataFrame({RECORD: sample.places, "book value": values[sample.places]})
    items = items.join(_decisions(population, records, money))
    # A record that is confirmed, and of which no value is corrected, should not be there at all.
    items["overstatement"] = items["overstatement"].mask(items.pop("is_void"), items["book value"])
    checked = zip(items["book value"], items["overstatement"], strict=True)
    is_complete = items["verdict"].notna().all()
    bound = stringer_bound(checked, sample.interval, settings.confidence) if is_complete else None
    return ReviewedSample(sample, items, int((~(values > 0)).sum()), bound)


def _decisions(population: Population, records: pd.DataFrame, money: Money) -> pd.DataFrame:
    """Return each record's `verdict`, `by`, `when`, `overstatement` and `is_void`."""
    run = population.run
    identities = KnownRecords(known_records(run)).identify(records, run.columns())
    keys = [key_text(key) for key in identities["key"]]
    with run.feed.workspace.database() as database:
        verdicts = database.rows(
            "select key, verdict, user, taken, max(seq) from verdicts"
            f" where feed = ? and key {AMONG} group by key",
            *(run.feed.name, keys),
        )
        corrections = database.rows(
            "select key, variable, value, max(seq) from corrections"
            f" where feed = ? and key {AMONG} group by key, variable",
            *(run.feed.name, keys),
        )
    by_key = {row["key"]: row for row in verdicts if row["verdict"]}
    ways, decisions = money.terms(records), []
    for place, (key, values) in enumerate(zip(keys, plain_rows(records), strict=True)):
        if key not in by_key:
            decisions.append((None, None, None, np.nan, False))
            continue
        _, verdict, user, taken, _ = by_key[key]
        right = {
            c["variable"]: c["value"]
            for c in corrections
            if c["key"] == key and c["value"] is not None
        }
        worth = [[(factors[place], names) for factors, names in way] for way in ways]
        lowered = lowered_by(worth, values, right) or 0.0
        decisions.append((verdict, user, taken, lowered, verdict == "anomaly" and not right))
    return pd.DataFrame(decisions, columns=["verdict", "by", "when", "overstatement", "is_void"])
