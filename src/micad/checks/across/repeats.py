"""Records that repeat another under a different id."""

from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import (
    STRONG,
    Batch,
    CheckAcross,
    Level,
    Outcome,
    Reference,
    Shuffle,
    findings,
)
from micad.checks.history import related
from micad.core.plain import stored
from micad.data.money import Money
from micad.reading.vocabulary import is_named
from micad.schemas.columns import ROW
from micad.schemas.facts import RepeatedRecord, SameRecord
from micad.schemas.outputs import REPEATS
from micad.schemas.recipe import Recipe
from micad.wording.notes import REPEATS_BY_CHANCE

_VALUES, _ID_HASH, _WORTH = "values", "id_hash", "worth"  # the columns that the check collects
_LARGE = 0.9  # the quantile of money from which a repeat is worth a look, though it has no id

# Records that are often equal by nature: the lines of one document, and the pay of one grade.
_OFTEN_EQUAL = ("invoice line", "journal line", "payroll")

# When records are equal by chance. These were chosen on the tuning tables.
_SURELY_CHANCE = 0.5  # the share of repeats that needs no further sign
_MANY_REPEATS = 0.05  # the share from which the sets of three or more are compared with it
_LARGER_PER_SHARE = 0.2  # their share of all sets that then shows chance, over that of repeats
_MANY_SETS = 20  # with fewer repeats, it takes so many sets of equal records,
_FEWEST_LARGER, _LARGER_SHARE = 3, 0.05  # of which so many, and this share, have three or more


@stored
class Repeats(CheckAcross):
    """Finds the records that agree in every column but the id and running numbers.

    Attributes:
        compared: The columns in which they must agree.
        flags: True if a repeat is a finding. Otherwise it is only listed in `repeats.parquet`.
        in_ledger: True if the table is a ledger, which has a better test for duplicates.
        money: How the amounts are written, if a repeat with much of it is a finding.
        large: The least money that is much.
    """

    name = "repeats"

    compared: list[str]
    flags: bool
    in_ledger: bool
    money: Money | None = None
    large: float = 0.0

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        """Choose the columns to compare, and whether a repeat flags its record."""
        recipe = reference.recipe
        # A period runs on too, but two records of different periods are not the same.
        serials = [
            column.name
            for column in recipe.columns
            if column.running_number and not is_named(column.name, "period")
        ]
        unwanted = {recipe.id, *recipe.settings.ignore, *serials}
        compared = [
            column.name
            for column in recipe.columns
            if column.name not in unwanted and column.role != "label"
        ]
        is_calibrated = recipe.settings.method == "calibrated"
        roles = reference.roles
        in_ledger = is_calibrated and bool(roles.entity and roles.money and roles.date)
        # Without an id, equal records may well be two things.
        flags = is_calibrated and bool(recipe.id) and not in_ledger
        if not is_calibrated or in_ledger or not roles.money or roles.record in _OFTEN_EQUAL:
            return cls(compared, flags, in_ledger)
        worth = pd.Series(roles.money.paid(recipe.reference).comparable).abs()
        return cls(compared, flags, in_ledger, roles.money, float(worth.quantile(_LARGE)))

    @property
    def needs(self) -> list[str]:
        """The columns of money, if it counts."""
        return self.money.columns if self.money else []

    def collect(self, batch: Batch) -> pd.DataFrame:
        """Return a hash of each record's values, and one of its id or else its row."""
        records, id_column = batch.records, batch.recipe.id
        if id_column in records:
            id_hashes = batch.record_hashes([id_column])
        else:
            id_hashes = records[ROW].to_numpy(np.uint64)
        hashes = batch.record_hashes(self.compared)
        table = pd.DataFrame({ROW: records[ROW], _VALUES: hashes, _ID_HASH: id_hashes})
        return (
            table.assign(**{_WORTH: self.money.paid(records).comparable}) if self.money else table
        )

    def shuffles(self) -> list[Shuffle]:
        """Split a large batch by the records' values."""
        return [Shuffle(lambda table: table[_VALUES].to_numpy(), self.compare)]

    def compare(self, recipe: Recipe, records: pd.DataFrame, history: pd.DataFrame) -> Outcome:
        """Return the table of repeats, and a finding on each, or on those with large money."""
        pairs = find_repeats(records[_VALUES].to_numpy(), records[_ID_HASH].to_numpy())
        notes = []
        if pairs is None:
            pairs = pd.DataFrame({"place": [], "first": []}, dtype="int64")
            if not self.in_ledger:
                notes.append(REPEATS_BY_CHANCE)
        rows = records[ROW].to_numpy()
        repeats = pd.DataFrame({"row": rows[pairs["place"]], "first_row": rows[pairs["first"]]})
        worth = records[_WORTH].to_numpy()[pairs["place"]] if self.money else np.nan
        # The rarer repeats are among the records, the more each one says.
        evidence = STRONG + np.log(max(len(rows), 1) / max(len(repeats), 1))
        raised = repeats.assign(worth=worth)
        if not self.flags:
            raised = raised[raised["worth"] > self.large]
        table = _findings_on(raised, evidence, has_id=bool(recipe.id))
        return Outcome(table, tables={"repeats.parquet": REPEATS.validate(repeats)}, notes=notes)


