"""A code's shape, and its check digit."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_CLASSES = np.arange(256, dtype=np.uint8)
_CLASSES[ord("0") : ord("9") + 1] = ord("9")
_CLASSES[ord("A") : ord("Z") + 1] = _CLASSES[ord("a") : ord("z") + 1] = _CLASSES[128:] = ord("A")


def shapes_of(texts: pd.Series) -> pd.Series:
    """Return each text with 9 for a digit and A for a letter: `AB-1042` gives `AA-9999`."""
    array = pa.concat_arrays([pa.array([], pa.large_string()), _arrow(texts)])
    valid, offsets, data = array.buffers()
    mapped = pa.py_buffer(_CLASSES[np.frombuffer(data or b"", np.uint8)])
    shapes = pa.Array.from_buffers(array.type, len(array), [valid, offsets, mapped])
    return shapes.to_pandas().astype("str").set_axis(texts.index)


def passes(scheme: str, texts: pd.Series) -> np.ndarray:
    """Return which codes have the right check digit. Spaces and dashes do not count."""
    bare = pc.replace_substring_regex(pc.ascii_upper(_arrow(texts).fill_null("")), "[^0-9A-Z]", "")
    width = min(max(pc.max(pc.binary_length(bare)).as_py() or 0, 5), 34)
    if scheme == "IBAN":  # the first four characters count as the last
        bare = pc.binary_join_element_wise(
            pc.utf8_slice_codeunits(bare, 4),
            pc.utf8_slice_codeunits(bare, 0, 4),
            pa.scalar("", bare.type),
        )
    padded = pc.utf8_slice_codeunits(pc.ascii_lpad(bare, width, "0"), -width)
    codes = np.array(padded.to_pylist(), f"S{width}").view(np.uint8).reshape(-1, width)[:, ::-1]
    return SCHEMES[scheme](np.where(codes > 64, codes - 55, codes - 48).astype(np.int16))


def _arrow(texts: pd.Series) -> pa.Array:
    array = pa.array(texts, pa.large_string(), from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _luhn(digits: np.ndarray) -> np.ndarray:
    doubled = 2 * digits[:, 1::2]
    return (digits[:, ::2].sum(axis=1) + (doubled - 9 * (doubled > 9)).sum(axis=1)) % 10 == 0


def _gs1(digits: np.ndarray) -> np.ndarray:
    return (digits[:, ::2].sum(axis=1) + 3 * digits[:, 1::2].sum(axis=1)) % 10 == 0


def _modulo_11(digits: np.ndarray) -> np.ndarray:
    """ISBN-10 and the NHS number. X stands for 10."""
    return np.where(digits == 33, 10, digits) @ np.arange(1, digits.shape[1] + 1) % 11 == 0


def _modulo_97(digits: np.ndarray) -> np.ndarray:
    """ISO 7064, in which a letter is two digits."""
    remainder = np.zeros(len(digits), int)
    for column in digits.T[::-1]:
        remainder = (remainder * np.where(column > 9, 100, 10) + column) % 97
    return remainder == 1


# Each takes the characters' values, shaped (codes, places), from the right.
SCHEMES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Luhn": _luhn,
    "EAN": _gs1,
    "modulo 11": _modulo_11,
    "IBAN": _modulo_97,
}
