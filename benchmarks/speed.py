"""Measure time and memory, beside an isolation forest.

Each measurement is a process of its own. docs/benchmarks.md explains them.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from sklearn.ensemble import IsolationForest

from micad import Detector
from micad.model.comparing import compare_in_memory
from micad.reading import conform
from micad.synthetic import ledger

_CHUNK = 250_000
_REPEATS = 3
# A process starts with its parent's peak memory, so a small one stands between.
_WATCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_SCRIPT = """
import sys, pandas, sklearn.ensemble
table = pandas.read_csv(sys.argv[1]).select_dtypes("number").fillna(0)
sklearn.ensemble.IsolationForest().fit(table).score_samples(table)
"""
_LEVELS = (3, 6, 10, 15, 60, 2000)


def records(start: int, rows: int, copies: int = 1, widest: int = 2000) -> pd.DataFrame:
    """Return synthetic records with an id and 20 variables, or that many times `copies`."""
    columns: dict[str, object] = {"id": np.arange(start, start + rows)}
    for copy in range(copies):
        random, fixed = np.random.default_rng([copy, start]), np.random.default_rng(copy)
        loadings = fixed.normal(0, 0.5, (19, 4))
        traits = loadings @ random.normal(size=(4, rows)) + random.normal(0, 0.25, (19, rows))
        shift = np.zeros(rows)
        for k, count in enumerate((*_LEVELS[:-1], widest)):
            level = (count * (0.5 + np.arctan(traits[k]) / np.pi)).astype(int)
            shift += fixed.normal(0, 0.15, count)[level]
            columns[f"group{k}_{copy}"] = pd.array([f"g{n}" for n in range(count)], "str").take(
                level
            )
        amounts = np.exp(5 + traits[6:14] + shift).round(2)
        columns |= {f"amount{k}_{copy}": values for k, values in enumerate(amounts)}
        columns[f"total_{copy}"] = (amounts[0] + amounts[1]).round(2)
        columns |= {
            f"count{k}_{copy}": random.poisson(3 * np.exp(traits[14 + k] / 2)) for k in range(3)
        }
        for k in range(2):
            size = (100 + 15 * traits[17 + k]).round(1)
            columns[f"size{k}_{copy}"] = np.where(random.random(rows) < 0.03, np.nan, size)
    return pd.DataFrame(columns)


def write(path: Path, rows: int, first: int = 0, **shape: int) -> Path:
    writer = pq.ParquetWriter if path.suffix == ".parquet" else pyarrow.csv.CSVWriter
    with writer(str(path), pa.Table.from_pandas(records(0, 1, **shape)).schema) as file:
        for start in range(0, rows, _CHUNK):
            file.write_table(
                pa.Table.from_pandas(records(first + start, min(_CHUNK, rows - start), **shape))
            )
    return path


def isolation_forest(table: pd.DataFrame) -> None:
    codes = {name: pd.factorize(table[name])[0] for name in table.select_dtypes("str")}
    matrix = table.assign(**codes).fillna(0)
    IsolationForest(n_jobs=2, random_state=0).fit(matrix).score_samples(matrix)


def outlier_tree(table: pd.DataFrame) -> None:
    from outliertree import OutlierTree  # only here, as it is no dependency of micad

    table = table.astype(dict.fromkeys(table.select_dtypes("str"), "category"))
    OutlierTree(nthreads=2).fit(table, outliers_print=None, return_outliers=True)


def detector(table: pd.DataFrame) -> None:
    Detector().fit_score(table)


def across_records(table: pd.DataFrame) -> float:
    """Return the seconds of the checks across records alone."""
    model = Detector().fit(table[:20_000]).model_
    batch = model.batch(conform(table, model.recipe.columns, model.recipe.settings), own=True)
    started = time.perf_counter()
    compare_in_memory(model, batch)
    return time.perf_counter() - started


def with_names(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """Add a column of so many synthetic firms, of which a few have most records."""
    random = np.random.default_rng(0)
    parts = [a + b + c for a in "bcdfghklmnprstvw" for b in "aeiou" for c in ("", "n", "r", "l")]
    names = [f"{a}{b}{c} {d}{e}".title() for a, b, c, d, e in random.choice(parts, (count, 5))]
    weights = random.pareto(1.5, count) + 0.3
    chosen = random.choice(count, len(table), p=weights / weights.sum())
    return table.assign(firm=pd.array(names, "str").take(chosen))


IN_MEMORY: dict[str, Callable[[pd.DataFrame], float | None]] = {
    each.__name__: each for each in (detector, isolation_forest, outlier_tree, across_records)
}


def report(title: str, *arguments: object) -> None:
    """Run Python with `arguments`, and print its time (or the one it gives) and peak memory."""
    command = [sys.executable, "-c", _WATCHER, sys.executable, *map(str, arguments)]
    *output, last = subprocess.run(
        command, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    seconds, kilobytes = map(float, last.split())
    seconds = float(output[-1]) if arguments[0] == __file__ else seconds
    print(f"{title:<58}{seconds:8.1f} s{kilobytes / 2**20:7.2f} GB", flush=True)


def measure(folder: Path, full: bool) -> None:
    def in_memory(name: str, title: str, path: Path) -> None:
        report(f"{name}, {title}", __file__, "--one", name, path)

    def command(title: str, *arguments: object) -> None:
        report(f"micad {title}", "-m", "micad", *arguments, "--out", folder / "out")

    def saved(name: str, table: pd.DataFrame) -> Path:
        table.to_parquet(folder / name)
        return folder / name

    small, large = write(folder / "small.csv", 10**3), write(folder / "large.parquet", 10**6)
    os.environ["NUMBA_CACHE_DIR"] = str(folder / "kernels")
    command("demo, compiling the kernels", "demo")
    for _ in range(_REPEATS):  # in turns, so that a ratio does not drift with the machine
        command("run, 1,000 rows", "run", small)
        report("a script with an isolation forest, 1,000 rows", "-c", _SCRIPT, small)
    for _ in range(_REPEATS):
        command("run, 1,000,000 rows", "run", large)
        in_memory("isolation_forest", "1,000,000 rows", large)
    in_memory("detector", "1,000,000 rows", large)
    medium = write(folder / "medium.parquet", 10**5)
    for _ in range(_REPEATS):
        in_memory("detector", "100,000 rows", medium)
        if find_spec("outliertree"):
            in_memory("outlier_tree", "100,000 rows", medium)
    named = saved("named.parquet", with_names(pd.read_parquet(large), 10**5))
    command("run, 1,000,000 rows and 100,000 names", "run", named)
    for copies in (5, 10):
        wide = write(folder / "wide.parquet", 10**5, copies=copies)
        command(f"run, 100,000 rows of {20 * copies} variables", "run", wide)
    payments = ledger(10**6, fault_share=0.001)[0]
    command("run, 1,000,000 payments", "run", saved("ledger.parquet", payments))
    in_memory("across_records", "1,000,000 payments", folder / "ledger.parquet")
    payments.loc[::10, ["vendor", "amount"]] = "Harbour Estates", 950.0
    in_memory("across_records", "100,000 of them equal", saved("equal.parquet", payments))
    if full:
        command("train, 1,000,000 rows", "train", large)
        for place, suffix in enumerate(("parquet", "csv"), 1):
            # Each has records of its own, or the feed would pass over those that it knows.
            batch = write(folder / f"batch.{suffix}", 10**7, first=place * 10**7)
            command(f"score, 10,000,000 rows of {suffix}", "score", batch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="add 10,000,000 rows")
    parser.add_argument(
        "--one", nargs=2, metavar=("NAME", "TABLE"), help="time one detector on one table"
    )
    arguments = parser.parse_args()
    if arguments.one:
        table = pd.read_parquet(arguments.one[1]).drop(columns="id", errors="ignore")
        started = time.perf_counter()
        print(IN_MEMORY[arguments.one[0]](table) or time.perf_counter() - started)
    else:
        with TemporaryDirectory() as folder:
            measure(Path(folder), arguments.full)


if __name__ == "__main__":
    main()
