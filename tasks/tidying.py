"""The stages at the end of a night: export the day's verdicts, and remove what has expired."""

from pathlib import Path

from micad.config.operations import PublishSettings
from micad.execution.stage import stage
from micad.nights.retention import Expired
from micad.runs.exporting import export_restored_runs, export_verdicts
from micad.schemas.stages import StageResult
from micad.store.feeds import Feed


@stage("verdicts")
def update_exported_verdicts(
    feed: Feed, settings: PublishSettings, config: Path | None
) -> StageResult:
    """Bring the verdicts in the table of `[publish]` up to date."""
    export_restored_runs(feed, settings)
    export_verdicts(feed, settings, config)
    return StageResult(message=f"{settings.table} is up to date")


@stage("prune")
def prune(feed: Feed, days: int) -> Expired:
    """Remove the feed's runs, refits and history that are older than `days`; return what went."""
    expired = Expired(feed, days)
    expired.remove()
    return expired
