"""Coherent, recurring kinds of record that only look like errors: refunds, and nominal prices."""

from dataclasses import fields

import numpy as np
import pandas as pd

from micad.core.encoding import encode
from micad.core.engine import Engine, Judgement
from micad.data.money import Money
from micad.data.roles import Convention
from micad.schemas.columns import WRITTEN

# The shares and counts of this module were chosen on the tuning tables.

# A convention covers at least this share of the reference, and so many records.
_LEAST_SHARE, _FEWEST_RECORDS = 0.01, 8
_REFUNDS_ONE_IN = 3  # where more amounts are negative than one in so many, they are no exception
_MIRRORED = 0.9  # the share of a column's negative values that refunds must hold
_NOMINAL = 1e-3  # the share of the median amount up to which a price is nominal
_FEW_PRICES, _FEW_PRICES_SHARE = 3, 0.7  # so few values make up this share of nominal prices
_TINY, _HUGE = 1e-9, 1e300  # finite ends for the open ranges, which JSON can store

_FEWEST_FORETOLD = 10  # records, for a category to be said to foretell them
_SMALLEST_LEVEL = 3  # records of a level that counts
# Records are confined to a level that holds this share of them, and is under that of the table.
_CONFINED_SHARE, _SMALL_LEVEL_SHARE = 0.9, 0.4


def find_conventions(table: pd.DataFrame, amounts: list[str]) -> list[Convention]:
    """Return the refunds and the nominal prices that recur in the columns `amounts`."""
    fewest = max(_LEAST_SHARE * len(table), _FEWEST_RECORDS)
    conventions = []
    for name in amounts:
        conventions += [_refunds(table, name, fewest), _nominal_prices(table, name, fewest)]
    return [convention for convention in conventions if convention]


def judged_with(
    conventions: list[Convention], engine: Engine, raw: np.ndarray, *, own: bool
) -> Judgement:
    """Return the engine's judgement of `raw`, shaped (variables, records), under the conventions.

    A refund is also judged as the charge that it undoes, and a nominal price as the expected one.
    The milder judgement holds.
    """
    judgement = engine.judge(raw, own=own)
    if not conventions:
        return judgement
    ordinary, rows = _as_ordinary(conventions, engine, raw, own=own)
    keep_milder(judgement, rows, engine, ordinary[:, rows], own=own)
    return judgement


def keep_milder(
    judgement: Judgement, rows: np.ndarray, engine: Engine, variants: np.ndarray, *, own: bool
) -> None:
    """Replace the judgement of each of `rows` by that of its variant, where that is milder."""
    if not len(rows):
        return
    before, after = judgement.take(rows), engine.judge(variants, own=own)
    is_milder = after.micad_scores() + after.rarity < before.micad_scores() + before.rarity
    for part in fields(Judgement):
        milder = getattr(after, part.name)[..., is_milder]
        getattr(judgement, part.name)[..., rows[is_milder]] = milder


def allow_for_currencies(
    judgement: Judgement, money: Money, engine: Engine, records: pd.DataFrame, *, own: bool
) -> None:
    """Judge each suspect record in a foreign currency also as if it were in the base currency.

    The engine learns mostly from the commonest currency, beside which a sound foreign amount looks
    wrong. Whether the rate and the currency are right is another check's to say.
    """
    if not (money.currency and money.amount) or money.currency not in records:
        return
    amounts = money.of(records)
    is_foreign = (amounts.currency != money.base_currency) & np.isfinite(amounts.scale)
    rows = np.flatnonzero(is_foreign & (judgement.micad_scores() + judgement.rarity > 0))
    in_base = records.take(rows)
    in_base[money.amount] = (in_base[money.amount] * amounts.scale[rows]).round(2)
    keep_milder(judgement, rows, engine, encode(engine.variables, in_base), own=own)
    if money.base_currency:
        in_base[money.currency] = money.base_currency
        if money.rate:
            in_base[money.rate] = 1.0
        keep_milder(judgement, rows, engine, encode(engine.variables, in_base), own=own)


