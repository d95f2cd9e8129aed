"""Stored verdicts. Each carries its record's values, so that it outlives the record's run."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

import pandas as pd

from micad.schemas.columns import WRITTEN, Column, written_name
from micad.store.database import DATABASE, transaction
from micad.store.layout import Workspace

FIELDS = ["key", "verdict", "run", "row", "record", "written", "named", "source", "taken"]


def history(workspace: Workspace) -> pd.DataFrame:
    """Return every verdict ever taken in, oldest first."""
    rows = []
    if (workspace.root / DATABASE).exists():
        with transaction(workspace.root) as database:
            rows = database.execute(
                f"select {', '.join(FIELDS)} from verdicts order by seq"
            ).fetchall()
    return pd.DataFrame(map(tuple, rows), columns=FIELDS)


def append(workspace: Workspace, verdicts: pd.DataFrame) -> None:
    """Store verdicts, all or none."""
    stamped = verdicts.assign(taken=datetime.now(UTC).isoformat())[FIELDS]
    with transaction(workspace.root, write=True) as database:
        insert = (
            f"insert into verdicts ({', '.join(FIELDS)}) values ({', '.join('?' * len(FIELDS))})"
        )
        database.executemany(insert, stamped.astype(object).to_numpy().tolist())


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
