"""MICAD's two checks: a value that disagrees with its record, and a record that is rare."""

from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, Check, Level, Outcome, Reference, findings
from micad.checks.gross_values import GrossValues
from micad.core.engine import NO_VARIABLE, Breach
from micad.core.plain import stored
from micad.schemas.facts import BrokenFormula, Conflict, Expectation, Facts, RareRecord
from micad.schemas.findings import BROKEN_FORMULA, FAR_OFF, NONE_LIKELY

# Below these shares of the threshold, a term is too small to be the reason for a flag.
_WORTH_A_FINDING = 0.05  # a value's contribution
_RARE_ONE_IN = 6  # a record's rarity, as one part in so many

# The chance that a formula's result was meant, where its digits were entered in another order or
# with the point elsewhere. It is a judgement, set above the confidence that a repair needs.
_SLIP_CONFIDENCE = 0.97
# A range comes from an exact rule if it is no wider than rounding: this share, and three cents.
_RULE_SHARE, _RULE_CENTS = 1e-3, 0.03


@stored
class ValueCheck(Check):
    """Finds the values that add to `micad_score`, once a record's error is localised.

    Attributes:
        gross: Tells the values that no ordinary variation explains.
    """

    name = "value"

    gross: GrossValues

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        """Learn how far each number reaches in the reference."""
        return cls(GrossValues.fit(reference))

    def run(self, batch: Batch) -> Outcome:
        """Return a finding for each value that contributes enough, and `micad_score`."""
        judgement = batch.judgement
        least = _WORTH_A_FINDING * batch.threshold
        is_suspect = judgement.contributions > least
        if batch.every:
            is_suspect[batch.top_variables(), np.arange(len(batch.records))] = True
        variables, rows = np.unravel_index(np.flatnonzero(is_suspect), is_suspect.shape)
        shares = judgement.contributions[variables, rows]
        table = findings(
            self.name,
            rows,
            judgement.evidence[variables, rows],
            variable=batch.variable_names[variables],
            # A finding that is made only to explain a record moves no score.
            counted=np.where(shares > least, shares, 0.0),
        )
        return Outcome(table, judgement.micad_scores())

    def describe(self, batch: Batch, shown: pd.DataFrame) -> pd.DataFrame:
        """Add what was expected of each value, and any other that could be the wrong one."""
        cells = list(zip(shown["row"], shown["variable"], strict=True))
        expectations = batch.expectations.of(cells, context=True)
        pairs = list(zip(expectations, _rivals(batch, shown, expectations), strict=True))
        about = [[rival.variable] if rival else None for _, rival in pairs]
        places = shown["variable"].map(batch.expectations.places).to_numpy(int)
        breaches = batch.engine.breaches(batch.raw[:, shown["row"]], places)
        suspects = list(zip(pairs, breaches, strict=True))
        return shown.assign(
            level=[self._level(cell, breach).value for (cell, _), breach in suspects],
            pattern=[self._pattern(cell, breach) for (cell, _), breach in suspects],
            check=["missing" if cell.value is None else self.name for cell in expectations],
            confidence=[np.nan if rival else _repair_confidence(cell) for cell, rival in pairs],
            facts=[_facts(cell, rival, breach) for (cell, rival), breach in suspects],
            expected=pd.Series([cell.expected for cell in expectations], shown.index, object),
            about=pd.Series(about, shown.index, object),
            at_stake=_at_stake(batch, shown, breaches),
        )

    def _pattern(self, cell: Expectation, breach: Breach | None) -> str:
        """Return what tells a suspect value's kind of finding from the others on its variable."""
        if breach:
            return BROKEN_FORMULA
        if cell.unsure and cell.aspect == "value" and isinstance(cell.value, str):
            return NONE_LIKELY
        return FAR_OFF if self.gross.is_far_off(cell) else cell.aspect

    def _level(self, cell: Expectation, breach: Breach | None) -> Level:
        """Return the highest level of a suspect value, which may break a rule."""
        if breach and breach.is_identity:
            return Level.WRONG
        is_likely = breach.is_strict if breach else self.gross.includes(cell)
        return Level.LIKELY if is_likely else Level.UNUSUAL


@stored
class RarityCheck(Check):
    """Finds the records that lie far from all of the reference."""

    name = "rarity"

    def run(self, batch: Batch) -> Outcome:
        """Return a finding where rarity outweighs `micad_score`, and each record's rarity."""
        rarity = batch.judgement.rarity
        least = np.maximum(batch.judgement.micad_scores(), batch.threshold / _RARE_ONE_IN)
        rows = np.flatnonzero(rarity > least)
        evidence = STRONG + rarity[rows] - batch.threshold
        table = findings(self.name, rows, evidence, pattern=FAR_OFF, counted=rarity[rows])
        return Outcome(table, rarity)

    def describe(self, batch: Batch, shown: pd.DataFrame) -> pd.DataFrame:
        """Add the values in which each record is rare. A single one is told as a wrong value."""
        rows = shown["row"].tolist()
        about = []
        for row, top in zip(rows, batch.top_variables(rows), strict=True):
            places = batch.engine.rare_in(batch.raw[:, row]) or [top]
            about.append(batch.variable_names[places].tolist())
        single_cells = [
            (row, names[0]) for row, names in zip(rows, about, strict=True) if len(names) == 1
        ]
        single_values = iter(batch.expectations.of(single_cells, context=True))
        facts: list[Facts] = [
            next(single_values) if len(values) == 1 else RareRecord(values)
            for values in batch.named_values(rows, about)
        ]
        return shown.assign(facts=facts, about=pd.Series(about, shown.index, object))


