"""What the scheduled flows share: their options, and the names of their runs."""

from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from prefect.runtime import flow_run

from micad.config import DEFAULT_FEED, InputError, given_settings
from micad.config.operations import NightlySettings
from micad.runtime.supervision import on_crashed

SCHEDULED_FLOW: dict[str, Any] = {"persist_result": False, "on_crashed": [on_crashed]}


def dated_name(job: str) -> str:
    """Return this flow run's name, as in `2026-03-02 cards inbox`, by its schedule's time zone."""
    feed = flow_run.parameters.get("feed") or DEFAULT_FEED
    try:
        nightly = given_settings(flow_run.parameters.get("config"), feed=feed).nightly
    except InputError:  # which the run itself reports
        nightly = NightlySettings.model_validate({})
    if job == "inbox" and nightly.source:
        job = "database"
    start = flow_run.scheduled_start_time or datetime.now(UTC)
    day = f"{start.astimezone(ZoneInfo(nightly.timezone)):%Y-%m-%d}"
    return f"{day} {job}" if feed == DEFAULT_FEED else f"{day} {feed} {job}"
