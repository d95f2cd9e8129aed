"""The queue, a case, and what can be done to it."""

import json
import math
from datetime import date
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from micad.app.site import Visit, Visiting, go
from micad.config import InputError
from micad.explain import explain
from micad.feedback.kinds import suggestions
from micad.report import charts, words
from micad.schemas.summary import About, Case
from micad.store import decisions, queue, users
from micad.store.corrections import parsed
from micad.store.database import AMONG, Database
from micad.store.ledger import waiting
from micad.store.queue import View

_MOST_MEMBERS = 100  # of a group, that its page lists
_MOST_PAYMENTS = 400
_LIKELY = 0.5
_ESTIMATES = ("about ", "a ", "another ")

router = APIRouter()


def _view(request: Request) -> View:
    return View.model_validate(dict(request.query_params))


Viewing = Annotated[View, Depends(_view)]


class Opened:
    """A case, its records, and the one of them that is shown."""

    def __init__(self, database: Database, id: int, record: int | None = None) -> None:
        self.case = database.row(
            "select cases.*, text as headline, why, e.user as excepted_by, e.taken as excepted"
            " from cases join headlines on case_id = cases.id"
            " left join exceptions e on e.id = exception where cases.id = ?",
            id,
        )
        own = "select * from records where case_id = ? and counts order by id"
        self.members = database.rows(own, id)
        if not (ids := [each["id"] for each in self.members]):
            raise HTTPException(404, "There is no such case, or its run was superseded or redone.")
        query = "select evidence.*, about from evidence join runs on name = run where id = ?"
        self.shown = database.row(query, record if record in ids else ids[0])
        self.told = Case.model_validate_json(self.shown["told"])
        self.about = About.model_validate_json(self.shown["about"])


@router.get("/")
def queue_page(visit: Visiting, view: Viewing) -> Response:
    with visit.database() as database:
        cases, whole = queue.page_of(database, view)
        runs = database.rows(
            "select name, title, unlisted, incidents from runs where not superseded"
            " order by name desc"
        )
        night = next((each for each in runs if each["name"] == view.run), runs and runs[0])
        return visit.page(
            "queue",
            view=view,
            cases=cases,
            whole=whole,
            pages=math.ceil(whole["count"] / queue.PAGE),
            runs=runs,
            night=night,
            incidents=json.loads(night["incidents"]) if night else [],
            statuses=queue.STATUSES,
            waiting=waiting(visit.workspace),
            done=_done(database, visit),
            **queue.choices(database),
        )


@router.get("/cases/{id}")
def case_page(
    visit: Visiting, view: Viewing, id: int, record: int | None = None, full: bool = False
) -> Response:
    with visit.database() as database:
        opened = Opened(database, id, record)
        shown, members = opened.shown, opened.members[:_MOST_MEMBERS]
        keys = "select key from records join aliases on record = id where case_id = ?"
        seen = "select distinct name, title from sightings join runs on name = run where record = ?"
        told = _told(database, [each["id"] for each in members])
        values: dict[str, Any] = {
            "timeline": decisions.timeline(database, database.column(keys, id), [id]),
            "corrections": decisions.corrections_of(database, shown["id"]),
            "seen": database.rows(seen, shown["id"]),
            "people": sorted({visit.user, *users.names(database)}),
            "history": _history(database, opened),
            "listed": [(each, told[each["id"]]) for each in members],
            "done": _done(database, visit),
        }
    if full:  # the run described only its first cases in full, so the model is asked
        opened.told = explain(visit.workspace, None, run=shown["run"], row=shown["row"])[1][0]
    repair = _repair(opened.told)
    return visit.page("case", view=view, o=opened, single=record, repair=repair, **values)


@router.get("/cases/{id}/{way}")
def step(visit: Visiting, view: Viewing, id: int, way: str) -> Response:
    return onward(visit, view, id, back=way == "previous")


@router.post("/cases/{id}")
def decide(visit: Visiting, view: Viewing, id: int, record: int | None = None) -> Response:
    """The answer is sent once the transaction is on the disk."""
    form, action = visit.form, visit.form.get("action")
    with visit.database(write=True) as database:
        opened = Opened(database, id, record)
        if action == "comment":
            if text := form.get("text", "").strip():
                decisions.comment(database, visit.user, text, case_id=id)
            return go(f"/cases/{id}", view, record=record)
        if form.get("status") != opened.case["status"]:
            raise HTTPException(
                409,
                f"While you looked at this case, its status became '{opened.case['status']}'. "
                "Nothing was changed: load it anew to see who did that.",
            )
        change = _change(database, opened, form, single=record is not None)
        did = decisions.act(database, id, visit.user, *change)
    if action == "assign" or record:
        return go(f"/cases/{id}", view, did=did)
    return onward(visit, view, id, did=did)


