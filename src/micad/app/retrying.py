"""Trying a run again that did not end well, and accepting the renamed columns that stopped it."""

from fastapi import APIRouter, HTTPException, Response

from micad.app.site import Visit, Visiting, redirect
from micad.reading.missing_columns import suggested_renames
from micad.store import renames
from micad.store.runs import Run

CAN_BE_RETRIED = ("failed", "crashed", "cancelled")

router = APIRouter()


@router.post("/runs/{name}/retry")
def retry(visit: Visiting, name: str) -> Response:
    """Resume a run under today's settings, and watch it."""
    return _resume(visit, _unfinished_run(visit, name))


@router.post("/runs/{name}/rename")
def accept_renames(visit: Visiting, name: str) -> Response:
    """Keep for the feed the new names that a refusal has suggested, and try its run again."""
    run = _unfinished_run(visit, name)
    suggested = suggested_renames(run.manifest.error or "")
    if not suggested or visit.form.get("renames") != str(suggested):
        raise HTTPException(409, "Nothing was stored: this run now has another refusal.")
    with visit.database(write=True) as database:
        renames.accept_renames(database, run.feed.name, visit.user, suggested)
    return _resume(visit, run)


@router.post("/renames/forget")
def forget_rename(visit: Visiting, feed: str = "") -> Response:
    """Stop reading the column that the form names under its former name."""
    with visit.database(write=True) as database:
        renames.forget_rename(database, visit.feed(feed).name, visit.form.get("written", ""))
    return redirect("/runs")


def _unfinished_run(visit: Visit, name: str) -> Run:
    """Return a run that can be tried again, or refuse."""
    run = visit.run(name)
    if run.state not in CAN_BE_RETRIED:
        raise HTTPException(409, f"There is nothing to try again: this run is now {run.state}.")
    return run


def _resume(visit: Visit, run: Run) -> Response:
    visit.site.jobs.start("resume", run.name)
    return redirect(f"/runs/{run.name}", watch=1)
