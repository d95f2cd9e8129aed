"""`review.xlsx`: the queue and a random sample, with a drop-down for the verdicts."""

import math
from pathlib import Path
from typing import Any

import pandas as pd
import xlsxwriter

from micad.schemas.columns import ROW, match_key
from micad.schemas.findings import as_text
from micad.schemas.summary import Summary

_OURS = {  # with their widths
    **{"verdict": 11, "key": 6, "sample": 9, "reason": 70},
    **{"comment": 24, "correct column": 16, "correct value": 16},
    **{"score": 8, "at stake": 12, "row": 8},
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


def write_workbook(
    path: Path,
    summary: Summary,
    records: pd.DataFrame,
    keys: pd.Series,
    scores: pd.DataFrame,
    found: pd.DataFrame,
) -> None:
    """Write the `records` of `sheet_rows`. Their `keys` and `scores` are by row."""
    leads = {case.row: case for case in reversed(summary.queue)}
    stakes = found.dropna(subset="at_stake").drop_duplicates("row").set_index("row")["at_stake"]
    named = found.groupby("row")["variable"].agg(set)
    ids = [summary.id] if summary.id else []
    ours = [name for name in _OURS if name != "at stake" or summary.amount]
    theirs = [c.name for c in summary.columns if c.name in records and c.name not in ids]
    codes = {column.name for column in summary.columns if column.kind == "id"}
    values = {
        name: [as_text(each) if name in codes else each for each in records[name].tolist()]
        for name in (*ids, *theirs)
    }
    names = _free_names([*(f"{n} (id)" if match_key(n) in _OURS else n for n in ids), *theirs])
    header = [*names[: len(ids)], *ours, *names[len(ids) :]]
    options = {"constant_memory": True, "tmpdir": path.parent}
    with path.open("wb") as stream, xlsxwriter.Workbook(stream, options) as book:
        sheet = _Sheet(book, "Review")
        for place, name in enumerate(header):
            sheet.page.set_column(place, place, _OURS.get(name, min(max(len(name) + 4, 13), 30)))
            sheet.put(0, place, name, "header")
        for k, row in enumerate(records[ROW].tolist()):
            case, drawn = leads.get(row), row in summary.random_rows and row not in leads
            suspects = {each.name for each in case.suspects} if case else named.get(row, set())
            reason = case.headline if case else scores["reason"].get(row) or "A rejected row."
            own = {
                "verdict": (None, "verdict"),
                "key": (f"{summary.run}/{row}/{keys[row]:016x}", "key"),
                "sample": ("random" if drawn else "flagged", "text"),
                "reason": ("Not flagged; drawn at random." if drawn else reason, "reason"),
                "comment": (None, "verdict"),
                "correct column": (None if drawn else scores["top_variable"].get(row), "text"),
                "correct value": (None, "verdict"),
                "score": (None if drawn else scores["score"].get(row), "score"),
                "at stake": (stakes.get(row), "money"),
                "row": (row, "plain"),
            }
            cells = [(values[name][k], "text") for name in ids] + [own[name] for name in ours]
            for place, (value, style) in enumerate(cells):
                sheet.put(k + 1, place, value, style)
            for place, name in enumerate(theirs, len(cells)):
                sheet.put(k + 1, place, values[name][k], suspect=name in suspects)
        last, verdict = max(len(records), 1), len(ids)
        choice = {"validate": "list", "source": ["anomaly", "normal"]}
        sheet.page.data_validation(1, verdict, last, verdict, choice)
        sheet.page.autofilter(0, 0, last, len(header) - 1)
        sheet.page.freeze_panes(1, verdict + 1)
        book.add_worksheet("How to").write_column(0, 0, _HELP)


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

    def put(
        self, row: int, place: int, value: Any, style: str = "", *, suspect: bool = False
    ) -> None:
        if value is None or pd.isna(value):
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
