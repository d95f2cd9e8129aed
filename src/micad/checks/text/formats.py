"""Values that break their column's form: a shape, a check digit, a unit, garbled characters."""

import html
import re
from contextlib import suppress
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from micad.checks.base import (
    Batch,
    Check,
    CheckAcross,
    Outcome,
    Reference,
    findings,
    joined,
    written,
)
from micad.checks.conventions import is_foretold
from micad.checks.text.code_forms import Form, format_findings
from micad.checks.text.columns import checked_columns
from micad.checks.text.shapes import shapes_of
from micad.core.plain import stored
from micad.schemas.columns import ROW, written_name
from micad.schemas.facts import Facts, Garbled, MixedStyles, OddUnit
from micad.schemas.recipe import Recipe

_GARBLED = "|".join(
    [
        r"[ÃÂ][\x80-¿ŒœŠšŸŽžƒˆ˜–-›€™]|â€",  # UTF-8 that was read as Windows-1252
        r"\x{FFFD}|[\x01-\x08\x0e-\x1f]",  # a lost character, or a control character
        r"[\pL\d]¿|¿(\s|$)",  # a database's mark for a lost character; Spanish has it before a word
        r"[a-z][£¥³¹¼¾][a-z]",  # a letter of another code page
        r"&(amp|quot|lt|gt|#\d+);|\pL''|''\pL|\\['\"]",  # what an export escaped
    ]
)
_UNGARBLED_CONFIDENCE = 0.97  # a judgement: undoing an encoding seldom gives a clean wrong text
_MOST_CODES = 200_000  # the newest records on which a category's form is fitted
# The share of a batch from which a new shape of id is a new series. Where ids begin with zeros it
# is higher, since a spreadsheet can strip those from many.
_NEW_SERIES, _NEW_SERIES_WITH_ZEROS = 0.1, 0.5


@stored
class Format(Check):
    """Finds codes of the wrong form, garbled text and odd units.

    Attributes:
        forms: By column, for the categories that hold codes.
        units: By column of numbers, its units in the reference, the usual one first. A number
            without a unit has an empty one.
        texts: The names of the columns of text.
    """

    name = "format"

    forms: dict[str, Form]
    units: dict[str, list[str]]
    texts: list[str]

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        """Learn the forms of codes and the units of numbers."""
        recipe, table = reference.recipe, reference.recipe.reference
        units = {
            name: _units(table, name).value_counts().index.tolist()
            for name in checked_columns(recipe, ("number",))
            if written_name(name) in table
        }
        texts = checked_columns(recipe, ("category", "text"))
        return cls(_fit_forms(reference, "category"), units, texts)

    def run(self, batch: Batch) -> Outcome:
        """Return a finding for each cell that breaks its column's form."""
        records = batch.records
        tables = [form.findings(name, records[name]) for name, form in self.forms.items()]
        tables += [_garbled_texts(name, records[name]) for name in self.texts if name in records]
        for name, units in self.units.items():
            if units and written_name(name) in records and _may_have_units(records, name, units):
                tables.append(_odd_units(records, name, units))
        return Outcome(joined(tables))


@stored
class Identifiers(CheckAcross):
    """Finds ids of the wrong form. `forms` has the reference's, by column."""

    name = "identifiers"

    forms: dict[str, Form]

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        """Learn the form of each column of ids. Return None if none has a form."""
        forms = _fit_forms(reference, "id")
        if reference.roles.reference != reference.recipe.id:
            # Each party has its own form of invoice number.
            forms.pop(str(reference.roles.reference), None)
        return cls(forms) if forms else None

    def collect(self, batch: Batch) -> pd.DataFrame:
        """Return each record's ids as they were written."""
        texts = {name: written(batch.records, name) for name in self.forms if name in batch.records}
        return pd.DataFrame({ROW: batch.records[ROW], **texts})

    def compare(self, recipe: Recipe, records: pd.DataFrame, history: pd.DataFrame) -> Outcome:
        """Return the findings on ids. New series begin, so a shape that many have is sound."""
        tables = []
        for name, form in self.forms.items():
            if name in records:
                texts = records[name].set_axis(records[ROW])
                shares = shapes_of(texts).value_counts(normalize=True)
                is_series = shares > (_NEW_SERIES_WITH_ZEROS if form.zeros else _NEW_SERIES)
                tables.append(form.allowing(shares.index[is_series]).findings(name, texts))
        return Outcome(joined(tables))


