"""Cells that hold no value where there should be one: stray words, stand-ins and blanks."""

import re
from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, Check, Outcome, Reference, findings, joined, written
from micad.checks.conventions import is_foretold
from micad.checks.money.roles import is_money
from micad.checks.text.columns import PERVASIVE, text_columns
from micad.core.plain import stored
from micad.core.variables import categories, filled
from micad.core.wording import show
from micad.reading import stray_cells

_UNREADABLE = STRONG + 6
_NUMBERS = np.array([0, -1, *(sign * (10.0**k - 1) for k in range(2, 10) for sign in (1, -1))])
_WORDS = re.compile(
    r"unknown|unk|n/a|n\.a\.|null|nan|tb[acd]|x{3,}|[-?.*_]+|missing|empty|not (known|available)"
)
_RARE = 0.005  # the share up to which a blank or `unknown` is no habit of its column
_APART = 2.5  # deviations from the mean of the other values
_SURELY_NO_VALUE = 0.95


@stored
class Type(Check):
    """A word among numbers or dates. `habits` are those that fill much of their column."""

    name = "type"

    habits: dict[str, list[str]]

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        table, habits = reference.recipe.reference, dict[str, list[str]]()
        for column in reference.recipe.columns:
            if column.role == "variable" and column.kind in ("number", "date"):
                common, strays = PERVASIVE * len(table), stray_cells(table, column.name)
                habits[column.name] = []
                if strays.sum() > common:
                    counts = _outline(written(table, column.name, strays)).value_counts()
                    habits[column.name] = counts.index[counts > common].tolist()
        return cls(habits)

    def run(self, batch: Batch) -> Outcome:
        found, kinds = [], {column.name: column.kind for column in batch.recipe.columns}
        for name, habits in self.habits.items():
            if len(rows := np.flatnonzero(stray_cells(batch.records, name))):
                words = written(batch.records, name, rows)
                # A column's usual word for "no value" is a blank.
                kept = ~_outline(words).isin(list(filter(_WORDS.fullmatch, habits))).to_numpy()
                rows, words = rows[kept], words[kept]
                habitual, cause = _outline(words).isin(habits), f"which is not a {kinds[name]}"
                fields = {
                    "message": [f"{name} is '{show(word)}', {cause}" for word in words],
                    "group": habitual.map({True: f"{name} often holds text, {cause}"}),
                    "weight": ~habitual * 1.0,
                }
                found.append(findings(self.name, rows, _UNREADABLE, variable=name, **fields))
        return Outcome(joined(found))


@stored
class Missing(Check):
    """`stand_ins` has, by column, each value that means "no value" there: that value, the share of
    the reference that holds it, and the chance that it is a blank. `filled` has the share of
    blanks in the ids and texts that hardly have any; MICAD judges those of the variables."""

    name = "missing"

    stand_ins: dict[str, list[list[float]]]
    words: dict[str, dict[str, float]]
    filled: dict[str, float]

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        recipe, table = reference.recipe, reference.recipe.reference
        in_rules = " ".join(rule["text"] for rule in reference.engine.rules())
        numbers = text_columns(recipe, ("number",))
        stand_ins = {name: _stand_ins(table, name, name in in_rules) for name in numbers}
        _add_missing_together(table, stand_ins)
        words = {}
        for name in text_columns(recipe, ("category", "text")):
            codes, spellings = categories(table[name])
            shares = np.bincount(codes[codes >= 0], minlength=len(spellings)) / len(table)
            words[name] = {
                k: s for k, s in zip(spellings, shares, strict=True) if _WORDS.fullmatch(k)
            }
        blanks = {
            name: (table[name].isna().sum() + 0.5) / (len(table) + 1)
            for name in text_columns(recipe, ("id", "text"))
        }
        return cls(stand_ins, words, {n: share for n, share in blanks.items() if share < _RARE})

    def run(self, batch: Batch) -> Outcome:
        found, records = [], batch.records
        least = 0.5 / len(batch.recipe.reference)

        def add(name: str, chosen: np.ndarray, text: str, share: float, sure: float) -> None:
            said = f"{name} is {text}, where other records have a value"
            if len(rows := np.flatnonzero(chosen)):
                fields = {"group": said, "message": said, "weight": float(share < PERVASIVE)}
                evidence = max(STRONG + 2, -np.log(max(share, least)))
                found.append(
                    findings(self.name, rows, evidence, variable=name, confidence=sure, **fields)
                )

        for name, entries in self.stand_ins.items():
            for value, share, sure in entries:
                add(name, records[name].to_numpy() == value, f"{value:g}, a stand-in", share, sure)
        for name in self.words.keys() & set(records):
            codes, spellings = batch.categories(name)
            for key in filter(_WORDS.fullmatch, spellings):
                if (share := self.words[name].get(key, 0)) < _RARE:
                    own = codes == list(spellings).index(key)
                    add(name, own, f"'{show(spellings[key])}'", share, np.nan)
        for name in self.filled.keys() & set(records):
            add(name, records[name].isna().to_numpy(), "blank", self.filled[name], np.nan)
        return Outcome(joined(found))


def _outline(words: pd.Series) -> pd.Series:
    return words.str.lower().str.replace(r"[\d.,]+", "9", regex=True)


def _stand_ins(table: pd.DataFrame, name: str, in_a_rule: bool) -> list[list[float]]:
    """0, -1 or a run of nines that lies apart from all others, and that no category foretells."""
    values = filled(table, name)
    rest = values[~np.isin(values, _NUMBERS)]
    if len(np.unique(rest)) < 15:
        return []
    low, lower, middle, high = np.quantile(rest, [0.001, 0.16, 0.5, 0.999])
    found = []
    for value in _NUMBERS:
        own = table[name].to_numpy() == value
        share = float(own.mean())
        if value == 0:  # nothing is a true amount, or a true part of a sum
            bell = low > middle / 5 > 0 and middle > _APART * (middle - lower)
            apart = bell and share < 0.4 and not (in_a_rule or is_money(name))
        else:
            apart = (
                value < 0 <= low or value > high + (high - middle) or value < 2 * low - middle < 0
            )
            apart &= share < 0.6
        if apart and not is_foretold(table, own):
            sure = _SURELY_NO_VALUE if share < PERVASIVE or value else 0.5
            found.append([float(value), share, np.nan if is_money(name) else sure])
    return found


def _add_missing_together(table: pd.DataFrame, stand_ins: dict[str, list[list[float]]]) -> None:
    """A 0 is a stand-in too where it always goes with another column's: nothing was measured."""
    zeros = {name: table[name].to_numpy() == 0 for name in stand_ins}
    known = {
        n: e
        for n, entries in stand_ins.items()
        for e in entries
        if e[0] == 0 and zeros[n].sum() >= 20
    }
    for name in stand_ins if known else ():
        own, others = zeros[name], table[name][~zeros[name]]
        partners = [n for n in known if n != name and own[zeros[n]].mean() >= 0.95]
        if partners and own.mean() < 0.6 and others.nunique() >= 15 and not is_money(name):
            entry = [0.0, float(own.mean()), _SURELY_NO_VALUE]
            stand_ins[name] = [entry, *(each for each in stand_ins[name] if each[0])]
            for partner in partners:
                known[partner][2] = _SURELY_NO_VALUE
