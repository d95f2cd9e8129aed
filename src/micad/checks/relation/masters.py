"""A record against its related one: a missing key, a party to avoid, a value that differs."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from micad.checks.base import (
    STRONG,
    Batch,
    Check,
    Level,
    Outcome,
    Reference,
    Subject,
    findings,
    joined,
    written,
)
from micad.core.plain import stored
from micad.data.related import marks
from micad.data.related.lookup import is_summable
from micad.data.related.tables import key_texts
from micad.reading.vocabulary import is_named
from micad.schemas.columns import Column
from micad.schemas.facts import Facts
from micad.schemas.findings import PER_KEY
from micad.schemas.relation_facts import DiffersFromTable, MarkedParty, NotInTable

# Each of these is a fact, and no estimate. How common it is in its batch then decides on its level.
EVIDENCE = 2 * STRONG
_NEARLY_ALWAYS = 0.9  # the share of the records in which two columns agree, for them to be one
_MOSTLY = 0.5  # the same for bank accounts, whose names say that they are one
_FEWEST_VALUES = 3  # or two columns agree by chance
_SAMPLE_ROWS = 5_000
_ROUNDING = 0.005


@stored
class Masters(Check):
    """Finds the records that their related tables speak against.

    Attributes:
        keys: For each table, our columns in its key, and then its own column that shows a match.
        copies: For each of our columns that repeats one of a table: ours, and the table's.
        party_name: Our own column with the parties' names, which may warn against one.
    """

    name = "related"

    keys: dict[str, list[str]]
    copies: list[list[str]]
    party_name: str | None = None

    @classmethod
    def fit(cls, reference: Reference) -> Self | None:
        """Note the keys, and find the columns that both tables have. None with nothing to check."""
        recipe = reference.recipe
        sample, keys = recipe.reference[-_SAMPLE_ROWS:], {}
        for table in dict.fromkeys(column.table for column in recipe.columns if column.table):
            key = [column for column in recipe.columns if column.table == table and column.joins]
            keys[table] = [*(str(column.joins) for column in key), key[0].name]
        in_keys = {name for names in keys.values() for name in names}
        columns = [c for c in recipe.columns if c.name in sample and c.name not in in_keys]
        theirs = [c for c in columns if c.table and not (c.joins or c.own_name in marks.MARKS)]
        copies = [
            [ours.name, other.name]
            for ours in columns
            if not ours.table and ours.name not in (*recipe.settings.ignore, *recipe.broken)
            for other in theirs
            if _is_a_copy(sample, ours, other)
        ]
        name = reference.roles.entity_name or reference.roles.entity
        is_ours = any(c.name == name and not c.table and c.kind != "number" for c in recipe.columns)
        party_name = name if is_ours and recipe.settings.method != "classic" else None
        return cls(keys, copies, party_name) if keys or party_name else None

    def run(self, batch: Batch) -> Outcome:
        """Return the findings on each table's keys, marks and copied columns."""
        tables = [self._differing(batch, ours, theirs) for ours, theirs in self.copies]
        for table, (*key, shows_match) in self.keys.items():
            if {*key, shows_match} <= set(batch.records):
                tables += [_missing(batch, table, key, shows_match), *_marked(batch, table, key[0])]
        if self.party_name in batch.records:
            tables.append(_warned_against(batch, str(self.party_name)))
        return Outcome(joined(tables))

    def _differing(self, batch: Batch, ours: str, theirs: str) -> pd.DataFrame:
        """Return a finding for each record whose value is not that of its related record."""
        records = batch.records
        if not {ours, theirs} <= set(records):
            return findings()
        rows = np.flatnonzero(_agreement(records, ours, theirs) == 0)
        values = batch.named_values(rows.tolist(), [[ours, theirs]] * len(rows))
        stakes, money = np.full(len(rows), np.nan), batch.roles.money
        is_account = is_named(ours, "bank_account")
        if is_account:
            stakes = _money_of(batch, rows)
        elif money and ours in money.amount_columns:
            some = records.take(rows)
            stakes = (some[ours] - some[theirs]).to_numpy() * money.worth_of_one(some, ours)
        is_weighty = is_account | (np.abs(stakes) > 0) | (ours == batch.roles.entity)
        return findings(
            self.name,
            rows,
            EVIDENCE,
            level=np.where(is_weighty, Level.WRONG.value, Level.LIKELY.value).tolist(),
            variable=ours,
            pattern=theirs,
            expected=[both[theirs] for both in values],
            at_stake=stakes,
            facts=[DiffersFromTable(ours, both[ours], theirs, both[theirs]) for both in values],
        )


