"""Time `micad run` on each table of a folder, beside a script with an isolation forest.

    python benchmarks/real_speed.py FOLDER [NAME...]

Each is a process of its own, and reads the Parquet file.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

# Each column that holds no numbers becomes the codes of its values.
_FOREST = """
import sys, pandas, sklearn.ensemble
table = pandas.read_parquet(sys.argv[1])
table = table.apply(lambda c: c.astype(float) if c.dtype.kind in "if" else c.factorize()[0])
sklearn.ensemble.IsolationForest().fit(table.fillna(0)).score_samples(table.fillna(0))
"""


def seconds_of(*arguments: str | Path) -> float:
    """Return how long Python takes with these arguments."""
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def main(folder: str, *names: str) -> None:
    """Print each table's size, both times and their ratio; then the median and the worst."""
    ratios = []
    for file in sorted(Path(folder).glob("*.parquet")):
        if names and file.stem not in names:
            continue
        with TemporaryDirectory() as out:
            ours = seconds_of("-m", "micad", "run", file, "--out", out)
        forest, size = seconds_of("-c", _FOREST, file), pq.read_metadata(file)
        ratios.append(ours / forest)
        shape = f"{size.num_rows:,} x {size.num_columns}"
        print(f"{file.stem:12} {shape:>12} {ours:5.1f} s {forest:4.1f} s {ratios[-1]:4.1f}")
    print(f"median {statistics.median(ratios):.1f}, worst {max(ratios):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
