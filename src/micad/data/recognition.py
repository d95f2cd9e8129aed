"""Telling whether a row is a record that its feed has had before, and what has changed in it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from micad.core.as_written import written
from micad.core.encoding import cell_hashes, combine_hashes
from micad.data.roles import Roles
from micad.reading.vocabulary import is_named
from micad.schemas.columns import Column, written_name
from micad.schemas.recipe import Recipe

VERSION = "version"  # a hash of all of a record's values
NO_HASH = np.uint64(0)  # for a record that cannot be known by these columns

_NEARLY_UNIQUE = 0.95  # the share of distinct values from which columns name one record each
_ALL_BUT_DUPLICATES = 0.995  # the same, where only a duplicate may repeat them
_KEPT_IN_A_VERSION = 0.8  # the chance that a new version leaves any one value as it was
_FEWEST_MOVED_ON = 3  # records with a later date, for that to be a new period and no correction
_MOST_DIGITS = 18  # that an int64 holds
_YEAR = pd.Timedelta(days=360)


@dataclass(frozen=True, eq=False)
class Recognition:
    """How the records of one model's table are known again.

    Attributes:
        columns: Those whose values make a version.
        identities: The sets of columns that a record keeps from one version to the next, under a
            name for their hash. The surest comes first. A set's first column must be filled.
        is_numbered: Whether the identity `payment` has a number by which payments are told apart.
        by_values: Whether equal rows without an id are one record. They are not in a table that has
            no dates, and in which rows are often equal by chance.
        periods: The columns that say when a record belongs: its date, or its period.
    """

    recipe: Recipe
    roles: Roles
    columns: list[Column]
    identities: dict[str, list[str]]
    is_numbered: bool
    by_values: bool
    periods: list[str]

    @classmethod
    def of(cls, recipe: Recipe, roles: Roles, present: Collection[str]) -> Self:
        """Return how to know a model's records in a batch that has the columns `present`."""
        columns = [
            column
            for column in recipe.columns
            if column.name in present and _belongs_to_record(column, recipe)
        ]
        names = [column.name for column in columns]
        dates = [column.name for column in columns if column.kind == "date"]
        periods = [roles.date] if roles.date in dates else dates
        periods += [name for name in names if is_named(name, "period") and name not in dates]
        by_values = bool(dates) or _distinct_share(recipe, names) >= _NEARLY_UNIQUE
        identities = _identities(recipe, roles, names)
        payment = identities.get("payment", [])
        has_number = bool({recipe.id, roles.reference, roles.document}.intersection(payment))
        is_numbered = has_number and _distinct_share(recipe, payment) >= _ALL_BUT_DUPLICATES
        return cls(recipe, roles, columns, identities, is_numbered, by_values, periods)

    @property
    def description(self) -> list[object]:
        """All that `hashes` depends on, as plain data."""
        columns = [column.model_dump(mode="json") for column in self.columns]
        return [columns, self.identities, self.by_values]

    def for_hashing(self) -> Self:
        """Return a copy without the model's records, which is small enough to send to a worker."""
        no_records = self.recipe.reference[:0].copy()
        recipe = replace(self.recipe, reference=no_records, population=None, verdicts=None)
        return replace(self, recipe=recipe)

    def hashes(self, records: pd.DataFrame) -> pd.DataFrame:
        """Return each record's VERSION, and the hash of each of its `identities`."""
        exact = {column.name: _exact_hashes(records, column) for column in self.columns}
        versions = combine_hashes(exact.values(), len(records))
        if not self.by_values:
            versions[exact.get(self.recipe.id or "", NO_HASH) == NO_HASH] = NO_HASH
        identities = {name: self.hashes_of(name, records, exact) for name in self.identities}
        return pd.DataFrame({VERSION: versions, **identities})

    def hashes_of(
        self, identity: str, records: pd.DataFrame, exact: dict[str, np.ndarray] | None = None
    ) -> np.ndarray:
        """Return each record's hash for one of the `identities`.

        Args:
            exact: The hashes of the cells of each of the `columns`, if they are at hand.
        """
        columns, cells = {column.name: column for column in self.columns}, []
        for name in self.identities[identity]:
            if columns[name].kind in ("category", "text"):  # in other letter case it is the same
                cells.append(cell_hashes(_as_code(records, name)))
            else:
                cells.append(exact[name] if exact else _exact_hashes(records, columns[name]))
        return np.where(cells[0] == NO_HASH, NO_HASH, combine_hashes(cells, len(records)))

    def hashes_but_for_a_change(self, records: pd.DataFrame) -> Iterator[np.ndarray]:
        """Yield hashes of the records without all their numbers, and then without each one text.

        Dates, ids and invoice numbers are never left out: a duplicate differs in just those.
        """
        exact = {column.name: _exact_hashes(records, column) for column in self.columns}
        fixed = {*self.periods, self.roles.reference, self.roles.document}
        loose = [c for c in self.columns if c.name not in fixed and c.kind not in ("id", "date")]
        numbers = [column.name for column in loose if column.kind == "number"]
        for names in (numbers, *([c.name] for c in loose if c.kind != "number")):
            if 0 < len(names) < len(exact):
                yield combine_hashes((exact[n] for n in exact if n not in names), len(records))

    def differences(self, old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
        """Return, for records side by side, whether they differ in each of the `columns`."""
        return pd.DataFrame(
            {c.name: _exact_hashes(old, c) != _exact_hashes(new, c) for c in self.columns}
        )

    def are_versions(
        self, old: pd.DataFrame, new: pd.DataFrame, differences: pd.DataFrame, unchanged: int
    ) -> np.ndarray:
        """Return True for each pair with one identity that is one record, and no reuse of an id.

        Args:
            differences: Those of the pairs.
            unchanged: How many other records of the batch came again as they were.
        """
        is_version = self._evidence_of_one_record(differences) > 0
        known = len(old) + unchanged
        has_moved_on = self._has_moved_on(old, new, differences)
        if has_moved_on.sum() >= max(known / 2, _FEWEST_MOVED_ON):  # as each month's payroll does
            is_version &= ~has_moved_on
        date = self.roles.date
        if date in self.periods and self.recipe.id and self.recipe.id == self.roles.reference:
            # The same invoice on a later day is another payment. A year later, it was misdated.
            is_version &= ~(has_moved_on & (new[date] - old[date] < _YEAR).to_numpy())
        # Where most ids are used again, the few records that resemble theirs do so by chance.
        return is_version & (is_version.sum() + unchanged >= known / 2)

    def _evidence_of_one_record(self, differences: pd.DataFrame) -> np.ndarray:
        """Return log P(these differences | one record) - log P(the same | two records).

        These are Fellegi and Sunter's weights: log(m / u) for a column that agrees, and
        log((1 - m) / (1 - u)) for one that differs, where u is the chance that two records agree.
        """
        evidence = np.zeros(len(differences))
        for name, chance in self._chances.items():
            if chance < _KEPT_IN_A_VERSION:  # a column that is nearly constant tells nothing
                if_equal = np.log(_KEPT_IN_A_VERSION / chance)
                if_different = np.log((1 - _KEPT_IN_A_VERSION) / (1 - chance))
                evidence += np.where(differences[name], if_different, if_equal)
        return evidence

    def _has_moved_on(
        self, old: pd.DataFrame, new: pd.DataFrame, differences: pd.DataFrame
    ) -> np.ndarray:
        """Return True for each pair whose new record has a later date, or another period."""
        has_moved_on = np.zeros(len(old), bool)
        for name in self.periods:
            is_date = new[name].dtype.kind == "M"
            has_moved_on |= (new[name] > old[name] if is_date else differences[name]).to_numpy()
        return has_moved_on

    @cached_property
    def _chances(self) -> dict[str, float]:
        """The chance that two records of the reference agree, for each column but the id."""
        reference, chances = self.recipe.reference, {}
        for column in self.columns:
            if column.name in reference and column.role != "id":
                shares = reference[column.name].value_counts(normalize=True, dropna=False)
                chances[column.name] = float((shares**2).sum())
        return chances


def _belongs_to_record(column: Column, recipe: Recipe) -> bool:
    """Return False for a column that is ignored or joined, or that tells only of the extract.

    The latter are a number that counts the rows, and the day on which they were exported.
    """
    if column.table or column.role == "label" or column.name in recipe.settings.ignore:
        return False
    if column.running_number:
        return is_named(column.name, "period")
    return not (column.kind == "date" and is_named(column.name, "extracted"))


def _identities(recipe: Recipe, roles: Roles, names: list[str]) -> dict[str, list[str]]:
    """Return `Recognition.identities`, made of the columns `names`.

    A record is known by its id, or else by its party's invoice number on its day. Where those
    repeat, a payment is still known by all that a duplicate is told by.
    """

    def present(*columns: str | None) -> list[str]:
        return list(dict.fromkeys(name for name in columns if name in names))

    naming = present(recipe.id)
    if not naming and roles.entity in names and roles.reference in names:
        naming = present(roles.reference, roles.entity, roles.date)
    identities = {}
    if naming and _distinct_share(recipe, naming) >= _NEARLY_UNIQUE:
        identities["name"] = naming
    if roles.money and roles.entity in names and roles.date in names:
        numbers = recipe.id, roles.reference, roles.document
        identities["payment"] = present(roles.entity, roles.date, *roles.money.columns, *numbers)
    return identities


def _distinct_share(recipe: Recipe, names: list[str]) -> float:
    """Return the share of the reference's records that differ from all before in these columns."""
    table = recipe.longest_with(names).filter(names)
    table = table[table.iloc[:, 0].notna()] if table.shape[1] else table
    return float(1 - table.duplicated().mean()) if table.size else 0.0


def _exact_hashes(records: pd.DataFrame, column: Column) -> np.ndarray:
    """Return a hash of each cell, which is NO_HASH for a blank. Only in an id is case ignored."""
    name = column.name
    if column.kind == "id":
        return _id_hashes(records, name)
    if column.kind not in ("number", "date"):
        return _text_hashes(_as_code(records, name) if column.kind == "text" else records[name])
    hashes = cell_hashes(records[name])
    if written_name(name) in records:  # a cell that could not be read counts as it was written
        unread = np.flatnonzero(hashes == NO_HASH)
        hashes[unread] = _text_hashes(records[written_name(name)].iloc[unread])
    return hashes


def _id_hashes(records: pd.DataFrame, name: str) -> np.ndarray:
    """Return a hash of each id. One of digits is hashed as its number, which is far quicker."""
    if records[name].dtype == np.int64 and (records[name] >= 0).all():
        return cell_hashes(records[name])
    codes = _as_code(records, name)
    is_number = pc.ascii_is_decimal(pa.array(codes)).fill_null(False).to_numpy(zero_copy_only=False)
    is_number = is_number & (codes.str.len() <= _MOST_DIGITS).to_numpy()
    hashes = np.empty(len(codes), np.uint64)
    hashes[is_number] = cell_hashes(pa.array(codes[is_number]).cast("int64").to_pandas())
    hashes[~is_number] = cell_hashes(codes[~is_number])
    return hashes


def _as_code(records: pd.DataFrame, name: str) -> pd.Series:
    """Return a column as text, in which 0123, 123 and 123.0 are one: exports write any of them."""
    texts = written(records, name)
    if texts.str.startswith("0").any() or texts.str.endswith(".0").any():
        return texts.str.replace(r"^0*(\d+)(?:\.0)?$", r"\1", regex=True)
    return texts


def _text_hashes(texts: pd.Series) -> np.ndarray:
    """Return a hash of each text as it is spelt, which is NO_HASH for a blank."""
    codes, distinct = pd.factorize(texts)
    hashes = hash_array(distinct.to_numpy(object), categorize=False)
    return np.append(hashes, NO_HASH)[codes]
