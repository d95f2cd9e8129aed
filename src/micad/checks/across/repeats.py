"""Records that repeat another under a different id."""

from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Batch, CheckAcross, Outcome, Reference, Shuffle, findings
from micad.checks.history import related
from micad.core.plain import stored
from micad.reading.kinds import RUNNING
from micad.schemas.columns import ROW
from micad.schemas.outputs import REPEATS
from micad.schemas.recipe import Recipe

_BY_CHANCE = "Repeated records were not listed: many records here are equal by chance."
_VALUES, _ID_HASH = "values", "id_hash"


@stored
class Repeats(CheckAcross):
    """Records that agree in every column but the id and running numbers.

    The evidence is log of the odds against a record of this batch being a repeat, beyond those of
    one in a hundred. So where repeats are common they are listed, but flag nothing.
    """

    name = "repeats"

    compared: list[str]
    flags: bool
    in_ledger: bool

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        recipe, roles = reference.recipe, reference.roles
        unwanted = {recipe.id, *recipe.settings.ignore}
        compared = [
            column.name
            for column in recipe.columns
            if column.name not in unwanted and column.role != "label" and column.note != RUNNING
        ]
        # A ledger has a better test. Without an id, equal records may well be two things.
        calibrated = recipe.settings.method == "calibrated"
        in_ledger = calibrated and roles.is_ledger
        return cls(compared, bool(calibrated and recipe.id and not in_ledger), in_ledger)

    def collect(self, batch: Batch) -> pd.DataFrame:
        records, name = batch.records, batch.recipe.id
        ids = batch.record_hashes([name]) if name in records else records[ROW].astype(np.uint64)
        hashes = batch.record_hashes(self.compared)
        return pd.DataFrame({ROW: records[ROW], _VALUES: hashes, _ID_HASH: ids})

    def shuffles(self) -> list[Shuffle]:
        return [(lambda table: table[_VALUES].to_numpy(), self.compare)]

    def compare(self, recipe: Recipe, records: pd.DataFrame, history: pd.DataFrame) -> Outcome:
        hashes, rows = records[_VALUES].to_numpy(), records[ROW].to_numpy()
        pairs = find_repeats(hashes, records[_ID_HASH].to_numpy())
        notes = []
        if pairs is None:
            notes += [] if self.in_ledger else [_BY_CHANCE]
            pairs = pd.DataFrame({"place": [], "first": []}, dtype="int64")
        again, first = rows[pairs["place"]], rows[pairs["first"]]
        table = REPEATS.validate(pd.DataFrame({"row": again, "first_row": first}))
        found = findings()
        if self.flags and 0 < len(again) <= max(len(rows) / 100, 3):
            found = findings(
                "duplicate",
                again,
                STRONG + np.log(2 + len(rows) / 100 / len(again)),
                related=[[related({ROW: row})] for row in first],
                group=[f"The same record as row {row}, under another id" for row in first],
                message=[f"The record equals row {row} in all but its id" for row in first],
            )
        return Outcome(found, tables={"repeats.parquet": table}, notes=notes)


def find_repeats(hashes: np.ndarray, id_hashes: np.ndarray) -> pd.DataFrame | None:
    """Return the `place` of each repeat, and that of the `first` record with the same values.

    A record that comes again under the same id is not listed again. The result is None where
    records have so few possible values that they coincide by chance.
    """
    places = np.flatnonzero(pd.Series(hashes).duplicated(keep=False))
    places = places[np.lexsort((id_hashes[places], hashes[places]))]
    alike = len(places)
    places = places[_starts(hashes[places]) | _starts(id_hashes[places])]
    starts = np.flatnonzero(_starts(hashes[places]))
    sizes = np.diff(starts, append=len(places))
    if _by_chance(sizes, records=len(hashes) - alike + len(places)):
        return None
    first = np.minimum.reduceat(places, starts).repeat(sizes)
    again = np.flatnonzero(places != first)
    again = again[np.argsort(places[again])]
    return pd.DataFrame({"place": places[again], "first": first[again]}, dtype="int64")


def _starts(ordered: np.ndarray) -> np.ndarray:
    starts = np.ones(len(ordered), dtype=bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    return starts


def _by_chance(sizes: np.ndarray, records: int) -> bool:
    """Chance that makes many pairs also makes threes and fours; entering a bill twice does not."""
    pairs, larger = int((sizes == 2).sum()), int((sizes > 2).sum())
    share = (sizes - 1).sum() / max(records, 1)
    if share > 0.5:
        return True
    if share > 0.05 and larger >= 2:
        return larger >= 0.2 * share * (pairs + larger)
    return pairs + larger >= 20 and larger >= max(3, 0.05 * (pairs + larger))
