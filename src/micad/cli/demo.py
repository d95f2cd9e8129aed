"""The demo's tables, and how many of their planted faults were caught."""

from pathlib import Path
from shlex import join

import pandas as pd

from micad import synthetic
from micad.cli.driving import drive
from micad.cli.options import HERE, Place
from micad.store.files import atomic
from micad.tasks.request import open_run

_LEDGER_ROWS = 2000


def run_demo(place: Place, rows: int) -> None:
    """The claims come last, so that commands which take the latest run take theirs."""
    workspace = place.workspace()
    claims, ledger = synthetic.claims(rows), synthetic.ledger(_LEDGER_ROWS)
    for name, (table, faults), listed, options in (
        ("ledger", ledger, "ledger-faults", {}),
        ("claims", claims, "faults", {"entity": "provider", "amount": "bill"}),
    ):
        source = workspace.folder("demo") / f"{name}.csv"
        for path, content in ((source, table), (source.with_stem(listed), faults.reset_index())):
            with atomic(path) as draft:
                content.to_csv(draft, index=False)
        run = open_run(workspace, "run", [str(source)], place.config, options)
        drive(workspace, run)
        print(_catch(source, faults, run.folder), end="\n\n")
    out = [] if place.out == HERE.out else ["--out", str(place.out)]
    print(f"Review the cases of both in your browser: {join(['micad', 'open', *out])}")


def _catch(source: Path, faults: pd.Series, run: Path) -> str:
    scores = pd.read_parquet(run / "scores.parquet").set_index("row")
    caught = scores.join(faults, how="inner").query("flagged")
    named = (caught["top_variable"] == caught[faults.name]).sum()
    return (
        f"The synthetic table is {source}. Of its {len(faults)} planted faults, "
        f"{len(caught)} were flagged"
        + (f", {named} with the right value named." if faults.name == "column" else ".")
    )
