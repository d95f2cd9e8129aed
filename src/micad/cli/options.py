"""The options that commands share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    from micad.store.layout import Workspace


@Parameter(name="*", negative="")
@dataclass(frozen=True, kw_only=True)
class Place:
    """Where the work is kept, and the settings come from."""

    out: Path = Path("micad-output")
    """The workspace: the folder for runs, models and verdicts."""
    config: Path | None = None
    """The settings. Without it, micad.toml is read if it is there."""

    def workspace(self) -> "Workspace":
        from micad.store.layout import Workspace

        return Workspace(self.out)

    def config_file(self) -> Path | None:
        from micad.config import settings_file

        return settings_file(self.config, Path())


@Parameter(name="*", negative="")
@dataclass(frozen=True, kw_only=True)
class Options(Place):
    """Those, and the settings that can be given without a file."""

    method: Literal["calibrated", "classic"] | None = None
    """Calibrated MICAD (the default), or MICAD as published."""
    id: str | None = None
    """The column that names a record."""
    ignore: list[str] = field(default_factory=list)
    """A column to leave out. Repeat the option for several."""
    label: str | None = None
    """A column that marks known anomalies. It is never a predictor."""
    positive: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The label's value for an anomaly."""
    negative: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The label's value for a normal record."""
    clean_only: bool = False
    """Fit only on the records that the label marks as normal."""
    sheet: str | None = None
    """The sheet of a workbook to read."""
    query: str | None = None
    """The SQL to run, where DATA is a database's URL."""

    def given(self) -> dict[str, Any]:
        """Return those that were given, as settings."""
        given = {key: v for key, v in vars(self).items() if v and key not in ("out", "config")}
        reading = {key: given.pop(key) for key in ("sheet", "query") if key in given}
        return {**given, "reading": reading} if reading else given


HERE, DEFAULTS = Place(), Options()
