"""Write a zip of a small synthetic project, with every kind of thing that a workspace stores.

    python tests/stored/capture.py tests/stored/format-N.zip

Run it with the release that made format N, and never again for that format. It uses the
documented commands alone, so the same script serves every release.
"""

import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import openpyxl

from micad.synthetic import claims

COLUMNS = ["claim_id", "provider", "treatment", "claimed_on", "bill", "medicines", "fee", "total"]
SETTINGS = """\
entity = "provider"
[weights]
bill = 2
[nightly]
settle_seconds = 0
[detectors.boxplot]
[detectors.lof]
"""


def micad(*arguments):
    subprocess.run([sys.executable, "-m", "micad", *arguments, "--out", "out"], check=True)


def write(name, seed, change=lambda table: table):
    table = claims(160, seed, fault_share=0.03)[0][COLUMNS]
    table["claim_id"] = f"N{seed}" + table["claim_id"]
    table["provider"] = [f"P{k % 8}" for k in range(160)]
    change(table).to_csv(name, index=False)
    return table


def capture():
    Path("inbox").mkdir()
    history = write("history.csv", 0)
    micad("run", "history.csv")
    micad("train", "history.csv", "--method", "classic", "--ignore", "provider")
    micad("score", "history.csv")
    Path("micad.toml").write_text(SETTINGS)
    micad("train", "history.csv")
    micad("score", "history.csv")
    verdicts = np.where(history["provider"] == "P3", "anomaly", "normal")
    history[["claim_id"]].assign(verdict=verdicts).to_csv("verdicts.csv", index=False)
    micad("review", "verdicts.csv")
    micad("learn")
    write("inbox/monday.csv", 1)
    write("inbox/tuesday.csv", 2, lambda table: table.assign(medicines=table["medicines"] * 100))
    micad("nightly")

    # A sheet that was written in, and has yet to be taken in.
    (path,) = Path("out/runs").glob("*monday/review.xlsx")
    book = openpyxl.load_workbook(path)
    book.worksheets[0]["B2"], book.worksheets[0]["B3"] = "normal", "anomaly"
    book.save(path)
    shutil.rmtree("out/prefect", ignore_errors=True)


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute().with_suffix("")
    with TemporaryDirectory(prefix="project-") as scratch, chdir(scratch):
        capture()
        shutil.make_archive(str(target), "zip", scratch)
