"""The tables that named tests read, in a DuckDB that has no way to a file or the network."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import pandas as pd
import pyarrow as pa

from micad.audit.population import Population
from micad.checks.conditions import SANDBOX
from micad.config import InputError
from micad.core.as_written import written
from micad.monitoring.holidays import days_of_rest
from micad.schemas.columns import own_columns
from micad.store.stage_files import TABLES

RECORD = "_record"  # a record's place in its population
_USUAL_LIMITS = [1_000, 5_000, 10_000, 25_000, 50_000, 100_000]
# The columns of `roles`. Those that a table lacks are null.
_ROLE_TYPES = {
    **dict.fromkeys(("amount", "worth", "balance"), "double"),
    **dict.fromkeys(("day", "entered"), "date"),
    **dict.fromkeys(("party", "reference", "document", "account", "user", "currency"), "varchar"),
    **dict.fromkeys(("serial", "line", "text"), "varchar"),
}


class Sandbox:
    """A database with `records`, their `roles`, the related tables and what the settings list.

    Attributes:
        known_roles: The columns of `roles` that the table has, and `journal` if it is one.
    """

    def __init__(self, population: Population) -> None:
        settings, roles = population.settings, _role_columns(population)
        self._limits = settings.audit
        self.known_roles = {
            *roles,
            *(["journal"] if population.roles.record == "journal line" else []),
        }
        # Without a folder for it, DuckDB cannot get round the limit on memory by writing to disk.
        limits = {"memory_limit": f"{settings.audit.megabytes}MB", "temp_directory": ""}
        self._connection = duckdb.connect(config=SANDBOX | limits)

        for file in sorted((population.run.folder / TABLES).glob("*.parquet")):
            self._add(file.stem, pd.read_parquet(file).filter(regex="^(?!__)"))
        self._add("records", population.records.rename_axis(RECORD).reset_index())
        self._add("_roles", roles.rename_axis(RECORD).reset_index())
        self._add("_earlier", population.earlier)
        dates = pd.concat(
            [roles.get(name, pd.Series(dtype="M8[us]")) for name in ("day", "entered")]
        )
        self._add("_rest", days_of_rest(settings.holidays, dates))
        self._add("limits", pd.DataFrame({"amount": settings.approval_limits or _USUAL_LIMITS}))
        values = dict.fromkeys(_ROLE_TYPES, "null") | {name: f'"{name}"' for name in roles}
        columns = ", ".join(
            f'{values[name]}::{kind} as "{name}"' for name, kind in _ROLE_TYPES.items()
        )
        words = "|".join(re.escape(word.lower()) for word in settings.audit.keywords) or "$^x"
        self._connection.execute("set variable keywords = ?", [rf"(?:^|\PL)({words})(?:$|\PL)"])
        self._connection.execute(
            f"""create or replace temp view roles as select {RECORD}, {columns} from _roles;
            create or replace temp view earlier as select party, day::date as day from _earlier;
            create or replace temp view days_of_rest as select day::date as day, name from _rest;
            set lock_configuration = true"""
        )

    def close(self) -> None:
        """Free its memory."""
        self._connection.close()

    def choose_population(self, where: str) -> int:
        """Make `population` the rows of `roles` that meet a condition, and return their number."""
        with self._guarded():
            self._query(f"select * from roles where {where}").create_view("population")
            return self._connection.sql("select count(*) from population").fetchall()[0][0]

    def find_hits(self, sql: str) -> pd.DataFrame:
        """Return a query's rows, which become the table `hits`. Raise InputError if it fails."""
        with self._guarded():
            self._connection.execute("drop table if exists hits")
            self._query(sql).create("hits")  # as a table, they count towards the limit on memory
            return self._connection.table("hits").df()

    def value(self, sql: str) -> str | None:
        """Return the one value that a query gives."""
        with self._guarded():
            return self._query(sql).fetchall()[0][0]

    def _add(self, name: str, table: pd.DataFrame) -> None:
        self._connection.register(name, pa.Table.from_pandas(table, preserve_index=False))

    def _query(self, sql: str) -> duckdb.DuckDBPyRelation:
        """Return the relation of one `select`, and refuse any other text."""
        kinds = [statement.type for statement in self._connection.extract_statements(sql)]
        if kinds != [duckdb.StatementType.SELECT]:
            raise InputError("A test is one `select` query, and nothing else.")
        return self._connection.sql(sql)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Stop a query at the limit on time, and raise InputError for whatever ends one."""
        timer = threading.Timer(self._limits.seconds, self._connection.interrupt)
        timer.start()
        try:
            yield
        except duckdb.InterruptException:
            raise InputError(
                f"It took over {self._limits.seconds:g} s (setting: audit.seconds)."
            ) from None
        except duckdb.OutOfMemoryException:
            megabytes = self._limits.megabytes
            raise InputError(
                f"It needs over {megabytes:,} MB (setting: audit.megabytes)."
            ) from None
        except duckdb.Error as error:
            raise InputError(f"Its SQL fails: {str(error).splitlines()[0]}") from None
        finally:
            timer.cancel()


def _role_columns(population: Population) -> pd.DataFrame:
    """Return those columns of `roles` that the records have."""
    records, roles, columns = population.records, population.roles, population.columns
    table = pd.DataFrame(index=records.index)
    if roles.money:
        paid = roles.money.paid(records)
        table["amount"], table["worth"] = paid.signed, paid.comparable
        table["balance"], table["currency"] = roles.money.of(records).comparable, paid.currency
    for role, name in (("day", roles.date), ("entered", roles.entered)):
        if name in records:
            table[role] = records[name]
    id_column = next((column.name for column in columns if column.role == "id"), None)
    names = {
        "party": roles.entity,
        **{role: getattr(roles, role) for role in ("reference", "document", "account", "user")},
        "serial": roles.document or id_column,  # a reference is in the party's own series
    }
    for role, name in names.items():
        if name and name in records:
            table[role] = written(records, name)

    own = [column for column in own_columns(columns) if column.role != "label"]
    texts = [c.name for c in own if c.kind in ("category", "text") and c.name != roles.currency]
    if texts:
        table["text"] = _joined(records, texts)
    is_line = bool(roles.document) or roles.record in ("invoice line", "journal line")
    needs_all = table.reindex(columns=["party", "amount"]).isna().any(axis=1) | is_line
    names_of_values = [c.name for c in own if c.name != id_column and not c.running_number]
    table["line"] = _joined(records[needs_all], names_of_values)
    return table


def _joined(records: pd.DataFrame, names: list[str]) -> pd.Series:
    """Return each record's values in these columns as one text."""
    text = pd.Series("", records.index, "str")
    for name in names:
        text += written(records, name).fillna("") + " | "
    return text
