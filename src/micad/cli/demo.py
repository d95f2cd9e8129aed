"""The demo's tables, and how many of their planted faults were caught."""

from pathlib import Path
from shlex import join
from typing import Any

import pandas as pd

from micad import synthetic
from micad.cli.options import HERE, Place
from micad.cli.running import do_run
from micad.runs.opening import open_run
from micad.store.files import atomic

_LEDGER_ROWS = 2000


def run_demo(place: Place, rows: int) -> None:
    """Judge a synthetic ledger with its vendor master, and then so many synthetic claims."""
    ledger, ledger_faults = synthetic.ledger(_LEDGER_ROWS)
    master = place.workspace().folder("demo") / "vendors.csv"
    with atomic(master) as draft:
        synthetic.vendor_master(_LEDGER_ROWS).to_csv(draft, index=False)
    tables = {"tables": {"vendors": {"source": str(master)}}}
    _judge_table(place, "ledger", ledger, "ledger-faults", ledger_faults, tables)
    claims, faults = synthetic.claims(rows)
    _judge_table(
        place, "claims", claims, "faults", faults, {"entity": "provider", "amount": "bill"}
    )
    out = [] if place.out == HERE.out else ["--out", str(place.out)]
    print(f"Review the cases of both in your browser: {join(['micad', 'open', *out])}")


def _judge_table(
    place: Place,
    name: str,
    table: pd.DataFrame,
    faults_name: str,
    faults: pd.Series,
    options: dict[str, Any],
) -> None:
    """Save a table and the list of its planted faults as CSV, judge it, and print the catch."""
    feed = place.chosen_feed(may_be_new=True)
    source = feed.workspace.folder("demo") / f"{name}.csv"
    for path, content in ((source, table), (source.with_stem(faults_name), faults.reset_index())):
        with atomic(path) as draft:
            content.to_csv(draft, index=False)
    run = open_run(feed, "run", [str(source)], place.config, options)
    do_run(run)
    print(_describe_catch(source, faults, run.folder), end="\n\n")


def _describe_catch(source: Path, faults: pd.Series, run_folder: Path) -> str:
    """Return how many planted faults were flagged; and rightly named, where they are columns."""
    scores = pd.read_parquet(run_folder / "scores.parquet").set_index("row")
    caught = scores.join(faults, how="inner").query("flagged")
    text = f"The synthetic table is {source}. Of its {len(faults)} planted faults, "
    text += f"{len(caught)} were flagged"
    if faults.name == "column":
        text += f", {(caught['top_variable'] == caught['column']).sum()} with the right value named"
    return f"{text}."
