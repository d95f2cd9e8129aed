"""Hide plain faults in business tables, and count those that reach the first 25 cases.

The folder holds the tables and a `meanings.json`, which `books.Meanings` describes. docs/queue.md
explains the figures.
"""

import argparse
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
from books import Meanings, books, with_faults
from peers import JUDGES

from micad import Detector

_READ = 25

# A case is a set of rows.
Cases = list[set[int]]


def of_micad(table: pd.DataFrame) -> tuple[Cases, pd.Series]:
    """Return micad's first cases, and its flag for each record."""
    result = Detector().fit_score(table)
    return [set(rows) for rows in result.cases["rows"][:_READ]], result.rows["flagged"]


def of_forest(table: pd.DataFrame) -> Cases:
    """Return the records that an isolation forest ranks first. Text is given as its frequency."""
    numbers = table.apply(_as_numbers)
    scores = JUDGES["isolation forest"](numbers.dropna(axis=1, how="all"), None)["score"]
    return [{row} for row in scores.nlargest(_READ).index]


def _as_numbers(values: pd.Series) -> pd.Series:
    if values.dtype.kind == "M":
        return (values - values.min()).dt.days
    return (values if values.dtype.kind in "if" else values.map(values.value_counts())).astype(
        float
    )


def of_rules(table: pd.DataFrame, meanings: Meanings) -> Cases:
    """Return the best hits of four rules, in turns. Each is written for one of the hidden kinds."""
    size, documents = table[meanings.amount].abs(), meanings.documents(table)
    hits: list[pd.Series] = []
    if meanings.peers:
        peers = size.groupby(table[meanings.peers])
        second = peers.transform(lambda each: each.nlargest(2).min() if len(each) >= 10 else np.nan)
        hits.append((size / second.where(second > 0)).loc[lambda times: times > 3])
    if meanings.total:
        parts = table[meanings.money].drop(columns=meanings.total).sum(axis=1)
        hits.append((table[meanings.total] - parts).abs().loc[lambda gap: gap > 1])
    if meanings.date:
        years = (table[meanings.date] - table[meanings.date].median()).dt.days.abs() / 365
        hits.append(years[years > 2 + years.quantile(0.98)])
    if meanings.party:
        sums = size.groupby(documents).transform("sum").round(2)
        lines = documents.map(documents.value_counts())
        mark = table[meanings.reference] if meanings.reference else lines.where(lines >= 3)
        alike = documents.groupby([table[meanings.party], sums, mark])
        hits.append(sums[alike.transform("nunique") == 2])
    ranked = [documents[hit.sort_values(ascending=False).index].drop_duplicates() for hit in hits]
    in_turns = [row for turn in zip_longest(*(r.index for r in ranked)) for row in turn]
    return [{row} for row in in_turns if row is not None][:_READ]


def found(cases: Cases, faults: list[tuple[str, set[int]]]) -> pd.Series:
    """Return whether each fault is in a case, by kind. One of mostly other rows finds nothing."""
    wrong = set().union(*(rows for _, rows in faults))
    read = set().union(*(case for case in cases if 2 * len(case & wrong) >= len(case)))
    return pd.Series([bool(rows & read) for _, rows in faults], [kind for kind, _ in faults])


def measure(table: pd.DataFrame, meanings: Meanings, seed: int) -> dict[str, float]:
    """Return each method's share of the faults, and micad's by kind and its other flags."""
    spoilt, faults = with_faults(table, meanings, seed)
    cases, flagged = of_micad(spoilt)
    ours = found(cases, faults)
    return {
        "micad": ours.mean(),
        "rules": found(of_rules(spoilt, meanings), faults).mean(),
        "forest": found(of_forest(spoilt), faults).mean(),
        "others flagged": flagged.drop([row for _, rows in faults for row in rows]).mean(),
        **ours.groupby(level=0).mean(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    figures = pd.DataFrame(
        {name: measure(*book, arguments.seed) for name, *book in books(arguments.folder)}
    ).T
    figures.loc["mean"] = figures.mean()
    print(figures.round(3).to_string(na_rep=""))
