"""Joining a feed's related tables to its records: as found in a reference, or as a model has it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import pandas as pd

from micad.config import IngestSettings, InputError, Settings, suggestion
from micad.config.settings import ROLE_SETTINGS
from micad.data.related import marks
from micad.data.related.keys import find_key
from micad.data.related.lookup import Lookup
from micad.data.related.predictors import predictors
from micad.data.related.tables import RelatedTable
from micad.data.rereading import read_as
from micad.reading.missing_columns import require_columns
from micad.reading.names import find_name
from micad.reading.vocabulary import is_named
from micad.schemas.columns import ROW, Column
from micad.schemas.tables import TableUse

SAMPLE_ROWS = 20_000  # in which keys and predictors are looked for; it bounds the time


@dataclass
class Joins:
    """The lookups in the order in which they are joined: one's key may come from an earlier one.

    Attributes:
        columns: Those that the records gain.
        keyed, matched: For each table, how many records so far had a key, and one that it has.
    """

    tables: Sequence[RelatedTable]
    lookups: dict[str, Lookup] = field(default_factory=dict)
    columns: list[Column] = field(default_factory=list)
    keyed: Counter[str] = field(default_factory=Counter)
    matched: Counter[str] = field(default_factory=Counter)

    @classmethod
    def find(
        cls,
        tables: Sequence[RelatedTable],
        sample: pd.DataFrame,
        ours: list[Column],
        settings: IngestSettings,
    ) -> Self:
        """Return the joins for a reference, given some of its records. Raises InputError."""
        joins, waiting = cls(tables), list(tables)
        with_roles = {getattr(settings, role) for role in ROLE_SETTINGS}
        while found := _next_key(waiting, sample, [*ours, *joins.columns], settings):
            table, on = found
            waiting = [other for other in waiting if other is not table]
            lookup = Lookup.of(table, on, settings.tables[table.name].many, joins._masters(table))
            if clash := {column.name for column in lookup.columns} & set(sample):
                raise InputError(f"The records have a column '{min(clash)}'. Rename that table.")
            sample = pd.concat([sample, lookup.of_records(sample)], axis=1)
            variables = predictors(sample, ours, lookup.columns, with_roles)
            joins.lookups[table.name] = lookup
            joins.columns += [
                column.replace(role="variable") if column.name in variables else column
                for column in lookup.columns
            ]
        for table in waiting:
            _refuse_unless_of_accounts(table, list(sample), settings)
        return joins

    @classmethod
    def of_model(cls, tables: Sequence[RelatedTable], columns: Sequence[Column]) -> Self:
        """Return the joins that give a model's `columns`, from the tables as they are now."""
        joins = cls(tables, columns=[column for column in columns if column.table])
        by_name = {table.name: table for table in tables}
        for name in dict.fromkeys(str(column.table) for column in joins.columns):
            wanted = [column for column in joins.columns if column.table == name]
            if name not in by_name:
                raise InputError(f"The model needs the table '{name}'. Give its `source`.")
            table, had = by_name[name], [column.own_name for column in wanted]
            needed = [c.own_name for c in wanted if c.joins or c.role == "variable"]
            present = [column.name for column in table.columns]
            require_columns(needed, had, present, f"The related table '{name}'", table=name)
            on = {column.joins: column.own_name for column in wanted if column.joins}
            lookup = Lookup.of(table, on, wanted[0].is_summed, joins._masters(table))
            values = read_as(lookup.values.assign(**{ROW: 0}), lookup.columns, wanted)
            values = values[[column.name for column in wanted]].set_axis(lookup.values.index)
            joins.lookups[name] = Lookup(on, values, wanted)
        return joins

    def joined(self, records: pd.DataFrame) -> pd.DataFrame:
        """Return the records with the tables' `columns`, and count how many keys are found."""
        for name, lookup in self.lookups.items():
            values = lookup.of_records(records)
            self.keyed[name] += int(records[list(lookup.on)].notna().all(axis=1).sum())
            self.matched[name] += int(values.iloc[:, 0].count())  # its key comes first
            records = pd.concat([records, values], axis=1)
        return records

    def uses(self) -> list[TableUse]:
        """Return how each table was used, over all the records that were joined."""
        uses = []
        for table in self.tables:
            lookup = self.lookups.get(table.name)
            uses.append(
                TableUse(
                    name=table.name,
                    version=table.version,
                    records=len(table.records),
                    rejected=table.rejected,
                    on=lookup.on if lookup else {},
                    is_summed=bool(lookup and lookup.columns[0].is_summed),
                    has_accounts=bool(marks.account_columns(table)),
                    keyed=self.keyed[table.name],
                    matched=self.matched[table.name],
                )
            )
        return uses

    def _masters(self, but: RelatedTable) -> list[RelatedTable]:
        return [table for table in self.tables if table is not but and marks.is_of_parties(table)]


def _next_key(
    waiting: list[RelatedTable],
    sample: pd.DataFrame,
    columns: list[Column],
    settings: IngestSettings,
) -> tuple[RelatedTable, dict[str, str]] | None:
    """Return the first of the tables to which the records so far have a key, with that key."""
    for table in waiting:
        if given := settings.tables[table.name].on:
            theirs = [column.name for column in table.columns]
            on = {find_name(a, list(sample)): find_name(b, theirs) for a, b in given.items()}
            if None not in (*on, *on.values()):
                return table, {str(ours): str(name) for ours, name in on.items()}
        elif on_found := find_key(sample, columns, table):
            return table, on_found
    return None


def _refuse_unless_of_accounts(
    table: RelatedTable, names: list[str], settings: IngestSettings
) -> None:
    """Raise InputError for a table without a key. A list of staff serves by its accounts alone."""
    theirs = [column.name for column in table.columns]
    for pair in settings.tables[table.name].on.items():
        for name, present, where in zip(pair, (names, theirs), ("the records", "it"), strict=True):
            if not find_name(name, present):
                raise InputError(
                    f"`on` under [tables.{table.name}] names '{name}', which is no column of "
                    f"{where}.{suggestion(name, present)} "
                    'Write on = { our_column = "its_column" }.'
                )
    if not (is_named(table.name, "staff") and marks.account_columns(table)):
        raise InputError(
            f"No key to the table '{table.name}' was found: no column of the records has half of "
            f"its values in one of that table's. Under [tables.{table.name}], set "
            'on = { our_column = "its_column" }.'
        )


def for_own_columns(settings: Settings) -> Settings:
    """Return the settings without any that names a column of a related table."""
    prefixes = tuple(f"{name}." for name in settings.tables)
    roles = {
        role: None for role in ROLE_SETTINGS if (getattr(settings, role) or "").startswith(prefixes)
    }
    weights = {name: w for name, w in settings.weights.items() if not name.startswith(prefixes)}
    return settings.model_copy(update={**roles, "weights": weights})
