"""MICAD's two checks: a value that disagrees with its record, and a record that is rare."""

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, Check, Outcome, findings
from micad.core import wording
from micad.core.engine import NOBODY
from micad.core.plain import stored

_A_SLIP = 0.97  # the chance that a sum was meant, where the same digits were entered
_WORTH_A_FINDING = 0.05  # of the threshold


@stored
class Value(Check):
    """A finding for each value that adds to `micad_score`, once its error is localised."""

    name = "value"

    def run(self, batch: Batch) -> Outcome:
        judgement, names = batch.judgement, _names(batch)
        suspect = judgement.contributions > (least := _WORTH_A_FINDING * batch.threshold)
        if batch.every:
            suspect[top_variables(batch), np.arange(len(batch.records))] = True
        cells = np.unravel_index(np.flatnonzero(suspect), suspect.shape)
        shares = judgement.contributions[cells]
        found = findings(
            self.name,
            cells[1],
            judgement.evidence[cells],
            variable=names[cells[0]],
            counted=shares * (shares > least),  # a finding made only to explain moves no score
        )
        return Outcome(found, judgement.micad_scores())

    def describe(self, batch: Batch, found: pd.DataFrame) -> pd.DataFrame:
        rows, names = found["row"].to_numpy(), _names(batch)
        rivals = batch.judgement.rival[rows]
        on_top = found["variable"].to_numpy() == names[top_variables(batch, rows)]
        expected = batch.expectations.of(zip(rows, found["variable"], strict=True), context=True)
        doubtful = on_top & (rivals != NOBODY) & (names[rivals] != found["variable"].to_numpy())
        doubtful &= np.array([each.aspect != "unseen" for each in expected], bool)
        others = batch.expectations.of(zip(rows[doubtful], names[rivals[doubtful]], strict=True))
        other = dict(zip(np.flatnonzero(doubtful).tolist(), others, strict=True))
        messages = [
            wording.conflict(each, other[k]) if k in other else wording.wrong_value(each)
            for k, each in enumerate(expected)
        ]
        about = [[other[k].variable] if k in other else None for k in range(len(found))]
        return found.assign(
            check=["missing" if each.value is None else self.name for each in expected],
            confidence=np.where(doubtful, np.nan, list(map(_settled_by_arithmetic, expected))),
            message=messages,
            expected=pd.Series([each.expected for each in expected], found.index, object),
            about=pd.Series(about, found.index, object),
            at_stake=_at_stake(batch, found),
        )


@stored
class Rarity(Check):
    """A finding for a record that lies far from all the reference."""

    name = "rarity"

    def run(self, batch: Batch) -> Outcome:
        rarity = batch.judgement.rarity
        rows = np.flatnonzero(
            rarity > np.maximum(batch.judgement.micad_scores(), batch.threshold / 6)
        )
        evidence = STRONG + rarity[rows] - batch.threshold
        return Outcome(findings(self.name, rows, evidence, counted=rarity[rows]), rarity)

    def describe(self, batch: Batch, found: pd.DataFrame) -> pd.DataFrame:
        names, rows = _names(batch), found["row"].tolist()
        about = [
            names[batch.engine.rare_in(batch.raw[:, row]) or [top]].tolist()
            for row, top in zip(rows, top_variables(batch, rows), strict=True)
        ]
        alone = [(row, each[0]) for row, each in zip(rows, about, strict=True) if len(each) == 1]
        single = map(wording.wrong_value, batch.expectations.of(alone, context=True))
        messages = [
            wording.rare(values) if len(values) > 1 else next(single)
            for values in values_in(batch, rows, about)
        ]
        return found.assign(message=messages, about=pd.Series(about, found.index, object))


def top_variables(batch: Batch, rows: np.ndarray | list[int] | slice = slice(None)) -> np.ndarray:
    """Return the variable with the most say in each `micad_score`; never one of weight 0."""
    shares, top = batch.judgement.contributions[:, rows], np.zeros(1, int)
    most = shares.max(axis=0)  # an argmax across the variables would be several times as slow
    for place in np.flatnonzero(batch.engine.weights > 0)[::-1]:
        top = np.where(shares[place] == most, place, top)
    return top


def values_in(batch: Batch, rows: list[int], names: list[list[str]]) -> list[dict[str, object]]:
    """Return, for each record, its values in the variables that are named for it."""
    values = {name: batch.expectations.values(name, rows) for name in set().union(*names)}
    return [{name: values[name][k] for name in each} for k, each in enumerate(names)]


def _settled_by_arithmetic(known: wording.Expectation) -> float:
    """An exact rule gives the value, and what was entered is that value with a slip in it."""
    value, expected, low, high = known.value, known.expected, known.low, known.high
    if not all(isinstance(each, float) for each in (expected, low, high)):
        return np.nan
    if not 0 <= high - low <= 1e-3 * abs(expected) + 0.03 or not known.context:
        return np.nan
    digits = [
        sorted(f"{abs(each or 0):.10g}".replace(".", "").strip("0")) for each in (value, expected)
    ]
    return _A_SLIP if digits[0] == digits[1] else np.nan


def _names(batch: Batch) -> np.ndarray:
    return np.array([variable.name for variable in batch.engine.variables], dtype=object)


def _at_stake(batch: Batch, found: pd.DataFrame) -> np.ndarray:
    """The amount less what was expected of it, where it is the wrong value or follows from one."""
    places, name = batch.expectations.places, batch.roles.amount
    if name not in places:
        return np.full(len(found), np.nan)
    rows, wrong = found["row"].to_numpy(), found["variable"].map(places).to_numpy(int)
    mended, own = batch.raw[:, rows], wrong == places[name]
    expected = [batch.expectations.ends[c][0] for c in zip(rows, found["variable"], strict=True)]
    mended[wrong, np.arange(len(rows))] = expected
    usual = batch.engine.expect(mended, places[name], own=batch.own, context=False)
    amounts = batch.raw[places[name], rows]
    numeric = np.array([each.kind == "number" for each in batch.engine.variables])[wrong]
    follows = numeric & ((amounts < usual.low) | (amounts > usual.high))
    gaps = amounts - np.where(own, expected, usual.value)
    # What was paid too little is at stake only up to the least that would have passed.
    gaps = np.where(amounts < usual.low, np.fmax(gaps, amounts - usual.low), gaps)
    return np.where((own | follows) & np.isfinite(gaps), gaps, np.nan)
