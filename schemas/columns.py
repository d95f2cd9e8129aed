"""What a column was taken for. A model stores these, so that later batches are read alike."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from micad.config import InputError
from micad.config.reading import Kind

# Names that micad adds beside the user's own columns in a table of records.
ROW = "__row__"  # int64: the 0-based place among the input's data rows
LABEL = "__label__"  # float64: 1 anomaly, 0 normal, NaN unlabelled
WRITTEN = "__written__"  # before a name: its cells as written, where they differ from its values
KEY = "__key__"  # uint64: a hash of the record, the same in any extract that holds it
CAUSE = "__cause__"  # why a row was rejected, in words
CAUSE_COLUMN = "__cause_column__"  # the column whose rule a rejected row broke, or null
RUN = "__run__"  # the run in which an earlier record was scored

# Every name that micad adds has this form. pandas and Dask write their indexes in a like one.
_RESERVED_NAME = re.compile(rf"{WRITTEN}.*|(?!.*index)__[a-z_]+__", re.DOTALL)

# In formats 1 and 2, this note is all that marks a running number.
_RUNNING_NUMBER_NOTE_IN_OLD_FORMATS = "a running number"

Role = Literal["variable", "id", "label", "left out"]


class Column(BaseModel):
    """A column's kind, how it is used and why, and the format that was settled for it.

    Attributes:
        name: The name in the header, trimmed and made unique.
        kind: What the cells hold.
        role: How the model uses the column.
        note: Why it has that kind or role. This is for people to read, and no logic reads it.
        decimal: The decimal mark of numbers that are written as text. None if no cell shows one.
        day_first: Whether 03/04/2026 is in April. None if no cell depends on that.
        local_time: Whether a time with an offset stays as written. If not, it becomes UTC, as it
            does in every model of formats 1 and 2.
        digits: Whether it is a code written in digits, so that 98178.0 is the code 98178.
        running_number: Whether it is left out because it only counts the rows.
        units: Affixes and their factors, such as ("#kg", 1). The `#` stands for the number.
        currency: The sign or code that its numbers are written with, if they show just one.
        placeholders: Numbers or days that stand for "none", as text.
        yes_no: How the reference spells yes and no, if the column holds little else.
        table: The related table from which it is joined. Its name is then `TABLE.COLUMN`.
        joins: For a column of that table's key, the records' column that refers to it.
        is_summed: Whether that table's rows are lines, which are added up for each key.
    """

    model_config = ConfigDict(frozen=True)

    name: str
    kind: Kind
    role: Role
    note: str = ""
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    local_time: bool = False
    digits: bool = False
    running_number: bool = False
    units: tuple[tuple[str, float], ...] = ()
    currency: str = ""
    placeholders: tuple[str, ...] = ()
    yes_no: tuple[str, str] | None = None
    table: str | None = None
    joins: str | None = None
    is_summed: bool = False

    @model_validator(mode="before")
    @classmethod
    def _upgrade_old_formats(cls, fields: Any) -> Any:
        """Add `running_number` to a column that formats 1 and 2 stored without it."""
        if isinstance(fields, dict) and fields.get("note") == _RUNNING_NUMBER_NOTE_IN_OLD_FORMATS:
            return {"running_number": True, **fields}
        return fields

    @property
    def own_name(self) -> str:
        """The name that it has in its own table."""
        return self.name.removeprefix(f"{self.table}.") if self.table else self.name

    def replace(self, **changes: Any) -> Self:
        """Return a copy in which the fields named in `changes` have new values."""
        return self.model_copy(update=changes)


def own_columns(columns: Iterable[Column]) -> list[Column]:
    """Return the columns that the records' own source has, and no related table."""
    return [column for column in columns if not column.table]


def written_name(name: str) -> str:
    """Return the name of the column that holds the cells of `name` as they were written."""
    return WRITTEN + name


def check_not_reserved(names: Iterable[str]) -> None:
    """Raise InputError if one of a table's columns is named like those that micad adds."""
    for name in filter(_RESERVED_NAME.fullmatch, names):
        raise InputError(
            f"The column '{name}' is named like the columns that micad adds. Rename it in the "
            f'table, or add "{name}" = "{name.strip("_")}" under [rename] in the settings.'
        )


def is_in_scope(
    check: str, variable: str | None, checks: list[str] | None, only_variable: str | None
) -> bool:
    """Return True if an exception from these `checks` and this variable covers such a finding.

    Where either is None, the exception is from all.
    """
    has_check = not checks or check in (name.lower() for name in checks)
    return has_check and (
        not only_variable or match_key(variable or "") == match_key(only_variable)
    )


def match_key(text: str) -> str:
    """Return the form in which names and categories are compared.

    It ignores letter case, stray spaces and Unicode's variants of a character.
    """
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
