"""Deciding each column's kind and role, from the data, the settings and a stored model."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from micad.config import InputError, Settings
from micad.config.reading import ColumnSettings
from micad.config.settings import ROLE_SETTINGS
from micad.reading.arrays import fullmatch
from micad.reading.cells import as_text
from micad.reading.conventions import settle_conventions
from micad.reading.kinds import DIGIT_CODE, Guess, guess_kind
from micad.reading.name_hints import NameHint, id_rank
from micad.reading.names import is_unnamed
from micad.reading.placeholders import find_placeholders
from micad.reading.samples import ColumnSample
from micad.reading.values import convert_cells
from micad.reading.vocabulary import as_words, is_named, is_plainly_named
from micad.reading.yes_no import find_yes_no
from micad.schemas.columns import Column, Role

# A column without a name is a remark beside the table if it has this few cells. A rule of thumb.
_MAX_REMARK_CELLS = 2
_MIN_ROWS_PER_REMARK = 30
_NEARLY_ALL = 0.9  # the share of a code's cells that are digits, and of an id's that differ
_MIN_LEVELS_OF_A_COPY = 20  # a rule of thumb
# 2026-13, 2026/27, 2026-2027, FY2026 Q1, 2026 P03 and Q1 2026.
_YEAR_AND_PERIOD = r"(?i)(FY ?)?20\d\d([-/](20)?\d\d|[-/ ]?[QP]\d\d?)|[QP]\d\d?[-/ ]20\d\d"


def describe_columns(samples: Mapping[str, ColumnSample], settings: Settings) -> list[Column]:
    """Return the kind, role and format of each column of a table that has no model yet.

    Args:
        samples: A sample of each column, by name.
        settings: They must spell the names as `samples` does; see `names.resolve`.
    """
    if settings.id is not None and settings.id == settings.label:
        raise InputError(f"'{settings.id}' is both the id and the label. Change one of them.")
    row_count = max((sample.filled_count for sample in samples.values()), default=0)
    columns = []
    for name, sample in samples.items():
        column = _describe_column(name, sample, settings)
        if _is_remark(column, sample, row_count):
            column = _left_out_column(name, "a stray cell")
        columns.append(column)
    columns = _without_copies(_without_periods(columns, samples, settings), samples, settings)
    if settings.id is None:
        id_name = _choose_id(columns, samples, settings, row_count)
        columns = [
            column.replace(role="id") if column.name == id_name else column for column in columns
        ]
    columns = settle_conventions(columns, samples, settings)
    return [_with_spellings(column, samples[column.name], settings) for column in columns]


def recall_columns(
    stored: Sequence[Column], samples: Mapping[str, ColumnSample], settings: Settings
) -> list[Column]:
    """Return a batch's columns: first those that a model `stored`, then the others, left out.

    The label is read even if the model was fitted without it.
    """
    columns = {column.name: column for column in stored if column.name in samples}
    for name in samples:
        if name not in columns:
            columns[name] = _left_out_column(name, "not in the model")
    label = settings.label
    if label is not None and label in columns and columns[label].role == "left out":
        columns[label] = _describe_column(label, samples[label], settings)
    return settle_conventions(list(columns.values()), samples, settings)


def _describe_column(name: str, sample: ColumnSample, settings: Settings) -> Column:
    """Return one column's kind and role, from its own values and the settings that name it."""
    if name == settings.id:
        return Column(name=name, kind="id", role="id", note="named in the settings")
    if name == settings.label:
        return Column(name=name, kind="category", role="label", note="never a predictor")
    rules = _settings_of_column(name, settings)
    has_numeric_limit = isinstance(rules.min, float) or isinstance(rules.max, float)
    numbers = (
        settings.amount,
        settings.quantity,
        settings.unit_price,
        settings.debit,
        settings.credit,
    )
    is_quantity = name in numbers or has_numeric_limit
    guess = guess_kind(name, sample, is_quantity=is_quantity)
    if guess.kind == "number" and not is_quantity and not settings.weights.get(name):
        guess = _as_code_if_named_so(guess, name, sample)
    guess = _overrule_guess(guess, name, settings)

    role: Role = "variable" if guess.kind in ("number", "category", "date") else "left out"
    if name in settings.ignore:
        role = "left out"
        guess = guess._replace(note="ignored in the settings", running_number=False)
    return Column(name=name, role=role, **guess._asdict())


def _overrule_guess(guess: Guess, name: str, settings: Settings) -> Guess:
    """Return the kind that the settings give the column or imply for it, or else the guess."""
    configured_kind = _settings_of_column(name, settings).kind
    if configured_kind and configured_kind != guess.kind:
        digits = configured_kind == "category" and guess.kind in ("number", "id")
        return Guess(configured_kind, "set in the settings", digits=digits)
    has_weight = bool(settings.weights.get(name))
    if guess.running_number and has_weight:
        return Guess("number")
    if configured_kind:
        return guess

    if name == settings.reference and guess.kind != "id":
        return Guess("text", "the reference")
    groups_records = name in (settings.entity, settings.peer_groups.by)
    if guess.kind in ("id", "text") and (groups_records or has_weight):
        return Guess("category")
    codes = (settings.entity, settings.document, settings.item, settings.account, settings.user)
    if guess.kind == "number" and name in (*codes, settings.currency):
        return DIGIT_CODE
    return guess


