"""Stored verdicts. Each carries its record's values, so that it outlives the record's run."""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd

from micad.schemas.columns import Column, written_name
from micad.schemas.findings import read_findings
from micad.store.cases import NO_VALUES, SPEAKS_FOR_ROW
from micad.store.feeds import Feed
from micad.store.runs import Run

FIELDS = ["key", "verdict", "run", "row", "record", "written", "named", "source", "taken"]


def verdicts_of(feed: Feed) -> pd.DataFrame:
    """Return every verdict ever given on a whole record of the feed, oldest first."""
    query = f"select {', '.join(FIELDS)} from verdicts where feed = ? and record != ? order by seq"
    with feed.workspace.database() as database:
        return pd.DataFrame(database.rows(query, feed.name, NO_VALUES), columns=FIELDS)


def case_records_of_other_shapes(feed: Feed, shape: str) -> pd.DataFrame:
    """Return the records of the feed's cases whose keys were made from other columns than now."""
    with feed.workspace.database() as database:
        rows = database.rows(
            "select key, null, record, written from evidence indexed by evidence_by_shape"
            " cross join records using (id)"
            " where shape != ? and feed = ? and key is not null and record != ? order by id",
            shape,
            feed.name,
            NO_VALUES,
        )
    return pd.DataFrame(rows, columns=["key", "verdict", "record", "written"])


def findings_with_verdicts(run: Run) -> pd.DataFrame:
    """Return a run's `findings.parquet`, with the `verdict` now in force on each one's record."""
    findings = read_findings(run.folder / "findings.parquet")
    with run.feed.workspace.database() as database:
        by_row = database.pairs(
            "select row, verdict from sightings join records on id = record"
            f" where run = ? and verdict is not null and {SPEAKS_FOR_ROW}",
            run.name,
        )
    findings = findings.rename(columns={"verdict": "verdict (id)"})
    return findings.assign(verdict=findings["row"].map(by_row).astype("str"))


def values_as_json(values: dict[str, Any], columns: Sequence[Column]) -> dict[str, str]:
    """Return the `record` and what was `written` otherwise, without free text and the label."""
    kept = [column for column in columns if column.kind != "text" and column.role != "label"]
    record = {column.name: values[column.name] for column in kept if column.name in values}
    written = {name: text for name in record if (text := values.get(written_name(name)))}
    return {"record": json.dumps(record, default=str), "written": json.dumps(written)}
