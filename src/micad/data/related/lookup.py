"""A related table with one row for each key, so that joining it never multiplies a record."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from micad.config import InputError
from micad.core.as_written import written
from micad.data.amount_roles import is_money
from micad.data.related import marks
from micad.data.related.tables import RelatedTable, key_texts
from micad.reading.vocabulary import is_named
from micad.schemas.columns import Column

_MOST_COLUMNS = 40  # of one table, that are joined; each makes every record wider
_LINES_FROM = 0.2  # the share of the keys that repeat, from which a table lists lines


@dataclass(frozen=True)
class Lookup:
    """A related table's values by key, under names such as `vendors.status`.

    Attributes:
        on: For each of our columns in the key, the table's.
        values: Under the `key_texts` as its index.
        columns: Those of `values`.
    """

    on: dict[str, str]
    values: pd.DataFrame
    columns: list[Column]

    @classmethod
    def of(
        cls,
        table: RelatedTable,
        on: dict[str, str],
        many: bool | None,
        masters: Sequence[RelatedTable],
    ) -> Self:
        """Return the lookup, or raise InputError if a key has rows that cannot be made one.

        Args:
            many: Whether the table lists lines, whose quantities and amounts are summed by key.
                None leaves that to be found.
            masters: The other tables of parties.
        """
        key, keys = list(on.values()), key_texts(table.records, list(on.values()))
        ours = {theirs: name for name, theirs in on.items()}
        own = sorted(table.columns, key=lambda column: column.name not in key)[:_MOST_COLUMNS]
        columns = [_as_joined(column, table.name, ours.get(column.name)) for column in own]
        values = pd.DataFrame(
            {
                joined.name: _values(table.records, column.name, joined.kind)
                for column, joined in zip(own, columns, strict=True)
            }
        )
        summable = [c.name for c in columns if c.kind == "number" and is_summable(c.own_name)]
        if many is None:
            many = bool(summable) and _lists_lines(table, keys)
        if many:
            values, columns = _summed(values, columns, keys, summable)
            return cls(on, values, columns)

        is_kept = _one_row_a_key(table, key, keys, values)
        if marks.is_of_parties(table):
            for name, mark in marks.marks_of(table, key, masters).items():
                kind = "date" if name == marks.BLOCKED_FROM else "text"
                column = Column.model_validate({"name": name, "kind": kind, "role": "left out"})
                columns.append(_as_joined(column, table.name, None))
                values[columns[-1].name] = mark
        return cls(on, values[is_kept].set_axis(pd.Index(keys[is_kept])), columns)

    def of_records(self, records: pd.DataFrame) -> pd.DataFrame:
        """Return the `values` for each record, under its index; blanks for an unknown key."""
        codes, distinct = pd.factorize(key_texts(records, list(self.on)))
        places = np.append(self.values.index.get_indexer(distinct), -1)[codes]
        taken = {
            name: self.values[name].array.take(places, allow_fill=True) for name in self.values
        }
        return pd.DataFrame(taken, records.index, copy=False)


def is_summable(name: str) -> bool:
    """Return True for the name of a quantity or a sum of money; False for a price or a limit."""
    is_measure = is_money(name) or is_named(name, "quantity")
    return is_measure and not is_named(name, "unit_price", "not_a_sum")


def _as_joined(column: Column, table: str, joins: str | None) -> Column:
    """Return a table's column as the records have it. A key, and any code, is text there."""
    is_code = joins or column.running_number or column.kind == "id"
    return Column(
        name=f"{table}.{column.name}",
        kind="text" if is_code else column.kind,
        role="left out",
        note=f"from the table {table}",
        table=table,
        joins=joins,
    )


def _values(records: pd.DataFrame, name: str, kind: str) -> pd.Series:
    return records[name] if kind in ("number", "date") else written(records, name)


def _lists_lines(table: RelatedTable, keys: pd.Series) -> bool:
    """Return True if a key's rows are parts of a whole, as receipts are, and no rival versions."""
    repeating = (keys.value_counts() > 1).mean()
    is_named_so = is_named(table.name, "lines")
    return not marks.is_of_parties(table) and (is_named_so or bool(repeating >= _LINES_FROM))


def _summed(
    values: pd.DataFrame, columns: list[Column], keys: pd.Series, summable: list[str]
) -> tuple[pd.DataFrame, list[Column]]:
    """Return, by key, the sums of the `summable` columns, and the others that its lines share."""
    by_key = values.groupby(keys.rename("key"), sort=False)
    is_shared = (by_key.nunique() <= 1).all()
    kept = [c for c in columns if c.name in summable or c.joins or is_shared[c.name]]
    table = by_key[[column.name for column in kept]].first()
    table[summable] = by_key[summable].sum(min_count=1).round(6)
    return table, [column.replace(is_summed=True) for column in kept]


def _one_row_a_key(
    table: RelatedTable, key: list[str], keys: pd.Series, values: pd.DataFrame
) -> pd.Series:
    """Return a mask of each key's first row, or raise InputError if its rows differ."""
    repeated = values[keys.duplicated(keep=False) & keys.notna()]
    others = repeated.drop(columns=[f"{table.name}.{name}" for name in key]).assign(key=keys)
    rivals = others.drop_duplicates()["key"][lambda rest: rest.duplicated()]
    if len(rivals):
        example = " and ".join(f"{n} {written(table.records, n)[rivals.index[0]]}" for n in key)
        raise InputError(
            f"Joining the table '{table.name}' would multiply records: {rivals.nunique():,} of its "
            f"keys have rows that differ, such as {example[:200]}. Leave one row for each, or add "
            f"a column to `on` under [tables.{table.name}]. If its rows are lines whose amounts "
            "are to be added up, set `many = true` there."
        )
    return keys.notna() & ~keys.duplicated()
