"""Telling whether one of a file's last rows holds totals, other statistics or a note.

The shares and counts here are rules of thumb.
"""

import re
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.arrays import TIMESTAMP, to_mask
from micad.reading.cells import as_text, tidy
from micad.reading.names import is_unnamed
from micad.reading.subtotals import TOTAL_WORD, Arrays
from micad.reading.sums import Moments, match_means, rounding_tolerance

_LABEL_WITH_TOTAL = rf"\s*(.+ )?({TOTAL_WORD})([ :(].*)?\s*"
_BARE_TOTAL = rf"({TOTAL_WORD}) ?:?"
_MEAN_WORD = (
    r"(\w+ )?(average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|m[eé]dia|平均)( \(.*)?"
)
_EXTREME_WORD = r"min|max|minimum|maximum"
_OTHER_STATISTIC_WORD = r"m[eé]dian[ae]?|count|anzahl|std?\.? ?dev|std|standard deviation|variance"

_MAX_SIZE = 1e100  # the square of a larger number could overflow
_RARELY_BLANK_SHARE = 0.05
_MIN_ROWS_TO_EXPECT_A_VALUE = 2
_MIN_ROWS_FOR_UNLABELLED_SUM = 10  # among fewer, a record may be the sum of the others by chance
# The digits of evidence that an unlabelled row of means needs. Each gap in it counts as one.
_MEAN_EVIDENCE = 4
_MEAN_EVIDENCE_WITH_GAPS = 2
_MIN_GAPS_IN_NOTE = 3
_ROUGH_SUM_ERROR = 0.25  # relative; a total also counts the cells and rows that could not be read


class RunningStatistics:
    """The statistics of the records that a file has had so far.

    Attributes:
        number_columns: The names of the columns of numbers. The arrays have an entry for each.
        moments: Their counts, sums and sums of squares.
        minima: Their lowest values, or NaN.
        maxima: Their highest values, or NaN.
        blank_counts: The number of blanks in each column that is not empty, by name.
    """

    def __init__(self, number_columns: list[str], text_columns: list[str]) -> None:
        width = len(number_columns)
        self.number_columns = number_columns
        self.moments = Moments(np.zeros(width), np.zeros(width), np.zeros(width))
        self.minima = np.full(width, np.nan)
        self.maxima = np.full(width, np.nan)
        self.blank_counts = dict.fromkeys(number_columns + text_columns, 0)

    def add(self, values: Arrays, rows: slice, skipped: list[int]) -> None:
        """Count a slice of a block's rows, apart from those at the `skipped` positions in it."""
        for name in self.blank_counts:
            if values[name].null_count:
                is_blank = to_mask(values[name][rows].is_null())
                self.blank_counts[name] += np.delete(is_blank, skipped).sum()
        for column, name in enumerate(self.number_columns):
            numbers = np.asarray(values[name][rows])
            is_counted = np.abs(numbers) < _MAX_SIZE
            is_counted[skipped] = False
            if not is_counted.all():
                numbers = numbers[is_counted]
            if len(numbers):
                self.moments.counts[column] += len(numbers)
                self.moments.sums[column] += numbers.sum()
                self.moments.squares[column] += np.square(numbers).sum()
                self.minima[column] = np.fmin(self.minima[column], numbers.min())
                self.maxima[column] = np.fmax(self.maxima[column], numbers.max())


def filled_texts(cells: Arrays, row: int) -> dict[str, str]:
    """Return the trimmed text of each filled cell in one row of a block, by column name."""
    texts = pa.concat_arrays([as_text(column[row : row + 1]) for column in cells.values()])
    return {name: text for name, text in zip(cells, tidy(texts).to_pylist(), strict=True) if text}


