"""Settings for schedules, notifications, learning and where the work runs."""

from pathlib import Path
from typing import Literal
from zoneinfo import available_timezones

from pydantic import Field, field_validator

from micad.config.section import Section


class NightlySettings(Section):
    """The inbox and the schedules. Retraining and learning run only where they have a cron."""

    inbox: str = "inbox"
    cron: str = "0 2 * * *"
    timezone: str = "UTC"
    settle_seconds: float = Field(60, ge=0)
    retrain_cron: str | None = None
    retrain_window: int = Field(30, ge=1)
    learn_cron: str | None = None

    def inbox_folder(self, config: Path | None, base: Path) -> Path:
        """Return the inbox, which lies relative to the settings' file, or else to `base`."""
        return (config.parent if config else base) / Path(self.inbox).expanduser()

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        if name not in available_timezones():
            raise ValueError("give a time zone's name, such as Europe/Berlin")
        return name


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
    upload_megabytes: int = Field(200, ge=1)


class ComputeSettings(Section):
    """Where the work runs, and how many records are in memory at once."""

    dask: str | None = None
    chunk_rows: int = Field(250_000, ge=1)


class LearningSettings(Section):
    """How `micad learn` meets the imbalance between the two verdicts."""

    imbalance: Literal["costs", "oversample", "undersample"] = "costs"
