"""The names of months and time zones, from the Unicode CLDR and the IANA database."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from itertools import product
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

# No Croatian: its listopad is October, and the Czech and Polish one November.
_LANGUAGES = "de de_AT fr es it pt nl sv da nb fi pl cs sk hu ro tr ru uk bg el id ca sl et lt lv"
_PREFIX_LENGTHS = (3, 4)  # as in Sep and Sept
# Moments are clipped to these years, which pandas can place in a zone.
_EARLIEST_ZONED = np.datetime64("1900")
_LATEST_ZONED = np.datetime64("2200")
_INDIA_OFFSET_SECONDS = 19_800


def month_number(name: str) -> int:
    """Return the month, from 1 to 12, that a lower-case name stands for, or 0 if it is none."""
    name = _without_accents(name)
    return _months_by_name("en").get(name) or _months_by_name(_LANGUAGES).get(name, 0)


@cache
def _months_by_name(languages: str) -> dict[str, int]:
    """Return the month for each name, or start of a name, that means only one month.

    Args:
        languages: CLDR locales, separated by spaces.
    """
    by_name: dict[str, set[int]] = defaultdict(set, mrz={3})  # German exports write Mrz
    by_prefix: dict[str, set[int]] = defaultdict(set)
    for name, month in _cldr_month_names(languages):
        by_name[name].add(month)
        for length in _PREFIX_LENGTHS:
            by_prefix[name[:length]].add(month)
    meanings = by_prefix | by_name  # a whole name wins over the start of another
    return {name: min(months) for name, months in meanings.items() if len(months) == 1}


def _cldr_month_names(languages: str) -> Iterator[tuple[str, int]]:
    """Yield each long and short month name, in lower case and without accents, with its month."""
    from babel.dates import get_month_names

    forms: Any = product(("wide", "abbreviated"), ("format", "stand-alone"), languages.split())
    for width, context, locale in forms:
        for month, name in get_month_names(width, context, locale).items():
            last_word = name.lower().rstrip(".").split()[-1]
            yield _without_accents(last_word), month


def _without_accents(name: str) -> str:
    """Return the name with plain letters for accented ones."""
    decomposed = unicodedata.normalize("NFD", name)
    return "".join(letter for letter in decomposed if not unicodedata.combining(letter))


def zone_offsets(zone: str, moments: np.ndarray) -> np.ndarray:
    """Return how far a time zone is ahead of UTC at each moment, or NaT if the zone is unknown.

    Args:
        zone: An IANA name or an abbreviation, in lower case. Empty text is UTC.
        moments: Local times in that zone, as datetime64.
    """
    if zone in ("", "z", "utc", "gmt"):
        return np.zeros(len(moments), "m8[s]")
    if zone in _offsets_by_abbreviation() or zone not in _zones_by_name():
        return np.full(len(moments), _offsets_by_abbreviation().get(zone), "m8[s]")
    local = pd.DatetimeIndex(moments.clip(_EARLIEST_ZONED, _LATEST_ZONED))
    # Of an hour that comes twice, take the first. An hour that is skipped moves on by one.
    zoned = local.tz_localize(
        _zones_by_name()[zone],
        ambiguous=np.ones(len(local), bool),
        nonexistent=pd.Timedelta(hours=1),
    )
    return (local - zoned.tz_convert(None)).to_numpy()


@cache
def _zones_by_name() -> dict[str, ZoneInfo]:
    """Return every IANA time zone under its name in lower case."""
    return {name.lower(): ZoneInfo(name) for name in sorted(available_timezones())}


@cache
def _offsets_by_abbreviation() -> dict[str, int]:
    """Return the seconds ahead of UTC for each abbreviation of a zone, such as `cest`.

    Where zones share an abbreviation, it has the offset that most of them give it.
    """
    uses: Counter[tuple[str, int]] = Counter()
    for zone in _zones_by_name().values():
        for month in (1, 7):  # winter and summer
            moment = datetime(2024, month, 1, tzinfo=zone)
            offset = moment.utcoffset()
            if offset is not None:
                uses[moment.strftime("%Z").lower(), int(offset.total_seconds())] += 1
    offsets: dict[str, int] = {}
    for (abbreviation, seconds), _ in uses.most_common():
        offsets.setdefault(abbreviation, seconds)
    # India has one zone, and would be outvoted by the several names of Israel's and Ireland's.
    offsets["ist"] = _INDIA_OFFSET_SECONDS
    return offsets
