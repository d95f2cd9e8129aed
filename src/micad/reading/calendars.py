"""The names of months and time zones, from the Unicode CLDR and the IANA database."""

import unicodedata
from collections import Counter, defaultdict
from datetime import datetime
from functools import cache
from itertools import product
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

# No Croatian: its listopad is October, and the Czech and Polish one November.
_LANGUAGES = "de de_AT fr es it pt nl sv da nb fi pl cs sk hu ro tr ru uk bg el id ca sl et lt lv"


def month_number(name: str) -> int:
    """Return the month that `name` stands for, or 0."""
    name = _unaccented(name)
    return _months("en").get(name) or _months(_LANGUAGES).get(name, 0)


def zone_offsets(name: str, moments: np.ndarray) -> np.ndarray:
    """Return how far ahead of UTC the zone `name` is at local `moments`; NaT if it is no zone."""
    if name in ("", "z", "utc", "gmt"):
        return np.zeros(len(moments), "m8[s]")
    if name in _abbreviations() or name not in _zones():
        return np.full(len(moments), _abbreviations().get(name), "m8[s]")
    local = pd.DatetimeIndex(moments.clip(np.datetime64("1900"), np.datetime64("2200")))
    first = np.ones(len(local), bool)  # of an hour that comes twice
    placed = local.tz_localize(_zones()[name], ambiguous=first, nonexistent=pd.Timedelta(hours=1))
    return (local - placed.tz_convert(None)).to_numpy()


@cache
def _months(languages: str) -> dict[str, int]:
    """The names in `languages`, and their first letters, where these mean one month only."""
    from babel.dates import get_month_names

    names, starts = defaultdict(set, mrz={3}), defaultdict(set)
    forms: Any = product(("wide", "abbreviated"), ("format", "stand-alone"), languages.split())
    for form in forms:
        for month, name in get_month_names(*form).items():
            word = _unaccented(name.lower().rstrip(".").split()[-1])
            names[word].add(month)
            for length in (3, 4):
                starts[word[:length]].add(month)
    return {name: min(months) for name, months in (starts | names).items() if len(months) == 1}


def _unaccented(name: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", name) if not unicodedata.combining(c))


@cache
def _zones() -> dict[str, ZoneInfo]:
    return {name.lower(): ZoneInfo(name) for name in sorted(available_timezones())}


@cache
def _abbreviations() -> dict[str, int]:
    """Seconds ahead of UTC. Where zones share an abbreviation, it means what most of them do."""
    moments = (datetime(2024, month, 1, tzinfo=z) for z in _zones().values() for month in (1, 7))
    uses = Counter((moment.strftime("%Z").lower(), moment.utcoffset()) for moment in moments)
    ranked = reversed(uses.most_common())
    found = {name: int(shift.total_seconds()) for (name, shift), _ in ranked if shift is not None}
    return found | {"ist": 19_800}  # India's, which has one zone to Israel's and Ireland's several