def _is_a_copy(sample: pd.DataFrame, ours: Column, theirs: Column) -> bool:
    """Return True if one of our columns repeats a column of a related table."""
    kinds = {
        column.kind if column.kind in ("number", "date") else "text" for column in (ours, theirs)
    }
    are_accounts = all(is_named(column.own_name, "bank_account") for column in (ours, theirs))
    if (len(kinds) > 1 and not are_accounts) or theirs.is_summed:
        return False
    if is_summable(theirs.own_name) or sample[theirs.name].nunique() < _FEWEST_VALUES:
        return False  # a quantity or an amount may be billed in parts, and so is summed first
    least = _MOSTLY if are_accounts else _NEARLY_ALWAYS
    return bool(_agreement(sample, ours.name, theirs.name).mean() >= least)


def _agreement(records: pd.DataFrame, ours: str, theirs: str) -> pd.Series:
    """Return 1 for each record whose two values agree, 0 if they differ, and NaN for a blank."""
    left, right = records[ours], records[theirs]
    is_known = left.notna() & right.notna()
    if is_named(ours, "bank_account"):
        is_equal = written(records, ours) == written(records, theirs)
        doubtful = records[is_known & ~is_equal]
        codes = marks.plain_codes(doubtful, ours), marks.plain_codes(doubtful, theirs)
        is_equal[doubtful.index] = (codes[0] == codes[1]) | (codes[0].isna() & codes[1].isna())
    elif left.dtype.kind == "f":
        is_equal = (left - right).abs() <= _ROUNDING
    elif left.dtype.kind == "M":
        is_equal = left.dt.normalize() == right.dt.normalize()
    else:
        is_equal = key_texts(records, [ours]) == key_texts(records, [theirs])
    return is_equal.astype(float).where(is_known)


def _missing(batch: Batch, table: str, key: list[str], shows_match: str) -> pd.DataFrame:
    """Return a finding for each record whose key the table lacks."""
    records = batch.records
    rows = np.flatnonzero(records[key].notna().all(axis=1) & records[shows_match].isna())
    texts = zip(*(written(records, name, rows) for name in key), strict=True)
    facts = [NotInTable(table, dict(zip(key, values, strict=True))) for values in texts]
    return _on_keys(batch, rows, key[-1], f"not in {table}", Level.WRONG, facts)


def _marked(batch: Batch, table: str, key: str) -> list[pd.DataFrame]:
    """Return a finding for each record with a party that its master has marked."""
    records, tables = batch.records, []
    marked = records.reindex(columns=[f"{table}.{mark}" for mark in marks.MARKS])
    marked = marked.set_axis(list(marks.MARKS), axis=1)
    since = marked.pop(marks.BLOCKED_FROM)
    if batch.roles.date in records and since.notna().any():
        # Where the master says from when, what was paid before then was in order.
        is_later = records[batch.roles.date].dt.normalize() > since
        blocked = marked[marks.BLOCKED].astype("str").fillna("it ended on " + since.astype("str"))
        marked[marks.BLOCKED] = blocked.where(is_later | since.isna())
    for mark, texts in marked.items():
        rows = np.flatnonzero(texts.notna())
        pairs = zip(written(records, key, rows), texts.iloc[rows], strict=True)
        facts = [MarkedParty(key, party, table, mark, text) for party, text in pairs]
        tables.append(_on_keys(batch, rows, key, str(mark), Level.LIKELY, facts))
    return tables


def _warned_against(batch: Batch, column: str) -> pd.DataFrame:
    """Return a finding for each record whose party's name warns, unless a master has said so."""
    places, names = pd.factorize(batch.records[column])
    warns = np.append(marks.says_blocked(pd.Series(names, dtype="str")), False)  # -1 is a blank
    is_marked = batch.records.filter(like=f".{marks.BLOCKED}").notna().any(axis=1)
    rows = np.flatnonzero(warns[places] & ~is_marked)
    facts = [
        MarkedParty(column, name, "", "name", "") for name in written(batch.records, column, rows)
    ]
    return _on_keys(batch, rows, column, "name", Level.LIKELY, facts)


def _on_keys(
    batch: Batch,
    rows: np.ndarray,
    variable: str,
    pattern: str,
    level: Level,
    facts: Sequence[Facts],
) -> pd.DataFrame:
    """Return findings that put their records' money at stake, and are one case for each key."""
    return findings(
        Masters.name,
        rows,
        EVIDENCE,
        level=level,
        subject=Subject.PARTY if variable == batch.roles.entity else Subject.CELL,
        variable=variable,
        pattern=f"{PER_KEY} {pattern}",
        at_stake=_money_of(batch, rows),
        facts=facts,
        cause_facts=facts,
    )


def _money_of(batch: Batch, rows: np.ndarray) -> np.ndarray:
    money = batch.roles.money
    return money.paid(batch.records.take(rows)).comparable if money else np.full(len(rows), np.nan)
