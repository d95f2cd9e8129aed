"""The Arrow types in which the reader holds cells, and small operations on such arrays."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TIMESTAMP = pa.timestamp("us")
# The days that Python's datetime can hold.
FIRST_DAY = np.datetime64("0001-01-01")
LAST_DAY = np.datetime64("9999-12-31")
# Typed numbers among text. Each keeps its value, so that no decimal mark can change it.
MIXED = pa.struct([("text", pa.string()), ("number", pa.float64())])
NULL_TEXT = pa.scalar(None, pa.string())
# The letters of most scripts. A pattern compiles many times faster with these than with \pL.
LETTERS = r"a-zA-Zµ\x{c0}-\x{1fff}\x{3040}-\x{d7ff}"

# Arrow is slow to fail on a whole column, so a cast is first tried on this many cells.
_TRIAL_CELLS = 100


def is_text(array: pa.Array) -> bool:
    """Return True if the array holds strings."""
    return bool(array.type == pa.string())


def is_numeric(array: pa.Array) -> bool:
    """Return True if the array holds integers or floats."""
    return bool(pa.types.is_integer(array.type) or pa.types.is_floating(array.type))


def to_mask(booleans: pa.Array) -> np.ndarray:
    """Return Arrow booleans as a numpy mask, with False for null."""
    return np.asarray(booleans.fill_null(False))


def fullmatch(texts: pa.Array, pattern: str) -> np.ndarray:
    """Return a mask of the texts that match an RE2 pattern from start to end, in any case."""
    return to_mask(pc.match_substring_regex(texts, f"^(?:{pattern})$", ignore_case=True))


def text_bytes(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the UTF-8 bytes of all the texts, without a copy, and the offsets that divide them.

    There are `len(texts) + 1` offsets, and text `i` is `data[offsets[i] : offsets[i + 1]]`.
    """
    _, offset_buffer, data_buffer = texts.buffers()
    skipped_bytes = np.dtype(np.int32).itemsize * texts.offset
    offsets = np.frombuffer(offset_buffer, np.int32, len(texts) + 1, skipped_bytes)
    data = np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    return data, offsets - offsets[0]


def map_distinct(array: pa.Array, function: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Return `function(array)`, calling it on the distinct values only. Nulls stay null."""
    encoded = array.dictionary_encode()
    return function(encoded.dictionary).take(encoded.indices)


def null_where(mask: pa.Array, array: pa.Array) -> pa.Array:
    """Return the array with null wherever the Arrow `mask` is true."""
    if not mask.true_count:
        return array
    return pc.if_else(mask, pa.scalar(None, array.type), array)


def try_cast(texts: pa.Array, data_type: pa.DataType) -> pa.Array | None:
    """Return the texts as Arrow itself parses them, or None if it fails on any."""
    try:
        texts[:_TRIAL_CELLS].cast(data_type)
        return texts.cast(data_type)
    except pa.ArrowInvalid:
        return None


def thinned(array: pa.Array, size: int) -> pa.Array:
    """Return evenly spaced cells of the array: all of a short one, or else `size` to twice that."""
    return array[:: max(len(array) // size, 1)]
