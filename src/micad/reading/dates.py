"""Parsing dates and times as people write them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.arrays import (
    FIRST_DAY,
    LAST_DAY,
    LETTERS,
    TIMESTAMP,
    fullmatch,
    map_distinct,
    to_mask,
    try_cast,
)
from micad.reading.calendars import month_number, zone_offsets
from micad.reading.cells import as_text

# A date is an optional weekday, one of _DATE_FORMS and an optional time, all in lower case.
_WEEKDAY = rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |[{LETTERS}-]+\.?, )?"
_TIME = (
    r"(?:(?:t|:|,? +| at )(?P<hour>\d\d?)[:.h]?(?P<minute>\d\d)"
    r"(?:[:.]?(?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?)?"
    r"(?: ?(?P<am_pm>[ap])\.?m\b\.?)?"
    r" ?\[?(?P<zone>[a-z]+(?:/[a-z_-]*[a-z])*)?\]?"
    r"(?: ?(?P<offset_sign>[-+])(?P<offset_hours>\d\d?):?(?P<offset_minutes>\d\d)?"
    r"(?: ?[\[(].*[\])]| [a-z/_]+)?)?)?"
)
_MONTH_NAME = rf"(?P<month_name>[{LETTERS}]{{3,}})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_RECENT_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DAY = r"(?P<day>\d\d?)"
# The first form that matches counts. `left` and `right` are the day and the month, in either order.
_DATE_FORMS = (
    # 2026-03-04, 2026年3月4日
    r"(?P<year>\d{4})[-/.年년] ?(?P<month>\d\d?)[-/.月월] ?(?P<day>\d\d?)[.日일]?",
    # 4/3/26, 4. 3. 2026, 04.03.26
    rf"(?P<left>\d\d?)[-/](?P<right>\d\d?)[-/]{_YEAR}",
    r"(?P<left>\d\d?)\. ?(?P<right>\d\d?)\. ?(?P<year>\d{4})",
    r"(?P<left>\d\d)\.(?P<right>\d\d)\.(?P<year>\d\d)",
    # 20260304
    r"(?P<year>(?:19|20)\d\d|[29]999|0001)(?P<month>\d\d)(?P<day>\d\d)",
    # 4th March 2026, March 4, 2026, 2026-Mar-04
    rf"{_DAY}(?:st|nd|rd|th|\.)?[- /]?(?:de )?{_MONTH_NAME},?[- /]?(?:de )?{_YEAR}(?: ?[гr]\.)?",
    rf"{_MONTH_NAME}[- ]{_DAY}(?:st|nd|rd|th)?,?[- ]{_YEAR}",
    rf"(?P<year>\d{{4}})\.?[- ]{_MONTH_NAME}[- ]{_DAY}\.?",
    # Months, which become their first day: 2026-03, 2026 Mar, 2026年3月, 3/2026, Mar 2026, Mar-26
    rf"{_RECENT_YEAR}[-/](?P<month>\d\d)",
    rf"{_RECENT_YEAR}[- ]{_MONTH_NAME}",
    r"(?P<year>\d{4})年(?P<month>\d\d?)月",
    rf"(?P<month>\d\d?)/{_RECENT_YEAR}",
    rf"{_MONTH_NAME}(?:[-/ ]| de ){_RECENT_YEAR}",
    rf"{_MONTH_NAME}(?:-| ?')(?P<year>\d\d)",
)
# Patterns and their replacements, which bring other layouts into those forms.
_REWRITES = (
    (r"\pZ+", " "),
    (r"[\x{200e}\x{200f}]| uhr$", ""),
    (r"^(\D+ \d\d?) (\d+:.*) (\d{4})$", r"\1 \3 \2"),  # Unix's `date` writes the year last
    (r"^(\d\d?:[\d:]+(?: ?[ap]m)?),? (.{6,})$", r"\2 \1"),  # the time first
    (r"^(\d{8})(\d{6})$|^([\d-]{10})-(\d\d\.\d\d\.)", r"\1\3t\2\4"),  # SAP's and Db2's stamps
)
# Dates held as a number: its pattern, the day from which it counts, and its unit in milliseconds.
_SERIAL_FORMS = (
    (r"\d{5}([.,]\d+)?", "1899-12-30", 86_400_000),  # a spreadsheet's days
    (r"\d{9,10}([.,]\d+)?", "1970-01-01", 1_000),  # Unix seconds
    (r"\d{12,13}", "1970-01-01", 1),  # Unix milliseconds
)
_SHORTEST_DATE = 5  # characters, as in a spreadsheet's serial number
_CENTURY_PIVOT = 69  # as in POSIX: 68 is 2068, and 69 is 1969
_SUMMER_TIME = np.timedelta64(1, "h")  # by which the offsets of one place differ
_NOT_A_TIME = np.datetime64("NaT", "us")
_LAST_MOMENT = LAST_DAY + np.timedelta64(1, "D") - np.timedelta64(1, "us")

# The text that each named group of a pattern captured, which is empty where it took no part.
_Groups = dict[str, pa.Array]


def parse_dates(
    array: pa.Array, day_first: bool | None, *, serials: bool = True, local_time: bool = False
) -> pa.Array:
    """Return a tidy array as timestamps, with null for whatever is not a date.

    Args:
        array: The cells.
        day_first: Whether 03/04/2026 is in April. None counts as False.
        serials: Whether a spreadsheet's serial numbers and Unix times are dates.
        local_time: Whether a time with a zone or an offset stays as written, or becomes UTC.
    """
    if array.type == TIMESTAMP:
        return array
    texts = as_text(array)
    iso_dates = try_cast(texts, TIMESTAMP)
    if iso_dates is not None and not (np.asarray(iso_dates) < FIRST_DAY).any():
        return iso_dates
    return map_distinct(
        texts, lambda distinct: _parse_texts(distinct, bool(day_first), serials, local_time)
    )


def parse_in_both_orders(array: pa.Array, *, serials: bool = True) -> np.ndarray:
    """Return the dates as read with the day first and with the month first, shaped (2, cells)."""
    day_first = parse_dates(array, day_first=True, serials=serials)
    month_first = parse_dates(array, day_first=False, serials=serials)
    return np.array([np.asarray(day_first), np.asarray(month_first)])


def are_local_times(array: pa.Array) -> bool:
    """Return True if the dates are best read as written, without their offsets from UTC.

    They are if they come from one place, or are days without a time. Times from several zones can
    be compared only in UTC.
    """
    as_written = np.asarray(parse_dates(array, day_first=True, local_time=True))
    in_utc = np.asarray(parse_dates(array, day_first=True))
    offsets = as_written - in_utc
    offsets = offsets[~np.isnat(offsets)]
    if not len(offsets) or np.ptp(offsets) <= _SUMMER_TIME:
        return True
    as_written = as_written[~np.isnat(as_written)]
    return bool((as_written == as_written.astype("M8[D]")).all())


def _parse_texts(texts: pa.Array, day_first: bool, serials: bool, local_time: bool) -> pa.Array:
    """Return texts as timestamps, trying each form on those that no earlier form matched."""
    texts = pc.utf8_lower(texts)
    for pattern, replacement in _REWRITES:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    moments = np.full(len(texts), _NOT_A_TIME)
    long_enough = to_mask(pc.greater_equal(pc.utf8_length(texts), _SHORTEST_DATE))
    unparsed = np.flatnonzero(fullmatch(texts, r".*\d\d.*") & long_enough)

    for form in _DATE_FORMS:
        if not len(unparsed):
            break
        captures = pc.extract_regex(texts.take(unparsed), f"^{_WEEKDAY}{form}{_TIME}$")
        matched = to_mask(captures.is_valid())
        if matched.any():
            moments[unparsed[matched]] = _to_timestamps(
                captures.filter(matched), day_first, local_time
            )
            unparsed = unparsed[~matched]

    if serials and len(unparsed):
        moments[unparsed] = _parse_serials(texts.take(unparsed))
    return pa.array(moments, TIMESTAMP, from_pandas=True)


def _parse_serials(texts: pa.Array) -> np.ndarray:
    """Return a spreadsheet's serial numbers and Unix times as datetime64, and NaT for the rest."""
    moments = np.full(len(texts), _NOT_A_TIME)
    for pattern, origin, unit_milliseconds in _SERIAL_FORMS:
        matched = fullmatch(texts, pattern)
        numbers = pc.replace_substring(texts.filter(matched), ",", ".").cast(pa.float64())
        elapsed = np.rint(np.asarray(numbers) * unit_milliseconds).astype("m8[ms]")
        moments[matched] = np.datetime64(origin) + elapsed
    return moments


