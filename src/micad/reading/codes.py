"""Recognising codes that are written like numbers, times or dates.

The shares and counts here are rules of thumb.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.arrays import LETTERS, fullmatch, is_text

# Ratios, such as 50:50.
_PAIRS_TO_LOOK_AT = 500
_MIN_PAIR_SHARE = 0.9
_FEW_PAIRS = 10  # real durations take more different values than this

# Brackets, such as 6-7 and 10+. The group is the lowest number, where the bracket includes it.
_BRACKET = (
    r"(?i)(?:(\d+) ?(?:(?:[-–]|to) ?\d+|\+|(?:and|or) (?:over|more|older|above))"
    r"|(?:[<>≤≥]=?|under|over|less than|more than) ?\d+)"
)
_MIN_BRACKET_SHARE = 0.01  # of a column's cells
_MIN_USES_PER_BRACKET = 3  # on average
_MAX_STEPS_BESIDE_BRACKETS = 30  # with more, the column is a quantity that has an open end

# Charts of accounts.
_MIN_ACCOUNTS = 3
_MIN_USES_PER_ACCOUNT = 5  # on average
_MAX_SHARE_USED_ONCE = 0.25
_LOWEST_ACCOUNT = 1_000
_HIGHEST_ACCOUNT = 1e15  # a float64 loses digits beyond it
_MAX_GRID_SHARE = 0.35  # of the possible values between the lowest and the highest, that occur
_FIRST_YEAR = 1_500
_LAST_YEAR = 2_100
_PRICE_ENDINGS = (49, 90, 95, 99)
_PRICE_STEP = 250  # amounts that are all multiples of it are round prices

# Codes with a point, such as 4000.10.
_TRAILING_ZERO = r"\d+[.,]\d+0"
_MIN_ACCOUNT_DIGITS = 4  # before the point
_MIN_ACCOUNT_DIGITS_WITH_TWINS = 3
_MIN_USES_PER_DOTTED_CODE = 3  # on average

# Codes with leading zeros, or with more digits than a float64 holds.
_MIN_PADDED_SHARE = 0.02
_MORE_DIGITS_THAN_MONEY = 14  # ten trillion, which is also past the milliseconds since 1970
_TOO_MANY_DIGITS = r"\d{16,}"

# Codes such as 2-1-20.
_MIN_FULL_WIDTH_SHARE = 0.9  # of values that are padded as in 02-01-20, which makes them dates
_TAIL = 0.02  # the share at each end that may be typing errors
_SHORT_SPAN_YEARS = 2
_SHORTEST_MONTH_DAYS = 28


def are_ratios(values: pa.Array) -> bool:
    """Return True if values such as 50:50 are ratios, and not times.

    They are if most add up to 100, or if there are a few different ones that fit no clock.
    """
    if not is_text(values):
        return False
    if fullmatch(values[:_PAIRS_TO_LOOK_AT], r"\d{1,4}:\d{1,4}").mean() < _MIN_PAIR_SHARE:
        return False
    pairs = pc.extract_regex(pc.unique(values), r"^(?P<a>\d{1,4}):(?P<b>\d{1,4})$").drop_null()
    left, right = _integer_fields(pairs)
    are_percentages = (left + right == 100).mean() > 0.5
    return bool(are_percentages or (len(pairs) < _FEW_PAIRS and left.max() > 24))


def are_brackets(numbers: np.ndarray, others: pa.Array) -> bool:
    """Return True if a column is a scale of a few whole numbers and brackets: 0, 1, 6-7, 10+.

    The steps of a scale do not overlap, so `6-7` beside a 6 is a vague number and no bracket.

    Args:
        numbers: The values of the cells that are numbers.
        others: The other cells, as text.
    """
    if len(others) <= _MIN_BRACKET_SHARE * (len(numbers) + len(others)):
        return False
    steps = np.unique(numbers)
    if len(steps) > _MAX_STEPS_BESIDE_BRACKETS or (steps != np.round(steps)).any():
        return False
    brackets = others.filter(fullmatch(others, _BRACKET))
    distinct = pc.unique(brackets).to_pylist()
    if 2 * len(brackets) <= len(others) or len(brackets) < _MIN_USES_PER_BRACKET * len(distinct):
        return False
    starts = [float(start) for text in distinct for start in re.findall(_BRACKET, text) if start]
    return bool(np.isin(numbers, starts).mean() <= _MIN_BRACKET_SHARE) if len(numbers) else True


def scale_steps(levels: list[str]) -> np.ndarray | None:
    """Return the place of each level on a scale of numbers and brackets, or None if it is no scale.

    A level that is neither, such as `unknown`, has NaN.
    """
    if len(levels) > 2 * _MAX_STEPS_BESIDE_BRACKETS:
        return None
    starts = np.full(len(levels), np.nan)
    bracket_count = 0
    for place, level in enumerate(levels):
        is_bracket = bool(re.fullmatch(_BRACKET, level))
        bracket_count += is_bracket
        if is_bracket or level.isdecimal():
            is_below = bool(re.match(r"(?i)[<≤]|under|less", level))
            starts[place] = float(re.findall(r"\d+", level)[0]) - 0.5 * is_below
    is_step = ~np.isnan(starts)
    if not bracket_count or is_step.mean() <= 0.5:
        return None
    return np.where(is_step, np.searchsorted(np.unique(starts[is_step]), starts), np.nan)


def are_account_numbers(numbers: np.ndarray) -> bool:
    """Return True if whole numbers look like a chart of accounts: one width, repeated, scattered.

    A rounded quantity fills most steps of its grid, while codes leave most of them empty.
    """
    distinct, counts = np.unique(numbers, return_counts=True)
    if not _MIN_ACCOUNTS <= len(distinct) <= len(numbers) / _MIN_USES_PER_ACCOUNT:
        return False
    if distinct[0] < _LOWEST_ACCOUNT or distinct[-1] > _HIGHEST_ACCOUNT:
        return False
    codes = distinct.astype(np.int64)
    lowest, highest = codes[0], codes[-1]
    are_years = lowest >= _FIRST_YEAR and highest <= _LAST_YEAR
    end_like_prices = np.isin(codes % 100, _PRICE_ENDINGS).mean() >= 0.5
    are_round_prices = (codes % _PRICE_STEP == 0).all()
    if are_years or end_like_prices or are_round_prices:
        return False

    have_one_width = len(str(lowest)) == len(str(highest))
    are_repeated = (counts == 1).mean() < _MAX_SHARE_USED_ONCE
    grid_steps = (highest - lowest) // np.gcd.reduce(np.diff(codes)) + 1
    return bool(have_one_width and are_repeated and len(codes) < _MAX_GRID_SHARE * grid_steps)


def are_zero_padded(texts: pa.Array) -> bool:
    """Return True if many texts have leading zeros, or any has and all are of one width."""
    padded_share = fullmatch(texts, r"0\d+").mean()
    widths = np.asarray(pc.utf8_length(texts))
    have_one_width = widths.min() == widths.max()
    return bool(padded_share >= _MIN_PADDED_SHARE or (padded_share > 0 and have_one_width))


def are_too_long_for_numbers(texts: pa.Array) -> bool:
    """Return True if most texts have more digits than a float64 holds, as card numbers do."""
    return bool(fullmatch(texts, _TOO_MANY_DIGITS).mean() > 0.5)


def are_of_one_great_length(numbers: np.ndarray) -> bool:
    """Return True if most whole numbers have the same number of digits, and no amount so many."""
    digits = np.floor(np.log10(np.maximum(numbers, 1))) + 1
    usual = np.median(digits)
    return bool(usual >= _MORE_DIGITS_THAN_MONEY and (digits == usual).mean() > 0.5)


def find_twins(texts: pa.Array) -> tuple[str, str] | None:
    """Return two texts that differ only in trailing zeros, such as 4000.1 and 4000.10, if any."""
    padded = texts.filter(pc.ends_with(texts, "0"))  # far quicker than the pattern alone
    padded = padded.filter(fullmatch(padded, _TRAILING_ZERO))
    if not len(padded):
        return None
    for zeros in ("0", "0+"):
        shortened = pc.replace_substring_regex(padded, rf"([.,]\d+?){zeros}$", r"\1")
        position = pc.index(pc.is_in(shortened, texts), True).as_py()
        if position >= 0:
            return shortened[position].as_py(), padded[position].as_py()
    return None


def are_dotted_codes(texts: pa.Array, *, named_as_code: bool, has_twins: bool) -> bool:
    """Return True if values such as 4000.1 are accounts or sections, and not fractions.

    Args:
        texts: The sampled values.
        named_as_code: Whether the column's name suggests a code or an id.
        has_twins: Whether `find_twins` finds a pair among the values.
    """
    if not has_twins:
        return named_as_code and _repeat_at_one_width(texts, _MIN_ACCOUNT_DIGITS)
    if named_as_code or _count_like_sections(texts):
        return True
    repeat = _repeat_at_one_width(texts, _MIN_ACCOUNT_DIGITS_WITH_TWINS)
    return repeat and not _are_two_joined_exports(texts)


def _repeat_at_one_width(texts: pa.Array, min_digits: int) -> bool:
    """Return True if the values repeat, and all have the same `min_digits` or more whole digits."""
    distinct = pc.unique(texts).to_pylist()
    widths = {len(re.split("[.,]", text)[0]) for text in distinct}
    repeat = len(distinct) <= len(texts) / _MIN_USES_PER_DOTTED_CODE
    return repeat and len(widths) == 1 and min(widths) >= min_digits


def _count_like_sections(texts: pa.Array) -> bool:
    """Return True if each value such as 2.10 comes with its 2.9, and there is none like 2.05."""
    distinct = set(pc.unique(texts).to_pylist())
    for text in distinct:
        if re.fullmatch(_TRAILING_ZERO, text):
            chapter, mark, section = re.split("([.,])", text)
            if f"{chapter}{mark}{int(section) - 1}" not in distinct:
                return False
    return not fullmatch(texts, r"\d+[.,]0\d+").any()


def _are_two_joined_exports(texts: pa.Array) -> bool:
    """Return True if the values like 1.50 all come before those like 1.5, or all after them."""
    padded_rows = np.flatnonzero(fullmatch(texts, _TRAILING_ZERO))
    short_rows = np.flatnonzero(fullmatch(texts, r"\d+[.,]\d"))
    if not len(short_rows):
        return False
    return bool(padded_rows[-1] < short_rows[0] or short_rows[-1] < padded_rows[0])


def are_codes_like_dates(texts: pa.Array) -> bool:
    """Return True if values such as 2-1-20 or Apr-25 can be read as dates but fill no calendar."""
    if fullmatch(texts, rf"[{LETTERS}]+-([012]\d|3[01])").all():
        # Far more "years" than months are the days of those months.
        months = pc.unique(pc.utf8_slice_codeunits(texts, 0, 3))
        years = pc.unique(pc.utf8_slice_codeunits(texts, -2))
        return len(years) > 2 * len(months)

    triples = pc.extract_regex(texts, r"^(?P<a>\d\d?)-(?P<b>\d\d?)-(?P<y>\d\d)$").drop_null()
    if 2 * len(triples) <= len(texts) or fullmatch(texts, ".{8,}").mean() > _MIN_FULL_WIDTH_SHARE:
        return False
    left, right, years = _integer_fields(triples)
    highest_left = np.quantile(left, 1 - _TAIL, method="higher")
    highest_right = np.quantile(right, 1 - _TAIL, method="higher")
    last_month, last_day = sorted([highest_left, highest_right])
    first_year, last_year = np.quantile(years, [_TAIL, 1 - _TAIL], method="nearest")
    if last_year - first_year <= _SHORT_SPAN_YEARS:  # a short span need not reach December
        return bool(last_day <= 12)
    return bool(last_day < _SHORTEST_MONTH_DAYS or last_month != 12)


def _integer_fields(captures: pa.StructArray) -> list[np.ndarray]:
    """Return the digits that each group of a pattern captured, as integers."""
    return [np.asarray(digits.cast(pa.int64())) for digits in captures.flatten()]
