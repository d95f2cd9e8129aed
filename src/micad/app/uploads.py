"""A file that is dropped on the page: a table to check, or verdicts to take in."""

import re
from pathlib import Path
from tempfile import mkdtemp
from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from micad.app.site import Site, Visit, Visiting, redirect
from micad.config import InputError, given_settings
from micad.feedback.intake import feed_of_sheet, take_in
from micad.reading import is_table
from micad.runs.first_look import content_of
from micad.runs.opening import open_run
from micad.store import batches
from micad.store.feeds import Feed
from micad.store.files import remove
from micad.store.renames import with_renames
from micad.store.runs import Run, RunKind

_LONGEST_NAME = 60

router = APIRouter()


@router.get("/check")
def check_page(visit: Visiting, feed: str = "") -> Response:
    """Show the form for a file, which is judged in the chosen `feed`."""
    chosen, most = visit.feed(feed), visit.site.settings.upload_megabytes
    about = {"feed": chosen.name, "current": chosen.current(), "is_new": not chosen.is_stored()}
    return visit.page("check", most=most, **about)


@router.put("/check")
async def check_file(
    request: Request,
    visit: Visiting,
    name: str,
    kind: Literal["run", "score"] = "run",
    feed: str = "",
    add: bool = False,
) -> Response:
    """Take the body for a file, and answer with where to go `next`, what was `said`, or a refusal.

    A file of verdicts is taken in. A table is judged, as a trial unless it is to be added.
    """
    chosen = visit.feed(feed)
    folder = Path(mkdtemp(dir=visit.workspace.folder("review/uploads")))
    path, is_kept = folder / _safe_name(name), False
    try:
        await _receive(request, path, visit.site.settings.upload_megabytes)
        answer = await run_in_threadpool(_take, visit, chosen, path, kind, is_trial=not add)
        is_kept = "next" in answer
    except InputError as error:
        return JSONResponse({"refusal": str(error).replace(str(path), path.name)}, 400)
    finally:
        if not is_kept:
            remove(folder)
    return JSONResponse(answer)


@router.post("/runs/{name}/add")
def add_to_feed(visit: Visiting, name: str) -> Response:
    """Judge a trial's file once more, this time as a batch of its feed."""
    trial = visit.run(name)
    if not trial.manifest.is_trial:
        raise InputError("That run is part of its feed already.")
    if trial.superseded:
        raise HTTPException(409, trial.superseded)
    manifest = trial.manifest
    run = _open(
        visit, trial.feed, manifest.kind, manifest.sources, is_other_table=manifest.is_other_table
    )
    with visit.database(write=True) as database:
        batches.supersede(database, [trial.name], f"The run {run.name} has added it to the feed.")
    visit.site.jobs.start("resume", run.name)
    return redirect(f"/runs/{run.name}", watch=1)


def resume_uploads(site: Site) -> None:
    """Start the runs of the uploads that waited, or were under way, when the app last stopped."""
    if (site.workspace.root / "review/uploads").exists():
        for run in site.workspace.runs():
            if run.manifest.from_app and run.state in ("pending", "crashed"):
                site.jobs.start("resume", run.name)


def _take(visit: Visit, feed: Feed, path: Path, kind: RunKind, *, is_trial: bool) -> dict[str, str]:
    """Take in the file's verdicts, or start its table's run. Return the answer for the page."""
    settings = with_renames(given_settings(visit.site.config, feed=feed.name), feed)
    content = content_of(path, feed, settings)
    if content == "verdicts":
        its_feed = feed_of_sheet(visit.workspace, path)
        feed = its_feed if its_feed and its_feed.name in visit.feeds else feed
        intake = take_in(feed, path, user=visit.user, overrules=False)
        return {"said": " ".join(intake.lines()) or "It has no new verdict."}
    is_other = content == "another table"
    kind = "run" if is_other else kind
    run = _open(visit, feed, kind, [str(path)], is_trial=is_trial, is_other_table=is_other)
    visit.site.jobs.start("resume", run.name)
    return {"next": f"/runs/{run.name}?watch=1"}


def _open(visit: Visit, feed: Feed, kind: RunKind, sources: list[str], **fields: bool) -> Run:
    return open_run(feed, kind, sources, visit.site.config, {}, None, from_app=True, **fields)


def _safe_name(name: str) -> str:
    """Return the end of an uploaded file's name, without its folders or any unusual character."""
    without_folders = name.replace("\\", "/").rpartition("/")[2]
    return re.sub(r"[^\w .()-]", "_", without_folders)[-_LONGEST_NAME:]


async def _receive(request: Request, path: Path, megabytes: int) -> None:
    """Write the request's body to `path`. Raises InputError if it is too large, or no table."""
    most_bytes = megabytes * 10**6
    too_large = InputError(
        f"{path.name} is larger than the limit of {megabytes:,} MB. Use `micad score` on it, or "
        "raise app.upload_megabytes."
    )
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    if not is_table(path):
        raise InputError(f"{path.name} is no table. Give CSV, Excel, Parquet or JSON.")
    with path.open("wb") as stream:
        async for chunk in request.stream():
            if stream.tell() + len(chunk) > most_bytes:
                raise too_large
            stream.write(chunk)