def _fit_forms(reference: Reference, kind: str) -> dict[str, Form]:
    """Return the forms of those columns of this kind, `id` or `category`, that have one."""
    recipe, forms = reference.recipe, {}
    for name in checked_columns(recipe, (kind,)):
        # Ids are taken from the even sample, since the newest alone do not show how they count.
        table = recipe.reference if kind == "id" else recipe.longest_with([name])[-_MOST_CODES:]
        form = Form.fit(written(table[[name]], name))
        if form and (
            _counts_documents(reference, name, form)
            or _shape_follows_party(reference, name, form.usual)
        ):
            form = form.check_digit_only()
        if not form:
            continue
        says_only_integer = form.shapes == ["9+"] and not form.scheme
        if not (says_only_integer and table[name].dtype.kind in "iu"):
            forms[name] = form
    return forms


def _counts_documents(reference: Reference, name: str, form: Form) -> bool:
    """Return True for a document's plain number, which has any length, as each year starts anew."""
    return name == reference.roles.document and form.usual.isdigit() and not form.zeros


def _shape_follows_party(reference: Reference, name: str, usual: str) -> bool:
    """Return True if the party tells which codes of a column lack its `usual` shape."""
    party, table = reference.roles.entity, reference.recipe.reference
    if party not in table or party == name:
        return False
    filled = table.dropna(subset=name)
    is_unusual = (shapes_of(written(filled, name)) != usual).to_numpy()
    return is_foretold(filled[[party]], is_unusual)


def _garbled_texts(name: str, texts: pd.Series) -> pd.DataFrame:
    """Return the findings on a column's garbled texts."""
    garbled = texts[_is_garbled(texts)]
    if garbled.empty:
        return findings()
    mended = garbled.map(_ungarbled)
    mended = mended.mask(_is_garbled(mended))
    return format_findings(
        name,
        garbled.index,
        [Garbled(name, text) for text in garbled],
        pattern="garbled",
        expected=mended,
        confidence=np.where(mended.isna(), np.nan, _UNGARBLED_CONFIDENCE),
    )


def _is_garbled(texts: pd.Series) -> np.ndarray:
    """Return True for each text that was decoded or escaped wrongly; False for a blank."""
    codes, distinct = pd.factorize(texts)
    is_garbled = pc.match_substring_regex(pa.array(distinct, pa.large_string()), _GARBLED)
    return np.append(is_garbled, False).astype(bool)[codes]


def _ungarbled(text: str) -> str:
    """Return a text decoded anew and without escapes, as far as that is possible."""
    with suppress(UnicodeError):
        text = text.encode("cp1252").decode()
    text = re.sub(r"[\x01-\x08\x0e-\x1f]|\\(?=['\"])|'(?=')", "", text)
    return html.unescape(text)


def _units(records: pd.DataFrame, name: str) -> pd.Series:
    """Return the unit or currency beside each number that could be read; empty if it has none."""
    texts = records[written_name(name)][records[name].notna()]
    units = texts.dropna().str.replace(r"[eE][-+]?\d+$|[\d\s.,'()+\-−]", "", regex=True)
    return units.str.lower().reindex(texts.index, fill_value="")


def _may_have_units(records: pd.DataFrame, name: str, known: list[str]) -> bool:
    """Return False if a quick look shows that neither the reference nor the records have units."""
    if any(unit != "" for unit in known):
        return True
    return bool(records[written_name(name)].str.contains(r"[^\d.,\-]").any())


def _odd_units(records: pd.DataFrame, name: str, known: list[str]) -> pd.DataFrame:
    """Return the findings on numbers that lack their column's usual unit, the first one `known`.

    A unit that was left off is a matter of style. All of those are one case, and flag no record.
    """
    usual = known[0]
    units = _units(records, name)
    # Where the reference always had one unit, a bare number is taken to be in it.
    odd = units[(units != usual) & ((units != "") | (len(known) > 1))]
    if odd.empty:
        return findings()
    is_left_off = (odd == "").to_numpy()
    texts = written(records, name, odd.index)
    facts: list[Facts] = [OddUnit(name, text, usual) for text in texts]
    table = format_findings(name, texts.index, facts, pattern=odd)
    style = table[is_left_off].assign(weight=0.0, cause_facts=MixedStyles(name))
    return joined([table[~is_left_off], style])
