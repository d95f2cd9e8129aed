"""The demo's table, and how many of its planted faults a run caught."""

from pathlib import Path

import pandas as pd

from micad.store.files import atomic
from micad.store.layout import Workspace
from micad.store.runs import Run
from micad.synthetic import claims
from micad.tasks.request import open_run

_OPTIONS = {"entity": "provider", "amount": "bill"}


def open_demo(workspace: Workspace, rows: int, config: Path | None) -> Run:
    """Write the synthetic claims and the list of their faults, and open a run on them."""
    table, faults = claims(rows)
    folder = workspace.folder("demo")
    for name, content in (("claims.csv", table), ("faults.csv", faults.reset_index())):
        with atomic(folder / name) as draft:
            content.to_csv(draft, index=False)
    return open_run(workspace, "run", [str(folder / "claims.csv")], config, _OPTIONS)


def describe_catch(run: Run) -> str:
    source = Path(run.manifest.sources[0])
    faults = pd.read_csv(source.with_name("faults.csv")).merge(
        pd.read_parquet(run.folder / "scores.parquet")
    )
    caught = faults[faults["flagged"]]
    named = (caught["top_variable"] == caught["column"]).sum()
    return (
        f"The synthetic table is {source}. Of its {len(faults)} planted faults, "
        f"{len(caught)} were flagged, {named} with the right value named."
    )
