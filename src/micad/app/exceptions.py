"""Declaring a kind of record fine: proposing, listing and revoking exceptions."""

from datetime import date
from sqlite3 import Row
from typing import Annotated

import pandas as pd
from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, Field

from micad.app.notices import notice_of
from micad.app.opened_case import OpenedCase, require_version
from micad.app.queue_page import go_to_neighbour
from micad.app.site import Viewing, Visit, Visiting, redirect
from micad.config import InputError
from micad.feedback.kinds import kinds_of_case, suggest_exceptions
from micad.runs.rejudging import can_be_redone
from micad.store import exceptions
from micad.store.database import Database
from micad.store.decisions import Reviewer
from micad.store.record_kinds import RecordKind
from micad.store.records import plain_rows
from micad.store.stage_files import HELD_BACK

_HELD_A_PAGE = 50
_REDO_CHECKS = "--from=micad"

router = APIRouter()


class ExceptionForm(BaseModel):
    """A request for an exception, in the feed of the `case` from which it is made, or `in_feed`.

    Attributes:
        kind: A RecordKind as JSON.
        version: That of the case, as the page showed it.
    """

    kind: str
    note: str = Field("", max_length=200)
    until: date | None = None
    case: int | None = None
    in_feed: str = ""
    version: int = 0


@router.get("/exceptions")
def exceptions_page(visit: Visiting) -> Response:
    """List the exceptions of the user's feeds, under those that are suggested."""
    with visit.database() as database:
        listed = exceptions.list_exceptions(database, visit.feeds)
        suggested = [hint for feed in visit.feeds for hint in suggest_exceptions(database, feed)]
        notice = notice_of(database, visit)
    return visit.page("exceptions", listed=listed, suggested=suggested, notice=notice)


@router.get("/exceptions/new")
def proposal_page(
    visit: Visiting,
    view: Viewing,
    case: int | None = None,
    kind: str | None = None,
    in_feed: str = "",
) -> Response:
    """Offer a `kind`, or those of a `case`, each with what excepting it would do."""
    with visit.database() as database:
        opened = OpenedCase(database, visit.feeds, case) if case else None
        feed = opened.feed if opened else visit.feed(in_feed).name
        kinds = [RecordKind.model_validate_json(kind)] if kind else []
        kinds += kinds_of_case(database, case) if case else []
        if not kinds:
            raise InputError("This case's records have nothing in common to except. Dismiss it.")
        effects = {kind: exceptions.effect_of(database, feed, kind) for kind in kinds}
    return visit.page("fine", view=view, opened=opened, feed=feed, effects=effects)


@router.post("/exceptions")
def add_exception(visit: Visiting, view: Viewing) -> Response:
    """Make the exception that the form describes, and move on from its case if it has one."""
    form = ExceptionForm.model_validate({name: text for name, text in visit.form.items() if text})
    kind = RecordKind.model_validate_json(form.kind)
    if form.until and form.until < date.today():
        raise InputError("That day has passed. Choose a later one, or none.")
    with visit.database(write=True) as database:
        opened = OpenedCase(database, visit.feeds, form.case) if form.case else None
        feed = opened.feed if opened else visit.feed(form.in_feed).name
        if opened:
            require_version(database, opened.case, form.version)
        if kind in exceptions.excepted_kinds(database, feed):
            raise InputError("There is such an exception already.")
        seen = visit.form.get(f"confirmed {form.kind}")
        if seen and seen != str(exceptions.effect_of(database, feed, kind)["confirmed"]):
            raise HTTPException(
                409, "Nothing was stored: the confirmed cases of that kind have changed meanwhile."
            )
        note = form.note.strip()
        id = exceptions.add_exception(database, feed, visit.user, kind, note, form.until)
        event = Reviewer(database, feed, visit.user).log_event(
            "made an exception:",
            kind.words(),
            case_id=form.case,
            change={"exception": id},
            version=form.version,
        )
    if not opened:
        return redirect("/exceptions", did=event)
    return go_to_neighbour(visit, view, opened.case["id"], did=event)


@router.get("/exceptions/{id}")
def exception_page(
    visit: Visiting, id: int, run: str = "", page: Annotated[int, Query(ge=1)] = 1
) -> Response:
    """Show an exception with the findings that it has held back in one `run`, or in the newest."""
    with visit.database() as database:
        exception = _exception(database, visit, id)
        runs = exceptions.runs_held_back_by(database, exception)
    shown = next((each for each in runs if run in ("", each["name"])), None)
    stored = shown and visit.feed(exception["feed"]).find_run(shown["name"])
    held = pd.DataFrame()
    if stored and (stored.folder / HELD_BACK).exists():
        held = pd.read_parquet(stored.folder / HELD_BACK, filters=[("held", "=", exception["why"])])
    jobs = [visit.site.jobs.latest("resume", each["name"], _REDO_CHECKS) for each in runs]
    return visit.page(
        "exception",
        exception=exception,
        runs=runs,
        shown=shown,
        held=plain_rows(held[(page - 1) * _HELD_A_PAGE : page * _HELD_A_PAGE]),
        page=page,
        more=page * _HELD_A_PAGE < len(held),
        going=any(job.status is None for job in jobs if job),
        failures=[job.last_line for job in jobs if job and job.status],
    )


@router.post("/exceptions/{id}/revoke")
def revoke_exception(visit: Visiting, id: int) -> Response:
    """End an exception of one of the user's feeds, and bring back what it has kept out."""
    with visit.database(write=True) as database:
        exception = _exception(database, visit, id)
        if exception["revoked"]:
            raise HTTPException(409, f"{exception['revoked_by']} has revoked that already.")
        exceptions.set_revoked(database, id, visit.user)
        event = Reviewer(database, exception["feed"], visit.user).log_event(
            "revoked an exception:", exception["why"], change={"revoked": id}, version=0
        )
    is_judging = bring_back_held_records(visit, id)
    return redirect(f"/exceptions/{id}") if is_judging else redirect("/exceptions", did=event)


@router.post("/exceptions/{id}/bring-back")
def bring_back(visit: Visiting, id: int) -> Response:
    """Judge again the runs in which an exception that has ended held findings back."""
    if not bring_back_held_records(visit, id):
        raise InputError(
            "Those runs cannot be judged again, as they were deleted or their files have changed."
        )
    return redirect(f"/exceptions/{id}")


def bring_back_held_records(visit: Visit, id: int) -> bool:
    """Start to judge again the runs in which an exception held findings back; False if none."""
    with visit.database() as database:
        exception = _exception(database, visit, id)
        names = [run["name"] for run in exceptions.runs_held_back_by(database, exception)]
    stored = map(visit.feed(exception["feed"]).find_run, reversed(names))
    runs = [run for run in stored if run and can_be_redone(run)]
    for run in runs:
        visit.site.jobs.start("resume", run.name, _REDO_CHECKS)
    return bool(runs)


def _exception(database: Database, visit: Visit, id: int) -> Row:
    """Return a row of `list_exceptions` in one of the user's feeds. Any other is a 404."""
    for exception in exceptions.list_exceptions(database, visit.feeds):
        if exception["id"] == id:
            return exception
    raise HTTPException(404, "There is no such exception.")
