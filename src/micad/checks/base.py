"""The interface of every check: fitted on a reference, and given records, it returns findings."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from micad.checks.conventions import allow_for_currencies, judged_with
from micad.checks.expectations import Expectations
from micad.core.as_written import written
from micad.core.encoding import cell_hashes, combine_hashes, encode, scramble
from micad.core.engine import Engine, Judgement, Plan
from micad.core.variables import categories
from micad.data.roles import Roles
from micad.schemas.columns import ROW
from micad.schemas.findings import CERTAIN, STRONG, Level, Subject, findings, joined
from micad.schemas.recipe import Recipe

# A check imports all that it needs from here, including the names that are defined further down.
__all__ = [
    "CERTAIN",
    "STRONG",
    "Batch",
    "Check",
    "CheckAcross",
    "Level",
    "NotApplicable",
    "Outcome",
    "Reference",
    "Roles",
    "Shuffle",
    "Subject",
    "findings",
    "joined",
    "written",
]

T = TypeVar("T")


class NotApplicable(Exception):
    """Raised by `Check.fit`. The report says that the check did not run, and why."""


@dataclass
class Reference:
    """What a check is fitted on.

    Attributes:
        recipe: The records, their columns and the settings.
        roles: What the columns mean.
        engine: The fitted MICAD, which several checks share.
        plan: The plan by which the engine was fitted.
    """

    recipe: Recipe
    roles: Roles
    engine: Engine
    plan: Plan


class _unlocked_cached_property(cached_property[T]):
    """A `cached_property` without the lock of Python 3.11, for which all batches would queue."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self.attrname, self.func(instance))


@dataclass
class Batch:
    """The records to judge, and what the checks share about them. Each part is worked out once.

    Attributes:
        records: Typed records, under a plain index.
        recipe: The model's, with the settings that are in force for these records.
        roles: What the columns mean.
        engine: The fitted MICAD.
        threshold: The score above which a record is flagged.
        own: True if the records may be the reference's own.
        every: True if each record is to get a reason, flagged or not.
    """

    records: pd.DataFrame
    recipe: Recipe
    roles: Roles
    engine: Engine
    threshold: float
    own: bool = False
    every: bool = False

    def __post_init__(self) -> None:
        self._hashes: dict[str, np.ndarray] = {}
        self._categories: dict[str, tuple[np.ndarray, dict[str, str]]] = {}

    def hashes(self, name: str) -> np.ndarray:
        """Return a hash of each cell of a column, which is 0 for a blank."""
        if name not in self._hashes:
            self._hashes[name] = cell_hashes(self.records[name])
        return self._hashes[name]

    def categories(self, name: str) -> tuple[np.ndarray, dict[str, str]]:
        """Return a column's codes (-1 for a blank), and each code's key and first spelling."""
        if name not in self._categories:
            self._categories[name] = categories(self.records[name])
        return self._categories[name]

    def record_hashes(self, names: Iterable[str | None]) -> np.ndarray:
        """Return `encoding.record_hashes` of those of these columns that the records have."""
        present = sorted({name for name in names if name and name in self.records})
        return combine_hashes(map(self.hashes, present), len(self.records))

    def named_values(self, rows: list[int], names: list[list[str]]) -> list[dict[str, Any]]:
        """Return, for each of `rows`, its values in the columns that `names` lists for it."""
        columns = {name: self.expectations.values(name, rows) for name in set().union(*names)}
        return [
            {name: columns[name][place] for name in wanted} for place, wanted in enumerate(names)
        ]

    def top_variables(self, rows: np.ndarray | list[int] | slice = slice(None)) -> np.ndarray:
        """Return the place of the variable that adds most to each record's `micad_score`.

        It is never one of weight 0. On a tie, it is the first.
        """
        shares = self.judgement.contributions[:, rows]
        largest = shares.max(axis=0)  # an argmax across the variables is several times as slow
        top = np.zeros(1, int)
        for place in np.flatnonzero(self.engine.weights > 0)[::-1]:
            top = np.where(shares[place] == largest, place, top)
        return top

    @_unlocked_cached_property
    def variable_names(self) -> np.ndarray:
        """The names of the engine's variables, by their places."""
        return np.array([variable.name for variable in self.engine.variables], dtype=object)

    @_unlocked_cached_property
    def raw(self) -> np.ndarray:
        """The records as the engine takes them, shaped (variables, records)."""
        return encode(self.engine.variables, self.records)

    @_unlocked_cached_property
    def judgement(self) -> Judgement:
        """MICAD's evidence against each value, with the reference's conventions allowed for."""
        judgement = judged_with(self.roles.conventions, self.engine, self.raw, own=self.own)
        if self.roles.money:
            allow_for_currencies(
                judgement, self.roles.money, self.engine, self.records, own=self.own
            )
        return judgement

    @_unlocked_cached_property
    def expectations(self) -> Expectations:
        """What MICAD expected of any cell."""
        return Expectations(self.engine, self.records, self.raw, own=self.own)


@dataclass
class Outcome:
    """What a check returns.

    Attributes:
        findings: A table made by `findings` or `joined`.
        term: A score for every record, from the checks that have a column of `scores.parquet`.
        tables: Further files for the run, by name.
        notes: Sentences for the run's report.
    """

    findings: pd.DataFrame
    term: np.ndarray | None = None
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Shuffle(NamedTuple):
    """One way to split a batch of millions into buckets that are compared apart.

    Attributes:
        key: Returns a hash for each collected record, which is equal for those that must meet.
        compare: Compares the records of one bucket, as `CheckAcross.compare` does.
    """

    key: Callable[[pd.DataFrame], np.ndarray]
    compare: Callable[[Recipe, pd.DataFrame, pd.DataFrame], Outcome]


class Check:
    """A check that looks at one record alone, and so gives it the same result in any batch.

    Mark a subclass `@stored`: its fields are its fitted state, and must be plain data.
    """

    name: ClassVar[str]

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        """Return the fitted check, or None where the settings do not ask for it."""
        return cls()

    def run(self, batch: Batch) -> Outcome:
        """Return the findings on a batch's records."""
        raise NotImplementedError

    def describe(self, batch: Batch, shown: pd.DataFrame) -> pd.DataFrame:
        """Return those findings of `run` that will be shown, with any costly facts filled in."""
        return shown


class CheckAcross(Check):
    """A check that compares the records of a batch with each other, and with earlier ones.

    A check that `remembers` collects KEY too. It is given the same of the feed's history.
    """

    remembers: ClassVar[bool] = False

    @property
    def needs(self) -> list[str]:
        """The columns that `collect` reads."""
        return []

    def run(self, batch: Batch) -> Outcome:
        """Return what the check finds in each record alone, which by default is nothing."""
        return Outcome(findings())

    def collect(self, batch: Batch) -> pd.DataFrame:
        """Return what the check needs of some of a batch's records, with ROW."""
        return batch.records[[ROW]]

    def compare(self, recipe: Recipe, records: pd.DataFrame, history: pd.DataFrame) -> Outcome:
        """Return the findings on a whole batch. Their `row` is a value of ROW.

        Args:
            records: What was collected of the batch.
            history: The same of the reference and of earlier batches, with RUN. It is empty
                unless the check `remembers`.
        """
        raise NotImplementedError

    def shuffles(self) -> list[Shuffle]:
        """Return how a batch of millions is split. By default, any large share of it will do."""
        return [Shuffle(lambda table: scramble(table[ROW].to_numpy(np.uint64)), self.compare)]
