"""SQL conditions on records, evaluated by DuckDB with no way to a file or the network."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.config import InputError, Settings, suggestion
from micad.reading.names import find
from micad.schemas.columns import ROW, Column

_SANDBOX: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "default_collation": "nocase",  # as categories match everywhere else
}
_TYPES = {"number": "float64", "date": "datetime64[us]"}


def holds(condition: str, records: pd.DataFrame, *, fails: bool = False) -> np.ndarray:
    """Return where the condition is true, or with `fails` where it is false.

    It is neither where it compares a blank, as in SQL. It is a filter on one record, so that an
    aggregate is refused, and a record's result is the same in any batch.
    """
    import duckdb

    table = pa.Table.from_pandas(records[named_in(condition, list(records))], preserve_index=False)
    columns = {
        **dict(zip(table.column_names, table.columns, strict=True)),
        ROW: np.arange(len(records)),
    }
    try:
        expression = duckdb.SQLExpression(condition)
        with duckdb.connect(config=_SANDBOX) as connection:
            connection.execute("set lock_configuration = true")
            relation = connection.from_arrow(pa.table(columns))
            chosen = relation.filter(~expression if fails else expression).select(ROW).fetchnumpy()
            if str(relation.limit(0).select(expression).types[0]) != "BOOLEAN":
                raise InputError("it is not true or false")
    except duckdb.Error as error:
        cause = str(error).splitlines()[0].partition("Error: ")[2].rstrip("!.")
        if unknown := re.search(r'column "(.+?)" not found', cause):
            cause = f"there is no column '{unknown[1]}'.{suggestion(unknown[1], records)}".rstrip(
                "."
            )
        raise InputError(cause) from None
    return np.isin(np.arange(len(records)), chosen[ROW])


def named_in(condition: str, names: Sequence[str]) -> list[str]:
    """Return the columns that a condition mentions."""
    text = re.sub(r"""'[^']*'|("[^"]*")""", r"\1", condition).replace('""', '"')
    return [n for n in names if re.search(rf"(?<!\w){re.escape(n)}(?!\w)", text, re.IGNORECASE)]


def evaluate(kind: str, name: str, condition: str, records: pd.DataFrame) -> np.ndarray:
    """Return where a rule is broken or an exception applies, or refuse it by its name."""
    try:
        return holds(condition, records, fails=kind == "rule")
    except InputError as error:
        raise InputError(
            f"The {kind} '{name}' is wrong: {str(error).rstrip('?')}. Write an SQL condition on "
            "one record, with 'text' in single quotes and a \"Column Name\" in double ones."
        ) from None


def check_conditions(settings: Settings, columns: Sequence[Column]) -> None:
    """Refuse a wrong rule or exception before any work is done on it."""
    empty = pd.DataFrame({c.name: pd.Series(dtype=_TYPES.get(c.kind, "str")) for c in columns})
    for rule in settings.rules:
        evaluate("rule", rule.name, rule.holds, empty)
    for each in settings.exceptions:
        evaluate("exception", each.why, each.when, empty)
        if each.variable and not find(each.variable, list(empty)):
            hint = suggestion(each.variable, empty)
            raise InputError(f"The exception '{each.why}' names no column of the table.{hint}")


def identifier(name: str) -> str:
    """Return a column's name as SQL."""
    import duckdb

    return str(duckdb.SQLExpression('"' + name.replace('"', '""') + '"'))


def literal(value: object) -> str:
    """Return a number, a date or text as SQL."""
    if isinstance(value, int | float | np.number) and np.isfinite(value):
        return repr(float(value)).removesuffix(".0")
    return "'" + str(value).replace("'", "''") + "'"
