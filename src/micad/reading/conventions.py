"""Settling each column's units, its decimal mark, and its order of day and month."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from micad.config import InputError, Settings
from micad.reading.cells import flags, is_text, matches
from micad.reading.dates import by_both_orders, seems_year_first
from micad.reading.numerals import by_both_marks
from micad.reading.samples import Sample
from micad.reading.units import find_units
from micad.schemas.columns import Column

# For each kind: the setting, its two values, and what is at stake.
_CONVENTIONS: dict[str, tuple[str, tuple[Any, Any], str]] = {
    "number": (
        "decimal",
        (".", ","),
        "The numbers in '{}' do not settle whether the decimal mark is a point or a comma, "
        'as in 1.234 or 1,234. Set decimal = "." or decimal = ","',
    ),
    "date": (
        "day_first",
        (True, False),
        "The dates in '{}' do not settle whether the day or the month comes first, "
        "as in 03/04/2026. Set day_first = true or day_first = false",
    ),
}


def settle(
    columns: Sequence[Column], samples: Mapping[str, Sample], settings: Settings
) -> list[Column]:
    """Return `columns` with their conventions.

    A setting comes first, then what is stored in the column, then its own values, then the
    table's other columns. A variable that can still be read in two ways raises InputError.
    """
    settled = {column.name: _with_units(column, samples[column.name]) for column in columns}
    for kind, (key, options, question) in _CONVENTIONS.items():
        written = [n for n, c in settled.items() if c.kind == kind and is_text(samples[n].values)]
        votes = {name: _votes(settled[name], samples[name]) for name in written}
        shown = {name: _winner(vote, options) for name, vote in votes.items()}
        agreed = set(shown.values()) - {None}
        for name in written:
            column, sample, (*needed, either) = settled[name], samples[name], votes[name]
            own, stored = getattr(settings.columns.get(name), key, None), getattr(column, key)
            if kind == "number" and stored and _overturned(stored, needed, sample):
                stored = None
            if kind == "date" and column.role == "variable" and own is None and stored is None:
                _refuse_year_first(name, sample)
            choices = (own, getattr(settings.reading, key), stored, shown[name])
            choice = next((each for each in choices if each is not None), None)
            if choice is None and either and not any(needed):
                choice = next(iter(agreed)) if len(agreed) == 1 else _customary(kind, sample)
            if choice is not None or not any(votes[name]):
                settled[name] = column.but(**{key: choice})
            elif column.role == "variable":
                raise InputError(f'{question.format(name)} under [reading] or [columns."{name}"].')
            else:
                settled[name] = column.but(kind="text")
    return list(settled.values())


def _with_units(column: Column, sample: Sample) -> Column:
    wanted = column.kind == "number" and not column.units
    return column.but(units=find_units(sample.texts)) if wanted else column


def _votes(column: Column, sample: Sample) -> tuple[int, int, int]:
    """Count the values that need one convention, that need the other, or that differ with it."""
    texts, plain_points = sample.texts, 0
    if column.kind == "date":
        one, other = by_both_orders(texts.filter(~matches(texts, r"\d{4}.*")))
    else:
        plain = matches(texts, r"-?\d+(\.(\d\d?|\d{4,}))?")  # most values, which need no parsing
        points, commas = (flags(pc.match_substring(texts, mark)) for mark in ".,")
        one, other = by_both_marks(texts.filter(~plain & (points | commas)), column.units)
        plain_points = (plain & points).sum()
    by_one, by_other = ~np.isnan(one), ~np.isnan(other)
    either = (by_one & by_other & (one != other)).sum()
    return (by_one & ~by_other).sum() + plain_points, (by_other & ~by_one).sum(), either


def _winner(votes: tuple[int, int, int], options: tuple[Any, Any]) -> Any:
    """The option that the values call for, where few enough of them contradict it."""
    one, other, _ = votes
    return options[int(other > one)] if max(one, other) >= max(4 * min(one, other), 1) else None


def _overturned(stored: str, needed: list[int], sample: Sample) -> bool:
    """Whether a batch was plainly saved with the other decimal mark than the reference."""
    same, other = needed if stored == "." else needed[::-1]
    return not same and other > 0.05 * len(sample.values)


def _refuse_year_first(name: str, sample: Sample) -> None:
    if seems_year_first(sample.values):
        raise InputError(
            f"The dates in '{name}' have two-digit years, which seem to come first. Export them "
            f'with four digits or, if it does come last, set day_first under [columns."{name}"].'
        )


def _customary(kind: str, sample: Sample) -> Any:
    """The convention that goes with the way of writing, where only one does."""
    if kind == "date":
        return True if matches(sample.values, r"\d\d?\..*").mean() > 0.5 else None
    commas = matches(sample.values, ".*,.*").any()
    doubtful = sample.separator == ";" or (commas and sample.separator not in (",", None))
    return None if doubtful else "."