def is_foretold(table: pd.DataFrame, chosen: np.ndarray) -> bool:
    """Return True if some category of the table tells which records are `chosen` (a mask)."""
    if chosen.sum() < _FEWEST_FORETOLD:
        return False
    names = table.select_dtypes(exclude=["number", "datetime"]).columns
    return any(_foretells(table[name], chosen) for name in names if not name.startswith(WRITTEN))


def _foretells(category: pd.Series, chosen: np.ndarray) -> bool:
    """Return True if the chosen records fill their levels, or nearly all lie in one small level."""
    levels = pd.Series(chosen).groupby(category.to_numpy(object)).agg(["sum", "size"])
    levels = levels[levels["size"] >= _SMALLEST_LEVEL]
    hits, sizes = levels["sum"], levels["size"]
    if hits.sum() < _FEWEST_FORETOLD:
        return False
    is_small = sizes[hits.idxmax()] < _SMALL_LEVEL_SHARE * len(chosen)
    if is_small and hits.max() >= _CONFINED_SHARE * chosen.sum():
        return True
    # The chance that another record of a chosen one's level is chosen too, against the midpoint
    # between chance and certainty.
    alike = hits @ ((hits - 1) / (sizes - 1)) / hits.sum()
    return bool(alike > (1 + chosen.mean()) / 2)


def _refunds(table: pd.DataFrame, name: str, fewest: float) -> Convention | None:
    """Return the convention of amounts with the rarer sign, if they recur and vary as refunds do.

    Refunds that a category foretells need none, since MICAD knows where to expect those.
    """
    usual_sign = -1 if (table[name] < 0).mean() > 0.5 else 1
    is_refund = usual_sign * table[name] < 0
    refunds = table[name][is_refund]
    recur = fewest <= len(refunds) < len(table) / _REFUNDS_ONE_IN
    vary = refunds.nunique() > len(refunds) ** 0.5  # a stand-in such as -1 does not
    if not (recur and vary) or is_foretold(table, is_refund.to_numpy()):
        return None
    others_reversed = (
        usual_sign * table.select_dtypes("number").drop(columns=name).astype(float) < 0
    )
    is_mirrored = others_reversed[is_refund].sum() > _MIRRORED * others_reversed.sum()
    mirrored = others_reversed.columns[is_mirrored].tolist()
    low, high = sorted([-usual_sign * _HUGE, -usual_sign * _TINY])
    return Convention(name, low, high, len(refunds) / len(table), mirrored=mirrored)


def _nominal_prices(table: pd.DataFrame, name: str, fewest: float) -> Convention | None:
    """Return the convention of tiny amounts, if they recur and are mostly the same few."""
    values = table[name]
    highest = _NOMINAL * values[values > 0].median()
    counts = values[values.between(_TINY, highest)].value_counts()
    total = counts.sum()
    if total < fewest or counts.iloc[:_FEW_PRICES].sum() <= _FEW_PRICES_SHARE * total:
        return None
    examples = sorted(float(price) for price in counts.index[:2])
    return Convention(name, _TINY, float(highest), total / len(table), examples=examples)


def _as_ordinary(
    conventions: list[Convention], engine: Engine, raw: np.ndarray, *, own: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return a copy of `raw` with ordinary values for conventional ones, and the rows changed."""
    places = {variable.name: place for place, variable in enumerate(engine.variables)}
    ordinary = raw.copy()
    is_changed = np.zeros(raw.shape[1], bool)
    for convention in conventions:
        place = places[convention.variable]
        rows = np.flatnonzero((raw[place] >= convention.low) & (raw[place] <= convention.high))
        is_changed[rows] = True
        if convention.is_refund:
            ordinary[place, rows] = -raw[place, rows]
        else:
            ordinary[place, rows] = engine.expect(raw[:, rows], place, own=own, context=False).value
        for name in convention.mirrored:
            if name in places:
                sizes = np.abs(raw[places[name], rows])
                ordinary[places[name], rows] = sizes if convention.high < 0 else -sizes
    return ordinary, np.flatnonzero(is_changed)
