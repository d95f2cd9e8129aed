"""Settings for reading files and columns."""

from datetime import date, datetime
from typing import Literal

from pydantic import Field

from micad.config.checks import ListSettings
from micad.config.section import Section

Kind = Literal["number", "category", "date", "id", "text", "empty"]


class ReadingSettings(Section):
    """The section [reading]: how a source is read. Whatever is None is settled from the data.

    Attributes:
        separator: The character between the fields of delimited text.
        encoding: The name of a Python codec.
        sheet: The name of a workbook's sheet.
        query: The SELECT statement for a database.
        header_line: The line or sheet row of the column names, from 1.
        decimal: The decimal mark.
        day_first: Whether 03/04/2026 is in April.
        fill_down: Whether a heading or a document's first line fills the lines below it.
        max_rejected_share: The share of rejected rows above which a run fails.
    """

    separator: str | None = Field(None, min_length=1, max_length=1)
    encoding: str | None = None
    sheet: str | None = None
    query: str | None = None
    header_line: int | None = Field(None, ge=1)
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    fill_down: bool = True
    max_rejected_share: float = Field(0.2, ge=0, le=1)


class ColumnSettings(Section):
    """A section [columns.NAME]: one column's kind, format and rules.

    Attributes:
        kind: The kind, in place of the inferred one.
        decimal: The decimal mark, for this column alone.
        day_first: Whether 03/04/2026 is in April, for this column alone.
        placeholders: Whether frequent values such as -999 are read as blanks.
        required: Whether a blank rejects the row.
        min: The lowest value that is accepted.
        max: The highest value that is accepted. A date without a time includes its whole day.
        allowed: The only values that are accepted, besides blanks.
        unique: Whether each repeat of a value rejects its row.
        listed_in: A table that must list each value. One that it lacks is a finding.
    """

    kind: Kind | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    placeholders: bool = True
    required: bool = False
    min: float | datetime | date | None = None
    max: float | datetime | date | None = None
    allowed: list[str | int | float] | None = None
    unique: bool = False
    listed_in: ListSettings | None = None
