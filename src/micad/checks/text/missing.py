"""Cells that hold no value where there should be one: stand-ins such as 999, words and blanks."""

import re
from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, Check, Outcome, Reference, findings, joined
from micad.checks.conventions import is_foretold
from micad.checks.text.columns import checked_columns
from micad.core.engine import Engine
from micad.core.plain import stored
from micad.core.variables import categories, filled_numbers, kind_of
from micad.data.amount_roles import is_money
from micad.schemas.facts import NoValue, StandIn

WORDS_FOR_NO_VALUE = re.compile(
    r"unknown|unk|n/a|n\.a\.|null|nan|tb[acd]|x{3,}|[-?.*_]+|missing|empty|not (known|available)"
)
_RUNS_OF_NINES = [sign * (10.0**length - 1) for length in range(2, 10) for sign in (1, -1)]
_NUMBERS_FOR_NO_VALUE = np.array([0, -1, *_RUNS_OF_NINES])

_LIES_APART = STRONG + 2  # the least evidence against a stand-in, however common it is

# These were chosen on the tuning tables.
_RARE = 0.005  # the share up to which a blank or `unknown` is no habit of its column
_FEWEST_VALUES = 15  # different ones; among fewer, 0 or 99 is a code like any other
_MOST_ZEROS, _MOST_STAND_INS = 0.4, 0.6  # shares of a column, beyond which they are its usual value
_ZERO_DEVIATIONS = 2.5  # how far the median must lie above 0, for 0 to be a stand-in
_LOWEST_ONE_IN = 5  # and the lowest true values must exceed one part in so many of the median
# Zeros go with another column's stand-in zeros if those are so many, and this share have them too.
_FEWEST_TOGETHER, _TOGETHER_SHARE = 20, 0.95


@stored
class StandInNumber:
    """A number that means "no value" in one column, and the `share` of the reference with it."""

    value: float
    share: float


@stored
class Missing(Check):
    """Finds stand-ins, words for "no value", and blanks. Each attribute is by column.

    Attributes:
        stand_ins: The numbers that mean "no value" there.
        word_shares: The share of the reference that holds each word for "no value".
        blank_shares: The share of blanks, in the ids and texts that hardly have any. MICAD judges
            the blanks of variables.
    """

    name = "missing"

    stand_ins: dict[str, list[StandInNumber]]
    word_shares: dict[str, dict[str, float]]
    blank_shares: dict[str, float]

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        """Learn each column's stand-ins, and how usual its words for no value and blanks are."""
        recipe, table = reference.recipe, reference.recipe.reference
        stand_ins = {
            name: _find_stand_ins(table, name, reference.engine)
            for name in checked_columns(recipe, ("number",))
        }
        _add_zeros_missing_together(table, stand_ins)
        word_shares = {
            name: _word_shares(table[name])
            for name in checked_columns(recipe, ("category", "text"))
        }
        blank_shares = {}
        for name in checked_columns(recipe, ("id", "text")):
            share = (table[name].isna().sum() + 0.5) / (len(table) + 1)
            if share < _RARE:
                blank_shares[name] = share
        return cls(stand_ins, word_shares, blank_shares)

    def run(self, batch: Batch) -> Outcome:
        """Return a finding for each cell without a value. Those that look alike have one cause."""
        tables = [*self._stand_ins(batch), *self._words(batch), *self._blanks(batch)]
        return Outcome(joined(tables))

    def _stand_ins(self, batch: Batch) -> Iterator[pd.DataFrame]:
        """Yield the findings on each stand-in number."""
        for name, numbers in self.stand_ins.items():
            values = batch.records[name].to_numpy()
            for number in numbers:
                holds_it = values == number.value
                if holds_it.any():
                    facts = StandIn(name, number.value)
                    yield self._findings(batch, holds_it, facts, number.share)

    def _words(self, batch: Batch) -> Iterator[pd.DataFrame]:
        """Yield the findings on each word for "no value" that is no habit of its column."""
        for name, shares in sorted(self.word_shares.items()):
            if name not in batch.records:
                continue
            codes, spellings = batch.categories(name)
            for key in filter(WORDS_FOR_NO_VALUE.fullmatch, spellings):
                share = shares.get(key, 0)
                if share < _RARE:
                    holds_it = codes == list(spellings).index(key)
                    yield self._findings(batch, holds_it, NoValue(name, spellings[key]), share)

    def _blanks(self, batch: Batch) -> Iterator[pd.DataFrame]:
        """Yield the findings on the blanks of each id or text that is nearly always filled."""
        for name, share in sorted(self.blank_shares.items()):
            if name in batch.records:
                is_blank = batch.records[name].isna().to_numpy()
                yield self._findings(batch, is_blank, NoValue(name), share)

    def _findings(
        self,
        batch: Batch,
        chosen: np.ndarray,
        facts: StandIn | NoValue,
        share: float,
    ) -> pd.DataFrame:
        """Return findings on the `chosen` records. This `share` of the reference is like them."""
        half_a_record = 0.5 / len(batch.recipe.reference)
        rarity = -np.log(max(share, half_a_record))
        return findings(
            self.name,
            np.flatnonzero(chosen),
            max(rarity, _LIES_APART) if isinstance(facts, StandIn) else rarity,
            variable=facts.variable,
            facts=facts,
            cause_facts=facts,
            pattern=str(facts.value if isinstance(facts, StandIn) else facts.word or ""),
        )


