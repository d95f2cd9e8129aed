"""The time that a vendor master adds to a run, and that of the named tests and working papers.

python benchmarks/related.py [PAYMENTS] [VENDORS]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from micad import synthetic


def write_tables(folder: Path, payments: int, vendors: int) -> None:
    """Write a synthetic ledger, its master filled up with idle vendors, and the settings."""
    synthetic.ledger(payments)[0].to_parquet(folder / "ledger.parquet")
    master = synthetic.vendor_master(payments)
    numbers = np.arange(vendors - len(master)).astype(str)
    idle = {"vendor": "Idle Trader " + numbers, "bank_account": "7000000" + numbers}
    master = pd.concat([master, pd.DataFrame(idle).assign(status="active")])
    master.to_csv(folder / "vendors.csv", index=False)
    (folder / "related.toml").write_text('[tables.vendors]\nsource = "vendors.csv"\n')


def seconds_of(folder: Path, *arguments: str) -> float:
    """Return how long a micad command takes."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "micad", *arguments]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def main(payments: int = 1_000_000, vendors: int = 100_000) -> None:
    """Print the seconds of each command."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_tables(folder, payments, vendors)
        commands = {
            "run, alone": ("run", "ledger.parquet", "--out", "alone"),
            "run, with the master": ("run", "ledger.parquet", "--config", "related.toml"),
            "audit": ("audit", "--to", "papers.xlsx"),
        }
        for label, arguments in commands.items():
            print(f"{label}: {seconds_of(folder, *arguments):.1f} s", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