class FooterRow:
    """One of a file's last rows, seen beside the records above it.

    A *label* is a filled cell that holds no number. A *gap* is a blank in a column that rarely
    has one.

    Args:
        cells: The block's cells, as written.
        values: The block's values.
        row: The row's position in the block.
        rows_above: The number of rows above it in the whole file.
        statistics: Those of the records among them.
    """

    def __init__(
        self,
        cells: Arrays,
        values: Arrays,
        row: int,
        rows_above: int,
        statistics: RunningStatistics,
    ) -> None:
        self._cells = cells
        self._row = row
        self._rows_above = rows_above
        self._statistics = statistics
        texts = filled_texts(cells, row)
        self._texts = {name: texts[name] for name in texts if name in statistics.blank_counts}
        number_columns = statistics.number_columns
        self._numbers = np.array([values[name][row].as_py() for name in number_columns], float)
        self._number_count = np.isfinite(self._numbers).sum()
        self._label_columns = [
            name
            for name in self._texts
            if name not in number_columns or not values[name][row].is_valid
        ]
        self._gap_count = self._count_gaps()

    def holds_statistics(self) -> bool:
        """Return True if the row holds totals, averages or the like, and is no record."""
        return (
            self._is_rough_total()
            or self._holds_sums()
            or self._holds_means()
            or self._names_statistic()
        )

    def is_note(self) -> bool:
        """Return True if the row holds just one phrase, or only text beside the table."""
        if self._gap_count < _MIN_GAPS_IN_NOTE:
            return False
        if all(map(is_unnamed, self._texts)):
            return True
        if len(self._texts) != 1 or not self._has_label(".* .*"):
            return False
        (name,) = self._label_columns
        return self._cells[name].type != TIMESTAMP  # a time stamp has a space too

    def _is_rough_total(self) -> bool:
        """Return True for a row of gaps called `Total` whose numbers, if any, are near a sum.

        Total is also a firm's name, so the word alone is not enough.
        """
        if self._gap_count <= 1 or not self._has_label(_BARE_TOTAL):
            return False
        sums = self._statistics.moments.sums
        is_near_sum = np.abs(self._numbers - sums) <= _ROUGH_SUM_ERROR * np.abs(sums)
        return bool(is_near_sum.any() or not self._number_count)

    def _holds_sums(self) -> bool:
        """Return True if a number is its column's sum, and gaps, a label or other sums agree."""
        sums = self._statistics.moments.sums
        largest = np.maximum(np.abs(self._statistics.minima), np.abs(self._statistics.maxima))
        tolerance = np.where(sums % 1 == 0, 0, rounding_tolerance(sums, self._rows_above))
        exceeds_any_record = (np.abs(self._numbers) > largest) & (largest > 0)
        sum_count = ((np.abs(self._numbers - sums) <= tolerance) & exceeds_any_record).sum()
        if not sum_count:
            return False
        if self._gap_count or self._has_label(_LABEL_WITH_TOTAL):
            return True
        are_mostly_sums = 2 * sum_count >= self._number_count
        return bool(are_mostly_sums and self._rows_above >= _MIN_ROWS_FOR_UNLABELLED_SUM)

    def _holds_means(self) -> bool:
        """Return True if at least half of the numbers are their columns' means, beyond chance."""
        is_mean, evidence = match_means(self._numbers, self._statistics.moments)
        needed = max(_MEAN_EVIDENCE - self._gap_count, _MEAN_EVIDENCE_WITH_GAPS)
        if 2 * is_mean.sum() < self._number_count or evidence < needed:
            return False
        # Blanks that were filled with the mean repeat it, so it must be new.
        return all(map(self._is_new, compress(self._statistics.number_columns, is_mean)))

    def _names_statistic(self) -> bool:
        """Return True if the row's only label is new in its column, and names a statistic.

        Average may be a grade and Max a name, so these words also need gaps or the right numbers.
        """
        if len(self._label_columns) != 1:
            return False
        statistics = self._statistics
        is_mean, _ = match_means(self._numbers, statistics.moments)
        is_extreme = (self._numbers == statistics.minima) | (self._numbers == statistics.maxima)
        words = [_OTHER_STATISTIC_WORD]
        if self._gap_count or is_mean.any():
            words.append(_MEAN_WORD)
        if self._gap_count or is_extreme.any():
            words.append(_EXTREME_WORD)
        has_word = any(self._has_label(f"({word})[.: ]*") for word in words)
        return has_word and self._is_new(self._label_columns[0])

    def _count_gaps(self) -> int:
        """Return the number of the row's blanks in columns that rarely have one."""
        if self._rows_above < _MIN_ROWS_TO_EXPECT_A_VALUE:
            return 0
        return sum(
            name not in self._texts
            for name, blank_count in self._statistics.blank_counts.items()
            if blank_count <= _RARELY_BLANK_SHARE * self._rows_above
        )

    def _has_label(self, pattern: str) -> bool:
        """Return True if one of the row's labels matches the pattern, in any letter case."""
        labels = (self._texts[name] for name in self._label_columns)
        return any(re.fullmatch(pattern, label, re.IGNORECASE) for label in labels)

    def _is_new(self, name: str) -> bool:
        """Return True if no earlier row of the block has this row's text in the column `name`."""
        earlier = as_text(tidy(self._cells[name][: self._row]))
        return not pc.equal(earlier, self._texts[name]).true_count