def _as_code_if_named_so(guess: Guess, name: str, sample: ColumnSample) -> Guess:
    """Return the kind of a code for whole numbers that are named as an identifier or a period."""
    is_party_number = is_plainly_named(name, "party") and len(as_words(name).split()) == 1
    is_code = is_named(name, "identifier", "period") or NameHint.ID.fits(as_words(name))
    if not (is_code or is_party_number) or is_named(name, "amount", "quantity"):
        return guess
    texts = as_text(sample.values)
    if fullmatch(texts, r"\d+(\.0)?").mean() < _NEARLY_ALL:
        return guess
    if sample.distinct_share(texts) >= _NEARLY_ALL and not is_party_number:
        return Guess("id", "an identifier")
    return DIGIT_CODE


def _without_periods(
    columns: list[Column], samples: Mapping[str, ColumnSample], settings: Settings
) -> list[Column]:
    """Return the columns with accounting periods left out, if a date says the same more exactly.

    Each new period would otherwise be a value that was never seen.
    """
    if not any(column.kind == "date" and column.role == "variable" for column in columns):
        return columns
    configured = _configured_columns(settings)
    return [
        Column(name=column.name, kind="id", role="left out", note="a period", running_number=True)
        if column.role == "variable"
        and column.name not in configured
        and _is_period(column, samples[column.name])
        else column
        for column in columns
    ]


def _is_period(column: Column, sample: ColumnSample) -> bool:
    """Return True for a code that is named or written as an accounting period."""
    if column.kind != "category":
        return False
    if is_named(column.name, "period"):
        return True
    return bool(fullmatch(as_text(sample.values), _YEAR_AND_PERIOD).mean() >= _NEARLY_ALL)


def _without_copies(
    columns: list[Column], samples: Mapping[str, ColumnSample], settings: Settings
) -> list[Column]:
    """Return the columns with each category left out that repeats an earlier one cell for cell.

    Numbers and dates stay: that two of those agree is a rule, which a later record may break. So
    do categories of few levels, which may agree by chance.
    """
    configured = _configured_columns(settings)
    originals: list[tuple[str, pa.Array]] = []
    described = []
    for column in columns:
        if column.role == "variable" and column.kind == "category":
            texts = as_text(samples[column.name].values)
            original = next((name for name, cells in originals if cells.equals(texts)), None)
            if original is None:
                originals.append((column.name, texts))
            elif column.name not in configured and len(texts.unique()) >= _MIN_LEVELS_OF_A_COPY:
                column = _left_out_column(column.name, f"repeats '{original}'")
        described.append(column)
    return described


def _configured_columns(settings: Settings) -> set[str | None]:
    """Return the columns to which the settings give a role, a weight or limits."""
    roles = [getattr(settings, role) for role in ROLE_SETTINGS]
    return {*roles, *settings.weights, *settings.columns, settings.peer_groups.by}


def _is_remark(column: Column, sample: ColumnSample, row_count: int) -> bool:
    """Return True if a would-be variable has no name and only a cell or two."""
    most_cells = min(_MAX_REMARK_CELLS, row_count / _MIN_ROWS_PER_REMARK)
    is_nearly_empty = sample.filled_count <= most_cells
    return column.role == "variable" and is_unnamed(column.name) and is_nearly_empty


def _choose_id(
    columns: list[Column], samples: Mapping[str, ColumnSample], settings: Settings, row_count: int
) -> str | None:
    """Return the name of the column that best identifies the records, or None if none does.

    It must be of the kind `id`, mostly filled and no running number. One whose kind is set in the
    settings comes first, and then the one whose name suggests an id most strongly.
    """
    excluded = {*settings.ignore, settings.entity, settings.label}
    candidates = [
        column.name
        for column in columns
        if column.kind == "id"
        and not column.running_number
        and column.name not in excluded
        and 2 * samples[column.name].filled_count > row_count
    ]
    return max(
        candidates,
        key=lambda name: (_settings_of_column(name, settings).kind == "id", id_rank(name)),
        default=None,
    )


def _with_spellings(column: Column, sample: ColumnSample, settings: Settings) -> Column:
    """Return a variable with its `yes_no` or `placeholders`, so that batches are read to match."""
    if column.role != "variable":
        return column
    yes_no = find_yes_no(sample.values)
    if yes_no and (column.kind == "category" or yes_no == ("1", "0")):
        return column.replace(yes_no=yes_no)
    if column.kind == "category" or not _settings_of_column(column.name, settings).placeholders:
        return column

    # Typed numbers that were sampled as text have a point, whatever the column's mark is.
    typed_values, _ = convert_cells(
        sample.values.filter(sample.is_typed), column.replace(decimal=".")
    )
    parsed_values, _ = convert_cells(sample.texts, column)
    placeholders = find_placeholders(pa.concat_arrays([typed_values, parsed_values]))
    if not placeholders:
        return column
    note = " or ".join(placeholders) + " means none"
    if column.note:
        note = f"{column.note}; {note}"
    return column.replace(placeholders=placeholders, note=note)


def _settings_of_column(name: str, settings: Settings) -> ColumnSettings:
    """Return what is set under [columns.NAME], or else the defaults."""
    return settings.columns.get(name, ColumnSettings())


def _left_out_column(name: str, note: str) -> Column:
    """Return a column that is stored as text and not modelled."""
    return Column(name=name, kind="text", role="left out", note=note)
