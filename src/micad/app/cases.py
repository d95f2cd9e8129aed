"""The queue, a case, and what can be done to it."""

import json
import math
from dataclasses import dataclass
from datetime import date
from sqlite3 import Row
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import BaseModel

from micad.app.site import Visit, Visiting, go
from micad.config import InputError
from micad.explain import explain
from micad.feedback.kinds import suggestions
from micad.report import charts, words
from micad.schemas.columns import Column
from micad.schemas.summary import Case, Rule
from micad.store import decisions, queue, users
from micad.store.corrections import parsed
from micad.store.database import Database
from micad.store.decisions import Change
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


class About(BaseModel):
    """What a case's page needs of its run."""

    entity: str | None
    amount: str | None
    date: str | None
    threshold: float
    rules: list[Rule]
    columns: list[Column]


@dataclass
class Opened:
    """A case, its records, and the one of them that is shown."""

    case: Row
    members: list[Row]
    shown: Row
    told: Case
    about: About

    @classmethod
    def of(cls, database: Database, id: int, record: int | None = None) -> "Opened":
        case = database.execute(
            "select cases.*, text as headline, why, e.user as excepted_by, e.taken as excepted"
            " from cases join headlines on case_id = cases.id"
            " left join exceptions e on e.id = exception where cases.id = ?",
            [id],
        ).fetchone()
        members = database.execute(
            "select * from records where case_id = ? and counts order by id", [id]
        ).fetchall()
        if not members:
            raise HTTPException(404, "There is no such case, or its run was superseded or redone.")
        chosen = next((each for each in members if each["id"] == record), members[0])
        shown = database.execute(
            "select evidence.*, title, about from evidence join runs on name = run where id = ?",
            [chosen["id"]],
        ).fetchone()
        told, about = Case.model_validate_json(shown["told"]), json.loads(shown["about"])
        return cls(case, members, shown, told, About(**about))

    def repair(self) -> tuple[str, str] | None:
        """Return the column to correct, and what it should hold."""
        return _repair(self.told)


@router.get("/")
def queue_page(visit: Visiting, view: Viewing) -> Response:
    with visit.database() as database:
        cases, whole = queue.page_of(database, view)
        runs = database.execute(
            "select name, title, unlisted, incidents from runs where not superseded"
            " order by name desc"
        ).fetchall()
        chosen = next((each for each in runs if each["name"] == view.run), runs and runs[0])
        checks, columns, assignees = queue.choices(database)
        return visit.page(
            "queue",
            view=view,
            cases=cases,
            whole=whole,
            pages=math.ceil(whole["count"] / queue.PAGE),
            runs=runs,
            night=chosen,
            incidents=json.loads(chosen["incidents"]) if chosen else [],
            checks=checks,
            columns=columns,
            assignees=assignees,
            statuses=queue.STATUSES,
            waiting=waiting(visit.workspace),
            done=_done(database, visit),
        )


@router.get("/cases/{id}")
def case_page(
    visit: Visiting, view: Viewing, id: int, record: int | None = None, full: bool = False
) -> Response:
    with visit.database() as database:
        opened = Opened.of(database, id, record)
        keys = database.execute(
            "select key from records join aliases on record = id where case_id = ?", [id]
        )
        seen = database.execute(
            "select distinct name, title from sightings join runs on name = run where record = ?",
            [opened.shown["id"]],
        )
        values: dict[str, Any] = {
            "timeline": decisions.timeline(database, [key for (key,) in keys], id),
            "corrections": decisions.corrections_of(database, opened.shown["id"]),
            "seen": seen.fetchall(),
            "people": sorted({visit.user, *users.names(database)}),
            "history": _history(database, opened),
            "listed": _listed(database, opened.members[:_MOST_MEMBERS]),
            "done": _done(database, visit),
        }
    if full:  # the run described only its first cases in full, so the model is asked
        shown = opened.shown
        opened.told = explain(visit.workspace, None, run=shown["run"], row=shown["row"])[1][0]
    return visit.page("case", view=view, o=opened, single=record, **values)


@router.get("/cases/{id}/{way}")
def step(visit: Visiting, view: Viewing, id: int, way: str) -> Response:
    with visit.database() as database:
        return onward(database, view, id, back=way == "previous")


@router.post("/cases/{id}")
def decide(visit: Visiting, view: Viewing, id: int, record: int | None = None) -> Response:
    """The answer is sent once the transaction is on the disk."""
    form, user, action = visit.form, visit.user, visit.form.get("action", "")
    with visit.database(write=True) as database:
        opened = Opened.of(database, id, record)
        if action == "comment":
            if text := form.get("text", "").strip():
                decisions.comment(database, user, text, case_id=id)
            return go(f"/cases/{id}", view, record=record)
        if form.get("status") != opened.case["status"]:
            raise HTTPException(
                409,
                f"While you looked at this case, its status became '{opened.case['status']}'. "
                "Nothing was changed: load it anew to see who did that.",
            )
        said, text, change = _change(database, opened, form, single=record is not None)
        did = decisions.act(database, id, user, said, text, change)
    if action == "assign" or record:
        return go(f"/cases/{id}", view, did=did)
    with visit.database() as database:
        return onward(database, view, id, did=did)


