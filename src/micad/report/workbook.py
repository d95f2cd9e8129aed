"""`review.xlsx`: the queue and a random sample, with a drop-down for the verdicts."""

import math
from pathlib import Path
from typing import Any

import pandas as pd
import xlsxwriter

from micad.schemas.columns import match_key
from micad.schemas.findings import as_text
from micad.schemas.summary import Case, Summary
from micad.store.listed import Listed

_OURS = {  # with their widths and styles
    "verdict": (11, "verdict"),
    "key": (6, "key"),
    "sample": (9, "text"),
    "reason": (70, "reason"),
    "comment": (24, "verdict"),
    "correct column": (16, "text"),
    "correct value": (16, "verdict"),
    "score": (8, "score"),
    "at stake": (12, "money"),
    "row": (8, "plain"),
}
_STYLES: dict[str, dict[str, Any]] = {
    "plain": {},
    "text": {"num_format": "@"},
    "reason": {"num_format": "@", "text_wrap": True},
    "key": {"num_format": "@", "font_color": "#8A9099", "align": "fill"},
    "verdict": {"bg_color": "#EAF2FB", "border": 1, "border_color": "#C5D6EA"},
    "score": {"num_format": "0.0"},
    "money": {"num_format": "#,##0.00"},
    "day": {"num_format": "yyyy-mm-dd"},
    "time": {"num_format": "yyyy-mm-dd hh:mm:ss"},
    "header": {"num_format": "@", "bold": True, "bg_color": "#EEF0F3", "bottom": 1},
}
_HELP = (
    "Choose a verdict for each record that you check: anomaly or normal. Leave the others blank.",
    "The shaded values are the suspect ones.",
    "A comment is kept. So is a correct value, for the column that is named beside it.",
    "Records whose sample is 'random' were not flagged. Check them too: they show what is missed.",
    "Sort and filter as you like, but keep the key column: it ties a verdict to its record.",
    "Save the file, then run: micad review review.xlsx",
)


def sheet_rows(summary: Summary, budget: int) -> list[int]:
    """Return the rows of the queue's cases, as far as the budget goes, and then the sample.

    Each case has its leading record there. Its other members follow it while there is room.
    """
    spare, rows = budget - len(summary.queue), []
    for case in summary.queue:
        others = case.members[1 : spare + 1] if case.flagged else []
        rows += [case.row, *others]
        spare -= len(others)
    return list(dict.fromkeys([*rows, *summary.random_rows]))


def write_workbook(path: Path, summary: Summary, listed: Listed, rows: list[int]) -> None:
    leads = {case.row: case for case in reversed(summary.queue)}
    ids = [summary.id] if summary.id else []
    ours = [name for name in _OURS if name != "at stake" or summary.amount]
    present = {name for table in listed.tables for name in table} - set(ids)
    theirs = [column.name for column in summary.columns if column.name in present]
    codes = {column.name for column in summary.columns if column.kind == "id"}
    names = _free_names([*(f"{n} (id)" if match_key(n) in _OURS else n for n in ids), *theirs])
    header = [*names[: len(ids)], *ours, *names[len(ids) :]]
    options = {"constant_memory": True, "tmpdir": path.parent}
    with path.open("wb") as stream, xlsxwriter.Workbook(stream, options) as book:
        sheet = _Sheet(book, "Review")
        for place, name in enumerate(header):
            width = _OURS[name][0] if name in _OURS else min(max(len(name) + 4, 13), 30)
            sheet.page.set_column(place, place, width)
            sheet.put(0, place, name, "header")
        for k, row in enumerate(rows, 1):
            case, own = leads.get(row), _own_cells(summary, listed, row, leads.get(row))
            suspects = {each["variable"] for each in listed.findings[row]}
            suspects = {each.name for each in case.suspects} if case else suspects
            values = {n: as_text(v) if n in codes else v for n, v in listed.values[row].items()}
            cells = [(values.get(name), "text", False) for name in ids]
            cells += [(own.get(name), _OURS[name][1], False) for name in ours]
            cells += [(values.get(name), "", name in suspects) for name in theirs]
            for place, cell in enumerate(cells):
                sheet.put(k, place, *cell)
        last, verdict = max(len(rows), 1), len(ids)
        choice = {"validate": "list", "source": ["anomaly", "normal"]}
        sheet.page.data_validation(1, verdict, last, verdict, choice)
        sheet.page.autofilter(0, 0, last, len(header) - 1)
        sheet.page.freeze_panes(1, verdict + 1)
        book.add_worksheet("How to").write_column(0, 0, _HELP)


def _own_cells(summary: Summary, listed: Listed, row: int, case: Case | None) -> dict[str, Any]:
    """`case` is the one that the record leads."""
    stakes = (each["at_stake"] for each in listed.findings[row] if each["at_stake"] is not None)
    key, scored = f"{summary.run}/{row}/{listed.keys[row]}", listed.scores.get(row, {})
    own = {"key": key, "row": row, "at stake": next(stakes, None)}
    if row in summary.random_rows and not case:
        return own | {"sample": "random", "reason": "Not flagged; drawn at random."}
    own["reason"] = case.headline if case else scored.get("reason") or "A rejected row."
    own["correct column"], own["score"] = scored.get("top_variable"), scored.get("score")
    return own | {"sample": "flagged"}


class _Sheet:
    """Writes each value by its type, so that no text is taken for a number, formula or link."""

    def __init__(self, book: xlsxwriter.Workbook, name: str) -> None:
        self.page = book.add_worksheet(name)
        self._formats = {
            (style, suspect): book.add_format(
                {"valign": "top", **keys, **({"bg_color": "#FDE3C8"} if suspect else {})}
            )
            for style, keys in _STYLES.items()
            for suspect in (False, True)
        }

    def put(self, row: int, place: int, value: Any, style: str, suspect: bool = False) -> None:
        if value is None:
            self.page.write_blank(row, place, None, self._formats[style or "plain", suspect])
        elif isinstance(value, int | float) and math.isfinite(value):
            self.page.write_number(row, place, value, self._formats[style or "plain", suspect])
        elif isinstance(value, pd.Timestamp) and value.year > 1900:  # a sheet has no earlier day
            style = "day" if value == value.normalize() else "time"
            self.page.write_datetime(row, place, value, self._formats[style, suspect])
        else:
            text, look = str(value), self._formats[style or "text", suspect]
            if text.startswith("<r>"):  # XlsxWriter would pass this on as its own markup
                self.page.write_rich_string(row, place, "<", "r", text[2:32_000], look)
            else:
                self.page.write_string(row, place, text[:32_000], look)


def _free_names(names: list[str]) -> list[str]:
    """The user's names, with `key (2)` for one that is, in any case, also one of ours."""
    taken, free = {*_OURS, *map(match_key, names)}, []
    for name in names:
        chosen, copy = name, 1
        while match_key(name) in _OURS and match_key(chosen) in taken:
            copy += 1
            chosen = f"{name} ({copy})"
        taken.add(match_key(chosen))
        free.append(chosen)
    return free
