"""Measure a night after many others against the first, and a run's size against its input's.

Scoring each earlier night would take a quarter of an hour. So they are scored as one batch, whose
cases stay in the database, and are then laid down night by night: a run's manifest, a file of
history for each check, and a scored file in the inbox. Prefect's own history starts empty.
"""

import argparse
import resource
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from micad import synthetic
from micad.nights.inbox import look_in_inbox
from micad.schemas.stages import FeedHistory
from micad.store import batches, history
from micad.store.runs import Run
from micad.store.workspace import Workspace


def micad(folder: Path, *arguments: str) -> float:
    """Return the CPU seconds of a command, with those of its server and its batches."""

    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = spent()
    command = [sys.executable, "-m", "micad", *arguments]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return spent() - before


def age(folder: Path, table: pd.DataFrame, nights: int) -> None:
    """Make the project look as if it had scored `table` in so many nights."""
    table.to_csv(folder / "year.csv", index=False)
    micad(folder, "score", "year.csv")
    feed = Workspace(folder / "micad-output").feed()
    (year,) = feed.runs()
    files = {path.parents[1].name: pd.read_parquet(path) for path in history.files(feed)}
    history.forget(feed, year.name)
    for night, rows in enumerate(np.array_split(np.arange(len(table)), nights)):
        table.iloc[rows].to_csv(folder / f"inbox/{night}.csv", index=False)
        created, day = (
            year.manifest.created - timedelta(nights - night),
            table["paid_on"].iloc[rows[0]],
        )
        home = year.folder.with_name(f"{created:%Y%m%d-%H%M%S-%f}-{night}")
        home.mkdir()
        shutil.copy(year.folder / "manifest.json", home)
        run = Run(feed, home)
        run.manifest.sources, run.manifest.input_hash = [f"{night}.csv"], str(night)
        run.manifest.day, run.manifest.rows["scored"] = day.date(), len(rows)
        run.save()
        of_run = FeedHistory(
            folder=history.folder_of(feed), runs=[], run=run.name, today=day.date()
        )
        for check, collected in files.items():
            history.remember(of_run, check, collected.iloc[rows], pd.Period(day, "M"))
    shutil.rmtree(year.folder)
    contents = look_in_inbox(feed, folder / "inbox", 0).settled
    with feed.workspace.database(write=True) as database:
        for content in contents:
            scored = {"name": "", "state": "scored", "was_scored": True}
            batches.save(database, batches.NightlyBatch(feed=feed.name, key=content, **scored))


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--rows", type=int, default=1000, help="a night")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--size", type=int, metavar="ROWS", help="only measure a run's size")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        first, late, saved = (Path(scratch, name) for name in ("first", "late", "saved"))
        (first / "inbox").mkdir(parents=True)
        for make in (synthetic.claims, synthetic.ledger) if given.size else ():
            make(given.size)[0].to_csv(file := first / "table.csv", index=False)
            micad(first, "train", file.name)
            micad(first, "score", file.name)
            run = Workspace(first / "micad-output").runs()[-1]
            print(f"{make.__name__}: {size_of(run.folder) / file.stat().st_size:.2f} times its CSV")
        if given.size:
            return
        (first / "micad.toml").write_text("[nightly]\nsettle_seconds = 0")
        table = synthetic.ledger((given.nights + 21) * given.rows, fault_share=0.002)[0]
        table[: 20 * given.rows].to_csv(first / "reference.csv", index=False)
        micad(first, "train", "reference.csv")
        micad(first, "nightly")  # Prefect makes its database
        shutil.copytree(first, late)
        age(late, table[20 * given.rows : -given.rows], given.nights)
        for command in (["nightly"], ["score", "inbox/tonight.csv"]):
            seconds: dict[Path, list[float]] = {first: [], late: []}
            for project in [first, late] * given.repeats:
                shutil.copytree(project / "micad-output", saved)
                table[-given.rows :].to_csv(project / "inbox/tonight.csv", index=False)
                seconds[project].append(micad(project, *command))
                shutil.rmtree(project / "micad-output")
                saved.rename(project / "micad-output")
            one, other = (min(each) for each in seconds.values())
            print(f"micad {command[0]}: {one:.1f} s, then {other:.1f} s: {other / one:.2f} times")


if __name__ == "__main__":
    main()