def _facts(cell: Expectation, rival: Expectation | None, breach: Breach | None) -> Facts:
    """Return what is said of a suspect value, given its rival and the rule that it breaks."""
    if breach and breach.is_identity:
        due = float(f"{breach.due:.12g}")  # without the noise of a product taken in logs
        # A factor that is expected to round to 0 would not mend its product.
        is_unclear = rival or (breach.is_product and cell.expected == 0)
        suspect = None if is_unclear else cell
        return BrokenFormula(breach.total, float(breach.value), breach.formula, due, suspect)
    # An amount and its copy in another column agree, and are odd together.
    return Conflict(cell, rival) if rival and rival.value != cell.value else cell


def _rivals(
    batch: Batch, shown: pd.DataFrame, expectations: list[Expectation]
) -> list[Expectation | None]:
    """Return, for each finding, the other value of its record that could as well be wrong.

    Only a record's top variable has a rival, and not if its value was never seen before.
    """
    rows, variables = shown["row"].to_numpy(), shown["variable"].to_numpy()
    names, rival_places = batch.variable_names, batch.judgement.rival[rows]
    is_top = variables == names[batch.top_variables(rows)]
    was_seen = np.array([cell.aspect != "unseen" for cell in expectations], bool)
    has_rival = (
        is_top & was_seen & (rival_places != NO_VARIABLE) & (names[rival_places] != variables)
    )
    cells = zip(rows[has_rival], names[rival_places[has_rival]], strict=True)
    rivals = iter(batch.expectations.of(cells))
    return [next(rivals) if wanted else None for wanted in has_rival]


def _repair_confidence(cell: Expectation) -> float:
    """Return the confidence of a repair, if an exact rule gives the digits entered; else NaN."""
    numbers = (cell.value, cell.expected, cell.low, cell.high)
    if not all(isinstance(number, float) for number in numbers) or not cell.value * cell.expected:
        return np.nan
    rounding = _RULE_SHARE * abs(cell.expected) + _RULE_CENTS
    if not (cell.context and 0 <= cell.high - cell.low <= rounding):
        return np.nan
    same_digits = _sorted_digits(cell.value) == _sorted_digits(cell.expected)
    return _SLIP_CONFIDENCE if same_digits else np.nan


def _sorted_digits(number: float | None) -> list[str]:
    """Return a number's significant digits, sorted: the same for 12.5, 1250 and 215."""
    return sorted(f"{abs(number or 0):.10g}".replace(".", "").strip("0"))


def _at_stake(batch: Batch, shown: pd.DataFrame, breaches: list[Breach | None]) -> np.ndarray:
    """Return each finding's money less what was expected of it, or NaN if it moves no money."""
    stakes = np.full(len(shown), np.nan)
    money = batch.roles.money
    if not money:
        return stakes
    records = batch.records.take(shown["row"])
    for name in (*money.amount_columns, money.converted):
        if name and name in batch.expectations.places:
            worth = money.worth_of_one(records, name)
            is_negative = name == money.amount and money.direction < 0 and not money.sign
            by_column = _excess(batch, shown, name, -1 if is_negative else 1) * worth
            is_better = np.isnan(stakes) | (shown["variable"] == name).to_numpy()
            stakes = np.where(is_better, by_column, stakes)
            # Whichever value is to blame, a total that misses its parts does so by that much.
            for place, breach in enumerate(breaches):
                if breach and breach.is_identity and breach.total == name:
                    stakes[place] = (breach.value - breach.due) * worth[place]
    return stakes


def _excess(batch: Batch, shown: pd.DataFrame, name: str, usual_sign: int) -> np.ndarray:
    """Return each finding's value in the column `name`, less what was expected of it.

    It is NaN unless that is the wrong value, or follows from a wrong number.
    """
    expectations = batch.expectations
    amount_place = expectations.places[name]
    rows = shown["row"].to_numpy()
    wrong_places = shown["variable"].map(expectations.places).to_numpy(int)
    cells = zip(rows, shown["variable"], strict=True)
    expected = [expectations.ends[cell].expected for cell in cells]

    mended = batch.raw[:, rows]
    mended[wrong_places, np.arange(len(rows))] = expected
    due = batch.engine.expect(mended, amount_place, own=batch.own, context=False)
    amounts = batch.raw[amount_place, rows]

    is_amount = wrong_places == amount_place
    is_number = np.array([variable.kind == "number" for variable in batch.engine.variables])
    follows = is_number[wrong_places] & ((amounts < due.low) | (amounts > due.high))
    gaps = amounts - np.where(is_amount, expected, due.value)
    # What was paid too little is at stake only up to the least that would have passed.
    if usual_sign > 0:
        gaps = np.where(amounts < due.low, np.fmax(gaps, amounts - due.low), gaps)
    else:
        gaps = np.where(amounts > due.high, np.fmin(gaps, amounts - due.high), gaps)
    return np.where((is_amount | follows) & np.isfinite(gaps), gaps, np.nan)
