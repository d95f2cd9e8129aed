"""Settling each column's units, its decimal mark, and its order of day and month."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from micad.config import InputError, Settings
from micad.config.reading import Kind
from micad.reading.arrays import fullmatch, is_text, to_mask
from micad.reading.dates import parse_in_both_orders
from micad.reading.numerals import currency_of, parse_with_both_marks
from micad.reading.samples import ColumnSample
from micad.reading.units import find_units
from micad.schemas.columns import Column

# Rules of thumb.
_CLEAR_MAJORITY = 4  # times as many values need one option as need the other
_MIN_OTHER_MARK_SHARE = 0.05  # of a batch's values, to overrule the model's decimal mark
_MIN_DISTINCT_DAYS = 5  # in the last field of 26-03-04, to suspect that it is not the year


class _Convention(NamedTuple):
    """A choice between two ways of writing a kind of value.

    Attributes:
        kind: The kind of column that needs it.
        setting: Its name in the settings and in `Column`.
        options: Its two values.
        question: The message for a column that leaves it open, with `{}` for the column's name.
    """

    kind: Kind
    setting: str
    options: tuple[Any, Any]
    question: str


_DECIMAL_MARK = _Convention(
    "number",
    "decimal",
    (".", ","),
    "The numbers in '{}' do not settle whether the decimal mark is a point or a comma, "
    'as in 1.234 or 1,234. Set decimal = "." or decimal = ","',
)
_DAY_ORDER = _Convention(
    "date",
    "day_first",
    (True, False),
    "The dates in '{}' do not settle whether the day or the month comes first, "
    "as in 03/04/2026. Set day_first = true or day_first = false",
)


class _FormatVotes(NamedTuple):
    """What a column's sampled values say about a convention.

    Attributes:
        first: How many can be read only with its first option.
        second: How many can be read only with its second option.
        ambiguous: How many can be read with both, and then differ.
    """

    first: int
    second: int
    ambiguous: int

    def winner(self, convention: _Convention) -> Any:
        """Return the option that a clear majority needs, or None."""
        first_option, second_option = convention.options
        if self.first >= max(_CLEAR_MAJORITY * self.second, 1):
            return first_option
        if self.second >= max(_CLEAR_MAJORITY * self.first, 1):
            return second_option
        return None


def settle_conventions(
    columns: Sequence[Column], samples: Mapping[str, ColumnSample], settings: Settings
) -> list[Column]:
    """Return the columns with their `units`, `decimal` and `day_first` filled in.

    A setting comes first, then what is stored in the column, then its own values, then the
    table's other columns. A variable that can still be read in two ways raises InputError, and
    any other such column becomes text.
    """
    settled = {column.name: _with_units(column, samples[column.name]) for column in columns}
    for convention in (_DECIMAL_MARK, _DAY_ORDER):
        votes = {
            name: _count_votes(column, samples[name].texts)
            for name, column in settled.items()
            if column.kind == convention.kind and is_text(samples[name].values)
        }
        winners = {column_votes.winner(convention) for column_votes in votes.values()} - {None}
        table_choice = winners.pop() if len(winners) == 1 else None
        for name, column_votes in votes.items():
            column, sample = settled[name], samples[name]
            choice = _given_choice(convention, column, sample, column_votes, settings)
            if choice is None:
                choice = _inferred_choice(convention, sample, column_votes, table_choice)
            settled[name] = _with_choice(convention, column, choice, column_votes)
    return list(settled.values())


def _with_units(column: Column, sample: ColumnSample) -> Column:
    """Return a number column with its sample's units and currency, unless it has units stored."""
    if column.kind != "number" or column.units:
        return column
    return column.replace(units=find_units(sample.texts), currency=currency_of(sample.texts))


def _count_votes(column: Column, texts: pa.Array) -> _FormatVotes:
    """Return the votes of a column's texts on its decimal mark or its order of day and month."""
    if column.kind == "date":
        starts_with_year = fullmatch(texts, r"\d{4}.*")
        return _compare_readings(*parse_in_both_orders(texts.filter(~starts_with_year)))
    # Most values are like 12 or 12.5, and need no parsing. Only three decimals leave a doubt.
    is_obvious = fullmatch(texts, r"-?\d+(\.(\d\d?|\d{4,}))?")
    has_point = to_mask(pc.match_substring(texts, "."))
    has_comma = to_mask(pc.match_substring(texts, ","))
    doubtful = texts.filter(~is_obvious & (has_point | has_comma))
    votes = _compare_readings(*parse_with_both_marks(doubtful, column.units))
    return votes._replace(first=votes.first + (is_obvious & has_point).sum())


