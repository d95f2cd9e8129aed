"""Write each table's first cases for a blind reading, or count the marks that a reader gave them.

    python benchmarks/reading.py TABLES SHEETS   # writes a CSV file a table into SHEETS
    python benchmarks/reading.py --count SHEETS

A sheet has the first 25 `wrong` or `likely` cases, shuffled and without their levels. Its reader
looks each up in the table, and writes `worth`, `in order` or `silly` as its `mark`. docs/queue.md
has the rule.
"""

import argparse
from pathlib import Path

import pandas as pd
from tables import load

from micad import Detector

_READ = 25


def write_sheets(tables: Path, sheets: Path) -> None:
    """Write a sheet for each table: the `rows` of each case, counted from 0, and its `reason`."""
    sheets.mkdir(parents=True)
    for name, table in load(tables).items():
        cases = Detector().fit_score(table).cases
        first = cases[cases["level"] != "unusual"][:_READ].sample(frac=1, random_state=0)
        sheet = first[["rows", "reason"]].assign(mark="")
        sheet.to_csv(sheets / f"{name.replace('/', ' ')}.csv", index=False)


def count_marks(sheets: Path) -> pd.DataFrame:
    """Return the number and the share of the cases with each mark."""
    marks = pd.concat(pd.read_csv(file, dtype=str)["mark"] for file in sheets.glob("*.csv"))
    counts = marks.fillna("not read").value_counts()
    return pd.DataFrame({"cases": counts, "share": (counts / counts.sum()).round(2)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="?")
    parser.add_argument("sheets", type=Path)
    parser.add_argument("--count", action="store_true")
    arguments = parser.parse_args()
    if arguments.count:
        print(count_marks(arguments.sheets))
    else:
        write_sheets(arguments.tables, arguments.sheets)
