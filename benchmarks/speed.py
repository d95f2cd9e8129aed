"""Measure time and memory, beside an isolation forest and MICAD on scikit-learn's default forests.

Each measurement is a process of its own. docs/benchmarks.md explains them.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from sklearn.ensemble import IsolationForest, RandomForestClassifier

from micad import Detector

_CHUNK = 250_000
# A process starts with its parent's peak memory, so a small one stands between.
_WATCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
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


def write(path: Path, rows: int, **shape: int) -> Path:
    writer = pq.ParquetWriter if path.suffix == ".parquet" else pyarrow.csv.CSVWriter
    with writer(str(path), pa.Table.from_pandas(records(0, 1, **shape)).schema) as file:
        for start in range(0, rows, _CHUNK):
            file.write_table(
                pa.Table.from_pandas(records(start, min(_CHUNK, rows - start), **shape))
            )
    return path


def isolation_forest(table: pd.DataFrame) -> None:
    codes = {name: pd.factorize(table[name])[0] for name in table.select_dtypes("str")}
    matrix = table.assign(**codes).fillna(0)
    IsolationForest(n_jobs=2, random_state=0).fit(matrix).score_samples(matrix)


def default_forests(table: pd.DataFrame) -> None:
    """The published method as one would first write it. The widest category would not fit."""
    table = table.drop(columns="group5_0")
    quartiles = {
        name: pd.qcut(table[name], 4, duplicates="drop") for name in table.select_dtypes("number")
    }
    codes = table.assign(**quartiles).apply(lambda values: pd.factorize(values)[0])
    for name in codes:
        others = codes.drop(columns=name)
        RandomForestClassifier(n_jobs=2, random_state=0).fit(others, codes[name]).predict(others)


def detector(table: pd.DataFrame) -> None:
    Detector().fit_score(table)


IN_MEMORY = {each.__name__: each for each in (detector, isolation_forest, default_forests)}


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

    small, medium, large = (
        write(folder / f"{rows}.parquet", rows) for rows in (10**3, 10**5, 10**6)
    )
    report("micad --help", "-m", "micad", "--help")
    command("run, 1,000 rows, first in its workspace", "run", small)
    command("run, 1,000 rows", "run", small)
    for name in list(IN_MEMORY)[: 3 if full else 2]:
        in_memory(name, "100,000 rows", medium)
    in_memory(
        "detector", "100,000 rows, 200 variables", write(folder / "wide.parquet", 10**5, copies=10)
    )
    for name in ("detector", "isolation_forest"):
        in_memory(name, "1,000,000 rows", large)
    in_memory(
        "detector",
        "1,000,000 rows, a category of 100,000",
        write(folder / "many.parquet", 10**6, widest=10**5),
    )
    command("run, 1,000,000 rows", "run", large)
    command("train, 1,000,000 rows", "train", large)
    for suffix in ("parquet", "csv") if full else ():
        for rows in (10**6, 10**7):
            command(
                f"score, {rows:,} rows of {suffix}",
                "score",
                write(folder / f"batch.{suffix}", rows),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--full", action="store_true", help="add the default forests and 10,000,000 rows"
    )
    parser.add_argument(
        "--one", nargs=2, metavar=("NAME", "TABLE"), help="time one detector on one table"
    )
    arguments = parser.parse_args()
    if arguments.one:
        table = pd.read_parquet(arguments.one[1]).drop(columns="id")
        started = time.perf_counter()
        IN_MEMORY[arguments.one[0]](table)
        print(time.perf_counter() - started)
    else:
        with TemporaryDirectory() as folder:
            measure(Path(folder), arguments.full)


if __name__ == "__main__":
    main()
