"""Telling totals rows, footnotes and ruled lines from records."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from micad.reading.cells import as_text, flags, is_text, matches, tidy
from micad.reading.values import convert
from micad.schemas.columns import Column

TOTALS = "a totals row"
FOOTNOTE = "a note below the table"
DASHES = "a row of dashes below the header"
UNITS = "a row of units below the header"
SET_ASIDE = (TOTALS, FOOTNOTE, DASHES, UNITS)

_WORD = r"(grand |sub[- ]?)?totals?|sum|summe|gesamt(summe)?|totale?|totaal|toplam|итого|合計|合计"
_LABEL = rf"\s*(.+ )?({_WORD})([ :(].*)?\s*"
_LAST_ROWS = 5


class Totals:
    """Follows one file's rows, with the running sum of each number column."""

    def __init__(self, columns: Sequence[Column], rows: int) -> None:
        self._columns = {column.name: column for column in columns}
        self._numbers = [column.name for column in columns if column.kind == "number"]
        self._others = [c.name for c in columns if c.kind not in ("number", "empty")]
        self._rows, self._passed = rows, 0
        self._sums = np.zeros(len(self._numbers))
        self._peaks = np.zeros(len(self._numbers))
        self._blanks = dict.fromkeys(self._numbers + self._others, 0)

    def find(self, cells: Mapping[str, pa.Array], values: Mapping[str, pa.Array]) -> dict[int, str]:
        """Return the cause for each of the next rows that is no record, by its place."""
        count = len(next(iter(values.values())))
        found = dict.fromkeys(self._subtotals(cells, values), TOTALS)
        if not self._passed and _only_dashes(cells):
            found[0] = DASHES
        elif not self._passed and self._only_units(cells, values):
            found[0] = UNITS
        tail = min(max(self._rows - _LAST_ROWS - self._passed, 0), count)
        self._add(values, np.setdiff1d(np.arange(tail), list(found), assume_unique=True))
        for row in range(tail, count):
            if cause := found.get(row) or self._judge(cells, values, row):
                found[row] = cause
            else:
                self._add(values, np.array([row]))
        self._passed += count
        return found

    def _only_units(self, cells: Mapping[str, pa.Array], values: Mapping[str, pa.Array]) -> bool:
        """Whether the first row has words in place of all its numbers, and little else."""
        if any(values[name][0].is_valid for name in self._numbers):
            return False
        words = sum(len(convert(cells[n][:1], self._columns[n])[1]) for n in self._numbers)
        others = sum(values[name][0].is_valid for name in self._others)
        return words > others or words == len(self._numbers) > 1

    def _add(self, values: Mapping[str, pa.Array], rows: np.ndarray) -> None:
        for name in self._blanks:
            if values[name].null_count:
                self._blanks[name] += int(flags(values[name].is_null())[rows].sum())
        for place, name in enumerate(self._numbers):
            numbers = np.asarray(values[name])[rows]
            numbers = numbers[np.abs(numbers) < 1e100]
            self._sums[place] += numbers.sum()
            self._peaks[place] = np.abs(numbers).max(initial=self._peaks[place])

    def _subtotals(
        self, cells: Mapping[str, pa.Array], values: Mapping[str, pa.Array]
    ) -> list[int]:
        """Rows anywhere whose only text, among several text columns, says that they are totals."""
        if len(self._others) < 3 or sum(values[n].null_count > 0 for n in self._others) < 2:
            return []
        filled = np.sum([flags(values[name].is_valid()) for name in self._others], axis=0)
        rows = np.flatnonzero(filled <= 1)
        label = rf"\s*(.+ )?({_WORD})( for .*)?[:\s]*"
        said = [matches(cells[n].take(rows), label) for n in self._others if is_text(cells[n])]
        return rows[np.any(said, axis=0)].tolist() if said else []

    def _judge(
        self, cells: Mapping[str, pa.Array], values: Mapping[str, pa.Array], row: int
    ) -> str | None:
        """Judge one of the last rows by its words, its sums and its blanks."""
        before = self._passed + row
        written = {name: tidy(cells[name].slice(row, 1)) for name in self._blanks}
        filled = [cell for cell in written.values() if not cell.null_count]
        texts = pa.concat_arrays([pa.array([], pa.string()), *filter(is_text, filled)])
        rarely_blank = [name for name, blanks in self._blanks.items() if blanks <= 0.05 * before]
        gaps = sum(written[name].null_count for name in rarely_blank) if before >= 2 else 0
        numbers = np.array([values[name][row].as_py() for name in self._numbers], float)
        slack = np.where(self._sums % 1 == 0, 0, 0.005 * np.sqrt(before + 1))  # rounded cells
        close = np.abs(numbers - self._sums) <= np.minimum(slack, 1e-3 * np.abs(self._sums))
        summed = (close & (np.abs(numbers) > self._peaks) & (self._peaks > 0)).sum()
        all_summed = before >= 10 and 2 * summed >= np.isfinite(numbers).sum()
        if summed and (gaps or all_summed or matches(texts, _LABEL).any()):
            return TOTALS
        if gaps > 1 and matches(texts, rf"({_WORD}) ?:?").any():
            return TOTALS
        lone = len(filled) == len(texts) == 1 and gaps >= 3 and matches(texts, ".* .*").any()
        return FOOTNOTE if lone else None


def _only_dashes(cells: Mapping[str, pa.Array]) -> bool:
    first = pa.concat_arrays([as_text(tidy(array[:1])) for array in cells.values()]).drop_null()
    return len(first) > 0 and bool(matches(first, "[-=]+").all())