def _word_shares(values: pd.Series) -> dict[str, float]:
    """Return the share of a column that holds each word for "no value", by the word's key."""
    codes, spellings = categories(values)
    shares = np.bincount(codes[codes >= 0], minlength=len(spellings)) / len(values)
    return {
        key: share
        for key, share in zip(spellings, shares, strict=True)
        if WORDS_FOR_NO_VALUE.fullmatch(key)
    }


def _find_stand_ins(table: pd.DataFrame, name: str, engine: Engine) -> list[StandInNumber]:
    """Return those of 0, -1 and the runs of nines that mean "no value" in a column.

    Such a number lies apart from all other values, and no other column foretells it, as a count
    of 0 cars does a garage area of 0.
    """
    values = filled_numbers(table, name)
    others = values[~np.isin(values, _NUMBERS_FOR_NO_VALUE)]
    if len(np.unique(others)) < _FEWEST_VALUES:
        return []
    # The second quantile lies one standard deviation below the middle of a normal distribution.
    low, lower, middle, high = np.quantile(others, [0.001, 0.16, 0.5, 0.999])

    stand_ins = []
    for value in _NUMBERS_FOR_NO_VALUE:
        holds_it = table[name].to_numpy() == value
        share = float(holds_it.mean())
        if value == 0:
            stays_above = low > middle / _LOWEST_ONE_IN > 0
            lies_apart = stays_above and middle > _ZERO_DEVIATIONS * (middle - lower)
            # Nothing is a true amount, or a true part of a sum.
            is_stand_in = (
                lies_apart
                and share < _MOST_ZEROS
                and not (is_money(name) or _is_in_a_rule(engine, name))
            )
        else:
            is_only_negative = value < 0 <= low
            is_far_out = value > high + (high - middle) or value < 2 * low - middle < 0
            is_stand_in = (is_only_negative or is_far_out) and share < _MOST_STAND_INS
        if is_stand_in and not (share and is_foretold(_as_levels(table, name), holds_it)):
            stand_ins.append(StandInNumber(float(value), share))
    return stand_ins


def _as_levels(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Return the other categories and the numbers of few values as text, a blank included."""
    levels = {}
    for other, values in table.drop(columns=name).items():
        if kind_of(values) == "category" or values.nunique() < _FEWEST_VALUES:
            levels[other] = values.astype("str").fillna("")
    return pd.DataFrame(levels, table.index)


def _is_in_a_rule(engine: Engine, name: str) -> bool:
    """Return True if a variable is part of one of the exact rules that the engine found."""
    names = [variable.name for variable in engine.variables]
    no_records = np.empty((len(names), 0))
    return bool(engine.broken_rules(no_records, names.index(name)))


def _add_zeros_missing_together(
    table: pd.DataFrame, stand_ins: dict[str, list[StandInNumber]]
) -> None:
    """Add 0 to a column's `stand_ins` where it always goes with another column's stand-in 0.

    Nothing was measured in such records.
    """
    is_zero = {name: table[name].to_numpy() == 0 for name in stand_ins}
    with_stand_in_zero = [
        name
        for name, numbers in stand_ins.items()
        if any(number.value == 0 for number in numbers) and is_zero[name].sum() >= _FEWEST_TOGETHER
    ]
    for name, numbers in stand_ins.items():
        if name in with_stand_in_zero or is_money(name):
            continue
        shares = [is_zero[name][is_zero[other]].mean() for other in with_stand_in_zero]
        share = float(is_zero[name].mean())
        if (
            max(shares, default=0) >= _TOGETHER_SHARE
            and share < _MOST_STAND_INS
            and table[name][~is_zero[name]].nunique() >= _FEWEST_VALUES
        ):
            nonzero = [number for number in numbers if number.value != 0]
            stand_ins[name] = [StandInNumber(0.0, share), *nonzero]