@router.post("/undo")
def undo(visit: Visiting, view: Viewing) -> Response:
    with visit.database(write=True) as database:
        case, did = decisions.undo(database, visit.user)
    return go(f"/cases/{case}", view, did=did)


def onward(visit: Visit, view: View, id: int, *, back: bool = False, **more: Any) -> Response:
    with visit.database() as database:
        following = queue.neighbour(database, view, id, back=back)
    return go(f"/cases/{following}" if following else "/", view, page=None, **more)


def _change(
    database: Database, opened: Opened, form: dict[str, str], *, single: bool
) -> tuple[str, str, decisions.Change]:
    """What a form asks for, in words and as a change. A group's decided records stay decided."""
    action, own = form.get("action"), [opened.shown["id"]]
    every = own if single else [each["id"] for each in opened.members]
    ids = own if single else [each["id"] for each in opened.members if not each["verdict"]] or every
    if action in ("anomaly", "normal"):
        whom = opened.told.name if len(ids) == 1 else f"{len(ids):,} records"
        whom = whom if len(opened.members) > 1 else ""
        return words.SAID[action], whom, {"verdicts": [(each, action) for each in ids]}
    if action == "reopen":
        return "reopened", "", {"verdicts": [(each, None) for each in every], "exception": None}
    if action == "follow":
        follow = not opened.case["follow"]
        return "followed up" if follow else "stopped following up", "", {"follow": int(follow)}
    if action == "assign":
        name = form.get("assignee", "")[:100]
        return "assigned", f"to {name or 'nobody'}", {"assignee": name or None}
    if action == "accept":
        told = _told(database, ids)
        repairs = [(each, *repair) for each in told if (repair := _repair(told[each]))]
    elif action == "correct":
        ids, name = ids if form.get("all") else own, form.get("variable", "")
        values = [parsed(form.get("value", ""), c) for c in opened.about.columns if c.name == name]
        repairs = [(each, name, value) for each in ids for value in values]
    else:
        raise InputError("That is nothing that can be done to a case.")
    if not repairs:
        raise InputError("There is no value to put in. Choose a column, and type the right one.")
    text = f"{repairs[0][1]} to {repairs[0][2] or 'blank'}"
    text += f", and {len(repairs) - 1:,} more" if len(repairs) > 1 else ""
    return "corrected", text, {"verdicts": [(id, "anomaly") for id in ids], "corrections": repairs}


def _repair(told: Case) -> tuple[str, str] | None:
    """The column to correct, and its value. That must be exact, or its check must vouch for it."""
    exact = {each.name for each in told.suspects if not each.expected.startswith(_ESTIMATES)}
    for each in told.findings:
        known = (each.confidence or 0) >= _LIKELY or each.variable in exact
        if each.variable and each.expected is not None and known:
            return each.variable, each.expected
    return None


def _told(database: Database, ids: list[int]) -> dict[int, Case]:
    found = database.rows(f"select id, told from evidence where id {AMONG}", ids)
    return {id: Case.model_validate_json(told) for id, told in found}


def _done(database: Database, visit: Visit) -> dict[str, Any] | None:
    """What the user did just before this page, and the exception that this suggests."""
    name = "(select name from records where case_id = events.case_id) as name"
    query = f"select *, {name} from events where seq = ? and user = ?"
    event = database.row(query, visit.did, visit.user)
    dismissed = event and event["action"] == "dismissed"
    hints = suggestions(database, case=event["case_id"]) if dismissed else []
    return event and {**event, "hint": hints[0] if hints else None}


def _history(database: Database, opened: Opened) -> tuple[str, int, charts.Chart] | None:
    """The party, the number of its other payments, and their chart."""
    about, values = opened.about, json.loads(opened.shown["record"])
    party, day, amount = (values.get(each) for each in (about.entity, about.date, about.amount))
    if None in (party, day, amount) or not math.isfinite(amount):
        return None
    others = database.rows(
        "select day, amount from payments where party = ? and (day, amount) != (?, ?)"
        " and abs(amount) < 1e300 and day between '1000' and '9000'"
        f" order by day desc limit {_MOST_PAYMENTS}",
        str(party),
        *(own := (day[:10], amount)),
    )
    if not others or not date.min.isoformat() < own[0] < "9000":
        return None
    return str(party), len(others), charts.history_chart(str(about.amount), others, own)
