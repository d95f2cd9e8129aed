"""Stored verdicts. Each carries its record's values, so that it outlives the record's run."""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd

from micad.schemas.columns import Column, written_name
from micad.schemas.findings import read_findings
from micad.store.database import DATABASE, transaction
from micad.store.layout import Workspace
from micad.store.runs import Run

FIELDS = ["key", "verdict", "run", "row", "record", "written", "named", "source", "taken"]


def history(workspace: Workspace) -> pd.DataFrame:
    """Return every verdict ever given on a whole record, oldest first."""
    rows, query = (
        [],
        f"select {', '.join(FIELDS)} from verdicts where record != '{{}}' order by seq",
    )
    if (workspace.root / DATABASE).exists():
        with transaction(workspace.root) as database:
            rows = database.rows(query)
    return pd.DataFrame(rows, columns=FIELDS)


def of_findings(workspace: Workspace, run: Run) -> pd.DataFrame:
    """Return a run's `findings.parquet`, with the `verdict` now in force on each one's record."""
    found = read_findings(run.folder / "findings.parquet")
    with transaction(workspace.root) as database:
        own = "sightings join records on id = record where run = ? and verdict is not null"
        verdicts = found["row"].map(database.pairs(f"select row, verdict from {own}", run.name))
    return found.rename(columns={"verdict": "verdict (id)"}).assign(verdict=verdicts.astype("str"))


def pack(values: dict[str, Any], columns: Sequence[Column]) -> dict[str, str]:
    """Return the `record` and what was `written` otherwise, without free text and the label."""
    names = [c.name for c in columns if c.kind != "text" and c.role != "label" and c.name in values]
    written = {name: text for name in names if (text := values.get(written_name(name)))}
    record = {name: values[name] for name in names}
    return {"record": json.dumps(record, default=str), "written": json.dumps(written)}