def _to_timestamps(captures: pa.StructArray, day_first: bool, local_time: bool) -> np.ndarray:
    """Return the moments that one form's captures give, with NaT for impossible ones."""
    groups = {field.name: captures.field(field.name) for field in captures.type}
    if "left" in groups:
        groups["day"] = groups["left" if day_first else "right"]
        groups["month"] = groups["right" if day_first else "left"]
    moments = _calendar_days(groups) + _times_of_day(groups)
    offsets = _stated_offsets(groups).astype("m8[s]")
    zones = groups["zone"].dictionary_encode()
    for code, zone in enumerate(zones.dictionary.to_pylist()):
        in_zone = np.asarray(zones.indices) == code
        offsets[in_zone] += zone_offsets(zone, (moments - offsets)[in_zone])
    moments[np.isnat(offsets)] = _NOT_A_TIME  # what follows the time is no known zone
    if not local_time:
        moments -= offsets
    # A zone must not carry 9999-12-31 into a year that Python cannot hold.
    return moments.clip(FIRST_DAY, _LAST_MOMENT)


def _calendar_days(groups: _Groups) -> np.ndarray:
    """Return the captured days as datetime64, with NaT for one such as 30 February."""
    year = _integers(groups["year"])
    century = np.where(year < _CENTURY_PIVOT, 2000, 1900)
    year = np.where(fullmatch(groups["year"], r"\d\d"), century + year, year)
    if "month_name" in groups:
        names = groups["month_name"].dictionary_encode()
        month_of_name = np.array([month_number(name) for name in names.dictionary.to_pylist()])
        month = month_of_name[names.indices]
    else:
        month = _integers(groups["month"])
    day = _integers(groups["day"]) if "day" in groups else np.ones(len(year), int)

    month_start = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = month_start.astype("M8[D]") + (day - 1).astype("m8[D]")
    exists = (year > 0) & (month >= 1) & (month <= 12) & (days.astype("M8[M]") == month_start)
    return np.where(exists, days, np.datetime64("NaT", "D"))


