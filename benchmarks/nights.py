"""Measure a night after many others against the first, and a run's size against its input's.

The earlier nights are really scored, in this process, in ten to twenty minutes. Prefect's own
history starts empty.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from micad import synthetic
from micad.flows.local import run_here
from micad.nights.night import Night
from micad.store.workspace import Workspace

_TRAINED_NIGHTS = 20


def micad(folder: Path, *arguments: str) -> float:
    """Return the CPU seconds of a command, with those of its server and its batches."""

    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = spent()
    command = [sys.executable, "-m", "micad", *arguments]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return spent() - before


def age(folder: Path, table: pd.DataFrame, rows: int) -> None:
    """Score a table through the project's inbox, so many `rows` a night."""
    feed = Workspace(folder / "micad-output").feed()
    for start in range(0, len(table), rows):
        table[start : start + rows].to_csv(folder / f"inbox/{start:09}.csv", index=False)
        for run in Night(feed, None, folder).due_runs():
            run_here(run)


def tonight(project: Path, table: pd.DataFrame, *command: str) -> float:
    """Return the CPU seconds of a command on one more batch, and leave the project as it was."""
    workspace, saved = project / "micad-output", project / "saved"
    shutil.copytree(workspace, saved)
    table.to_csv(project / "inbox/tonight.csv", index=False)
    os.sync()  # or the command would pay for writing that copy
    seconds = micad(project, *command)
    (project / "inbox/tonight.csv").unlink()
    shutil.rmtree(workspace)
    saved.rename(workspace)
    return seconds


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def measure_sizes(folder: Path, rows: int) -> None:
    for make in (synthetic.claims, synthetic.ledger):
        make(rows)[0].to_csv(file := folder / "table.csv", index=False)
        micad(folder, "train", file.name, "--out", make.__name__)
        micad(folder, "score", file.name, "--out", make.__name__)
        run = Workspace(folder / make.__name__).runs()[-1]
        print(f"{make.__name__}: {size_of(run.folder) / file.stat().st_size:.2f} times its CSV")


def measure_nights(folder: Path, nights: int, rows: int, repeats: int) -> None:
    first, late = folder / "first", folder / "late"
    (first / "inbox").mkdir(parents=True)
    (first / "micad.toml").write_text("[nightly]\nsettle_seconds = 0")
    table = synthetic.ledger((_TRAINED_NIGHTS + nights + 1) * rows, fault_share=0.002)[0]
    trained = _TRAINED_NIGHTS * rows
    table[:trained].to_csv(first / "reference.csv", index=False)
    micad(first, "train", "reference.csv")
    micad(first, "nightly")  # Prefect makes its database
    shutil.copytree(first, late)
    age(late, table[trained:-rows], rows)

    score, last = ("score", "inbox/tonight.csv"), table[-rows:]
    nights_by_title = {
        "micad nightly": [(first, last, "nightly"), (late, last, "nightly")],
        "micad score": [(first, last, *score), (late, last, *score)],
        "a full extract": [(late, last, *score), (late, table[trained:], *score)],
    }
    for title, pair in nights_by_title.items():
        seconds = [[tonight(*night) for night in pair] for _ in range(repeats)]
        one, other = map(min, zip(*seconds, strict=True))
        print(f"{title}: {one:.1f} s, then {other:.1f} s: {other / one:.2f} times", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--rows", type=int, default=1000, help="a night")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--size", type=int, metavar="ROWS", help="only measure a run's size")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        if given.size:
            measure_sizes(Path(scratch), given.size)
        else:
            measure_nights(Path(scratch), given.nights, given.rows, given.repeats)


if __name__ == "__main__":
    main()
