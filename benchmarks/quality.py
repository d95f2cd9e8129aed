"""Measure detection quality, beside the published methods and scikit-learn's detectors.

A table with a column `label` (1 for an anomaly) is ranked against it. Mistakes are planted in any
other. docs/benchmarks.md explains each figure.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from peers import JUDGES, Judge
from sklearn.metrics import average_precision_score, roc_auc_score
from tables import load, with_mistakes

from micad import Detector

Figures = Iterator[tuple[str, float]]


def against_labels(table: pd.DataFrame, judge: Judge, seed: int) -> Figures:
    labels, records = table["label"], table.drop(columns="label")
    yield "own AUROC", roc_auc_score(labels, judge(records, None)["score"])
    history = records[labels == 0].sample(frac=0.5, random_state=seed)
    scores = judge(history, records.drop(history.index))["score"]
    yield "history AUROC", roc_auc_score(labels.drop(history.index), scores)


def against_mistakes(table: pd.DataFrame, judge: Judge, seed: int) -> Figures:
    spoilt, wrong = with_mistakes(table, seed)
    rows = judge(spoilt, None)
    yield "planted AP", average_precision_score(table.index.isin(wrong.index), rows["score"])
    if "top_variable" in rows:
        yield "right value", (rows["top_variable"][wrong.index] == wrong).mean()


def calibration(table: pd.DataFrame, seed: int) -> Figures:
    """Fit on half of an untouched table, and see whether the promises hold on the other half."""
    history = table.sample(frac=0.5, random_state=seed)
    detector, batch = Detector().fit(history), table.drop(history.index)
    rows = detector.score(batch).rows
    yield "p <= 0.01", (rows["p_value"] <= 0.01).mean()
    yield "flagged", rows["flagged"].mean()
    cells = detector.explain(batch[:300]).cells.dropna(subset=["low", "value"])
    if cells.empty:  # only numbers have ranges
        return
    cells = cells.assign(inside=cells["value"].astype(float).between(cells["low"], cells["high"]))
    # A range must hold all of a repeated value or none of it, and a rule's holds nearly all.
    repeated = table.apply(lambda values: values.value_counts(normalize=True).max()) > 0.03
    widths = (cells["high"] - cells["low"]).groupby(cells["variable"]).median()
    exact = widths < 0.02 * table[widths.index].std()
    smooth = ~cells["variable"].map(repeated) & ~cells["variable"].map(exact)
    yield "coverage, smooth numbers", cells["inside"][smooth].mean()
    yield "coverage, other numbers", cells["inside"][~smooth].mean()


def measure(tables: dict[str, pd.DataFrame], methods: list[str], seeds: int) -> pd.DataFrame:
    """Return a row for each table, method, seed and figure."""
    found = []
    for name, table in tables.items():
        trial = against_labels if "label" in table else against_mistakes
        for seed in range(seeds if trial is against_mistakes else 1):
            for method in methods:
                found += [(name, method, *each) for each in trial(table, JUDGES[method], seed)]
        if trial is against_mistakes:
            found += [(name, "micad", *each) for each in calibration(table, 0)]
    return pd.DataFrame(found, columns=["table", "method", "figure", "value"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="of Parquet or CSV tables")
    parser.add_argument("--seeds", type=int, default=3, help="for planting mistakes")
    parser.add_argument("--methods", nargs="+", choices=JUDGES, default=list(JUDGES))
    arguments = parser.parse_args()
    found = measure(load(arguments.folder), arguments.methods, arguments.seeds)
    for figure, values in found.groupby("figure", sort=False):
        table = values.pivot_table("value", "table", "method", sort=False)
        table.loc["mean"] = table.mean()
        print(f"\n{figure}\n{table.round(4).to_string()}")


if __name__ == "__main__":
    main()
