"""SQL conditions on records, evaluated by DuckDB with no way to a file or the network."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.config import InputError, Settings, suggestion
from micad.config.checks import ExceptionSettings, RuleSettings
from micad.reading.names import find_name
from micad.schemas.columns import ROW, Column

_SANDBOX: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "default_collation": "nocase",  # as categories match everywhere else
}
_DTYPES = {"number": "float64", "date": "datetime64[us]"}  # by kind; any other is text


def rule_is_broken(rule: RuleSettings, records: pd.DataFrame) -> np.ndarray:
    """Return True for each record that breaks a rule. Raise InputError if the rule is wrong."""
    with _errors_named("rule", rule.name):
        return holds(rule.holds, records, fails=True)


def exception_applies(exception: ExceptionSettings, records: pd.DataFrame) -> np.ndarray:
    """Return True for each record that meets its condition. Raise InputError if that is wrong."""
    with _errors_named("exception", exception.why):
        return holds(exception.when, records)


def check_conditions(settings: Settings, columns: Sequence[Column]) -> None:
    """Raise InputError for a wrong rule or exception, before any work is done on the records."""
    no_records = pd.DataFrame(
        {column.name: pd.Series(dtype=_DTYPES.get(column.kind, "str")) for column in columns}
    )
    for rule in settings.rules:
        rule_is_broken(rule, no_records)
    for exception in settings.exceptions:
        exception_applies(exception, no_records)
        if exception.variable and not find_name(exception.variable, list(no_records)):
            hint = suggestion(exception.variable, no_records)
            raise InputError(f"The exception '{exception.why}' names no column of the table.{hint}")


def holds(condition: str, records: pd.DataFrame, *, fails: bool = False) -> np.ndarray:
    """Return where the condition is true, or with `fails` where it is false.

    It is neither where it compares a blank, as in SQL. It is a filter on one record, so that an
    aggregate is refused, and a record's result is the same in any batch.
    """
    import duckdb

    table = pa.Table.from_pandas(records[named_in(condition, list(records))], preserve_index=False)
    places = np.arange(len(records))
    columns = dict(zip(table.column_names, table.columns, strict=True)) | {ROW: places}
    try:
        expression = duckdb.SQLExpression(condition)
        with duckdb.connect(config=_SANDBOX) as connection:
            connection.execute("set lock_configuration = true")
            relation = connection.from_arrow(pa.table(columns))
            chosen = relation.filter(~expression if fails else expression).select(ROW).fetchnumpy()
            result_type = relation.limit(0).select(expression).types[0]
    except duckdb.Error as error:
        raise InputError(_explanation(error, records)) from None
    if str(result_type) != "BOOLEAN":
        raise InputError("it is not true or false")
    return np.isin(places, chosen[ROW])


def named_in(condition: str, names: Sequence[str]) -> list[str]:
    """Return those of the columns `names` that a condition mentions, outside its quoted texts."""
    without_texts = re.sub(r"""'[^']*'|("[^"]*")""", r"\1", condition).replace('""', '"')
    return [
        name
        for name in names
        if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", without_texts, re.IGNORECASE)
    ]


def identifier(name: str) -> str:
    """Return a column's name as SQL, in quotes only where it needs them."""
    import duckdb

    return str(duckdb.SQLExpression('"' + name.replace('"', '""') + '"'))


def literal(value: object) -> str:
    """Return a number, a date or text as SQL."""
    if isinstance(value, int | float | np.number) and np.isfinite(value):
        return repr(float(value)).removesuffix(".0")
    return "'" + str(value).replace("'", "''") + "'"


def _explanation(error: Exception, records: pd.DataFrame) -> str:
    """Return the gist of DuckDB's error, with a hint where it is about an unknown column."""
    gist = str(error).splitlines()[0].partition("Error: ")[2].rstrip("!.")
    unknown = re.search(r'column "(.+?)" not found', gist)
    if not unknown:
        return gist
    name = unknown.group(1)
    return f"there is no column '{name}'.{suggestion(name, records)}".rstrip(".")


@contextmanager
def _errors_named(kind: str, name: str) -> Iterator[None]:
    """Add to an InputError which `rule` or `exception` is wrong, and how to write one."""
    try:
        yield
    except InputError as error:
        raise InputError(
            f"The {kind} '{name}' is wrong: {str(error).rstrip('?')}. Write an SQL condition on "
            "one record, with 'text' in single quotes and a \"Column Name\" in double ones."
        ) from None
