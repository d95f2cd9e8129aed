"""The runs, their files, and checking a file that is dropped on the page."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from starlette.background import BackgroundTask

from micad.app.site import Visit, Visiting, go
from micad.config import InputError
from micad.correcting import harmless_table, write_corrected
from micad.flows.stages import stage_names
from micad.reading import is_table, redact
from micad.report.page import page_of, policy
from micad.runtime.server import is_served
from micad.store import queue
from micad.store.address import flow_run_of
from micad.store.corrections import accepted
from micad.store.files import remove
from micad.store.ledger import waiting
from micad.store.runs import Run
from micad.store.verdicts import of_findings
from micad.tasks.request import open_run

_PAGE = 30
_STORED = ("findings.parquet", "scores.parquet", "review.xlsx")

router = APIRouter()


@router.get("/runs")
def runs_page(visit: Visiting, page: Annotated[int, Query(ge=1)] = 1) -> Response:
    folders = visit.workspace.run_folders(trainings=False)[::-1]
    shown = folders[(page - 1) * _PAGE : page * _PAGE]
    runs: dict[str, Run | None] = dict.fromkeys(each.name for each in shown)
    for folder in shown:
        with suppress(InputError):
            runs[folder.name] = Run(folder)
    with visit.database() as database:
        recorded = queue.of_runs(database, list(runs))
    return visit.page(
        "runs",
        runs=runs,
        recorded=recorded,
        page=page,
        more=page * _PAGE < len(folders),
        waiting=waiting(visit.workspace),
        prefect=_in_prefect(visit, filter(None, runs.values())),
    )


@router.get("/runs/{name}")
def run_page(visit: Visiting, name: str, watch: bool = False) -> Response:
    job = visit.site.jobs.get(("resume", name))
    ended = job is None or job.status is not None
    run = _run(visit, name)
    if watch and run.state == "completed":
        return go("/", run=run.name)
    with visit.database() as database:
        recorded = queue.of_runs(database, [run.name]).get(run.name)
    return visit.page(
        "run",
        run=run,
        recorded=recorded,
        summary=run.summary() if run.manifest.state == "completed" and recorded else None,
        stages=stage_names(run.manifest),
        going=run.state == "running" or not ended,
        error=run.manifest.error or (job.said if job and job.status else None),
        files=[each for each in _STORED if (run.folder / each).exists()],
        prefect=_in_prefect(visit, [run]).get(run.name),
    )


@router.get("/runs/{name}/{file}")
def download(visit: Visiting, name: str, file: str) -> Response:
    run, workspace = _run(visit, name), visit.workspace
    if run.manifest.state != "completed" or run.manifest.kind not in ("run", "score"):
        raise HTTPException(404, "This run has not scored a table, so it has no files yet.")
    if file == "report.html":
        rules = f"{policy()}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        page = page_of(workspace, run.summary())
        return HTMLResponse(page, headers={"Content-Security-Policy": rules})
    if file in _STORED and (run.folder / file).exists():
        return FileResponse(run.folder / file, filename=f"{run.name}-{file}")
    made = re.fullmatch(r"corrected\.(csv|xlsx|parquet)|corrected-changes\.csv|findings\.csv", file)
    if not made or (file == "findings.csv" and not (run.folder / "findings.parquet").exists()):
        raise HTTPException(404, "This run has no such file.")
    folder = Path(mkdtemp(prefix=".download-", dir=workspace.folder("staging")))
    try:
        if file == "findings.csv":
            table = harmless_table(of_findings(workspace, run).drop(columns="related"))
            table.to_csv(folder / file, index=False, encoding="utf-8-sig")
        else:
            to = folder / f"corrected.{made[1] or 'parquet'}"
            write_corrected(workspace, run, to, accepted(workspace, run), auto=False)
    except BaseException:
        remove(folder)
        raise
    tidy = BackgroundTask(remove, folder)
    return FileResponse(folder / file, filename=f"{run.name}-{file}", background=tidy)


@router.get("/check")
def check_page(visit: Visiting) -> Response:
    most = visit.site.settings.upload_megabytes
    return visit.page("check", most=most, current=visit.workspace.current())


@router.put("/check")
async def check(
    request: Request, visit: Visiting, name: str, kind: Literal["run", "score"] = "run"
) -> Response:
    """Take the body for a table, and answer with where to watch its run, or with a refusal."""
    name = re.sub(r"[^\w .()-]", "_", name.replace("\\", "/").rpartition("/")[2])[-60:]
    home = visit.workspace.folder("review") / "uploads"
    home.mkdir(exist_ok=True)
    path = (folder := Path(mkdtemp(dir=home))) / name
    try:
        await _receive(request, path, visit.site.settings.upload_megabytes)
        arguments: Any = (visit.workspace, kind, [str(path)], visit.site.config, {})
        run = await run_in_threadpool(open_run, *arguments)
    except BaseException as error:
        remove(folder)
        if isinstance(error, InputError):
            return JSONResponse({"refusal": str(error)}, 400)
        raise
    visit.site.jobs.start("resume", run.name)
    return JSONResponse({"next": f"/runs/{run.name}?watch=1"})


async def _receive(request: Request, path: Path, megabytes: int) -> None:
    name, most = path.name, megabytes * 10**6
    large = InputError(
        f"{name} is larger than the limit of {megabytes:,} MB. Use `micad score` on it, or "
        "raise app.upload_megabytes."
    )
    if int(request.headers.get("content-length", 0)) > most:
        raise large
    if not is_table(path):
        raise InputError(f"{name} is not named like a table. Give CSV, Excel, Parquet or JSON.")
    with path.open("wb") as stream:
        async for chunk in request.stream():
            if stream.tell() + len(chunk) > most:
                raise large
            stream.write(chunk)


def _run(visit: Visit, name: str) -> Run:
    try:
        return visit.workspace.run(name)
    except InputError as error:
        raise HTTPException(404, str(error)) from None


def _in_prefect(visit: Visit, runs: Iterable[Run]) -> dict[str, str]:
    """The runs' pages in the UI that the environment names, or in that of `micad serve`."""
    ui = os.environ.get("PREFECT_UI_URL") or os.environ.get("PREFECT_API_URL")
    if not ui and is_served(visit.workspace):
        ui = (visit.workspace.root / "prefect/address").read_text()
    home = redact(ui or "").rstrip("/").removesuffix("/api")
    return {r.name: f"{home}/runs/flow-run/{id}" for r in runs if ui and (id := flow_run_of(r))}
