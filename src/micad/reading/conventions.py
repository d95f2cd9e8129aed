"""Settling each column's units, its decimal mark, and its order of day and month."""

from collections.abc import Mapping, Sequence
from typing import Any

from micad.config import InputError, Settings
from micad.reading.cells import is_text, matches
from micad.reading.dates import order_votes, seems_year_first
from micad.reading.numerals import decimal_votes
from micad.reading.samples import Sample
from micad.reading.units import find_units
from micad.schemas.columns import Column

# For each kind: the setting, its two values, how values vote on them, and what is at stake.
_CONVENTIONS: dict[str, tuple[str, tuple[Any, Any], Any, str]] = {
    "number": (
        "decimal",
        (".", ","),
        lambda texts, column: decimal_votes(texts, column.units),
        "The numbers in '{}' do not settle whether the decimal mark is a point or a comma, "
        'as in 1.234 or 1,234. Set decimal = "." or decimal = ","',
    ),
    "date": (
        "day_first",
        (True, False),
        lambda texts, _: order_votes(texts),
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
    columns = [_with_units(column, samples[column.name]) for column in columns]
    settled = {column.name: column for column in columns}
    for kind, (key, options, count_votes, question) in _CONVENTIONS.items():
        written = [c for c in columns if c.kind == kind and is_text(samples[c.name].values)]
        votes = {column.name: count_votes(samples[column.name].texts, column) for column in written}
        shown = {name: _winner(vote, options) for name, vote in votes.items()}
        agreed = set(shown.values()) - {None}
        for column in written:
            name, sample = column.name, samples[column.name]
            stored = getattr(column, key)
            if kind == "number" and stored and _overturned(stored, votes[name], sample):
                stored = None
            own = getattr(settings.columns.get(name), key, None)
            choice = _first(own, getattr(settings.reading, key), stored, shown[name])
            stated = own is not None or stored is not None
            if kind == "date" and column.role == "variable" and not stated:
                _refuse_year_first(name, sample)
            if choice is None and any(votes[name]):
                if not any(votes[name][:2]):
                    choice = next(iter(agreed)) if len(agreed) == 1 else _customary(kind, sample)
                if choice is None and column.role == "variable":
                    raise InputError(
                        f'{question.format(name)} under [reading] or [columns."{name}"].'
                    )
                if choice is None:
                    settled[name] = column.model_copy(update={"kind": "text"})
                    continue
            settled[name] = column.model_copy(update={key: choice})
    return list(settled.values())


def _with_units(column: Column, sample: Sample) -> Column:
    if column.kind != "number" or column.units:
        return column
    return column.model_copy(update={"units": find_units(sample.texts)})


def _refuse_year_first(name: str, sample: Sample) -> None:
    if seems_year_first(sample.values):
        raise InputError(
            f"The dates in '{name}' have two-digit years, which seem to come first. Export them "
            f'with four digits or, if it does come last, set day_first under [columns."{name}"].'
        )


def _first(*choices: Any) -> Any:
    return next((choice for choice in choices if choice is not None), None)


def _winner(votes: tuple[int, int, int], options: tuple[Any, Any]) -> Any:
    """The option that the values call for, where few enough of them contradict it."""
    one, other, _ = votes
    if max(one, other) < max(4 * min(one, other), 1):
        return None
    return options[other > one]


def _overturned(stored: str, votes: tuple[int, int, int], sample: Sample) -> bool:
    """Whether a batch was plainly saved with the other decimal mark than the reference."""
    same, other = votes[:2] if stored == "." else votes[1::-1]
    return not same and other > 0.05 * len(sample.values)


def _customary(kind: str, sample: Sample) -> Any:
    """The convention that goes with the way of writing, where only one does."""
    if kind == "date":
        return True if matches(sample.values, r"\d\d?\..*").mean() > 0.5 else None
    commas = matches(sample.values, ".*,.*").any()
    doubtful = sample.separator == ";" or (commas and sample.separator not in (",", None))
    return None if doubtful else "."
