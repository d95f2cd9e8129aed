"""Guessing a column's kind from its name and a sample of its values.

The shares and counts here are rules of thumb. A *stray* is a filled cell that cannot be read as
the kind in question.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from micad.config.reading import Kind
from micad.reading import codes
from micad.reading.arrays import LETTERS, TIMESTAMP, fullmatch, is_numeric, is_text, thinned
from micad.reading.blanks import is_blank_word
from micad.reading.cells import as_text
from micad.reading.dates import are_local_times, parse_dates, parse_in_both_orders
from micad.reading.name_hints import NameHint
from micad.reading.numerals import CLOCK_TIME, parse_numbers, parse_with_both_marks
from micad.reading.placeholders import NO_DATE
from micad.reading.samples import ColumnSample
from micad.reading.units import find_units

RUNNING = "a running number"  # the note of such a column; logic reads `Column.running_number`

_MIN_ROWS = 20  # fewer values than this may all differ by chance
_NEARLY_ALL = 0.9  # the share of distinct values from which a column hardly repeats
_TAIL = 0.02  # the share at each end of a column that may be errors

# Text.
_LONG_TEXT = 200  # characters on average; a model keeps its categories in memory
_WORDS_IN_UNIQUE_TEXT = 1.5  # on average; unique values with fewer are codes
_WORDS_IN_REPEATED_TEXT = 5  # on average; sentences are free text even where many repeat
_MAX_CENTS_SHARE = 0.2  # with more values such as 12.50, a column `invoice` is the amount

# Strays among numbers.
_FEW_STRAYS_SHARE = 0.01  # these never make a column a category
_ROWS_FOR_TWO_STRAYS = 10  # a shorter column may have only one
_SOME_STRAYS_SHARE = 0.05  # nor do these, even among a few whole numbers
_MANY_STRAYS_SHARE = 0.36  # nor does about a third, among fractions
_MIN_FRACTION_SHARE = 0.02
_MANY_DISTINCT_NUMBERS = 50  # more than a list of numeric categories usually has
_CODE_SHAPE = rf"[{LETTERS}]+[-_/]?\d[\w./-]*|\d+[-_/]?([{LETTERS}]\w*|\+)|\d+[-_/][\d_/-]+"

# Dates.
_DATES_TO_LOOK_AT = 2_000
_ROWS_PER_IMPOSSIBLE_DATE = 10  # digits that are no date more often than this are a code
_MIN_DISTINCT_DAYS = 10  # for digits such as 20260304 to be dates without a name that says so
_NO_DATE_NUMBERS = (0, 10101, 29991231, 99991231, 99999999)
_DATE_NUMBER_RANGES = (
    (10_000, 60_000),  # a spreadsheet's days, from 1927 to 2064
    (19e6, 21e6),  # yyyymmdd
    (3e8, 3e9),  # Unix seconds, from 1979 to 2065
    (3e11, 3e12),  # Unix milliseconds
)
_SERIAL_OF_2000 = 36_526
_SERIAL_OF_2036 = 50_000
_COMPACT_DATE_RANGES = ((19e6, 21e6), (19e12, 21e12))  # yyyymmdd and yyyymmddhhmmss

# Running numbers. The span is the range of the values over the number of rows.
_MIN_RUNNING_SHARE = 0.98  # of the values that are distinct, and of the steps that go up
_MAX_SPAN_IN_ORDER = 1.75  # rows may have been filtered out
_MAX_SPAN_SHUFFLED = 1.05


class Guess(NamedTuple):
    """A column's likely kind. Each field is the `Column` field of the same name."""

    kind: Kind
    note: str = ""
    digits: bool = False
    running_number: bool = False
    local_time: bool = False


DIGIT_CODE = Guess("category", "a code written in digits", digits=True)
_IDENTIFIER = Guess("id", "an identifier")
_UNIQUE_CODE = Guess("id", "a code that hardly ever repeats")
_NUMERIC_DATE = Guess("date", "a date held as a number")


