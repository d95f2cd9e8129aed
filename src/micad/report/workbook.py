"""`review.xlsx`: the queue and a random sample, with a drop-down for the verdicts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import xlsxwriter

from micad.report.sheets import SheetCell, TypedWriter
from micad.schemas.cases import Case
from micad.schemas.columns import match_key
from micad.schemas.findings import as_text
from micad.schemas.outputs import VERDICT_SO_FAR
from micad.schemas.summary import Summary
from micad.store.listed import Listed


class _ReviewColumn(NamedTuple):
    """A column that micad adds: its width in characters, and the name of its style."""

    width: int
    style: str


_REVIEW_COLUMNS = {
    "verdict": _ReviewColumn(11, "verdict"),
    VERDICT_SO_FAR: _ReviewColumn(14, "key"),
    "key": _ReviewColumn(6, "key"),
    "sample": _ReviewColumn(9, "text"),
    "level": _ReviewColumn(9, "text"),
    "reason": _ReviewColumn(70, "reason"),
    "comment": _ReviewColumn(24, "verdict"),
    "correct column": _ReviewColumn(16, "text"),
    "correct value": _ReviewColumn(16, "verdict"),
    "score": _ReviewColumn(8, "score"),
    "at stake": _ReviewColumn(12, "money"),
    "row": _ReviewColumn(8, "plain"),
}
# The table's own columns are as wide as their names and a filter's button, within these limits.
_BUTTON_WIDTH = 4
_NARROWEST = 13
_WIDEST = 30
_HELP = (
    "Choose a verdict for each record that you check: anomaly or normal. Leave the others blank.",
    "The shaded values are the suspect ones.",
    "A comment is kept. So is a correct value, for the column that is named beside it.",
    "Records whose sample is 'random' were not flagged. Check them too: they show what is missed.",
    "Sort and filter as you like, but keep the key column: it ties a verdict to its record.",
    "Save the file. Drop it on Check a file in the app, or run: micad review review.xlsx",
)


def sheet_rows(summary: Summary, budget: int) -> list[int]:
    """Return the rows of the queue's cases, as far as the budget goes, and then the sample.

    Each case has its leading record there. Its other members follow it while there is room.
    """
    room = budget - len(summary.queue)
    rows = []
    for case in summary.queue:
        others = case.members[1 : room + 1] if case.flagged else []
        rows += [case.row, *others]
        room -= len(others)
    return list(dict.fromkeys([*rows, *summary.random_rows]))


def write_workbook(
    path: Path, summary: Summary, listed: Listed, rows: list[int], verdicts: Mapping[int, str] = {}
) -> None:
    """Write the review sheet with a line for each of `rows`, which `listed` must have read.

    Args:
        verdicts: Those given so far, by row. They are filled in, and repeated in a further column,
            by which the sheet later shows which of them were changed.
    """
    content = _SheetContent(summary, listed, verdicts)
    header = content.header()
    options = {"constant_memory": True, "tmpdir": path.parent}
    with path.open("wb") as stream, xlsxwriter.Workbook(stream, options) as book:
        writer = TypedWriter(book, "Review")
        for place, name in enumerate(header):
            writer.sheet.set_column(place, place, _width_of(name))
        writer.write_line(0, [SheetCell(name, "header") for name in header])
        for line, row in enumerate(rows, start=1):
            writer.write_line(line, content.cells(row))

        last_line, verdict_place = max(len(rows), 1), header.index("verdict")
        drop_down = {"validate": "list", "source": ["anomaly", "normal"]}
        writer.sheet.data_validation(1, verdict_place, last_line, verdict_place, drop_down)
        writer.sheet.autofilter(0, 0, last_line, len(header) - 1)
        writer.sheet.freeze_panes(1, verdict_place + 1)
        book.add_worksheet("How to").write_column(0, 0, _HELP)


class _SheetContent:
    """What the sheet holds: the id if there is one, the review columns, then the table's others."""

    def __init__(self, summary: Summary, listed: Listed, verdicts: Mapping[int, str]) -> None:
        self._summary = summary
        self._verdicts = verdicts
        self._listed = listed
        self._best_case_by_lead = {case.row: case for case in reversed(summary.queue)}
        self._levels = {row: case.level for case in reversed(summary.queue) for row in case.members}
        self._id_columns = [summary.id] if summary.id else []
        is_wanted = {"at stake": summary.stake_unit, VERDICT_SO_FAR: verdicts}
        self._review_columns = [name for name in _REVIEW_COLUMNS if is_wanted.get(name, True)]
        present = {name for table in listed.tables for name in table} - {summary.id}
        self._table_columns = [column.name for column in summary.columns if column.name in present]
        self._code_columns = {column.name for column in summary.columns if column.kind == "id"}

    def header(self) -> list[str]:
        """Return the columns' titles. Those of the table give way to the review columns'."""
        ids = [f"{n} (id)" if match_key(n) in _REVIEW_COLUMNS else n for n in self._id_columns]
        titles = _free_names(ids + self._table_columns)
        return [*titles[: len(ids)], *self._review_columns, *titles[len(ids) :]]

    def cells(self, row: int) -> list[SheetCell]:
        """Return the line of one record."""
        case = self._best_case_by_lead.get(row)
        if case:
            suspects = {suspect.name for suspect in case.suspects}
        else:
            suspects = {finding["variable"] for finding in self._listed.findings[row]}
        review = self._review_values(row, case)
        return [
            *(SheetCell(self._value(row, name), "text") for name in self._id_columns),
            *(SheetCell(review.get(n), _REVIEW_COLUMNS[n].style) for n in self._review_columns),
            *(SheetCell(self._value(row, n), None, n in suspects) for n in self._table_columns),
        ]

    def _value(self, row: int, column: str) -> Any:
        """Return one of a record's values. A code is text, so that it keeps all its digits."""
        value = self._listed.values[row].get(column)
        return as_text(value) if column in self._code_columns else value

    def _review_values(self, row: int, case: Case | None) -> dict[str, Any]:
        """Return what the review columns start with. `case` is the one that the record leads."""
        listed = self._listed
        stakes = (f["at_stake"] for f in listed.findings[row] if f["at_stake"] is not None)
        key = f"{self._summary.run}/{row}/{listed.keys[row]}"
        values = {"key": key, "row": row, "at stake": next(stakes, None)}
        values |= dict.fromkeys(("verdict", VERDICT_SO_FAR), self._verdicts.get(row))
        if row in self._summary.random_rows and not case:
            return values | {"sample": "random", "reason": "Not flagged; drawn at random."}
        scores = listed.scores.get(row, {})
        return values | {
            "sample": "flagged",
            "level": self._levels.get(row),
            "reason": case.headline if case else scores.get("reason") or "A rejected row.",
            "correct column": scores.get("top_variable"),
            "score": scores.get("score"),
        }


def _width_of(title: str) -> int:
    """Return the width of the column with this title, in characters."""
    if title in _REVIEW_COLUMNS:
        return _REVIEW_COLUMNS[title].width
    return min(max(len(title) + _BUTTON_WIDTH, _NARROWEST), _WIDEST)


def _free_names(names: list[str]) -> list[str]:
    """Return the table's names, with `key (2)` for one that a review column has in any spelling."""
    taken = {*_REVIEW_COLUMNS, *map(match_key, names)}
    free_names = []
    for name in names:
        free_name, number = name, 1
        while match_key(name) in _REVIEW_COLUMNS and match_key(free_name) in taken:
            number += 1
            free_name = f"{name} ({number})"
        taken.add(match_key(free_name))
        free_names.append(free_name)
    return free_names
