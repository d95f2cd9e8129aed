"""Telling totals rows, footnotes and ruled lines from records."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.cells import MIXED, as_text, flags, is_text, matches, tidy
from micad.reading.names import UNNAMED
from micad.reading.values import convert
from micad.schemas.columns import Column

TOTALS = "a totals row"
FOOTNOTE = "a note below the table"
DASHES = "a row of dashes below the header"
UNITS = "a row of units below the header"
HEADER = "a repeat of the header"
SET_ASIDE = (TOTALS, FOOTNOTE, DASHES, UNITS, HEADER)

_WORD = r"(grand |sub[- ]?)?totals?|sum|summe|gesamt(summe)?|totale?|totaal|toplam|итого|合計|合计"
_LABEL = rf"\s*(.+ )?({_WORD})([ :(].*)?\s*"
_LAST_ROWS = 5
_SHAPES = 6  # patterns of blanks tried, the emptiest first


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
        self._shapes: set[int] = set()  # patterns of blanks that earlier blocks showed to be sums

    def find(self, cells: Mapping[str, pa.Array], values: Mapping[str, pa.Array]) -> dict[int, str]:
        """Return the cause for each of the next rows that is no record, by its place."""
        count = len(next(iter(values.values())))
        found = dict.fromkeys(self._subtotals(cells, values) + self._summed(values), TOTALS)
        found |= dict.fromkeys(_repeated_headers(cells), HEADER)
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
        return words > 2 * others

    def _add(self, values: Mapping[str, pa.Array], rows: np.ndarray) -> None:
        for name in self._blanks:
            if values[name].null_count:
                self._blanks[name] += int(flags(values[name].is_null())[rows].sum())
        for place, name in enumerate(self._numbers):
            numbers = np.asarray(values[name])[rows]
            numbers = numbers[np.abs(numbers) < 1e100]
            self._sums[place] += numbers.sum()
            self._peaks[place] = np.abs(numbers).max(initial=self._peaks[place])

    def _summed(self, values: Mapping[str, pa.Array]) -> list[int]:
        """Rows, under any label, whose pattern of blanks goes with summing the rows beside them."""
        if not self._numbers or not self._others:
            return []
        gaps = {name: flags(values[name].is_null()) for name in self._blanks}
        odd = [gaps[name] for name in self._others]
        if len(odd) <= 2:  # the label may fill the only text column, and end a run of one value
            label = np.asarray(values[self._others[0]].dictionary_encode().indices.fill_null(-1))
            runs = label == np.roll(label, 1)
            odd.append(np.roll(runs, 1) & ~runs & ~np.roll(runs, -1))
        candidates = np.flatnonzero(np.any(odd, axis=0))
        if not len(candidates):
            return []
        blanks = np.sum([*gaps.values()], axis=0) + np.any(odd, axis=0)
        shapes = pd.util.hash_pandas_object(pd.DataFrame(gaps).iloc[candidates], index=False)
        groups = shapes.groupby(shapes).groups
        found: list[int] = []
        waiting = sorted(groups, key=lambda shape: -blanks[groups[shape][0]])[:_SHAPES]
        while waiting:  # a sum of sums shows only once those are out of the way
            for shape in waiting:
                rows = np.asarray(groups[shape])
                records = blanks < blanks[rows[0]]
                records[found] = False
                if 2 * len(rows) <= len(blanks) and (
                    shape in self._shapes
                    or any(_are_sums(np.asarray(values[n]), rows, records) for n in self._numbers)
                ):
                    self._shapes |= {shape} if blanks[rows[0]] > 2 else set()
                    found += rows.tolist()
                    waiting.remove(shape)
                    break
            else:
                break
        return found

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
        filled = [as_text(cell) if cell.type == MIXED else cell for cell in filled]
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
        beside = all(UNNAMED.fullmatch(name) for name, cell in written.items() if cell[0].is_valid)
        return FOOTNOTE if lone or (beside and gaps >= 3) else None


def _are_sums(numbers: np.ndarray, rows: np.ndarray, records: np.ndarray) -> bool:
    """Whether most `rows` sum the `records` since the one before, or those up to the next."""
    counted = records & (np.abs(numbers) < 1e15)
    edges = np.r_[0, rows, len(numbers)]
    totals = np.diff(np.r_[0, np.cumsum(np.where(counted, numbers, 0))][edges])
    lengths = np.diff(np.r_[0, np.cumsum(counted)][edges])
    stated = numbers[rows]
    for sums, runs in ((totals[:-1], lengths[:-1]), (totals[1:], lengths[1:])):
        slack = np.minimum(0.005 * np.sqrt(runs + 1), 1e-3 * np.abs(sums))  # rounded cells
        hits = (np.abs(stated - sums) < slack) & (runs > 1)
        # Small whole numbers add up by chance, so the sums must have six digits between them.
        digits = np.log10(np.abs(stated[hits]) * np.where(stated[hits] % 1, 100, 1)).sum()
        if digits >= 6 and 2 * hits.sum() >= (runs > 1).sum() and runs.sum() >= 1.5 * len(rows):
            return True
    return False


def _repeated_headers(cells: Mapping[str, pa.Array]) -> list[int]:
    """Rows that repeat the column names, as where files were joined end to end."""
    texts = [(name, array) for name, array in cells.items() if is_text(array)][:3]
    same = [flags(pc.equal(array, name)) for name, array in texts]
    return np.flatnonzero(np.sum(same, axis=0) > 1).tolist()


def _only_dashes(cells: Mapping[str, pa.Array]) -> bool:
    first = pa.concat_arrays([as_text(tidy(array[:1])) for array in cells.values()]).drop_null()
    return len(first) > 0 and bool(matches(first, "[-=]+").all())