def _times_of_day(groups: _Groups) -> np.ndarray:
    """Return the captured time since midnight as timedelta64, with NaT for one such as 25:00."""
    hour = _integers(groups["hour"])
    minute = _integers(groups["minute"])
    second = _integers(groups["second"])
    exists = (hour <= 24) & (minute < 60) & (second <= 60)  # 24:00 and leap seconds do occur

    hour = np.where(fullmatch(groups["am_pm"], "a"), hour % 12, hour)
    hour = np.where(fullmatch(groups["am_pm"], "p"), hour % 12 + 12, hour)
    six_decimals = pc.utf8_slice_codeunits(pc.utf8_rpad(groups["fraction"], 6, "0"), 0, 6)
    microseconds = ((hour * 60 + minute) * 60 + second) * 1_000_000 + _integers(six_decimals)
    return np.where(exists, microseconds.astype("m8[us]"), np.timedelta64("NaT", "us"))


def _stated_offsets(groups: _Groups) -> np.ndarray:
    """Return the captured offsets from UTC, such as +01:00, as timedelta64. None is zero."""
    minutes = 60 * _integers(groups["offset_hours"]) + _integers(groups["offset_minutes"])
    return np.where(fullmatch(groups["offset_sign"], "-"), -minutes, minutes).astype("m8[m]")


def _integers(digits: pa.Array) -> np.ndarray:
    """Return captured digits as integers, with 0 for empty text."""
    return np.asarray(pc.utf8_lpad(digits, 1, "0").cast(pa.int64()))
