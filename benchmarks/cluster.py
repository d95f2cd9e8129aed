"""Score a folder of synthetic records on two Dask workers: time, memory and the serial share."""

import argparse
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
import psutil
from distributed import Client, LocalCluster
from speed import records

from micad.execution.cluster import KEEP_MEMORY

_FILE_ROWS = 250_000


def measure(folder: Path, rows: int) -> None:
    (batch := folder / "batch").mkdir()
    for start in range(0, rows, _FILE_ROWS):
        records(start, _FILE_ROWS).to_parquet(batch / f"part-{start:010}.parquet")
    micad = [sys.executable, "-m", "micad"]
    subprocess.run([*micad, "train", min(batch.iterdir())], cwd=folder, check=True)
    with (
        dask.config.set(KEEP_MEMORY),
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        (folder / "micad.toml").write_text(f'[compute]\ndask = "{cluster.scheduler_address}"')
        started, busy, peak = time.perf_counter(), Counter[int](), 0
        with psutil.Popen([*micad, "score", batch], cwd=folder) as driver:
            while driver.poll() is None:
                peak = max(peak, driver.memory_info().rss)
                busy[sum(map(bool, client.processing().values()))] += 1
                time.sleep(0.25)
        assert driver.returncode == 0
    print(
        f"{rows:,} records in {time.perf_counter() - started:.0f} s, with {peak / 2**30:.2f} GB in "
        f"the driver. No worker was busy for {busy[0] / busy.total():.0%} of the time, and only "
        f"one for {busy[1] / busy.total():.0%}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=30_000_000)
    with TemporaryDirectory() as scratch:
        measure(Path(scratch), parser.parse_args().rows)
