"""Dates as people write them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.calendars import month_number, zone_offsets
from micad.reading.cells import (
    FIRST_DAY,
    LAST_DAY,
    LETTERS,
    STAMP,
    as_text,
    flags,
    matches,
    on_distinct,
)

_WEEKDAY = rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |[{LETTERS}-]+\.?, )?"
_TIME = (
    r"(?:(?:t|:|,? +| at )(?P<H>\d\d?)[:.h]?(?P<M>\d\d)(?:[:.]?(?P<S>\d\d)(?:[.,:](?P<f>\d+))?)?"
    r"(?: ?(?P<half>[ap])\.?m\b\.?)? ?\[?(?P<zone>[a-z]+(?:/[a-z_-]*[a-z])*)?\]?"
    r"(?: ?(?P<sign>[-+])(?P<zH>\d\d?):?(?P<zM>\d\d)?(?: ?[\[(].*[\])]| [a-z/_]+)?)?)?"
)
_NAME, _YEAR, _DAY = rf"(?P<name>[{LETTERS}]{{3,}})\.?", r"(?P<y>\d{4}|\d\d)", r"(?P<d>\d\d?)"
_FORMS = (
    r"(?P<y>\d{4})[-/.年년] ?(?P<m>\d\d?)[-/.月월] ?(?P<d>\d\d?)[.日일]?",
    rf"(?P<a>\d\d?)[-/](?P<b>\d\d?)[-/]{_YEAR}",
    r"(?P<a>\d\d?)\. ?(?P<b>\d\d?)\. ?(?P<y>\d{4})",
    r"(?P<a>\d\d)\.(?P<b>\d\d)\.(?P<y>\d\d)",
    r"(?P<y>(?:19|20)\d\d|[29]999|0001)(?P<m>\d\d)(?P<d>\d\d)",
    rf"{_DAY}(?:st|nd|rd|th|\.)?[- /]?(?:de )?{_NAME},?[- /]?(?:de )?{_YEAR}(?: ?[гr]\.)?",
    rf"{_NAME}[- ]{_DAY}(?:st|nd|rd|th)?,?[- ]{_YEAR}",
    rf"(?P<y>\d{{4}})\.?[- ]{_NAME}[- ]{_DAY}\.?",
    r"(?P<y>(?:19|20)\d\d)[-/](?P<m>\d\d)",
    rf"(?P<y>(?:19|20)\d\d)[- ]{_NAME}",
    r"(?P<y>\d{4})年(?P<m>\d\d?)月",
    r"(?P<m>\d\d?)/(?P<y>(?:19|20)\d\d)",
    rf"{_NAME}(?:[-/ ]| de )(?P<y>(?:19|20)\d\d)",
    rf"{_NAME}(?:-| ?')(?P<y>\d\d)",
)
_REWRITES = (
    (r"\pZ+", " "),
    (r"[\x{200e}\x{200f}]| uhr$", ""),
    (r"^(\D+ \d\d?) (\d+:.*) (\d{4})$", r"\1 \3 \2"),  # Unix's `date` writes the year last
    (r"^(\d\d?:[\d:]+(?: ?[ap]m)?),? (.{6,})$", r"\2 \1"),  # the time first
    (r"^(\d{8})(\d{6})$|^([\d-]{10})-(\d\d\.\d\d\.)", r"\1\3t\2\4"),  # SAP's and Db2's stamps
)
# Dates held as a count: a spreadsheet's days, and Unix seconds and milliseconds.
_COUNTS = (
    (r"\d{5}([.,]\d+)?", "1899-12-30", 86_400_000),
    (r"\d{9,10}([.,]\d+)?", "1970-01-01", 1_000),
    (r"\d{12,13}", "1970-01-01", 1),
)


def parse_dates(array: pa.Array, day_first: bool | None, *, counts: bool = True) -> pa.Array:
    """Return a tidy array as timestamps, with null for whatever is not a date.

    A time with a zone becomes UTC. `counts` admits serial numbers and Unix times.
    """
    if array.type == STAMP:
        return array
    texts = as_text(array)
    try:
        texts[:100].cast(STAMP)  # Arrow is slow to fail on a whole column
        stamps = texts.cast(STAMP)
        if not (np.asarray(stamps) < FIRST_DAY).any():
            return stamps
    except pa.ArrowInvalid:
        pass
    return on_distinct(texts, lambda distinct: _parse(distinct, bool(day_first), counts))


def by_both_orders(array: pa.Array, *, counts: bool = True) -> np.ndarray:
    """Return the dates as read with the day first and with the month first, shaped (2, cells)."""
    return np.array([np.asarray(parse_dates(array, day, counts=counts)) for day in (True, False)])


def seems_year_first(texts: pa.Array) -> bool:
    """Whether dates such as 26-03-04 lie far closer together with the year first than last."""
    short = texts.filter(matches(texts, r"\d\d[-/.]\d\d[-/.]\d\d(\D.*)?"))
    first, last = (len(pc.unique(pc.utf8_slice_codeunits(short, k, k + 2))) for k in (0, 6))
    return len(short) > len(texts) / 2 and last >= 5 and last > 2 * first


def seem_codes(texts: pa.Array) -> bool:
    """Whether values such as 2-1-20 or Apr-25, which could be dates, do not fill a calendar."""
    if matches(texts, rf"[{LETTERS}]+-([012]\d|3[01])").all():
        months, years = (pc.utf8_slice_codeunits(texts, *span) for span in ((0, 3), (-2,)))
        return len(pc.unique(years)) > 2 * len(pc.unique(months))  # days, without a year
    parts = pc.extract_regex(texts, r"^(?P<a>\d\d?)-(?P<b>\d\d?)-(?P<y>\d\d)$").drop_null()
    if 2 * len(parts) <= len(texts) or matches(texts, ".{8,}").mean() > 0.9:
        return False
    *fields, years = (np.asarray(field.cast(pa.int64())) for field in parts.flatten())
    month, day = sorted(np.quantile(field, 0.98, method="higher") for field in fields)
    if np.subtract(*np.quantile(years, [0.98, 0.02], method="nearest")) <= 2:
        return bool(day <= 12)
    return bool(day < 28 or month != 12)


def _parse(texts: pa.Array, day_first: bool, counts: bool) -> pa.Array:
    texts = pc.utf8_lower(texts)
    for pattern, replacement in _REWRITES:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    stamps = np.full(len(texts), np.datetime64("NaT", "us"))
    left = np.flatnonzero(matches(texts, r".*\d\d.*") & flags(pc.greater(pc.utf8_length(texts), 4)))
    for form in _FORMS:
        if not len(left):
            break
        parts = pc.extract_regex(texts.take(left), f"^{_WEEKDAY}{form}{_TIME}$")
        found = flags(parts.is_valid())
        if found.any():
            stamps[left[found]] = _assemble(parts.filter(found), day_first)
            left = left[~found]
    for form, origin, milliseconds in _COUNTS if counts and len(left) else ():
        rows = left[matches(texts.take(left), form)]
        count = np.asarray(pc.replace_substring(texts.take(rows), ",", ".").cast(pa.float64()))
        stamps[rows] = np.datetime64(origin) + np.rint(count * milliseconds).astype("m8[ms]")
    return pa.array(stamps, STAMP, from_pandas=True)


def _assemble(parts: pa.StructArray, day_first: bool) -> np.ndarray:
    """Return the timestamps for the fields of one form, with NaT for impossible ones."""
    fields = {field.name: parts.field(field.name) for field in parts.type}

    def number(name: str) -> np.ndarray:
        return np.asarray(pc.utf8_lpad(fields[name], 1, "0").cast(pa.int64()))

    if "a" in fields:
        fields["d"], fields["m"] = (fields[name] for name in ("ab" if day_first else "ba"))
    if "name" in fields:
        named = fields["name"].dictionary_encode()
        month = np.array([*map(month_number, named.dictionary.to_pylist())])[named.indices]
    else:
        month = number("m")
    year, day = number("y"), number("d") if "d" in fields else np.ones(len(parts), int)
    year = year + matches(fields["y"], r"\d\d") * np.where(year < 69, 2000, 1900)
    first = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    date = first.astype("M8[D]") + (day - 1).astype("m8[D]")
    hour, minute, second = number("H"), number("M"), number("S")
    valid = (year > 0) & (month >= 1) & (month <= 12) & (date.astype("M8[M]") == first)
    valid &= (hour <= 24) & (minute < 60) & (second <= 60)

    afternoon = matches(fields["half"], "p")
    hour = np.where(afternoon | matches(fields["half"], "a"), hour % 12 + 12 * afternoon, hour)
    offset = np.where(matches(fields["sign"], "-"), -1, 1) * (60 * number("zH") + number("zM"))
    fields["f"] = pc.utf8_slice_codeunits(pc.utf8_rpad(fields["f"], 6, "0"), 0, 6)
    time = ((hour * 60 + minute - offset) * 60 + second) * 1_000_000 + number("f")
    stamps = np.where(valid, date + time.astype("m8[us]"), np.datetime64("NaT", "us"))
    zones = fields["zone"].dictionary_encode()
    for place, zone in enumerate(zones.dictionary.to_pylist()):
        rows = np.asarray(zones.indices) == place
        stamps[rows] -= zone_offsets(zone, stamps[rows])
    # A zone must not carry 9999-12-31 into a year that Python cannot hold.
    return stamps.clip(FIRST_DAY, LAST_DAY + np.timedelta64(86_400_000_000 - 1, "us"))
