"""SQL conditions on records, evaluated by DuckDB with no way to a file or the network."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.config import InputError, Settings, suggestion
from micad.config.checks import ExceptionSettings, RuleSettings
from micad.reading.names import find_name
from micad.schemas.columns import ROW, Column

SANDBOX: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "default_collation": "nocase",  # as categories match everywhere else
    # DuckDB 1.3 would move a cast that an IN list repeats out of the TRY around it.
    "disabled_optimizers": "common_subexpressions",
}
_DTYPES = {"number": "float64", "date": "datetime64[us]"}  # by kind; any other is text

# Binary floats make 0.1 + 0.2 differ from 0.3, so a condition that computes is given decimals.
_ARITHMETIC = re.compile(r"[-+*/%]|\bround", re.IGNORECASE)
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_JOINED_NAME = re.compile(rf'{_QUOTED.pattern}|(?P<table>[A-Za-z]\w*)\.(?P<column>\w+|"[^"]*")')
_PLACES = 6  # of a decimal; DuckDB's 38 digits then hold a product of four large amounts
_LARGEST_DECIMAL = 1e15  # beyond it, a float has lost its cents
_FLOAT_ERROR = 1e-15  # the share by which a computed float may miss the decimal that it stands for
# DuckDB divides decimals as floats. This rounds a quotient to the 15 digits that a float has right.
_DECIMAL_DIVISION = (
    """create temp macro "/"(a, b) as printf('%.15g', system.main."/"(a, b))"""
    f"::decimal(38, {2 * _PLACES})"
)


class _Truth(IntEnum):
    """What a condition comes to for one record."""

    FALSE = 0
    TRUE = 1
    BLANK = 2  # it compares a blank
    UNREADABLE = 3  # a cell is not what the condition takes it for, as O100 is no number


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

    It is neither where it compares a blank, as in SQL, and false where it cannot read a cell. It
    is about one record, so that an aggregate is refused, and a result is the same in any batch.
    """
    import duckdb

    table = records[named_in(condition, list(records))]
    condition = _with_quoted_names(condition, list(records))
    truths = np.full(len(table), _Truth.UNREADABLE)
    is_decimal = _are_decimals(table) & bool(_ARITHMETIC.search(_QUOTED.sub("", condition)))
    if is_decimal.any():
        with suppress(duckdb.Error):  # floats are tried next, and tell what is wrong
            truths[is_decimal] = _evaluate(condition, table[is_decimal], in_decimals=True)
    is_left = truths == _Truth.UNREADABLE  # also where a decimal overflowed
    try:
        truths[is_left] = _evaluate(condition, table[is_left], in_decimals=False)
    except duckdb.Error as error:
        raise InputError(_explanation(error, records)) from None
    return np.isin(truths, [_Truth.FALSE, _Truth.UNREADABLE] if fails else [_Truth.TRUE])


def _with_quoted_names(condition: str, names: Sequence[str]) -> str:
    """Return a condition in which `vendors.status` is `"vendors.status"`: one column's name."""

    def quoted(match: re.Match[str]) -> str:
        name = match["table"] and find_name(
            f"{match['table']}.{match['column'].strip(chr(34))}", names
        )
        return identifier(name) if name else match[0]

    return _JOINED_NAME.sub(quoted, condition)


def _are_decimals(table: pd.DataFrame) -> np.ndarray:
    """Return True for each record whose numbers are all blank, or decimals of a few places."""
    numbers = table.select_dtypes("float").to_numpy(float, na_value=0.0)
    rounded = numbers.clip(-_LARGEST_DECIMAL, _LARGEST_DECIMAL).round(_PLACES)
    return np.isclose(numbers, rounded, rtol=_FLOAT_ERROR, atol=0).all(axis=1)


def _evaluate(condition: str, table: pd.DataFrame, *, in_decimals: bool) -> np.ndarray:
    """Return the `_Truth` of a condition for each record. Raise an error if it is wrong itself."""
    import duckdb

    expression = duckdb.SQLExpression(condition)
    # The further column keeps the number of records, where the condition names none.
    cells = pa.Table.from_pandas(table.assign(**{ROW: 0}), preserve_index=False)
    blanks = pa.table([pa.nulls(1, field.type) for field in cells.schema], schema=cells.schema)
    decimals = list(table.select_dtypes("float")) if in_decimals else []
    columns = ", ".join(
        # By way of text, a float gives the shortest decimal that it stands for.
        f"cast({identifier(name)}::varchar as decimal(38, {_PLACES})) as {identifier(name)}"
        if name in decimals
        else identifier(name)
        for name in cells.column_names
    )
    truth = f"coalesce(({expression})::tinyint, {_Truth.BLANK})"
    with duckdb.connect(config=SANDBOX) as connection:
        connection.execute("set lock_configuration = true")
        if in_decimals:
            connection.execute(_DECIMAL_DIVISION)

        # What fails on a record of blanks is the condition's fault, and no cell's.
        probe = connection.from_arrow(blanks).select(columns)
        probe.filter(expression).fetchall()
        if str(probe.select(expression).types[0]) != "BOOLEAN":
            raise InputError("it is not true or false")

        relation = connection.from_arrow(cells).select(columns)
        try:
            result = relation.select(f"{truth} as truth").fetchnumpy()
        except duckdb.Error:
            guarded = f"coalesce(try({truth}), {_Truth.UNREADABLE}) as truth"
            result = relation.select(guarded).fetchnumpy()
    return np.asarray(result["truth"])


def named_in(condition: str, names: Sequence[str]) -> list[str]:
    """Return those of the columns `names` that a condition mentions, outside its quoted texts."""
    condition = _with_quoted_names(condition, names)
    without_texts = re.sub(r"""'[^']*'|("[^"]*")""", r"\1", condition).replace('""', '"')
    return [
        name
        for name in names
        if re.search(rf"(?<![\w.]){re.escape(name)}(?!\w)", without_texts, re.IGNORECASE)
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
