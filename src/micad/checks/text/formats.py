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
    STRONG,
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
from micad.checks.text.columns import PERVASIVE, text_columns
from micad.checks.text.shapes import SCHEMES, passes, shapes_of
from micad.core.plain import stored
from micad.core.wording import show
from micad.schemas.columns import ROW, written_name
from micad.schemas.recipe import Recipe

_FEWEST = 20  # different codes, from which a column has a form
_USUAL = 0.6  # the share of a column that its form must cover, so that a third may be dirty
_SEEN = STRONG + 2
# UTF-8 read as Windows-1252, a lost or a control character, and what an export escaped.
_GARBLED = r"[ÃÂ][\x80-¿ŒœŠšŸŽžƒˆ˜–-›€™]|â€|\x{FFFD}|[\x01-\x08\x0e-\x1f]"
_GARBLED += r"|&(amp|quot|lt|gt|#\d+);|\pL''|''\pL|\\['\"]"


@stored
class Form:
    """A column of codes: its `usual` shape, patterns for the sound `shapes`, its check digit."""

    usual: str
    shapes: list[str]
    zeros: bool  # whether its codes are digits that can begin with 0
    scheme: str | None

    @classmethod
    def fit(cls, texts: pd.Series) -> "Form | None":
        counts = texts.value_counts()
        values = pd.DataFrame({"count": counts, "shape": shapes_of(counts.index.to_series())})
        by_shape = values.groupby("shape")["count"].agg(["sum", "size", "max"]).sort_values("sum")
        if len(values) < _FEWEST or "9" not in (usual := by_shape.index[-1]):
            return None
        if len(re.findall(r"\bA{3,}\b", usual)) > 1 and " " in usual:  # words, and no code
            return None
        shares = by_shape["sum"] / counts.sum()
        some = counts.index.to_series()[:: len(counts) // 2000 + 1]
        schemes = (
            name for name in SCHEMES if len(usual) >= 6 and passes(name, some).mean() >= _USUAL
        )
        scheme = next(schemes, None)
        if shares.iloc[-3:].sum() < _USUAL or shares.iloc[-1] < _USUAL / 2:
            return cls(usual, [], False, scheme) if scheme else None
        own = values.index[values["shape"] == usual]
        zeros = bool(usual.isdigit() and own.str.startswith("0").any())
        # Where no one form prevails, any code that recurs is a true one.
        typical = values["count"][own].median() * (shares.iloc[-1] >= _USUAL)
        # Mistakes seldom repeat as a true code does, and one kind of them is seldom this common.
        sound = (by_shape["max"] >= max(3, typical / 2)) | (shares > PERVASIVE / 2)
        if zeros:
            sound &= ~(by_shape.index.str.isdigit() & (by_shape.index.str.len() < len(usual)))
        counts_up = not zeros and _counts_up(values, usual)
        patterns = sorted({_pattern(each, counts_up=counts_up) for each in by_shape.index[sound]})
        sound |= by_shape.index.str.fullmatch("|".join(patterns))
        if shares[~sound].sum() > 1 - _USUAL or _is_motley(shares[~sound], usual):
            return cls(usual, [], False, scheme) if scheme else None
        return cls(usual, patterns, zeros, scheme)

    def findings(self, name: str, texts: pd.Series) -> pd.DataFrame:
        """The `row` of a finding is the label of its text."""
        texts, found = texts.dropna(), []
        shapes = shapes_of(texts)
        codes, distinct = pd.factorize(shapes)
        sound = np.asarray(distinct.str.fullmatch("|".join(self.shapes) or "(?s).*"), bool)[codes]
        odd = pd.Series(~sound, texts.index)
        if self.zeros:
            short = odd & shapes.str.isdigit() & (shapes.str.len() < len(self.usual))
            padded = texts[short].str.zfill(len(self.usual))
            checked = passes(self.scheme, padded) * 0.99 if self.scheme else 0.9
            words = "has lost its leading zeros"
            found.append(_found(name, texts[short], words, expected=padded, confidence=checked))
            odd &= ~short
        found.append(_found(name, texts[odd], f"does not have the usual form {self.usual}"))
        if self.scheme:
            texts = texts[sound]
            words = f"fails the {self.scheme} check digit that the others pass"
            found.append(_found(name, texts[~passes(self.scheme, texts)], words))
        return joined(found)


@stored
class Format(Check):
    """`affixes` has, for a number written with units, the share of each, the usual one first."""

    name = "format"

    forms: dict[str, Form]
    affixes: dict[str, dict[str, float]]
    garbled: dict[str, float]  # the share of each column of text

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        recipe, table = reference.recipe, reference.recipe.reference
        affixes = {
            name: _affixes(table, name).value_counts(normalize=True).to_dict()
            for name in text_columns(recipe, ("number",))
            if written_name(name) in table
        }
        garbled = {
            name: float(_is_garbled(table[name]).mean())
            for name in text_columns(recipe, ("category", "text"))
        }
        return cls(_forms(reference, "category"), affixes, garbled)

    def run(self, batch: Batch) -> Outcome:
        records = batch.records
        found = [findings(), *(form.findings(n, records[n]) for n, form in self.forms.items())]
        for name in self.garbled.keys() & set(records):
            if len(texts := records[name][_is_garbled(records[name])]):
                mended = texts.map(_ungarbled)
                mended = mended.mask(_is_garbled(mended))
                fields = {"expected": mended, "confidence": np.where(mended.isna(), np.nan, 0.97)}
                own = _found(name, texts, "holds garbled characters", **fields)
                found.append(_as_one(own) if self.garbled[name] > PERVASIVE else own)
        for name, shares in self.affixes.items():
            if shares and written_name(name) in records and _has_units(records, name, shares):
                found.append(_odd_units(records, name, shares))
        return Outcome(joined(found))


@stored
class Identifiers(CheckAcross):
    """The form of ids. New series begin, so a form that much of a batch has is sound."""

    name = "identifiers"

    forms: dict[str, Form]

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        forms = _forms(reference, "id")
        if reference.roles.reference != reference.recipe.id:  # each party has its own form
            forms.pop(str(reference.roles.reference), None)
        return cls(forms) if forms else None

    def collect(self, batch: Batch) -> pd.DataFrame:
        texts = {name: written(batch.records, name) for name in self.forms if name in batch.records}
        return pd.DataFrame({ROW: batch.records[ROW], **texts})

    def compare(self, recipe: Recipe, records: pd.DataFrame, history: pd.DataFrame) -> Outcome:
        found = []
        for name in self.forms.keys() & set(records):
            texts, form = records[name].set_axis(records[ROW]), self.forms[name]
            shares = shapes_of(texts).value_counts(normalize=True)
            new = list(map(_pattern, shares.index[shares > (0.5 if form.zeros else PERVASIVE)]))
            form = Form(form.usual, form.shapes and form.shapes + new, form.zeros, form.scheme)
            found.append(form.findings(name, texts))
        return Outcome(joined(found))


def _forms(reference: Reference, kind: str) -> dict[str, Form]:
    """Ids are taken from the even sample, since the newest alone do not show how they count."""
    recipe, forms = reference.recipe, {}
    party = [reference.roles.entity] if reference.roles.entity in recipe.reference else []
    for name in text_columns(recipe, (kind,)):
        table = recipe.reference if kind == "id" else recipe.longest_with([name])[-200_000:]
        form = Form.fit(written(table[[name]], name))
        if form and party and name not in party:
            some = recipe.reference.dropna(subset=name)
            other = (shapes_of(written(some, name)) != form.usual).to_numpy()
            if is_foretold(some[party], other):  # each party numbers its invoices in its own way
                form = Form(form.usual, [], False, form.scheme) if form.scheme else None
        if form and (form.scheme or form.shapes != ["9+"] or table[name].dtype.kind not in "iu"):
            forms[name] = form
    return forms


def _pattern(shape: str, *, counts_up: bool = False) -> str:
    """A last number grows longer where it counts up, or is the one digit of a line's number."""
    head, digits, tail = re.fullmatch(r"(?s)(.*?)(9*)([^9]*)", shape).groups()  # type: ignore[union-attr]
    grows = digits and (counts_up or (len(digits) == 1 and "9" in head))
    return re.escape(head) + ("9+" if grows else digits) + re.escape(tail)


def _counts_up(values: pd.DataFrame, usual: str) -> bool:
    """Whether codes are counted without padding, so that P9 is followed by P10."""
    own = values.index[values["shape"] == usual]
    own = own.str.replace(r"(?s)^(?:.*\D)?(\d{1,15})\d*\D*$", r"\1", regex=True)
    width, numbers = own.str.len().max(), own.astype(float)
    reach = 20 * np.ptp(numbers) / len(numbers)
    return bool(10 ** (width - 1) <= numbers.min() <= 10 ** (width - 1) + reach)


def _is_motley(shares: pd.Series, usual: str) -> bool:
    """Whether other shapes are a long tail of the column's own, and no set of mistakes."""
    slips = 4 * len(usual)  # the shapes that one keystroke can make of it
    return bool(len(shares) > min(slips, 25) and (len(usual) < 4 or shares.sum() > PERVASIVE))


def _found(name: str, texts: pd.Series, words: str, **fields: object) -> pd.DataFrame:
    messages = [f"{name} is {show(text)}, which {words}" for text in texts]
    return findings("format", texts.index, _SEEN, variable=name, message=messages, **fields)


def _as_one(found: pd.DataFrame) -> pd.DataFrame:
    words = (
        found["variable"] + " " + found["message"].str.rpartition(", which ")[2]
        if len(found)
        else None
    )
    return found.assign(weight=0.0, group=words)


def _is_garbled(texts: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(texts)
    garbled = pc.match_substring_regex(pa.array(distinct, pa.large_string()), _GARBLED)
    return np.append(garbled, False).astype(bool)[codes]


def _ungarbled(text: str) -> str:
    with suppress(UnicodeError):
        text = text.encode("cp1252").decode()
    text = re.sub(r"[\x01-\x08\x0e-\x1f]|\\(?=['\"])|'(?=')", "", text)
    return html.unescape(text)


def _affixes(records: pd.DataFrame, name: str) -> pd.Series:
    """What stands beside each number that could be read: its unit, or its currency."""
    texts = records[written_name(name)][records[name].notna()]
    dressed = texts.dropna().str.replace(r"[eE][-+]?\d+$|[\d\s.,'()+\-−]", "", regex=True)
    return dressed.str.lower().reindex(texts.index, fill_value="")


def _has_units(records: pd.DataFrame, name: str, shares: dict[str, float]) -> bool:
    return any(shares) or bool(records[written_name(name)].str.contains(r"[^\d.,\-]").any())


def _odd_units(records: pd.DataFrame, name: str, shares: dict[str, float]) -> pd.DataFrame:
    """A rare unit flags its record. One that recurs, or a unit left off, is a matter of style."""
    usual, affixes = next(iter(shares)), _affixes(records, name)
    odd = affixes[(affixes != usual) & ((affixes != "") | (len(shares) > 1))]
    if odd.empty:
        return findings()
    words = f"is written with '{show(usual)}' elsewhere" if usual else "has no unit elsewhere"
    found = _found(name, written(records, name, odd.index), words)
    rare = (odd.map(shares).fillna(0) < 0.01).to_numpy(bool) & (odd != "").to_numpy()
    return joined(
        [found[rare], found[~rare].assign(weight=0.0, group=f"{name} is written in several ways")]
    )
