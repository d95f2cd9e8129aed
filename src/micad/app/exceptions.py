"""Declaring a kind of record fine: proposing, listing and revoking exceptions."""

from datetime import date

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, Field

from micad.app.opened_case import OpenedCase
from micad.app.queue_page import go_to_neighbour
from micad.app.site import Viewing, Visiting, redirect
from micad.config import InputError
from micad.feedback.kinds import kinds_of_case, suggest_exceptions
from micad.store import exceptions
from micad.store.decisions import Reviewer
from micad.store.exceptions import RecordKind

router = APIRouter()


class ExceptionForm(BaseModel):
    """A request for an exception, in the feed of the `case` from which it is made, or `in_feed`."""

    kind: str  # a RecordKind as JSON
    note: str = Field("", max_length=200)
    until: date | None = None
    case: int | None = None
    in_feed: str = ""


@router.get("/exceptions")
def exceptions_page(visit: Visiting) -> Response:
    """List the exceptions of the user's feeds, under those that are suggested."""
    with visit.database() as database:
        listed = exceptions.list_exceptions(database, visit.feeds)
        suggested = [hint for feed in visit.feeds for hint in suggest_exceptions(database, feed)]
    return visit.page("exceptions", listed=listed, suggested=suggested)


@router.get("/exceptions/new")
def proposal_page(
    visit: Visiting,
    view: Viewing,
    case: int | None = None,
    kind: str | None = None,
    in_feed: str = "",
) -> Response:
    """Offer the kinds of a `case`, and show what excepting the chosen `kind` would do."""
    chosen = RecordKind.model_validate_json(kind) if kind else None
    with visit.database() as database:
        opened = OpenedCase(database, visit.feeds, case) if case else None
        feed = opened.feed if opened else visit.feed(in_feed).name
        kinds = kinds_of_case(database, case) if case else []
        if chosen and chosen not in kinds:
            kinds.append(chosen)
        if not kinds:
            raise InputError("This case's records have nothing in common to except. Dismiss it.")
        chosen = chosen or kinds[0]
        effect = exceptions.effect_of(database, feed, chosen)
    return visit.page(
        "fine", view=view, opened=opened, feed=feed, kinds=kinds, chosen=chosen, effect=effect
    )


@router.post("/exceptions")
def add_exception(visit: Visiting, view: Viewing) -> Response:
    """Make the exception that the form describes, and move on from its case if it has one."""
    form = ExceptionForm.model_validate({name: text for name, text in visit.form.items() if text})
    kind = RecordKind.model_validate_json(form.kind)
    if form.until and form.until < date.today():
        raise InputError("That day has passed. Choose a later one, or none.")
    with visit.database(write=True) as database:
        if form.case:
            feed = OpenedCase(database, visit.feeds, form.case).feed
        else:
            feed = visit.feed(form.in_feed).name
        if kind in exceptions.excepted_kinds(database, feed):
            raise InputError("There is such an exception already.")
        id = exceptions.add_exception(
            database, feed, visit.user, kind, form.note.strip(), form.until
        )
        if not form.case:
            return redirect("/exceptions")
        event = Reviewer(database, feed, visit.user).log_event(
            "made an exception:",
            kind.words(),
            case_id=form.case,
            change={"exception": id},  # so that Undo revokes it
        )
    return go_to_neighbour(visit, view, form.case, did=event)


@router.post("/exceptions/{id}/revoke")
def revoke_exception(visit: Visiting, id: int) -> Response:
    """End an exception of one of the user's feeds."""
    with visit.database(write=True) as database:
        if database.value("select feed from exceptions where id = ?", id) not in visit.feeds:
            raise HTTPException(404, "There is no such exception.")
        exceptions.revoke_exception(database, visit.user, id)
    return redirect("/exceptions")