def find_repeats(hashes: np.ndarray, id_hashes: np.ndarray) -> pd.DataFrame | None:
    """Return the `place` of each repeat, and that of the `first` record with the same values.

    A record that comes again under the same id is not listed again. The result is None where
    records have so few possible values that they coincide by chance.
    """
    equal = np.flatnonzero(pd.Series(hashes).duplicated(keep=False))
    equal = equal[np.lexsort((id_hashes[equal], hashes[equal]))]
    places = equal[_starts_a_run(hashes[equal]) | _starts_a_run(id_hashes[equal])]
    starts = np.flatnonzero(_starts_a_run(hashes[places]))
    sizes = np.diff(starts, append=len(places))
    under_the_same_id = len(equal) - len(places)
    if _are_equal_by_chance(sizes, records=len(hashes) - under_the_same_id):
        return None
    firsts = np.minimum.reduceat(places, starts).repeat(sizes)
    repeats = np.flatnonzero(places != firsts)
    repeats = repeats[np.argsort(places[repeats])]
    return pd.DataFrame({"place": places[repeats], "first": firsts[repeats]}, dtype="int64")


def _findings_on(repeats: pd.DataFrame, evidence: float, has_id: bool) -> pd.DataFrame:
    """Return a finding for each repeat, with its `worth` at stake."""
    if repeats.empty:
        return findings()
    first_rows = repeats["first_row"].tolist()
    return findings(
        "duplicate",
        repeats["row"],
        evidence,
        level=Level.LIKELY,
        pattern="record",
        at_stake=repeats["worth"],
        related=[[related({ROW: row})] for row in first_rows],
        facts=[RepeatedRecord(row, has_id) for row in first_rows],
        cause_facts=[SameRecord(row, has_id) for row in first_rows],
    )


def _starts_a_run(values: np.ndarray) -> np.ndarray:
    """Return True for each value that differs from the one before it."""
    starts = np.ones(len(values), dtype=bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def _are_equal_by_chance(sizes: np.ndarray, records: int) -> bool:
    """Return True if sets of equal records with these `sizes` look like coincidence.

    Chance that makes many pairs also makes threes and fours; entering a bill twice does not.
    """
    sets, larger = int((sizes >= 2).sum()), int((sizes > 2).sum())
    share_repeated = (sizes - 1).sum() / max(records, 1)
    if share_repeated > _SURELY_CHANCE:
        return True
    if share_repeated > _MANY_REPEATS and larger >= 2:
        return larger >= _LARGER_PER_SHARE * share_repeated * sets
    return sets >= _MANY_SETS and larger >= max(_FEWEST_LARGER, _LARGER_SHARE * sets)
