"""Settings for schedules, notifications, learning and where the work runs."""

from datetime import datetime
from pathlib import Path
from typing import Literal, Self
from zoneinfo import available_timezones

from pydantic import Field, IPvAnyNetwork, field_validator, model_validator

from micad.config.errors import InputError
from micad.config.section import Section

_NAMED_CRONS = ("@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually")
_URL = r"://|^\$\{.+\}$"  # a URL, or a placeholder for a whole one


def _ever_fires(cron: str) -> bool:
    """Return True for a named schedule, or five fields that match some future time."""
    from cronsim import CronSim, CronSimError

    if cron in _NAMED_CRONS:
        return True
    if len(cron.split()) != 5:  # Prefect would take a sixth field for seconds
        return False
    try:
        return next(CronSim(cron, datetime.now()), None) is not None
    except CronSimError:
        return False


class NightlySettings(Section):
    """A feed's source and schedules. Retraining and learning run only where they have a cron."""

    inbox: str = "inbox"
    source: str | None = Field(None, pattern=_URL)
    query: str | None = None
    watermark: str | None = None
    overlap: float | None = Field(None, ge=0)
    cron: str = "0 2 * * *"
    timezone: str = "UTC"
    settle_seconds: float = Field(60, ge=0)
    retrain_cron: str | None = None
    retrain_window: int = Field(30, ge=1)
    learn_cron: str | None = None

    def inbox_folder(self, config: Path | None, base: Path) -> Path:
        """Return the inbox, which lies relative to the settings' file, or else to `base`."""
        return (config.parent if config else base) / Path(self.inbox).expanduser()

    def check_crons(self) -> None:
        """Raise InputError if one of the schedules is malformed, or would never fire."""
        for cron in filter(None, (self.cron, self.retrain_cron, self.learn_cron)):
            if not _ever_fires(cron):
                raise InputError(
                    f"'{cron}' is not a cron expression that comes true. Write five fields, as in "
                    "'0 2 * * *'."
                )

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        if name not in available_timezones():
            raise ValueError("give a time zone's name, such as Europe/Berlin")
        return name

    @model_validator(mode="after")
    def _whole_source(self) -> Self:
        given = [value is not None for value in (self.source, self.query, self.watermark)]
        if any(given) and not all(given):
            raise ValueError("give source, query and watermark together")
        return self


class PublishSettings(Section):
    """The table to which findings and their verdicts are written."""

    url: str | None = Field(None, pattern=_URL)
    table: str = Field("micad_findings", pattern=r"^([^.]+\.)?[^.]{1,50}$")


class KeepSettings(Section):
    """How long runs, refits and history are kept. Unset, nothing is deleted."""

    days: int | None = Field(None, ge=1, le=100_000)


class PrefectSettings(Section):
    """The server that `micad serve` starts, and what any server is told."""

    port: int = Field(4200, ge=1, le=65535)
    notify_block: str | None = None
    share_values: bool = False


class AppSettings(Section):
    """Where the review app listens. `url` is its address behind a proxy that speaks TLS."""

    host: str = "127.0.0.1"
    port: int | None = Field(None, ge=0, le=65535)
    url: str | None = Field(None, pattern=r"^https://[\w.-]+(:\d+)?/?$")
    # Whose word is taken for a visitor's address, by which failed logins are counted.
    trusted_proxies: list[IPvAnyNetwork] = Field(["127.0.0.1", "::1"], validate_default=True)
    upload_megabytes: int = Field(200, ge=1)


class ComputeSettings(Section):
    """Where the work runs, and how many records are in memory at once."""

    dask: str | None = None
    chunk_rows: int = Field(250_000, ge=1)


class LearningSettings(Section):
    """How `micad learn` meets the imbalance between the two verdicts."""

    imbalance: Literal["costs", "oversample", "undersample"] = "costs"
