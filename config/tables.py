"""The settings of a related table."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, StringConstraints

from micad.config.reading import ColumnSettings, ReadingSettings
from micad.config.section import Section

# It stands before its columns' names, and names it in SQL.
TableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,39}$")]


def _as_storable(source: object) -> object:
    return str(source) if isinstance(source, Path) else source


class TableSettings(Section):
    """A table to which the records refer, such as a vendor master or the orders.

    Attributes:
        source: A path, relative to the settings' file, or a URL. None for a frame in Python.
        on: For each of the records' columns in the key, the table's; or one name that both have.
        many: Whether its rows are lines, to be added up for each key. None leaves that to be found.
    """

    source: Annotated[str | None, BeforeValidator(_as_storable)] = None
    on: Annotated[
        dict[str, str], BeforeValidator(lambda on: {on: on} if isinstance(on, str) else on)
    ] = {}
    many: bool | None = None
    reading: ReadingSettings = ReadingSettings()
    columns: dict[str, ColumnSettings] = {}
