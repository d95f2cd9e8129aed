"""The records that are audited: those of one run, or those of a period in a feed's history."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import chain
from pathlib import Path

import pandas as pd

from micad.config import InputError, Settings, parse_settings
from micad.config.files import given_settings
from micad.core.as_written import written
from micad.data.roles import Roles
from micad.history.archive import Archive
from micad.history.known import passed_over
from micad.history.remembering import history_of, records_passed_over
from micad.model.model import Model
from micad.model_files import load_model
from micad.schemas.columns import ROW, Column
from micad.schemas.versions import entry_of, row_of
from micad.store import history as stored
from micad.store.records import pick, read_parts
from micad.store.runs import JUDGING_KINDS, Run
from micad.store.stage_files import KNOWN, RECORDS


@dataclass(frozen=True)
class Period:
    """The days from `first` to `last`, with both. None leaves that end open."""

    first: date | None = None
    last: date | None = None

    def __bool__(self) -> bool:
        return bool(self.first or self.last)

    def __str__(self) -> str:
        ends = {"from": self.first, "until": self.last}
        return " ".join(f"{word} {day}" for word, day in ends.items() if day)

    def holds(self, dates: pd.Series) -> pd.Series:
        """Return True for each date within it."""
        days = dates.dt.normalize()
        return days.between(
            pd.Timestamp(self.first or date.min), pd.Timestamp(self.last or date.max)
        )


@dataclass
class Population:
    """Some records, with what they mean. Each of its tables has their place in it as its index.

    Attributes:
        run: The run whose model, columns and related tables apply.
        settings: The feed's, as they are now.
        origins: The `run` that judged each record, and its `row` there.
        rows: Each record's row in the file of `run`, or in that of its origin for a history.
        outside: The records that were read too, but have no date within the period.
        earlier: The `party` and the first `day` of each in the feed's history.
        is_history: Whether the records are the feed's, and not those of `run` alone.
    """

    run: Run
    model: Model
    settings: Settings
    period: Period
    records: pd.DataFrame
    origins: pd.DataFrame
    rows: pd.Series
    outside: pd.DataFrame
    earlier: pd.DataFrame
    is_history: bool

    @property
    def roles(self) -> Roles:
        """What the columns mean."""
        return self.model.fitted.roles

    @cached_property
    def columns(self) -> list[Column]:
        """The records' columns, with those of related tables. The id and the main roles lead."""
        roles = self.roles
        leading = [roles.entity, roles.entity_name, roles.date, roles.reference, roles.document]
        leading += roles.money.columns if roles.money else []
        columns = [column for column in self.run.columns() if column.name in self.records]
        return sorted(columns, key=lambda c: (c.role != "id", c.name not in leading))


def population_of(
    run: Run, period: Period | None = None, config: Path | None = None, *, whole_feed: bool = False
) -> Population:
    """Return the records of a run within a period, or raise InputError.

    Args:
        config: The settings' file, if it is not the run's own.
        whole_feed: True for the newest version of each record that the run's feed remembers.
    """
    is_judged = run.manifest.state == "completed" and run.manifest.kind in JUDGING_KINDS
    if not (is_judged and (run.folder / RECORDS).exists()):
        raise InputError(f"The run {run.name} has judged no table. `micad runs` lists the runs.")
    model, period = load_model(run.model_folder()), period or Period()
    archive = _archive_of(run) if run.manifest.kind == "score" else None
    is_history = bool(whole_feed and archive and archive.entries)
    records, origins = _of_history(archive) if archive and is_history else _of_run(run)

    roles, is_within = model.fitted.roles, pd.Series(True, records.index)
    if period:
        if roles.date not in records:
            raise InputError("The table has no date, so it has no periods. Set `date`.")
        is_within = period.holds(records[roles.date])
        if not is_within.any():
            raise InputError(f"No record has its {roles.date} in the period {period}.")
    outside = records[~is_within]
    earlier = _first_days(
        chain([outside], _remembered(archive) if archive and not is_history else ()), roles
    )
    records, origins = (table[is_within].reset_index(drop=True) for table in (records, origins))
    rows, settings = records.pop(ROW), settings_now(run, config)
    return Population(
        run, model, settings, period, records, origins, rows, outside, earlier, is_history
    )


def settings_now(run: Run, config: Path | None) -> Settings:
    """Return the feed's settings as they are now, so that a new test needs no new run."""
    manifest = run.manifest
    files = (config, manifest.config, manifest.base and Path(manifest.base, "micad.toml"))
    file = next((file for file in files if file and Path(file).exists()), None)
    if file is None:
        return parse_settings(manifest.settings)
    now = given_settings(file, manifest.options, run.feed.name)
    return parse_settings(
        {"approval_limits": manifest.settings.get("approval_limits", [])}, now.given()
    )


def _archive_of(run: Run) -> Archive:
    """Return all that the run's feed remembers, in the run's columns."""
    with run.feed.workspace.database() as database:
        entries = stored.entries(database, run.feed.name)
    number = max((entry.number for entry in entries), default=0) + 1
    history = history_of(run).model_copy(update={"entries": entries, "number": number})
    return Archive(history, run.columns())


def _remembered(archive: Archive) -> Iterator[pd.DataFrame]:
    """Yield the newest version of each record in a history, many at a time."""
    for pack in archive.packs:
        for frame in archive.frames(pack):
            yield frame[~frame[ROW].isin(archive.replaced_places)]


def _of_history(archive: Archive) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a history's records, and their origins."""
    records = pd.concat(_remembered(archive), ignore_index=True)
    runs = {number: entry.run for number, entry in archive.entries.items()}
    origins = pd.DataFrame({"run": entry_of(records[ROW]).map(runs), "row": row_of(records[ROW])})
    return records.assign(**{ROW: origins["row"]}), origins


def _of_run(run: Run) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a run's records, with those that an earlier run had judged, and their origins."""
    tables = [*read_parts(run.folder / RECORDS), *records_passed_over(run)]
    records = pd.concat(tables or [pick(run.folder / RECORDS, ROW, [])])
    records = records.sort_values(ROW, ignore_index=True)
    former = passed_over(run.folder / KNOWN).set_index("row").reindex(records[ROW])
    former = former.set_axis(records.index)
    rows = former["former_row"].astype(float).fillna(records[ROW]).astype("int64")
    return records, pd.DataFrame(
        {"run": former["former_run"].astype("str").fillna(run.name), "row": rows}
    )


def _first_days(tables: Iterable[pd.DataFrame], roles: Roles) -> pd.DataFrame:
    """Return the `party` and the `day` of each party's first record in each table."""
    firsts = [pd.DataFrame({"party": pd.Series(dtype="str"), "day": pd.Series(dtype="M8[us]")})]
    for table in tables:
        if roles.entity in table and roles.date in table:
            days = table[roles.date].groupby(written(table, str(roles.entity)).rename("party"))
            firsts.append(days.min().rename("day").reset_index())
    return pd.concat(firsts, ignore_index=True)
