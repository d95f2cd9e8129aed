"""All that a run's files hold on some of its rows, read once."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import pandas as pd

from micad.schemas.columns import ROW, Column
from micad.schemas.findings import read_findings
from micad.store.records import pick, read_rejected
from micad.store.runs import Run

Plain = dict[str, Any]  # a table's row, with None for a blank


class Listed:
    """By row: the `findings`, strongest first, the `scores`, the `values` and the `keys`.

    The last two also cover the records that the findings name. `tables` has the same values, of
    the scored and of the rejected rows.
    """

    def __init__(self, run: Run, columns: list[Column], rows: Iterable[int]) -> None:
        self.findings: dict[int, list[Plain]] = defaultdict(list)
        rows, path = sorted(set(rows)), run.folder / "findings.parquet"
        if rows and path.exists():  # format 1 has none
            for each in sorted(_plain(read_findings(path, rows=rows)), key=lambda f: -f["points"]):
                self.findings[each["row"]].append(each)
        self._run, self._rows = run, rows
        related = [r for own in self.findings.values() for f in own for r in f["related"] or ()]
        rows = rows + [each["row"] for each in related if not each["run"]]
        refused = read_rejected(run.folder, columns)
        tables = pick(run.work / "records.parquet", ROW, rows), refused[refused[ROW].isin(rows)]
        self.tables = [table.reset_index(drop=True) for table in tables if len(table)]
        self.values = {each[ROW]: each for table in self.tables for each in _plain(table)}
        self.keys = keys_of(run, rows)

    @cached_property
    def scores(self) -> dict[int, Plain]:
        path, names = self._run.folder / "scores.parquet", ["score", "top_variable", "reason"]
        return {each["row"]: each for each in _plain(pick(path, "row", self._rows, names))}


def keys_of(run: Run, rows: list[int]) -> dict[int, str]:
    """Return the key of each of these rows' records, by row."""
    table = pick(run.work / "keys.parquet", "row", rows, ["key"])
    return {row: f"{key:016x}" for row, key in zip(table["row"], table["key"], strict=True)}


def _plain(table: pd.DataFrame) -> list[Plain]:
    names, columns = (
        list(table),
        [each.to_numpy(object, na_value=None) for _, each in table.items()],
    )
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
