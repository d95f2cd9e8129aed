"""The report stage: write what the analyst opens, and add the cases to the workspace's queue."""

from micad.execution.stage import stage
from micad.feedback.recording import Recorder
from micad.report.metrics import metrics_of
from micad.report.page import page_of
from micad.report.words import levels_line
from micad.report.workbook import sheet_rows, write_workbook
from micad.schemas.stages import Ranked, Report
from micad.schemas.summary import Summary
from micad.store import history
from micad.store.files import atomic, stored_file, write_json, write_text
from micad.store.ids import INDEX, write_index
from micad.store.runs import REVIEW_SHEET, Run


@stage("report")
def report(ranked: Ranked, review_budget: int, supersedes: list[str], run: Run) -> Report:
    """Return the run's page, sheet and metrics, once its cases are in the database.

    Args:
        supersedes: The earlier runs of this batch, whose cases and history it replaces.
    """
    folder = run.folder
    summary = Summary.model_validate_json(ranked.summary.path.read_bytes())
    write_json(folder / "metrics.json", metrics_of(summary))
    write_index(folder, summary.id)
    rows = sheet_rows(summary, review_budget)
    recorder = Recorder(run, summary, also=rows)
    with atomic(folder / REVIEW_SHEET) as draft:
        write_workbook(draft, summary, recorder.listed, rows)
    recorder.record(supersedes)
    for name in supersedes:
        history.forget(run.feed, name)
    write_text(folder / "report.html", page_of(run.feed.workspace, summary))
    return Report(
        message=levels_line(summary.levels),
        metrics=stored_file(folder / "metrics.json"),
        page=stored_file(folder / "report.html"),
        sheet=stored_file(folder / REVIEW_SHEET),
        index=stored_file(folder / INDEX),
    )