def guess_kind(name: str, sample: ColumnSample, *, is_quantity: bool = False) -> Guess:
    """Return the likely kind of a column.

    Args:
        name: The column's name.
        sample: A sample of its cells.
        is_quantity: Whether the settings treat it as a quantity. Digits are then never a code.
    """
    values = sample.values
    if is_text(values):
        mean_length = pc.mean(pc.utf8_length(values)).as_py() or 0
        if mean_length > _LONG_TEXT:
            return Guess("text", "long text")
        values = values.filter(~is_blank_word(values))
    guess = _guess_from_type(values, is_categorical=sample.is_categorical)
    if guess is not None:
        return guess
    if not is_quantity and _are_invoice_numbers(name, sample, values):
        return Guess("text", "a reference that seldom repeats")
    if sample.is_categorical:
        return _guess_from_text(name, sample)

    numbers = _parse_leniently(values, has_typed_cells=bool(sample.is_typed.any()))
    is_stray = np.isnan(numbers)
    numbers = numbers[~is_stray]
    if not is_quantity and codes.are_brackets(numbers, as_text(values.filter(is_stray))):
        return Guess("category", "ordered brackets")
    is_quantity = is_quantity or NameHint.QUANTITY.fits(name)
    is_numeric_column = _are_mostly_numbers(numbers, values.filter(is_stray), is_quantity)
    if is_numeric_column and not codes.are_ratios(values):
        return _guess_from_numbers(name, sample, values.filter(~is_stray), numbers, is_quantity)
    if NameHint.DATE.fits(name):
        values = _without_standard_notes(values)
    if _are_mostly_dates(values, serials=False) and (
        NameHint.DATE.fits(name) or not codes.are_codes_like_dates(values)
    ):
        return Guess("date", local_time=are_local_times(thinned(values, _DATES_TO_LOOK_AT)))
    return _guess_from_text(name, sample)


def _guess_from_type(values: pa.Array, *, is_categorical: bool) -> Guess | None:
    """Return the kind that the values' Arrow type settles, or None if it leaves the kind open."""
    if not len(values):
        return Guess("empty", "no values")
    if values.type == TIMESTAMP:
        return Guess("date", local_time=True)
    if pa.types.is_boolean(values.type) or (is_categorical and not is_text(values)):
        return Guess("category", digits=is_numeric(values))
    if pa.types.is_duration(values.type):
        return Guess("number", "a duration, in seconds")
    return None


def _guess_from_text(name: str, sample: ColumnSample) -> Guess:
    """Return whether a column of neither numbers nor dates holds ids, free text or categories."""
    texts = as_text(sample.values)
    distinct_share = sample.distinct_share(pc.utf8_lower(texts))
    hardly_repeats = distinct_share >= _NEARLY_ALL
    if hardly_repeats and NameHint.ID.fits(name):
        return _IDENTIFIER
    if len(texts) < _MIN_ROWS:
        return Guess("category")
    mean_words = 1 + pc.mean(pc.count_substring(texts, " ")).as_py()
    min_words = _WORDS_IN_UNIQUE_TEXT if hardly_repeats else _WORDS_IN_REPEATED_TEXT
    if distinct_share > 0.5 and mean_words >= min_words:
        return Guess("text", "free text")
    return _UNIQUE_CODE if hardly_repeats else Guess("category")


def _guess_from_numbers(
    name: str, sample: ColumnSample, cells: pa.Array, numbers: np.ndarray, is_quantity: bool
) -> Guess:
    """Return whether a column of numbers holds quantities, or dates, codes or ids in digits.

    Args:
        name: The column's name.
        sample: A sample of its cells.
        cells: Those of the sampled cells that are numbers.
        numbers: Their values.
        is_quantity: Whether the name or the settings make it a quantity.
    """
    if is_text(cells) and fullmatch(cells, CLOCK_TIME).mean() > 0.5:
        return Guess("number", "a time, in seconds")
    if is_quantity:
        return Guess("number")
    if _are_named_serial_dates(name, cells, numbers):
        return _NUMERIC_DATE

    low, _ = _usual_range(numbers)
    if is_text(cells) and codes.are_too_long_for_numbers(cells) and low < 0:
        return DIGIT_CODE  # with a stand-in such as -8
    # In a code a dash is no sign, as in the postcode 95131-.
    if (low < 0 and not NameHint.CODE.fits(name)) or np.isinf(numbers).any():
        return Guess("number")
    has_fractions = (numbers != np.round(numbers)).any()
    if NameHint.CLASSIFICATION.fits(name):
        return Guess("category", "a code with a point") if has_fractions else DIGIT_CODE
    if has_fractions and not is_text(cells) and not _is_named_as_code(name):
        return Guess("number")
    texts = as_text(cells)
    twins = codes.find_twins(texts)
    if has_fractions or twins:
        return _guess_from_fractions(name, sample, texts, twins)
    are_floats = pa.types.is_floating(cells.type)
    return _guess_from_whole_numbers(name, sample, texts, numbers, are_floats=are_floats)


