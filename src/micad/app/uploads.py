"""Checking a file that is dropped on the page."""

import re
from pathlib import Path
from tempfile import mkdtemp
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from micad.app.site import Visiting
from micad.config import InputError
from micad.reading import is_table
from micad.runs.opening import open_run
from micad.store.files import remove

_LONGEST_NAME = 60

router = APIRouter()


@router.get("/check")
def check_page(visit: Visiting, feed: str = "") -> Response:
    """Show the form for a file, which is judged in the chosen `feed`."""
    chosen, most = visit.feed(feed), visit.site.settings.upload_megabytes
    return visit.page("check", feed=chosen.name, most=most, current=chosen.current())


@router.put("/check")
async def check_file(
    request: Request,
    visit: Visiting,
    name: str,
    kind: Literal["run", "score"] = "run",
    feed: str = "",
) -> Response:
    """Take the body for a table, and answer with where to watch its run, or with a refusal."""
    chosen = visit.feed(feed)
    folder = Path(mkdtemp(dir=visit.workspace.folder("review/uploads")))
    path = folder / _safe_name(name)
    try:
        await _receive(request, path, visit.site.settings.upload_megabytes)
        run = await run_in_threadpool(open_run, chosen, kind, [str(path)], visit.site.config, {})
    except BaseException as error:
        remove(folder)
        if isinstance(error, InputError):
            return JSONResponse({"refusal": str(error)}, 400)
        raise
    visit.site.jobs.start("resume", run.name)
    return JSONResponse({"next": f"/runs/{run.name}?watch=1"})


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
        raise InputError(
            f"{path.name} is not named like a table. Give CSV, Excel, Parquet or JSON."
        )
    with path.open("wb") as stream:
        async for chunk in request.stream():
            if stream.tell() + len(chunk) > most_bytes:
                raise too_large
            stream.write(chunk)
