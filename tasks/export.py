"""The export stage: write a run's findings to the table of `[publish]`, for BI tools."""

from micad.config.operations import PublishSettings
from micad.execution.stage import stage
from micad.runs.exporting import export_findings
from micad.schemas.stages import Ranked, StageResult
from micad.store.runs import Run


@stage("export")
def export(
    ranked: Ranked, settings: PublishSettings, supersedes: list[str], run: Run
) -> StageResult:
    """Replace the rows of this run, of this very content, and of the runs that it `supersedes`."""
    count = export_findings(run, ranked.findings.path, settings, supersedes)
    return StageResult(message=f"{count:,} findings written to {settings.table}")