def _guess_from_fractions(
    name: str, sample: ColumnSample, texts: pa.Array, twins: tuple[str, str] | None
) -> Guess:
    """Return whether numbers with decimals are quantities or codes.

    Args:
        name: The column's name.
        sample: A sample of its cells.
        texts: The sampled numbers as they were written.
        twins: Two of them that differ only in trailing zeros, if there are any.
    """
    if codes.are_dotted_codes(texts, named_as_code=_is_named_as_code(name), has_twins=bool(twins)):
        return _guess_from_text(name, sample)._replace(note="a code with a point")
    if twins is None:
        return Guess("number")
    short, padded = twins
    note = f'{short} and {padded} are one number; if they are codes, set kind = "category"'
    return Guess("number", note)


def _guess_from_whole_numbers(
    name: str, sample: ColumnSample, texts: pa.Array, numbers: np.ndarray, *, are_floats: bool
) -> Guess:
    """Return whether whole numbers are ids, dates, a running number, codes or quantities.

    Args:
        name: The column's name.
        sample: A sample of its cells.
        texts: The sampled numbers as they were written.
        numbers: Their values.
        are_floats: Whether the source typed them as floats, which speaks for a quantity.
    """
    distinct_share = sample.distinct_share(texts)
    if distinct_share >= _NEARLY_ALL and NameHint.ID.fits(name):
        return _IDENTIFIER
    named_as_code = _is_named_as_code(name)
    if not named_as_code and _are_compact_dates(texts, numbers):
        return _NUMERIC_DATE
    are_row_numbers = not are_floats and _are_row_numbers(numbers, sample.filled_count)
    if distinct_share >= _MIN_RUNNING_SHARE and (are_row_numbers or NameHint.ROW_INDEX.fits(name)):
        return Guess("id", RUNNING, running_number=True)

    are_codes = (
        named_as_code
        or codes.are_zero_padded(texts)
        or (not are_floats and codes.are_too_long_for_numbers(texts))
        or codes.are_account_numbers(numbers)
        or codes.are_of_one_great_length(numbers)
    )
    if not are_codes:
        return Guess("number")
    if distinct_share >= _NEARLY_ALL and len(numbers) >= _MIN_ROWS:
        return _UNIQUE_CODE
    return DIGIT_CODE


def _is_named_as_code(name: str) -> bool:
    """Return True if the name suggests an id or a code."""
    return NameHint.ID.fits(name) or NameHint.CODE.fits(name)


def _are_invoice_numbers(name: str, sample: ColumnSample, values: pa.Array) -> bool:
    """Return True for invoice numbers that repeat more than ids do, but less than categories."""
    if not NameHint.INVOICE_NUMBER.fits(name):
        return False
    texts = as_text(values)
    if not 0.5 < sample.distinct_share(texts) < _NEARLY_ALL:
        return False
    return bool(fullmatch(texts, r"\d+[.,]\d\d?").mean() < _MAX_CENTS_SHARE)


def _parse_leniently(values: pa.Array, *, has_typed_cells: bool) -> np.ndarray:
    """Return the values as numbers, with the decimal mark that reads most of them, or else NaN.

    Typed cells are sampled as text with a point, so beside them both marks are accepted.
    """
    numbers = np.asarray(parse_numbers(values, "."))
    if not is_text(values) or not np.isnan(numbers).any():
        return numbers
    readings = parse_with_both_marks(values, find_units(values))
    better, worse = sorted(readings, key=lambda reading: np.isnan(reading).sum())
    return np.where(np.isnan(better), worse, better) if has_typed_cells else better


def _are_mostly_numbers(numbers: np.ndarray, strays: pa.Array, is_quantity: bool) -> bool:
    """Return True if the strays are errors among numbers, and not the rest of a set of categories.

    Args:
        numbers: The values of the cells that are numbers.
        strays: The other cells.
        is_quantity: Whether the column's name or the settings make it a quantity.
    """
    if len(numbers) <= len(strays):
        return False
    cell_count = len(numbers) + len(strays)
    few = max(_FEW_STRAYS_SHARE * cell_count, 2 if cell_count >= _ROWS_FOR_TWO_STRAYS else 1)
    if len(strays) <= few or is_quantity:
        return True
    fraction_share = (numbers != np.round(numbers)).mean()
    code_count = fullmatch(as_text(strays), _CODE_SHAPE).sum()  # such as A12 beside 12
    are_codes = code_count > max(few, _SOME_STRAYS_SHARE * cell_count)
    # Among codes, a few with a point are codes too.
    has_fractions = fraction_share > (0.5 if are_codes else _MIN_FRACTION_SHARE)
    if has_fractions and len(strays) <= _MANY_STRAYS_SHARE * cell_count:
        return True
    if are_codes:
        return False
    vary_widely = len(np.unique(numbers)) > min(cell_count / 3, _MANY_DISTINCT_NUMBERS)
    return bool(has_fractions or vary_widely or len(strays) <= _SOME_STRAYS_SHARE * cell_count)


