"""Detecting the separator of delimited text."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from micad.reading.arrays import fullmatch
from micad.reading.fields import count_fields, first_rows
from micad.reading.header import HEAD_ROWS

_SEPARATORS = "\t;|,"  # on a tie the earlier wins, since commas also turn up inside values
_DECIMAL_COMMA_NUMBER = r"[-\d. ]+,\d+"
_SPACED_HEADER = r'"[^",;|\t]*"( "[^",;|\t]*")+\n'  # as R's write.table writes it


class _SeparatorScore(NamedTuple):
    """How well a separator splits a file. Scores compare field by field, and higher is better.

    Attributes:
        regular_share: The share of rows with the commonest width, rounded so that near ties go on.
        earliness: Minus the position of the first two consecutive rows of that width.
        has_three_columns: Whether that width is over two, which one comma in a value cannot give.
    """

    regular_share: float = 0
    earliness: int = 0
    has_three_columns: bool = False


def find_separator(head: str) -> str:
    """Return the separator that splits most of a file's first rows into equally many fields.

    Args:
        head: The first lines of the file.
    """
    if re.match(_SPACED_HEADER, head):
        return " "
    scores = {separator: _score_separator(head, separator) for separator in _SEPARATORS}
    best = max(scores, key=lambda separator: scores[separator])
    if scores[best].regular_share:
        return best
    # The table has one column, whose decimal commas must not be split.
    return ";" if re.search(f"(?m)^{_DECIMAL_COMMA_NUMBER}$", head) else ","


def _score_separator(head: str, separator: str) -> _SeparatorScore:
    """Return how regularly the separator splits the first rows. It is zero if they stay whole."""
    texts = first_rows(head, separator, HEAD_ROWS).texts
    is_content = _is_content_row(texts, separator)
    widths = count_fields(texts, separator)[is_content]
    rows_by_width = Counter(widths)
    width = max(rows_by_width, key=lambda width: (rows_by_width[width], width), default=1)
    if width == 1:
        return _SeparatorScore()

    # In a single column of decimal commas, the first row that splits is already a value.
    first_split = int(np.argmax(widths >= max(width - 1, 2)))
    first_split_text = texts.filter(is_content)[first_split].as_py().strip()
    if widths[0] == 1 and re.fullmatch(_DECIMAL_COMMA_NUMBER, first_split_text):
        return _SeparatorScore()

    next_widths = np.append(widths[1:], width)
    table_start = int(np.argmax((widths == width) & (next_widths == width)))
    return _SeparatorScore(round(rows_by_width[width] / len(widths), 1), -table_start, width > 2)


def _is_content_row(texts: pa.Array, separator: str) -> np.ndarray:
    """Return a mask of the rows that are neither empty nor comments.

    If hardly a row would be left, the `#` at their start is part of the values.
    """
    is_filled = ~fullmatch(texts, rf'[\s"{re.escape(separator)}]*')
    is_content = is_filled & ~fullmatch(texts, "(?s)#.*")
    return is_content if is_content.sum() > 1 else is_filled
