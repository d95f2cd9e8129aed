"""Deciding each column's kind and role, from the data, the settings and a stored model."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from micad.config import InputError, Settings
from micad.config.reading import ColumnSettings
from micad.reading.conventions import settle
from micad.reading.kinds import Guess, guess_kind, id_rank
from micad.reading.names import UNNAMED
from micad.reading.placeholders import find_placeholders
from micad.reading.samples import Sample
from micad.reading.values import convert
from micad.reading.yes_no import find_yes_no
from micad.schemas.columns import Column, Role


def describe(samples: Mapping[str, Sample], settings: Settings) -> list[Column]:
    """Return what each column is and how it is used. `settings` must spell names as `samples`."""
    if settings.id is not None and settings.id == settings.label:
        raise InputError(f"'{settings.id}' is both the id and the label. Change one of them.")
    fullest = max((sample.filled for sample in samples.values()), default=0)
    columns = [_describe(name, sample, settings) for name, sample in samples.items()]
    for place, column in enumerate(columns):
        scrap = UNNAMED.fullmatch(column.name) and column.role == "variable"
        if scrap and samples[column.name].filled <= min(2, fullest / 30):
            columns[place] = _left_out(column.name, "a stray cell")
    others = {*settings.ignore, settings.entity, settings.label}
    ids = [c for c in columns if c.kind == "id" and c.name not in others and not c.running_number]
    ids = [c for c in ids if 2 * samples[c.name].filled > fullest]
    if ids and settings.id is None:
        best = max(ids, key=lambda c: (_rules(c.name, settings).kind == "id", id_rank(c.name)))
        columns[columns.index(best)] = best.but(role="id")
    columns = settle(columns, samples, settings)
    return [_with_spellings(column, samples[column.name], settings) for column in columns]


def recall(
    stored: Sequence[Column], samples: Mapping[str, Sample], settings: Settings
) -> list[Column]:
    """Return the `stored` columns that the batch has, and then its other columns."""
    columns = {column.name: column for column in stored if column.name in samples}
    columns |= {n: _left_out(n, "not in the model") for n in samples if n not in columns}
    if (label := settings.label or "") in columns and columns[label].role == "left out":
        columns[label] = _describe(label, samples[label], settings)
    return settle(list(columns.values()), samples, settings)


def _with_spellings(column: Column, sample: Sample, settings: Settings) -> Column:
    """Note how the reference writes yes, no and "none", so that batches are read to match."""
    if column.role != "variable":
        return column
    yes_no = find_yes_no(sample.values)
    if yes_no and (column.kind == "category" or yes_no == ("1", "0")):
        return column.but(yes_no=yes_no)
    if column.kind == "category" or not _rules(column.name, settings).placeholders:
        return column
    typed, _ = convert(sample.values.filter(sample.typed), column.but(decimal="."))
    found = find_placeholders(pa.concat_arrays([typed, convert(sample.texts, column)[0]]))
    note = "; ".join(filter(None, [column.note, " or ".join(found) + " means none"]))
    return column.but(placeholders=found, note=note) if found else column


def _rules(name: str, settings: Settings) -> ColumnSettings:
    return settings.columns.get(name, ColumnSettings())


def _left_out(name: str, note: str) -> Column:
    return Column(name=name, kind="text", role="left out", note=note)


def _describe(name: str, sample: Sample, settings: Settings) -> Column:
    if name == settings.id:
        return Column(name=name, kind="id", role="id", note="named in the settings")
    if name == settings.label:
        return Column(name=name, kind="category", role="label", note="never a predictor")
    rules, weighted = _rules(name, settings), settings.weights.get(name)
    quantity = name == settings.amount or any(isinstance(n, float) for n in (rules.min, rules.max))
    guess = guess_kind(name, sample, quantity=quantity)
    grouping = name in (settings.entity, settings.peer_groups.by)
    if rules.kind and rules.kind != guess.kind:
        digits = rules.kind == "category" and guess.kind in ("number", "id")
        guess = Guess(rules.kind, "set in the settings", digits)
    elif not rules.kind and name == settings.reference and guess.kind != "id":
        guess = Guess("text", "the reference")
    elif guess.running_number and weighted:
        guess = Guess("number")
    elif not rules.kind and guess.kind in ("id", "text") and (grouping or weighted):
        guess = Guess("category")
    elif not rules.kind and guess.kind == "number" and name == settings.entity:
        guess = Guess("category", "a code written in digits", digits=True)
    role: Role = "variable" if guess.kind in ("number", "category", "date") else "left out"
    if name in settings.ignore:
        role = "left out"
        guess = guess._replace(note="ignored in the settings", running_number=False)
    return Column(name=name, role=role, **guess._asdict())