@router.post("/undo")
def undo(visit: Visiting, view: Viewing) -> Response:
    with visit.database(write=True) as database:
        event = decisions.undo(database, visit.user)
    return go(f"/cases/{event['case_id']}", view, did=event["seq"])


def _change(
    database: Database, opened: Opened, form: dict[str, str], *, single: bool
) -> tuple[str, str, Change]:
    """What a form asks for, in words and as a change. A group's decided records stay decided."""
    action, own = form.get("action"), [opened.shown["id"]]
    undecided = [each for each in opened.members if not each["verdict"]] or opened.members
    ids = own if single else [each["id"] for each in undecided]
    whom = opened.told.name if len(ids) == 1 else f"{len(ids):,} records"
    whom = whom if len(opened.members) > 1 else ""
    if action in ("anomaly", "normal"):
        return words.SAID[action], whom, {"verdicts": [(each, action) for each in ids]}
    if action == "reopen":
        ids = own if single else [each["id"] for each in opened.members]
        return "reopened", "", {"verdicts": [(each, None) for each in ids], "exception": None}
    if action == "follow":
        follow = not opened.case["follow"]
        return "followed up" if follow else "stopped following up", "", {"follow": int(follow)}
    if action == "assign":
        name = form.get("assignee", "")[:100]
        return "assigned", f"to {name or 'nobody'}", {"assignee": name or None}
    if action == "accept":
        told = [(each["id"], _repair(each["told"])) for each in _told(database, ids)]
        repairs = [(record, *repair) for record, repair in told if repair]
    elif action == "correct":
        name = form.get("variable", "")
        column = next((each for each in opened.about.columns if each.name == name), None)
        value = parsed(form.get("value", ""), column) if column else ""
        ids = ids if form.get("all") else own
        repairs = [(each, name, value) for each in ids] if column else []
    else:
        raise InputError("That is nothing that can be done to a case.")
    if not repairs:
        raise InputError("There is no value to put in. Choose a column, and type the right one.")
    text = f"{repairs[0][1]} to {repairs[0][2] or 'blank'}"
    text += f", and {len(repairs) - 1:,} more" if len(repairs) > 1 else ""
    verdicts: list[tuple[int, str | None]] = [(each, "anomaly") for each in ids]
    return "corrected", text, {"verdicts": verdicts, "corrections": list(repairs)}


def _repair(told: Case) -> tuple[str, str] | None:
    """An estimate is no repair: the value must be exact, or its check must vouch for it."""
    exact = {each.name for each in told.suspects if not each.expected.startswith(_ESTIMATES)}
    for each in told.findings:
        known = (each.confidence or 0) >= _LIKELY or each.variable in exact
        if each.variable and each.expected is not None and known:
            return each.variable, each.expected
    return None


def _told(database: Database, ids: list[int]) -> list[dict[str, Any]]:
    found = database.execute(
        "select id, told from evidence where id in (select value from json_each(?))",
        [json.dumps(ids)],
    )
    return [{"id": id, "told": Case.model_validate_json(told)} for id, told in found]


def _listed(database: Database, members: list[Row]) -> list[tuple[Row, Case]]:
    told = {each["id"]: each["told"] for each in _told(database, [m["id"] for m in members])}
    return [(each, told[each["id"]]) for each in members]


def onward(database: Database, view: View, id: int, *, back: bool = False, **more: Any) -> Response:
    following = queue.neighbour(database, view, id, back=back)
    return go(f"/cases/{following}" if following else "/", view, page=None, **more)


def _done(database: Database, visit: Visit) -> dict[str, Any] | None:
    """What the user did just before this page, and the exception that this suggests."""
    event = database.execute(
        "select *, (select name from records where case_id = events.case_id) as name from events"
        " where seq = ? and user = ?",
        [visit.did, visit.user],
    ).fetchone()
    dismissed = event and event["action"] == "dismissed"
    hints = suggestions(database, case=event["case_id"]) if dismissed else []
    return event and {**event, "hint": hints[0] if hints else None}


def _history(database: Database, opened: Opened) -> tuple[str, int, charts.Chart] | None:
    """The party, the number of its other payments, and their chart."""
    about, values = opened.about, json.loads(opened.shown["record"])
    party, day, amount = (values.get(each) for each in (about.entity, about.date, about.amount))
    if None in (party, day, amount) or not math.isfinite(amount):
        return None
    own = (day[:10], amount)
    others = database.execute(
        "select day, amount from payments where party = ? and (day, amount) != (?, ?)"
        " and abs(amount) < 1e300 and day between '1000' and '9000' order by day desc limit ?",
        [str(party), *own, _MOST_PAYMENTS],
    ).fetchall()
    if not others or not date.min.isoformat() < own[0] < "9000":
        return None
    chart = charts.history_chart(str(about.amount), list(map(tuple, others)), own)
    return str(party), len(others), chart
