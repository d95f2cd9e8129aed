"""A code's shape, and its check digit."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# What each byte of UTF-8 becomes in a shape. Any byte beyond ASCII counts as a letter.
_SHAPE_OF_BYTE = np.arange(256, dtype=np.uint8)
_SHAPE_OF_BYTE[ord("0") : ord("9") + 1] = ord("9")
_SHAPE_OF_BYTE[ord("A") : ord("Z") + 1] = ord("A")
_SHAPE_OF_BYTE[ord("a") : ord("z") + 1] = ord("A")
_SHAPE_OF_BYTE[128:] = ord("A")

SHORTEST_CHECKED = 6  # characters of a code that may have a check digit
_EAN_LENGTHS = (8, 12, 13, 14)
_IBAN_HEAD = 4  # the country and the check digits, which count as the last characters
_LONGEST_CODE = 34  # characters, which is the longest IBAN
_VALUE_OF_A, _VALUE_OF_X = 10, 33  # in a check sum, letters follow the digits


def shapes_of(texts: pd.Series) -> pd.Series:
    """Return each text with 9 for a digit and A for a letter: `AB-1042` gives `AA-9999`."""
    # Joining makes a copy that starts at its buffers' start, even if the texts are a slice.
    array = pa.concat_arrays([pa.array([], pa.large_string()), _as_arrow(texts)])
    validity, offsets, characters = array.buffers()
    mapped = pa.py_buffer(_SHAPE_OF_BYTE[np.frombuffer(characters or b"", np.uint8)])
    shapes = pa.Array.from_buffers(array.type, len(array), [validity, offsets, mapped])
    return shapes.to_pandas().astype("str").set_axis(texts.index)


def passes(scheme: str, texts: pd.Series) -> np.ndarray:
    """Return True for each code with the right check digit. Spaces and dashes do not count."""
    capitals = pc.ascii_upper(_as_arrow(texts).fill_null(""))
    codes = pc.replace_substring_regex(capitals, "[^0-9A-Z]", "")
    if scheme == "IBAN":
        head = pc.utf8_slice_codeunits(codes, 0, _IBAN_HEAD)
        rest = pc.utf8_slice_codeunits(codes, _IBAN_HEAD)
        codes = pc.binary_join_element_wise(rest, head, pa.scalar("", codes.type))
    lengths = np.asarray(pc.binary_length(codes))
    has_its_length = (
        np.isin(lengths, _EAN_LENGTHS) if scheme == "EAN" else lengths >= SHORTEST_CHECKED
    )
    return SCHEMES[scheme](_values_from_the_right(codes)) & has_its_length


def _values_from_the_right(codes: pa.Array) -> np.ndarray:
    """Return the value of each digit and capital, shaped (codes, places), padded with zeros."""
    longest = pc.max(pc.binary_length(codes)).as_py() or 1
    width = min(longest, _LONGEST_CODE)
    padded = pc.utf8_slice_codeunits(pc.ascii_lpad(codes, width, "0"), -width)
    characters = np.array(padded.to_pylist(), f"S{width}").view(np.uint8).reshape(-1, width)
    characters = characters[:, ::-1].astype(np.int16)
    is_letter = characters >= ord("A")
    return np.where(is_letter, characters - ord("A") + _VALUE_OF_A, characters - ord("0"))


def _as_arrow(texts: pd.Series) -> pa.Array:
    """Return texts as an Arrow array in one piece."""
    array = pa.array(texts, pa.large_string(), from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _luhn(digits: np.ndarray) -> np.ndarray:
    """Check card numbers: every second digit is doubled, and all digits add up to tens."""
    doubled = 2 * digits[:, 1::2]
    digit_sums = np.where(doubled > 9, doubled - 9, doubled)
    return (digits[:, ::2].sum(axis=1) + digit_sums.sum(axis=1)) % 10 == 0


def _gs1(digits: np.ndarray) -> np.ndarray:
    """Check bar codes: every second digit counts three times, and all add up to tens."""
    return (digits[:, ::2].sum(axis=1) + 3 * digits[:, 1::2].sum(axis=1)) % 10 == 0


def _modulo_11(digits: np.ndarray) -> np.ndarray:
    """Check ISBN-10 and NHS numbers: each digit counts as often as its place. X stands for 10."""
    weights = np.arange(1, digits.shape[1] + 1)
    return (np.where(digits == _VALUE_OF_X, 10, digits) @ weights) % 11 == 0


def _modulo_97(digits: np.ndarray) -> np.ndarray:
    """Check by ISO 7064: the code as one number, with two digits for a letter, leaves 1."""
    remainder = np.zeros(len(digits), int)
    for column in digits.T[::-1]:
        remainder = (remainder * np.where(column > 9, 100, 10) + column) % 97
    return remainder == 1


# Each takes the result of `_values_from_the_right`, and returns True for each code that passes.
SCHEMES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Luhn": _luhn,
    "EAN": _gs1,
    "modulo 11": _modulo_11,
    "IBAN": _modulo_97,
}
