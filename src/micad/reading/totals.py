"""Telling rows of totals and averages, footnotes and ruled lines from records."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.cells import STAMP, as_text, flags, is_text, matches, tidy
from micad.reading.names import UNNAMED
from micad.reading.values import convert
from micad.schemas.columns import Column

TOTALS = "a totals row"
FOOTNOTE = "a note below the table"
DASHES = "a row of dashes below the header"
UNITS = "a row of units below the header"
LEVEL = "a further row of the header"
HEADER = "a repeat of the header"
SET_ASIDE = (TOTALS, FOOTNOTE, DASHES, UNITS, LEVEL, HEADER)

_WORD = r"(grand |sub[- ]?)?totals?|sum|summe|gesamt(summe)?|totale?|totaal|toplam|итого|合計|合计"
_LABEL = rf"\s*(.+ )?({_WORD})([ :(].*)?\s*"
_BARE_LABEL = rf"({_WORD}) ?:?"
_MEAN = r"(\w+ )?(average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|m[eé]dia|平均)( \(.*)?"
_EXTREME = r"min|max|minimum|maximum"
_OTHER = r"m[eé]dian[ae]?|count|anzahl|std?\.? ?dev|std|standard deviation|variance"
_FIRST_ROWS, _LAST_ROWS = 4, 8
_SHAPES = 6  # patterns of blanks tried, the emptiest first
_ENOUGH = 200  # rows of one pattern, to tell whether they are sums

Arrays = Mapping[str, pa.Array]


class Totals:
    """Follows one file's rows, with the running sums and range of each number column."""

    def __init__(self, columns: Sequence[Column], rows: int) -> None:
        self._numbers = [c.name for c in columns if c.kind == "number"]
        self._others = [c.name for c in columns if c.kind not in ("number", "empty")]
        self._typed = [c for c in columns if c.kind in ("number", "date")]
        self._rows, self._passed = rows, 0
        self._moments = np.zeros((len(self._numbers), 3))  # count, sum, sum of squares
        self._ranges = np.full((len(self._numbers), 2), np.nan)
        self._blanks = dict.fromkeys(self._numbers + self._others, 0)
        self._shapes: set[int] = set()  # patterns of blanks that earlier blocks showed to be sums

    def find(self, cells: Arrays, values: Arrays) -> dict[int, str]:
        """Return the cause for each of the next rows that is no record, by its place."""
        count = len(next(iter(values.values())))
        found = dict.fromkeys(self._subtotals(cells, values) + self._summed(values), TOTALS)
        for row in range(0 if self._passed else min(count, _FIRST_ROWS)):
            if not (cause := self._judge_first(cells, values, row)):
                break
            found[row] = cause
        found |= dict.fromkeys(_repeated_headers(cells), HEADER)
        tail = min(max(self._rows - _LAST_ROWS - self._passed, 0), count)
        self._add(values, slice(tail), [row for row in found if row < tail])
        for row in range(tail, count):
            if cause := found.get(row) or self._judge_last(cells, values, row):
                found[row] = cause
            else:
                self._add(values, slice(row, row + 1), [])
        self._passed += count
        return found

    def _add(self, values: Arrays, rows: slice, skipped: list[int]) -> None:
        for name in self._blanks:
            if values[name].null_count:
                self._blanks[name] += np.delete(flags(values[name][rows].is_null()), skipped).sum()
        for place, name in enumerate(self._numbers):
            numbers = np.asarray(values[name][rows])
            counted = np.abs(numbers) < 1e100
            counted[skipped] = False
            if len(numbers := numbers if counted.all() else numbers[counted]):
                low, high = self._ranges[place]
                self._moments[place] += len(numbers), numbers.sum(), np.square(numbers).sum()
                self._ranges[place] = np.fmin(low, numbers.min()), np.fmax(high, numbers.max())

    def _summed(self, values: Arrays) -> list[int]:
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

    def _subtotals(self, cells: Arrays, values: Arrays) -> list[int]:
        """Rows anywhere whose only text, among several text columns, says that they are totals."""
        if len(self._others) < 3 or sum(values[n].null_count > 0 for n in self._others) < 2:
            return []
        filled = np.sum([flags(values[name].is_valid()) for name in self._others], axis=0)
        rows = np.flatnonzero(filled <= 1)
        label = rf"\s*(.+ )?({_WORD})( for .*)?[:\s]*"
        said = [matches(cells[n].take(rows), label) for n in self._others if is_text(cells[n])]
        return rows[np.any(said, axis=0)].tolist() if said else []

    def _judge_first(self, cells: Arrays, values: Arrays, row: int) -> str | None:
        """Judge one of the first rows by the words that stand in place of its numbers and dates."""
        if any(values[name][row].is_valid for name in self._numbers):
            return None
        texts = _row(cells, row)
        if texts and all(re.fullmatch("[-=]+", text) for text in texts.values()):
            return DASHES
        words = [c.name for c in self._typed if len(convert(cells[c.name][row : row + 1], c)[1])]
        others = sum(values[name][row].is_valid for name in self._others)
        if sum(name in words for name in self._numbers) > 2 * others:
            return UNITS
        described = len(words) == len(self._typed) and len({texts[name] for name in words}) > 1
        return LEVEL if described else None

    def _judge_last(self, cells: Arrays, values: Arrays, row: int) -> str | None:
        """Judge one of the last rows by its words, its arithmetic and its blanks."""
        before = self._passed + row
        texts = {name: text for name, text in _row(cells, row).items() if name in self._blanks}
        rarely_blank = [name for name, blanks in self._blanks.items() if blanks <= 0.05 * before]
        gaps = sum(name not in texts for name in rarely_blank) if before >= 2 else 0
        numbers = np.array([values[name][row].as_py() for name in self._numbers], float)
        figures = np.isfinite(numbers).sum()
        labels = [n for n in texts if n not in self._numbers or not values[n][row].is_valid]

        def says(pattern: str) -> bool:
            return any(re.fullmatch(pattern, texts[name], re.IGNORECASE) for name in labels)

        def is_new(name: str) -> bool:
            return not pc.equal(as_text(tidy(cells[name][:row])), texts[name]).true_count

        sums, peaks = self._moments[:, 1], np.abs(self._ranges).max(axis=1)
        slack = np.where(sums % 1 == 0, 0, _rounding(sums, before))
        summed = ((np.abs(numbers - sums) <= slack) & (np.abs(numbers) > peaks) & (peaks > 0)).sum()
        if summed and (gaps or says(_LABEL) or (before >= 10 and 2 * summed >= figures)):
            return TOTALS
        averaged, digits = _at_means(numbers, *self._moments.T)
        surely = 2 * averaged.sum() >= figures and digits >= max(4 - gaps, 2)
        # Blanks that were filled with the mean repeat it, so it must be new.
        if surely and all(map(is_new, compress(self._numbers, averaged))):
            return TOTALS
        # Average may be a grade and Max a name, so these words need blanks or the right figures.
        fitting = {_MEAN: averaged.any(), _EXTREME: (numbers == self._ranges.T).any(), _OTHER: True}
        named = any(says(f"({word})[.: ]*") for word, fits in fitting.items() if fits or gaps)
        if (named and len(labels) == 1 and is_new(*labels)) or (gaps > 1 and says(_BARE_LABEL)):
            return TOTALS
        lone = len(texts) == 1 and says(".* .*") and cells[labels[0]].type != STAMP
        return FOOTNOTE if gaps >= 3 and (lone or all(map(UNNAMED.fullmatch, texts))) else None