def _compare_readings(by_first: np.ndarray, by_second: np.ndarray) -> _FormatVotes:
    """Return the votes, given the values under each option, with NaN or NaT where it fails."""
    first_reads = ~np.isnan(by_first)
    second_reads = ~np.isnan(by_second)
    return _FormatVotes(
        first=(first_reads & ~second_reads).sum(),
        second=(second_reads & ~first_reads).sum(),
        ambiguous=(first_reads & second_reads & (by_first != by_second)).sum(),
    )


def _given_choice(
    convention: _Convention,
    column: Column,
    sample: ColumnSample,
    votes: _FormatVotes,
    settings: Settings,
) -> Any:
    """Return the option from the column's settings, from [reading] or from the model, or None.

    Raises InputError for a variable whose two-digit years seem to come first, unless its own
    settings or the model give the order.
    """
    for_column = getattr(settings.columns.get(column.name), convention.setting, None)
    if for_column is not None:
        return for_column
    stored = getattr(column, convention.setting)
    if convention is _DECIMAL_MARK and stored and _uses_other_mark(stored, votes, sample):
        stored = None
    if convention is _DAY_ORDER and column.role == "variable" and stored is None:
        _check_year_comes_last(column.name, sample.values)
    for_table = getattr(settings.reading, convention.setting)
    return stored if for_table is None else for_table


def _inferred_choice(
    convention: _Convention, sample: ColumnSample, votes: _FormatVotes, table_choice: Any
) -> Any:
    """Return the option that the column's values, the other columns or custom suggest, or None.

    Args:
        convention: What is to be chosen.
        sample: The column's sample.
        votes: The votes of its values.
        table_choice: The option on which all columns with a clear majority agree, or None.
    """
    if votes.first or votes.second or not votes.ambiguous:
        return votes.winner(convention)
    if table_choice is not None:
        return table_choice
    if convention is _DAY_ORDER:
        return _customary_day_first(sample)
    return _customary_decimal_mark(sample)


def _with_choice(
    convention: _Convention, column: Column, choice: Any, votes: _FormatVotes
) -> Column:
    """Return the column with the chosen option. Without one that it needs, it becomes text.

    A variable must not become text unnoticed, so it raises InputError instead.
    """
    needs_a_choice = any(votes)
    if choice is not None or not needs_a_choice:
        return column.replace(**{convention.setting: choice})
    if column.role == "variable":
        question = convention.question.format(column.name)
        raise InputError(f'{question} under [reading] or [columns."{column.name}"].')
    return column.replace(kind="text")


def _uses_other_mark(stored_mark: str, votes: _FormatVotes, sample: ColumnSample) -> bool:
    """Return True if a batch was plainly saved with the other decimal mark than the reference."""
    for_stored = votes.first if stored_mark == "." else votes.second
    for_other = votes.second if stored_mark == "." else votes.first
    return not for_stored and for_other > _MIN_OTHER_MARK_SHARE * len(sample.values)


def _check_year_comes_last(name: str, texts: pa.Array) -> None:
    """Raise InputError if dates such as 26-03-04 vary far more in the last field than the first.

    Days vary more than years do, so the year then seems to come first.
    """
    short_dates = texts.filter(fullmatch(texts, r"\d\d[-/.]\d\d[-/.]\d\d(\D.*)?"))
    first_fields = len(pc.unique(pc.utf8_slice_codeunits(short_dates, 0, 2)))
    last_fields = len(pc.unique(pc.utf8_slice_codeunits(short_dates, 6, 8)))
    last_looks_like_day = last_fields >= _MIN_DISTINCT_DAYS and last_fields > 2 * first_fields
    if len(short_dates) > len(texts) / 2 and last_looks_like_day:
        raise InputError(
            f"The dates in '{name}' have two-digit years, which seem to come first. Export them "
            f'with four digits or, if it does come last, set day_first under [columns."{name}"].'
        )


def _customary_day_first(sample: ColumnSample) -> bool | None:
    """Return True for dates with points, which have the day first by custom, and otherwise None."""
    return True if fullmatch(sample.values, r"\d\d?\..*").mean() > 0.5 else None


def _customary_decimal_mark(sample: ColumnSample) -> str | None:
    """Return a point, or None if the file's separator may have been chosen for decimal commas."""
    if sample.separator == ";":
        return None
    if sample.separator not in (",", None) and fullmatch(sample.values, ".*,.*").any():
        return None
    return "."
