"""The interface of every check: fitted on a reference, and given records, it returns findings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.checks.conventions import Convention, judged_with
from micad.checks.expectations import Expectations
from micad.core.encoding import cell_hashes, chained, encode, scramble
from micad.core.engine import Engine, Judgement, Plan
from micad.core.plain import stored
from micad.core.variables import categories
from micad.reading.cells import as_text, plain
from micad.schemas.columns import ROW, written_name
from micad.schemas.recipe import Recipe

T = TypeVar("T")

# Evidence is log P(what was seen | a fault) - log P(what was seen | no fault).
CERTAIN = 20.0  # the evidence of what is a fault by definition, such as a broken rule
STRONG = float(np.log(100) + 0.8)  # flags a record under the default false_alarm_rate

_FIELDS: dict[str, tuple[Any, Any]] = {
    "row": (0, "int64"),  # the record's place in `Batch.records`
    "check": (None, object),
    "variable": (None, object),
    "evidence": (np.nan, float),
    "message": (None, object),
    "expected": (None, object),
    "low": (np.nan, float),
    "high": (np.nan, float),
    "confidence": (np.nan, float),
    "at_stake": (np.nan, float),
    "related": (None, object),
    "group": (None, object),  # shared by findings with one cause, and a description of it
    "about": (None, object),  # the variables behind a finding on the whole record
    "counted": (np.nan, float),  # its part of the check's own term of the score, if there is one
    "weight": (1.0, float),  # 0 for what runs through a column, and so flags no record
}
_NO_FINDINGS = pd.DataFrame({name: pd.Series(dtype=each[1]) for name, each in _FIELDS.items()})


def findings(check: str = "", rows: Any = (), evidence: Any = (), **fields: Any) -> pd.DataFrame:
    """Return a table of findings. Each field is one value for all, or one for each row."""
    if not len(rows):
        return _NO_FINDINGS.copy()
    given = {"row": np.asarray(rows), "check": check, "evidence": evidence, **fields}
    assert given.keys() <= _FIELDS.keys()
    index, table = pd.RangeIndex(len(rows)), {}
    for name, (default, dtype) in _FIELDS.items():
        values = given.get(name, default)
        if isinstance(values, pd.Series | pd.Index):
            values = values.to_numpy(dtype, na_value=default)
        table[name] = pd.Series([None] * len(index) if values is None else values, index, dtype)
    return pd.DataFrame(table)


def joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Return several tables of findings as one."""
    some = [table for table in tables if len(table)]
    return pd.concat(some or tables[:1] or [findings()], ignore_index=True)


def written(records: pd.DataFrame, name: str, places: Any = slice(None)) -> pd.Series:
    """Return a column, or some `places` of it, as the text that its source held; null if empty."""
    values, source = records[name].iloc[places], written_name(name)
    texts = as_text(plain(pa.array(values, from_pandas=True))).to_pandas()
    texts = texts.astype("str").set_axis(values.index)
    return records[source].iloc[places].astype("str").fillna(texts) if source in records else texts


class NotApplicable(Exception):
    """Raised by `Check.fit`. The report says that the check did not run, and why."""


@stored
class Roles:
    """The columns that make a table a ledger. `found` are those that no setting named."""

    entity: str | None = None
    amount: str | None = None
    date: str | None = None
    reference: str | None = None
    found: list[str] = field(default_factory=list)
    materiality: float = 0.0
    conventions: list[Convention] = field(default_factory=list)

    @property
    def is_ledger(self) -> bool:
        return bool(self.entity and self.amount and self.date)


@dataclass
class Reference:
    """What a check is fitted on. `engine` is the fitted MICAD, which several checks share."""

    recipe: Recipe
    roles: Roles
    engine: Engine
    plan: Plan


class _Cached(cached_property[T]):
    """In Python 3.11, a `cached_property` has one lock, for which all batches would queue."""

    def __get__(self, batch: Any, owner: type | None = None) -> Any:
        return vars(batch).setdefault(self.attrname, self.func(batch)) if batch else self


@dataclass
class Batch:
    """Typed records, under a plain index. The recipe has the settings in force for them.

    With `own` they may be the reference's own, and with `every` each is to get a reason.
    """

    records: pd.DataFrame
    recipe: Recipe
    roles: Roles
    engine: Engine
    threshold: float
    own: bool = False
    every: bool = False

    def __post_init__(self) -> None:
        records = self.records  # and not self, which would keep a batch until a collection
        self.hashes = cache(lambda name: cell_hashes(records[name]))
        self.categories = cache(lambda name: categories(records[name]))

    def record_hashes(self, names: Iterable[str | None]) -> np.ndarray:
        """Return `encoding.record_hashes` of those of these columns that the records have."""
        present = sorted({name for name in names if name and name in self.records})
        return chained(map(self.hashes, present), len(self.records))

    @_Cached
    def raw(self) -> np.ndarray:
        return encode(self.engine.variables, self.records)

    @_Cached
    def judgement(self) -> Judgement:
        return judged_with(self.roles.conventions, self.engine, self.raw, own=self.own)

    @_Cached
    def expectations(self) -> Expectations:
        return Expectations(self.engine, self.records, self.raw, own=self.own)


@dataclass
class Outcome:
    """`term` is a score for every record, from the checks that have a column of `scores.parquet`.

    `tables` are further files for the run, and `notes` are sentences for its report.
    """

    findings: pd.DataFrame
    term: np.ndarray | None = None
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


Shuffle = tuple[
    Callable[[pd.DataFrame], np.ndarray], Callable[[Recipe, pd.DataFrame, pd.DataFrame], Outcome]
]


class Check:
    """Looks at one record alone, and so gives it the same result in any batch.

    Mark a subclass `@stored`: its fields are its fitted state, and must be plain data.
    """

    name: ClassVar[str]

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        """Return the fitted check, or None where the settings do not ask for it."""
        return cls()

    def run(self, batch: Batch) -> Outcome:
        raise NotImplementedError

    def describe(self, batch: Batch, found: pd.DataFrame) -> pd.DataFrame:
        """Fill in what is costly to work out, for those findings that will be shown."""
        return found


class CheckAcross(Check):
    """Compares the records of a batch with each other, and with earlier ones.

    `collect` takes what the check needs of some records, with ROW. `compare` gets that for the
    whole batch. A check that `remembers` collects KEY too, and also gets a history: the same for
    the reference and for earlier batches, with RUN.
    The `row` of its findings is a value of ROW.
    """

    remembers: ClassVar[bool] = False

    @property
    def needs(self) -> list[str]:
        """The columns that `collect` reads."""
        return []

    def collect(self, batch: Batch) -> pd.DataFrame:
        return batch.records[[ROW]]

    def compare(self, recipe: Recipe, records: pd.DataFrame, history: pd.DataFrame) -> Outcome:
        raise NotImplementedError

    def shuffles(self) -> list[Shuffle]:
        """How a batch of millions is split: a hash that is equal for the collected records that
        must meet, and what compares them. By default, any large share of the batch will do."""
        return [(lambda table: scramble(table[ROW].to_numpy(np.uint64)), self.compare)]