def _row(cells: Arrays, row: int) -> dict[str, str]:
    """Return the text of the row's filled cells."""
    texts = pa.concat_arrays([as_text(array[row : row + 1]) for array in cells.values()])
    return {name: text for name, text in zip(cells, tidy(texts).to_pylist(), strict=True) if text}


def _rounding(sums: np.ndarray, counts: np.ndarray | int) -> np.ndarray:
    """How far a stated sum may lie from that of so many cells, each rounded to cents."""
    return np.minimum(0.005 * np.sqrt(counts + 1), 1e-3 * np.abs(sums))


def _at_means(
    stated: np.ndarray, counts: np.ndarray, sums: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return which are their means to the last digit shown, and -log10 of the chance of that.

    By chance, a value falls within one last digit of the mean once in deviation / digit.
    """
    with np.errstate(all="ignore"):
        means, digit = sums / counts, np.full(len(stated), 1e-6)
        for decimals in range(5, -1, -1):
            digit[stated.round(decimals) == stated] = 10.0**-decimals
        hits = (np.abs(stated - means) <= 0.501 * digit) & (counts > 1)
        variances = squares / counts - (1 + 1e-9) * means**2  # less what rounding leaves
        return hits, np.log10(np.fmax(np.sqrt(variances) / digit, 1))[hits].sum()


def _are_sums(numbers: np.ndarray, rows: np.ndarray, records: np.ndarray) -> bool:
    """Whether most `rows` sum or average the `records` since the one before, or up to the next."""
    if len(rows) > _ENOUGH:
        numbers, records, rows = numbers[: rows[_ENOUGH]], records[: rows[_ENOUGH]], rows[:_ENOUGH]
    counted = records & (np.abs(numbers) < 1e15)
    cells, stated = np.where(counted, numbers, 0), numbers[rows]
    # The sums of the runs that `rows` part. The 0 in front keeps the first run from being empty.
    moments = np.add.reduceat(
        np.pad([counted, cells, cells**2], [(0, 0), (1, 0)]), np.r_[0, rows + 1], 1
    )
    for counts, sums, squares in (moments[:, :-1], moments[:, 1:]):
        hits = (np.abs(stated - sums) < _rounding(sums, counts)) & (counts > 1)
        # Small whole numbers add up by chance, so the sums must have six digits between them.
        digits = np.log10(np.abs(stated[hits]) * np.where(stated[hits] % 1, 100, 1)).sum()
        for found, evidence in ((hits, digits), _at_means(stated, counts, sums, squares)):
            most = 2 * found.sum() >= (counts > 1).sum() and counts.sum() >= 1.5 * len(rows)
            if most and evidence >= 6:
                return True
    return False


def _repeated_headers(cells: Arrays) -> list[int]:
    """Rows that repeat the column names, as where files were joined end to end."""
    texts = [(name, array) for name, array in cells.items() if is_text(array)][:3]
    same = [flags(pc.equal(array, name)) for name, array in texts]
    return np.flatnonzero(np.sum(same, axis=0) > 1).tolist()