def _without_standard_notes(values: pa.Array) -> pa.Array:
    """Return the cells that are no recurring words such as "not ordered", if enough are left."""
    counts = pc.value_counts(as_text(values))
    texts, times = counts.field("values"), counts.field("counts").to_numpy()
    notes = texts.filter((times >= _MIN_ROWS) & fullmatch(texts, r"\D*"))
    others = values.filter(pc.invert(pc.is_in(as_text(values), notes)))
    return others if len(others) >= _MIN_ROWS else values


def _are_mostly_dates(values: pa.Array, *, serials: bool) -> bool:
    """Return True if most values are dates, and few of the others hold digits.

    Words among dates are errors, but digits that are often no date are a code of a similar shape.

    Args:
        values: The sampled cells.
        serials: Whether a spreadsheet's serial numbers and Unix times count as dates.
    """
    values = thinned(values, _DATES_TO_LOOK_AT)
    values = values.filter(~fullmatch(as_text(values), NO_DATE + "|-?infinity"))
    if not len(values):
        return False
    is_stray = np.isnat(parse_in_both_orders(values, serials=serials)).all(axis=0)
    strays_with_digits = fullmatch(as_text(values.filter(is_stray)), r".*\d.*").sum()
    tolerated = max(len(values) / _ROWS_PER_IMPOSSIBLE_DATE, 1)
    return bool(is_stray.mean() < 0.5 and strays_with_digits <= tolerated)


def _are_named_serial_dates(name: str, cells: pa.Array, numbers: np.ndarray) -> bool:
    """Return True if the name suggests a date, and the numbers are plausible as dates."""
    first, last = _usual_date_range(numbers)
    in_a_date_range = any(start <= first and last < end for start, end in _DATE_NUMBER_RANGES)
    are_recent_serials = _SERIAL_OF_2000 <= first < last < _SERIAL_OF_2036
    is_plausible = (NameHint.DATE.fits(name) and in_a_date_range) or (
        NameHint.EVENT.fits(name) and are_recent_serials
    )
    return is_plausible and _are_mostly_dates(cells, serials=True)


def _are_compact_dates(texts: pa.Array, numbers: np.ndarray) -> bool:
    """Return True if there are many values such as 20260304, and each is a date or means none."""
    first, last = _usual_date_range(numbers)
    if not any(start < first < last < end for start, end in _COMPACT_DATE_RANGES):
        return False
    if len(np.unique(numbers)) < _MIN_DISTINCT_DAYS:
        return False
    unread = texts.filter(parse_dates(texts, day_first=True).is_null())
    return bool(fullmatch(unread, NO_DATE).all())


def _are_row_numbers(numbers: np.ndarray, row_count: int) -> bool:
    """Return True if the sampled numbers span about as many values as the column has rows."""
    if len(numbers) < _MIN_ROWS:
        return False
    low, high = _usual_range(numbers)
    span = (high - low) / (1 - 2 * _TAIL) / row_count
    are_in_order = (np.diff(numbers) > 0).mean() > _MIN_RUNNING_SHARE
    return bool(span < (_MAX_SPAN_IN_ORDER if are_in_order else _MAX_SPAN_SHUFFLED))


def _usual_range(numbers: np.ndarray) -> tuple[float, float]:
    """Return the lowest and the highest number, apart from a small share at each end."""
    low, high = np.quantile(numbers, [_TAIL, 1 - _TAIL], method="nearest")
    return low, high


def _usual_date_range(numbers: np.ndarray) -> tuple[float, float]:
    """Return the usual range of the numbers, without those that stand for "no date"."""
    dates = numbers[~np.isin(numbers, _NO_DATE_NUMBERS)]
    return _usual_range(dates) if len(dates) else (0, 0)
