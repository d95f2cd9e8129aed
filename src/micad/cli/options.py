"""The options that commands share."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    from micad.store.feeds import Feed
    from micad.store.runs import Run
    from micad.store.workspace import Workspace


@Parameter(name="*", negative="")
@dataclass(frozen=True, kw_only=True)
class Project:
    """Where the work is kept, and where the settings come from."""

    out: Path = Path("micad-output")
    """The workspace: the folder for runs, models and verdicts."""
    config: Path | None = None
    """The settings. Without it, micad.toml is read if it is there."""

    def workspace(self) -> "Workspace":
        """Return the workspace, migrated if it is of an earlier format."""
        from micad.store.workspace import Workspace

        return Workspace(self.out)

    def config_file(self) -> Path | None:
        """Return the settings file, if there is one."""
        from micad.config import settings_file

        return settings_file(self.config, Path())


@Parameter(name="*", negative="")
@dataclass(frozen=True, kw_only=True)
class Place(Project):
    """A project, and the feed in it."""

    feed: str | None = None
    """The feed, where the workspace has several."""

    def chosen_feed(self, *, may_be_new: bool = False, run: str | None = None) -> "Feed":
        """Return the feed of --feed. Without that: that of `run`, the only one, or `default`."""
        from micad.store.feed_choice import choose_feed

        workspace = self.workspace()
        if run and not self.feed:
            return workspace.run(run).feed
        return choose_feed(workspace, self.config_file(), self.feed, may_be_new=may_be_new)

    def finished_run(self, name: str | None) -> "Run":
        """Return the run `name` or else the feed's latest, if it has judged a table."""
        from micad.config import InputError

        feed = self.chosen_feed(run=name)
        for run in [feed.workspace.run(name, [feed])] if name else feed.runs_to_search():
            if "scored" in run.manifest.rows and run.state == "completed":
                return run
        raise InputError("There is no such finished run. `micad runs` lists those there are.")

    def chosen_feeds(self) -> list["Feed"]:
        """Return the feed of --feed, or without that all of them."""
        from micad.store.feed_choice import all_feeds

        if self.feed:
            return [self.chosen_feed()]
        return all_feeds(self.workspace(), self.config_file())


@Parameter(name="*", negative="")
@dataclass(frozen=True, kw_only=True)
class Options(Place):
    """A place, and the settings that can be given without a file."""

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
        """Return the options that were given, as settings."""
        of_place = {option.name for option in fields(Place)}
        given = {key: value for key, value in vars(self).items() if value and key not in of_place}
        reading = {key: given.pop(key) for key in ("sheet", "query") if key in given}
        return {**given, "reading": reading} if reading else given


THIS_PROJECT = Project()
HERE = Place()
DEFAULTS = Options()
