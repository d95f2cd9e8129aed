"""Declaring a kind of record fine: proposing, listing and revoking exceptions."""

from datetime import date

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from micad.app.cases import Opened, Viewing, onward
from micad.app.site import Visiting, go
from micad.config import InputError
from micad.feedback.kinds import proposals, suggestions
from micad.store import decisions, exceptions
from micad.store.exceptions import Kind

router = APIRouter()


class Wish(BaseModel):
    kind: str
    note: str = Field("", max_length=200)
    until: date | None = None
    case: int | None = None


@router.get("/exceptions")
def exceptions_page(visit: Visiting) -> Response:
    with visit.database() as database:
        listed, suggested = exceptions.listed(database), suggestions(database)
    return visit.page("exceptions", listed=listed, suggested=suggested)


@router.get("/exceptions/new")
def proposal_page(
    visit: Visiting, view: Viewing, case: int | None = None, kind: str | None = None
) -> Response:
    with visit.database() as database:
        opened = Opened(database, case) if case else None
        given = [Kind.model_validate_json(kind)] if kind else []
        kinds = list(dict.fromkeys([*(proposals(database, case) if case else []), *given]))
        if not kinds:
            raise InputError("This case's records have nothing in common to except. Dismiss it.")
        chosen = (given or kinds)[0]
        effect = exceptions.effect(database, chosen)
    return visit.page("fine", view=view, o=opened, kinds=kinds, chosen=chosen, effect=effect)


@router.post("/exceptions")
def add(visit: Visiting, view: Viewing) -> Response:
    wish = Wish.model_validate({name: text for name, text in visit.form.items() if text})
    kind = Kind.model_validate_json(wish.kind)
    if wish.until and wish.until < date.today():
        raise InputError("That day has passed. Choose a later one, or none.")
    with visit.database(write=True) as database:
        if kind in exceptions.kinds(database):
            raise InputError("There is such an exception already.")
        made = exceptions.add(database, visit.user, kind, wish.note.strip(), wish.until)
        if not wish.case:
            return go("/exceptions")
        about = {"case_id": wish.case, "change": {"exception": made}}  # undoing revokes it
        did = decisions.note(database, visit.user, "made an exception:", kind.words(), **about)
    return onward(visit, view, wish.case, did=did)


@router.post("/exceptions/{id}/revoke")
def revoke(visit: Visiting, id: int) -> Response:
    with visit.database(write=True) as database:
        exceptions.revoke(database, visit.user, id)
    return go("/exceptions")
