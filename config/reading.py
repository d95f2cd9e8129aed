"""Settings for reading files and columns."""

from datetime import date, datetime
from typing import Literal

from pydantic import Field

from micad.config.checks import ListSettings
from micad.config.section import Section

Kind = Literal["number", "category", "date", "id", "text", "empty"]


class ReadingSettings(Section):
    """How a source is read. Whatever is unset is settled from the data."""

    separator: str | None = Field(None, min_length=1, max_length=1)
    encoding: str | None = None
    sheet: str | None = None
    query: str | None = None
    header_line: int | None = Field(None, ge=1)
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    max_rejected_share: float = Field(0.2, ge=0, le=1)


class ColumnSettings(Section):
    """One column's kind, format and rules."""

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
