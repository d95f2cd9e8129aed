"""Coherent, recurring kinds of record that only look like errors: refunds, and nominal prices."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from micad.core.engine import Engine, Judgement
from micad.core.plain import stored
from micad.core.wording import show
from micad.schemas.columns import WRITTEN

_LEAST_SHARE, _FEWEST = 0.01, 8
_NOMINAL = 1e-3  # of the median amount


@stored
class Convention:
    """The values of `variable` from `low` to `high`, and the sentence that mentions them."""

    variable: str
    low: float
    high: float
    text: str
    mirrored: Sequence[str] = ()  # the numbers that are negative with it, as a refund's tax


def find_conventions(table: pd.DataFrame, amounts: list[str]) -> list[Convention]:
    """Refunds that a category foretells are none, since MICAD knows where to expect those."""
    found, enough = [], max(_LEAST_SHARE * len(table), _FEWEST)
    for name in amounts:
        values = table[name]
        negative = values[values < 0]
        recur = enough <= len(negative) < len(table) / 3
        varied = negative.nunique() > len(negative) ** 0.5
        if recur and varied and not is_foretold(table, (values < 0).to_numpy()):
            text = f"{name} is negative in {len(negative) / len(table):.0%} of the reference"
            text += ", so refunds are taken as usual."
            below = table.select_dtypes("number").drop(columns=name) < 0
            mirrored = below.columns[below[values < 0].sum() > 0.9 * below.sum()].tolist()
            found.append(Convention(name, -1e300, -1e-9, text, mirrored))
        most = _NOMINAL * values[values > 0].median()
        counts = values[values.between(1e-9, most)].value_counts()
        if counts.sum() >= enough and counts.iloc[:3].sum() > 0.7 * counts.sum():
            usual = " or ".join(show(float(each)) for each in sorted(counts.index[:2]))
            share = counts.sum() / len(table)
            text = f"{name} is nominal, such as {usual}, in {share:.0%} of the reference"
            found.append(Convention(name, 1e-9, float(most), f"{text}, which is taken as usual."))
    return found


def judged_with(
    conventions: list[Convention], engine: Engine, raw: np.ndarray, *, own: bool
) -> Judgement:
    """Judge a refund also as the charge that it undoes, and a nominal price as the expected one.

    The milder judgement holds.
    """
    judgement, mended = engine.judge(raw, own=own), raw.copy() if conventions else raw
    names, changed = [variable.name for variable in engine.variables], np.zeros(raw.shape[1], bool)
    for each in conventions:
        place = names.index(each.variable)
        rows = np.flatnonzero((raw[place] >= each.low) & (raw[place] <= each.high))
        expected = (
            engine.expect(raw[:, rows], place, own=own, context=False).value
            if each.low > 0
            else -raw[place, rows]
        )
        mended[place, rows], changed[rows] = expected, True
        for other in (names.index(name) for name in each.mirrored if name in names):
            mended[other, rows] = np.abs(raw[other, rows])
    if len(rows := np.flatnonzero(changed)):
        again, before = engine.judge(mended[:, rows], own=own), judgement.take(rows)
        milder = again.micad_scores() + again.rarity < before.micad_scores() + before.rarity
        for whole, part in zip(vars(judgement).values(), vars(again).values(), strict=True):
            whole[..., rows[milder]] = part[..., milder]
    return judgement


def is_foretold(table: pd.DataFrame, own: np.ndarray) -> bool:
    """Whether a category tells which records are `own`, or nearly all lie in a small one."""
    for name in table.select_dtypes(exclude=["number", "datetime"]) if own.sum() >= 10 else ():
        by_level = pd.Series(own).groupby(table[name].to_numpy(object)).agg(["sum", "size"])
        holders, size = (by_level[by_level["size"] >= 3][each] for each in by_level)
        if not name.startswith(WRITTEN) and holders.sum() >= 10:
            alike = holders @ ((holders - 1) / (size - 1)) / holders.sum()
            confined = holders.max() >= 0.9 * own.sum() and size[holders.idxmax()] < 0.4 * len(own)
            if confined or alike > (1 + own.mean()) / 2:
                return True
    return False
