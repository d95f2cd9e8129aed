"""Finding subtotals anywhere in a table, by their label or by their arithmetic.

A *text column* is here any column that is neither numbers nor empty.
The counts are rules of thumb.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.reading.arrays import fullmatch, is_text, to_mask
from micad.reading.sums import are_subtotals

TOTAL_WORD = (
    r"(grand |sub[- ]?)?totals?|sum|summe|gesamt(summe)?|totale?|totaal|toplam|итого|合計|合计"
)
_FIRM_CALLED_TOTAL = r"\s*total\s*"
_SUBTOTAL_LABEL = rf"\s*(.+ )?({TOTAL_WORD})( for .*)?[:\s]*"
_FEW_TEXT_COLUMNS = 2  # with no more, a subtotal's label may leave no blank to know it by
_PATTERNS_TO_TRY = 6  # patterns of blanks in a block, the emptiest first
_MIN_EMPTINESS_TO_REMEMBER = 3  # a fuller pattern may be a record's in another block

Arrays = Mapping[str, pa.Array]  # a block's columns, by name


class SubtotalFinder:
    """Finds the subtotals in each block of one file, and remembers what they look like.

    Args:
        number_columns: The names of the columns of numbers.
        text_columns: The names of the other columns that are not empty.
        name_columns: Those of them that may hold a firm's name, as no id or date does.
    """

    def __init__(
        self, number_columns: list[str], text_columns: list[str], name_columns: list[str]
    ) -> None:
        self._name_columns = name_columns
        self._number_columns = number_columns
        self._text_columns = text_columns
        self._proven_patterns: set[int] = set()  # hashes of the subtotals' patterns of blanks

    def find(self, cells: Arrays, values: Arrays) -> list[int]:
        """Return the positions of a block's subtotals, given its cells as written and as read."""
        return self._find_by_label(cells, values) + self._find_by_arithmetic(values)

    def _find_by_label(self, cells: Arrays, values: Arrays) -> list[int]:
        """Return the rows whose only text, among several text columns, calls them totals.

        A lone `Total` may be the firm of that name, and is left to the arithmetic.
        """
        names = self._text_columns
        columns_with_blanks = sum(values[name].null_count > 0 for name in names)
        if len(names) <= _FEW_TEXT_COLUMNS or columns_with_blanks < 2:
            return []
        filled_counts = np.sum([to_mask(values[name].is_valid()) for name in names], axis=0)
        rows = np.flatnonzero(filled_counts <= 1)
        has_label = np.zeros(len(rows), bool)
        may_be_firm = np.zeros(len(rows), bool)
        for name in names:
            if is_text(cells[name]):
                labels = cells[name].take(rows)
                has_label |= fullmatch(labels, _SUBTOTAL_LABEL)
                if name in self._name_columns:
                    may_be_firm |= fullmatch(labels, _FIRM_CALLED_TOTAL)
        if has_label.sum() == 1 and may_be_firm.any():
            return []
        return rows[has_label].tolist()

    def _find_by_arithmetic(self, values: Arrays) -> list[int]:
        """Return the rows that share a pattern of blanks and sum the rows next to them."""
        if not self._number_columns or not self._text_columns:
            return []
        names = self._number_columns + self._text_columns
        is_blank = {name: to_mask(values[name].is_null()) for name in names}
        is_suspect = np.any([is_blank[name] for name in self._text_columns], axis=0)
        if len(self._text_columns) <= _FEW_TEXT_COLUMNS:
            is_suspect |= _ends_a_run(values[self._text_columns[0]])
        if not is_suspect.any():
            return []

        # Being a suspect counts as one more blank. A row can sum only rows that are less empty.
        emptiness = np.sum(list(is_blank.values()), axis=0) + is_suspect
        untested = _emptiest_patterns(pd.DataFrame(is_blank), is_suspect, emptiness)
        subtotals: list[int] = []
        # A sum of sums shows only once those are out of the way, so each find starts anew.
        while (pattern := self._next_pattern(untested, values, emptiness, subtotals)) is not None:
            rows = untested.pop(pattern)
            subtotals += rows.tolist()
            if emptiness[rows[0]] >= _MIN_EMPTINESS_TO_REMEMBER:
                self._proven_patterns.add(pattern)
        return subtotals

    def _next_pattern(
        self,
        rows_by_pattern: dict[int, np.ndarray],
        values: Arrays,
        emptiness: np.ndarray,
        subtotals: list[int],
    ) -> int | None:
        """Return the first pattern of blanks whose rows are subtotals, or None.

        Args:
            rows_by_pattern: The positions of the suspected rows, by the hash of their pattern.
            values: The block's values.
            emptiness: For each row of the block, its number of blanks, plus one if it is suspect.
            subtotals: The rows that are known as subtotals, and so count towards no other.
        """
        for pattern, rows in rows_by_pattern.items():
            if 2 * len(rows) > len(emptiness):  # most rows are records
                continue
            if pattern in self._proven_patterns:
                return pattern
            is_record = emptiness < emptiness[rows[0]]
            is_record[subtotals] = False
            for name in self._number_columns:
                if are_subtotals(np.asarray(values[name]), rows, is_record):
                    return pattern
        return None


def _ends_a_run(labels: pa.Array) -> np.ndarray:
    """Return a mask of the lone values that follow a run of one value, as in A, A, `A total`, B."""
    codes = np.asarray(labels.dictionary_encode().indices.fill_null(-1))
    repeats_previous = codes == np.roll(codes, 1)
    follows_a_run = np.roll(repeats_previous, 1)
    equals_next = np.roll(repeats_previous, -1)
    return follows_a_run & ~repeats_previous & ~equals_next


def _emptiest_patterns(
    is_blank: pd.DataFrame, is_suspect: np.ndarray, emptiness: np.ndarray
) -> dict[int, np.ndarray]:
    """Return the positions of the suspect rows by a hash of their blanks, for the emptiest few."""
    hashes = pd.util.hash_pandas_object(is_blank.iloc[np.flatnonzero(is_suspect)], index=False)
    groups = hashes.groupby(hashes).groups
    emptiest = sorted(groups, key=lambda pattern: -emptiness[groups[pattern][0]])
    return {pattern: np.asarray(groups[pattern]) for pattern in emptiest[:_PATTERNS_TO_TRY]}
