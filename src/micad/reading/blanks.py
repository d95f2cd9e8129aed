"""The words and marks that stand for a missing value, and rows that hold nothing."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.arrays import null_where, to_mask
from micad.reading.cells import tidy

# Blank among numbers and dates, in lower case.
BLANK_WORDS = frozenset(
    {"?", "??", "-", "--", "---", "–", "—", ".", "..", "...", "\\n", "na", "n/a", "n.a.", "n.a"}
    | {"nan", "-nan", "nat", "<na>", "null", "(null)", "none", "nil", "missing", "(blank)"}
    | {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# Blank among categories too. The other words may be categories: NA may be Namibia.
_MISSING_MARKS = ("?", "#N/A", "\\N")


def without_missing_marks(categories: pa.Array) -> pa.Array:
    """Return categories with null for the marks that can only mean a missing value, such as `?`."""
    return null_where(pc.is_in(categories, pa.array(_MISSING_MARKS)), categories)


def is_blank_word(texts: pa.Array) -> np.ndarray:
    """Return a mask of the texts that stand for a missing number or date, such as `n/a`."""
    return to_mask(pc.is_in(pc.utf8_lower(texts), pa.array(BLANK_WORDS)))


def is_empty_row(columns: Sequence[pa.Array]) -> np.ndarray:
    """Return a mask of the rows that have no filled cell in any of the columns."""
    is_empty = np.ones(len(columns[0]), bool)
    for cells in columns:
        if not is_empty.any():
            break
        is_empty &= to_mask(tidy(cells).is_null())
    return is_empty
