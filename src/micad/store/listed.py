"""All that a run's files hold on some of its rows, read once."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import pandas as pd

from micad.reading.rejected import read_rejected
from micad.schemas.columns import ROW, Column
from micad.schemas.findings import LEVELS, read_findings
from micad.store.records import PlainRow, pick, plain_rows
from micad.store.runs import Run

# A row's leading finding comes first. A row with none has an empty list.
FindingsByRow = dict[int, list[PlainRow]]


class Listed:
    """The findings, scores, values and keys of some rows of a run.

    Attributes:
        findings: Those on the rows.
        tables: The scored records, and the rejected ones, where there are any. They include the
            twins: the other records that the findings name.
        values: The same records, by row.
        keys: Their keys, by row.
    """

    def __init__(self, run: Run, columns: list[Column], rows: Iterable[int]) -> None:
        self._run = run
        self._rows = sorted(set(rows))
        self.findings = read_findings_by_row(run, self._rows)

        with_twins = self._rows + twin_rows(self.findings)
        scored = pick(run.work / "records.parquet", ROW, with_twins)
        rejected = read_rejected(run.folder / "rejected.parquet", columns)
        tables = scored, rejected[rejected[ROW].isin(with_twins)]
        self.tables = [table.reset_index(drop=True) for table in tables if len(table)]
        self.values = {record[ROW]: record for table in self.tables for record in plain_rows(table)}
        self.keys = keys_of(run, with_twins)

    @cached_property
    def scores(self) -> dict[int, PlainRow]:
        """The `score`, `flagged`, `top_variable` and `reason` of each row that was scored."""
        names = ["score", "flagged", "top_variable", "reason"]
        return scores_by_row(pick(self._run.folder / "scores.parquet", "row", self._rows, names))


def read_findings_by_row(run: Run, rows: list[int]) -> FindingsByRow:
    """Return the run's findings on these rows. A run of format 1 has none."""
    path = run.folder / "findings.parquet"
    if not rows or not path.exists():
        return defaultdict(list)
    return findings_by_row(read_findings(path, rows=rows))


def _precedence(finding: PlainRow) -> tuple[bool, int, float]:
    """Return a sort key by which a record's leading finding comes first."""
    return finding["points"] == 0, LEVELS.index(finding["level"]), -finding["points"]


def findings_by_row(findings: pd.DataFrame) -> FindingsByRow:
    """Return a table of findings as a list for each row, with the leading one first."""
    by_row = defaultdict(list)
    for finding in sorted(plain_rows(findings), key=_precedence):
        by_row[finding["row"]].append(finding)
    return by_row


def scores_by_row(scores: pd.DataFrame) -> dict[int, PlainRow]:
    """Return rows of `scores.parquet` by their `row`."""
    return {score["row"]: score for score in plain_rows(scores)}


def twin_rows(findings: FindingsByRow) -> list[int]:
    """Return the rows of the same batch's other records that the findings name."""
    rows = []
    for of_record in findings.values():
        for finding in of_record:
            rows += [other["row"] for other in finding["related"] or () if not other["run"]]
    return rows


def keys_of(run: Run, rows: list[int]) -> dict[int, str]:
    """Return the key of each of these rows' records, by row."""
    table = pick(run.work / "keys.parquet", "row", rows, ["key"])
    return {row: f"{key:016x}" for row, key in zip(table["row"], table["key"], strict=True)}
