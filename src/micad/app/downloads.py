"""A run's files: as they are stored, or made anew with the verdicts and corrections so far."""

from pathlib import Path
from tempfile import mkdtemp

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse, HTMLResponse
from starlette.background import BackgroundTask

from micad.app.site import Visiting
from micad.config import parse_settings
from micad.correcting import write_corrected
from micad.report.page import page_of, policy
from micad.report.workbook import sheet_rows, write_workbook
from micad.store.corrections import accepted_corrections
from micad.store.decisions import verdicts_in_force
from micad.store.files import remove
from micad.store.listed import Listed
from micad.store.runs import JUDGING_KINDS, REVIEW_SHEET, Run
from micad.store.verdicts import findings_with_verdicts
from micad.writing import harmless_table

STORED_FILES = ("findings.parquet", "scores.parquet", REVIEW_SHEET)
# What `write_corrected` must write for each to exist: it lists the changes beside any table.
_CORRECTED_FILES = {
    "corrected.csv": "corrected.csv",
    "corrected.xlsx": "corrected.xlsx",
    "corrected.parquet": "corrected.parquet",
    "corrected-changes.csv": "corrected.parquet",
}

router = APIRouter()


@router.get("/runs/{name}/{file}")
def download(visit: Visiting, name: str, file: str) -> Response:
    """Send the report, or another file of a run."""
    run = visit.run(name)
    if run.manifest.state != "completed" or run.manifest.kind not in JUDGING_KINDS:
        raise HTTPException(404, "This run has not scored a table, so it has no files yet.")
    if file == "report.html":
        rules = f"{policy()}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        page = page_of(visit.workspace, run.summary())
        return HTMLResponse(page, headers={"Content-Security-Policy": rules})
    if file in STORED_FILES and (run.folder / file).exists() and not _is_outdated(run, file):
        return FileResponse(run.folder / file, filename=f"{run.name}-{file}")
    has_findings = (
        file in ("findings.csv", REVIEW_SHEET) and (run.folder / "findings.parquet").exists()
    )
    if not (has_findings or file in _CORRECTED_FILES):
        raise HTTPException(404, "This run has no such file.")
    folder = Path(mkdtemp(prefix=".download-", dir=visit.workspace.folder("staging")))
    try:
        _write_file(run, folder, file)
    except BaseException:
        remove(folder)
        raise
    tidy_up = BackgroundTask(remove, folder)
    return FileResponse(folder / file, filename=f"{run.name}-{file}", background=tidy_up)


def _is_outdated(run: Run, file: str) -> bool:
    """Return True for a review sheet that lacks verdicts, and can be written anew."""
    can_be_written = file == REVIEW_SHEET and (run.folder / "findings.parquet").exists()
    return can_be_written and bool(_verdicts(run))


def _verdicts(run: Run) -> dict[int, str]:
    with run.feed.workspace.database() as database:
        return {
            row: given["verdict"] for row, given in verdicts_in_force(database, run.name).items()
        }


def _write_file(run: Run, folder: Path, file: str) -> None:
    """Write `findings.csv`, the review sheet, or one of the corrected files, into `folder`."""
    if file == REVIEW_SHEET:
        summary = run.summary()
        rows = sheet_rows(summary, parse_settings(run.manifest.settings).review_budget)
        listed = Listed(run, summary.columns, rows)
        write_workbook(folder / file, summary, listed, rows, _verdicts(run))
    elif file == "findings.csv":
        table = harmless_table(findings_with_verdicts(run).drop(columns="related"))
        table.to_csv(folder / file, index=False, encoding="utf-8-sig")
    else:
        write_corrected(run, folder / _CORRECTED_FILES[file], accepted_corrections(run), auto=False)
