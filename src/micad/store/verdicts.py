"""Stored verdicts. Each carries its record's values, so that it outlives the record's run."""

import json
from collections.abc import Sequence

import pandas as pd

from micad.schemas.columns import WRITTEN, Column, written_name
from micad.schemas.findings import read_findings
from micad.store.database import DATABASE, transaction
from micad.store.layout import Workspace
from micad.store.runs import Run

FIELDS = ["key", "verdict", "run", "row", "record", "written", "named", "source", "taken"]


def history(workspace: Workspace) -> pd.DataFrame:
    """Return every verdict ever given on a whole record, oldest first."""
    rows = []
    if (workspace.root / DATABASE).exists():
        with transaction(workspace.root) as database:
            rows = database.execute(
                f"select {', '.join(FIELDS)} from verdicts where record != '{{}}' order by seq"
            ).fetchall()
    return pd.DataFrame(map(tuple, rows), columns=FIELDS)


def of_findings(workspace: Workspace, run: Run) -> pd.DataFrame:
    """Return a run's `findings.parquet`, with the `verdict` now in force on each one's record."""
    found = read_findings(run.folder / "findings.parquet")
    with transaction(workspace.root) as database:
        known = database.execute(
            "select row, verdict from sightings join records on id = record"
            " where run = ? and verdict is not null",
            [run.name],
        )
        verdicts = found["row"].map(dict(map(tuple, known))).astype("str")
    return found.rename(columns={"verdict": "verdict (id)"}).assign(verdict=verdicts)


def pack(records: pd.DataFrame, columns: Sequence[Column]) -> pd.DataFrame:
    """Return each `record` and what was `written` otherwise, without free text and the label."""
    names = [c.name for c in columns if c.kind != "text" and c.role != "label"]
    typed, texts = (
        some.astype(object).where(some.notna(), None).to_dict("index")
        for wanted in (names, list(map(written_name, names)))
        for some in [records.reset_index(drop=True).filter(wanted)]
    )
    written = (
        {k.removeprefix(WRITTEN): v for k, v in each.items() if v} for each in texts.values()
    )
    return pd.DataFrame(
        {
            "record": [json.dumps(each, default=str) for each in typed.values()],
            "written": [json.dumps(each) for each in written],
        }
    )
