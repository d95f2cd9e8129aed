"""The report stage: write what the analyst opens, and add the cases to the workspace's queue."""

from micad.execution.stage import stage
from micad.feedback.recording import Recorder
from micad.history.known import read_known
from micad.history.remembering import write_entry
from micad.model_files import load_model
from micad.report.metrics import metrics_of
from micad.report.page import page_of
from micad.report.words import levels_line
from micad.report.workbook import sheet_rows, write_workbook
from micad.schemas.stages import EarlierCase, FeedHistory, Ranked, Records, Report, StoredFile
from micad.schemas.summary import Summary
from micad.store.changes import Revision, Sequel
from micad.store.files import atomic, stored_file, write_json, write_text
from micad.store.history import remove_unlisted
from micad.store.ids import INDEX, write_index
from micad.store.runs import REVIEW_SHEET, Run


@stage("report")
def report(
    ranked: Ranked,
    records: Records,
    model: StoredFile,
    history: FeedHistory | None,
    broken: list[str],
    earlier_cases: list[EarlierCase],
    review_budget: int,
    supersedes: list[str],
    run: Run,
) -> Report:
    """Return the run's page, sheet and metrics, once its cases are in the database.

    A batch's records join the feed's history in the same transaction. A trial stores neither.

    Args:
        broken: The columns that a feed incident has broken in this batch.
        earlier_cases: Those that its records continue.
        supersedes: The earlier runs of this file, whose place it takes.
    """
    folder = run.folder
    summary = Summary.model_validate_json(ranked.summary.path.read_bytes())
    write_json(folder / "metrics.json", metrics_of(summary))
    write_index(folder, summary.id)
    rows = sheet_rows(summary, review_budget)
    money = load_model(model.path).fitted.roles.money
    recorder = Recorder(run, summary, also=rows, earlier_cases=earlier_cases, money=money)
    with atomic(folder / REVIEW_SHEET) as draft:
        write_workbook(draft, summary, recorder.listed, rows)
    if not run.manifest.is_trial:
        sequel = Sequel([Revision(case, case.key in ranked.mended) for case in earlier_cases])
        if history and records.known:
            known = read_known(records.known.path, broken)
            sequel.entry = write_entry(history, run.name, records, known.versions, broken)
            sequel.repeated = known.repeated
            sequel.changed_rows = known.changes["row"].unique().tolist()
        recorder.record(supersedes, sequel)
        if history:
            remove_unlisted(run.feed)
    write_text(folder / "report.html", page_of(run.feed.workspace, summary))
    return Report(
        message=levels_line(summary.levels),
        metrics=stored_file(folder / "metrics.json"),
        page=stored_file(folder / "report.html"),
        sheet=stored_file(folder / REVIEW_SHEET),
        index=stored_file(folder / INDEX),
    )
