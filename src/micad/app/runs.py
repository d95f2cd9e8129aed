"""The list of runs, and the page of one."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Response

from micad.app.downloads import STORED_FILES
from micad.app.retrying import CAN_BE_RETRIED
from micad.app.site import Visit, Visiting, redirect
from micad.config import InputError
from micad.reading import redact
from micad.reading.missing_columns import suggested_renames
from micad.runtime.server import is_served
from micad.store import batches, queue
from micad.store.address import flow_run_id
from micad.store.renames import renames_of
from micad.store.runs import Run

_PAGE = 30

router = APIRouter()


@router.get("/runs")
def runs_page(visit: Visiting, feed: str = "", page: Annotated[int, Query(ge=1)] = 1) -> Response:
    """List the runs of the user's feeds, or of one `feed`, newest first."""
    names = visit.chosen_feeds(feed)
    feeds = [visit.feed(name) for name in names]
    folders = [(folder, owner) for owner in feeds for folder in owner.run_folders()]
    folders.sort(key=lambda pair: pair[0].name, reverse=True)
    runs: dict[str, Run | None] = {}
    for folder, owner in folders[(page - 1) * _PAGE : page * _PAGE]:
        runs[folder.name] = None  # which shows as damaged
        with suppress(InputError):
            runs[folder.name] = Run(owner, folder)
    with visit.database() as database:
        open_cases = queue.open_cases_by_run(database, list(runs))
        waiting = batches.waiting(database, names)
        renames = {name: renames_of(database, name) for name in names}
    return visit.page(
        "runs",
        feed=feed,
        runs=runs,
        open_cases=open_cases,
        page=page,
        more=page * _PAGE < len(folders),
        waiting=waiting,
        renames=renames,
        prefect=_pages_in_prefect(visit, filter(None, runs.values())),
    )


@router.get("/runs/{name}")
def run_page(visit: Visiting, name: str, watch: bool = False) -> Response:
    """Show a run's stages, counts and files. With `watch`, go to its cases once it is done."""
    job = visit.site.jobs.latest("resume", name)
    job_is_going = job is not None and job.status is None  # noted before the manifest is read
    run = visit.run(name)
    if watch and run.state == "completed" and not run.manifest.is_trial:
        return redirect("/", run=run.name)
    with visit.database() as database:
        open_cases = queue.open_cases_by_run(database, [run.name]).get(run.name)
    has_results = run.manifest.state == "completed" and (
        open_cases is not None or run.manifest.is_trial
    )
    return visit.page(
        "run",
        run=run,
        open_cases=open_cases,
        summary=run.summary() if has_results else None,
        going=run.state == "running" or job_is_going,
        error=run.manifest.error or (job.last_line if job and job.status else None),
        can_be_retried=run.state in CAN_BE_RETRIED,
        renames=suggested_renames(run.manifest.error or ""),
        files=[file for file in STORED_FILES if (run.folder / file).exists()],
        prefect=_pages_in_prefect(visit, [run]).get(run.name),
    )


def _pages_in_prefect(visit: Visit, runs: Iterable[Run]) -> dict[str, str]:
    """Return the runs' addresses by name, in the UI that the environment names or is served."""
    address = os.environ.get("PREFECT_UI_URL") or os.environ.get("PREFECT_API_URL")
    if not address and is_served(visit.workspace):
        address = (visit.workspace.root / "prefect/address").read_text()
    if not address:
        return {}
    home = redact(address).rstrip("/").removesuffix("/api")
    ids = {run.name: flow_run_id(run) for run in runs}
    return {name: f"{home}/runs/flow-run/{id}" for name, id in ids.items() if id}
