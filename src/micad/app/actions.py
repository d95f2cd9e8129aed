"""What a reviewer can do to cases: from the posted form to actions in the log."""

import json
from sqlite3 import Row
from typing import Literal, NamedTuple

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from micad.app.exceptions import bring_back_held_records
from micad.app.opened_case import OpenedCase, is_undecided, require_version
from micad.app.queue_page import go_to_neighbour
from micad.app.site import Viewing, Visiting, redirect
from micad.config import InputError
from micad.report import words
from micad.schemas.columns import own_columns
from micad.store import undoing
from micad.store.cases import IS_OPEN
from micad.store.corrections import is_unchanged, parse_correction
from micad.store.database import AMONG, Database
from micad.store.decisions import COMMENTED, Change, Reviewer
from micad.store.levels import tier_if_open

router = APIRouter()

Correction = tuple[int, str, str]  # a record's id, a variable, and its right value
_MOVES_ON = ("anomaly", "normal", "accept", "correct", "follow")
_CHOSEN = "case-"  # a ticked case of the queue is the field case-ID, with the version that was seen


class Action(NamedTuple):
    """A change, with the `verb` and the `text` under which the timeline shows it."""

    verb: str
    text: str
    change: Change


class Panel(BaseModel):
    """The one form of a case's page. Whichever button is pressed, all its fields come along.

    Attributes:
        action: The button.
        withdraw: Or the variable whose correction is to be removed.
        value: The right value of `variable`; with `all`, also in each undecided record of
            its group that has the same wrong value.
        assigned: The assignee that the page showed.
        text: A comment.
    """

    version: int
    action: Literal[
        "anomaly", "normal", "accept", "correct", "follow", "reopen", "assign", "comment", ""
    ] = ""
    withdraw: str = ""
    variable: str = ""
    value: str = ""
    all: bool = False
    assignee: str | None = Field(None, max_length=100)
    assigned: str | None = None
    text: str = ""


@router.post("/cases/{id}")
def decide(visit: Visiting, view: Viewing, id: int, record: int | None = None) -> Response:
    """Do what the form asks to a case, or to one `record` of it, and answer once it is on disk."""
    panel = Panel.model_validate(visit.form)
    with visit.database(write=True) as database:
        opened = OpenedCase(database, visit.feeds, id, record)
        require_version(database, opened.case, panel.version)
        reviewer, event = Reviewer(database, opened.feed, visit.user), None
        if text := panel.text.strip():
            event = reviewer.change_case(id, COMMENTED, text, {}, record=record)
        shown_assignee = opened.case["assignee"] or "" if panel.assigned is None else panel.assigned
        if panel.assignee not in (None, shown_assignee):
            event = reviewer.change_case(id, *_assigning(panel.assignee))
        action = _action_of(database, opened, panel)
        if action:
            event = reviewer.change_case(id, *action, record=_only_record(opened, action))
        # Go on from where the case stood; or, if its verdict has raised its kind, with those.
        tier = max(opened.case["tier"], tier_if_open(database, opened.case))
        is_decided = not database.value(f"select {IS_OPEN} from cases where id = ?", id)

    if panel.value and not (action and action.verb == "corrected") and "page" in visit.form:
        typed = {name: visit.form.get(name, "") for name in ("variable", "value", "all")}
        visit.site.drafts.keep(visit.user, visit.form["page"], typed)
    if panel.action not in _MOVES_ON:
        return redirect(f"/cases/{id}", view, record=record, did=event)
    if is_decided or panel.action == "follow":
        return go_to_neighbour(visit, view, id, tier=tier, stake=opened.case["stake"], did=event)
    return redirect(f"/cases/{id}", view, members=opened.page_of_shown, did=event)


@router.post("/cases")
def decide_several(visit: Visiting, view: Viewing) -> Response:
    """Do one thing to all the cases that are ticked in the queue, or to none of them."""
    form, asked = visit.form, visit.form.get("action")
    versions = {name.removeprefix(_CHOSEN): form[name] for name in form if name.startswith(_CHOSEN)}
    if not versions or not "".join([*versions, *versions.values()]).isdecimal():
        raise InputError("No case is ticked. Tick some, and then choose what to do with them.")
    first = None
    with visit.database(write=True) as database:
        for id, version in versions.items():
            opened = OpenedCase(database, visit.feeds, int(id or 0))
            require_version(database, opened.case, int(version or 0))
            if asked in ("anomaly", "normal"):
                action = _deciding(opened, asked)
            elif asked == "follow":
                action = Action("followed up", "", {"follow": 1})
            elif asked == "assign":
                action = _assigning(form.get("assignee", "")[:100])
            else:
                raise InputError("That is nothing that can be done to several cases.")
            reviewer = Reviewer(database, opened.feed, visit.user)
            event = reviewer.change_case(opened.case["id"], *action, part_of=first)
            first = first or event
    return redirect("/", view, did=first)


class Undoing(BaseModel):
    """The form that names the first `event` of the action to undo."""

    event: int


@router.post("/undo")
def undo(visit: Visiting, view: Viewing) -> Response:
    """Take back one of the user's own actions, and show what it was about."""
    action = Undoing.model_validate(visit.form).event
    with visit.database(write=True) as database:
        event = undoing.undo(database, visit.user, visit.feeds, action)
        undone = database.row("select * from events where seq = ?", action)
        is_on_several = database.value("select 1 from events where part_of = ?", action)
    if exception := json.loads(undone["change"]).get("exception"):
        bring_back_held_records(visit, exception)
    if is_on_several:
        return redirect("/", view, did=event)
    if undone["case_id"] is None:
        return redirect("/exceptions", did=event)
    return redirect(f"/cases/{undone['case_id']}", view, did=event)


def _action_of(database: Database, opened: OpenedCase, panel: Panel) -> Action | None:
    """Return what the pressed button does, beside storing the comment and the assignee."""
    asked = panel.action
    if panel.value and asked in ("normal", "accept"):
        raise InputError(
            f"You typed a right {panel.variable}, which would be lost. Save it, or clear it first."
        )
    if panel.withdraw:
        change: Change = {"corrections": [(opened.shown["id"], panel.withdraw, None)]}
        return Action("removed the correction", f"of {panel.withdraw}", change)
    if asked == "correct" or (asked == "anomaly" and panel.value):
        return _correcting(opened, _typed_values(database, opened, panel), asked == "anomaly")
    if asked in ("anomaly", "normal"):
        return _deciding(opened, asked)
    if asked == "accept":
        repairs = [(member["id"], *json.loads(member["repair"])) for member in opened.repairable]
        if not repairs:
            raise InputError("There is no sure value to accept. Type the right one.")
        return _correcting(opened, repairs)
    if asked == "reopen":
        records = [member["id"] for member in opened.in_view]
        verdicts = [(record, None) for record in records]
        change = {"verdicts": verdicts, "unmended": records, "exception": None}
        return Action("reopened", _corrections_lost(opened, opened.in_view), change)
    if asked == "follow":
        follow = not opened.case["follow"]
        verb = "followed up" if follow else "stopped following up"
        return Action(verb, "", {"follow": int(follow)})
    return None


def _assigning(name: str | None) -> Action:
    return Action("assigned", f"to {name or 'nobody'}", {"assignee": name or None})


def _deciding(opened: OpenedCase, verdict: str) -> Action:
    """Return the action that gives a verdict on the records that the page's buttons are about."""
    targets = opened.targets
    whom = words.counted(len(targets), "record") if len(targets) > 1 else ""
    lost = _corrections_lost(opened, targets) if verdict == "normal" else ""
    change = {"verdicts": [(member["id"], verdict) for member in targets]}
    return Action(words.STATUS_OF_VERDICT[verdict], f"{whom} {lost}".strip(), change)


def _corrections_lost(opened: OpenedCase, members: list[Row]) -> str:
    """Return the words for the corrections that go when these records are no longer confirmed."""
    count = sum(member["id"] in opened.corrected for member in members)
    return f"and took back {words.counted(count, 'correction')}" if count else ""


def _typed_values(database: Database, opened: OpenedCase, panel: Panel) -> list[Correction]:
    """Return the typed value for each record that is meant, and does not have it already."""
    column = next(
        (each for each in own_columns(opened.about.columns) if each.name == panel.variable), None
    )
    if column is None or not panel.value:
        raise InputError("There is no value to put in. Choose a column, and type the right one.")
    value = parse_correction(panel.value, column)
    records = [member["id"] for member in (opened.targets if panel.all else [opened.shown])]
    stored = database.pairs(f"select id, record from evidence where id {AMONG}", records)
    values = {id: json.loads(stored[id]) for id in records}
    shown = values[opened.shown["id"]]
    if is_unchanged(shown, column, value):
        raise InputError(
            f"The {column.name} is {value or 'blank'} already, so there is nothing to correct. "
            "If the record is in order, clear the value and dismiss it."
        )
    alike = [id for id in records if values[id].get(column.name) == shown.get(column.name)]
    return [(record, column.name, value) for record in alike]


def _correcting(
    opened: OpenedCase, corrections: list[Correction], confirms_all: bool = False
) -> Action:
    """Return the action that stores the corrections, and confirms those records or all."""
    variables = ", ".join(dict.fromkeys(variable for _, variable, _ in corrections))
    values = {value for _, _, value in corrections}
    text = f"{variables} to {values.pop() or 'blank'}" if len(values) == 1 else variables
    if len(corrections) > 1:
        text += f" in {len(corrections):,} records"
    confirmed = {record for record, _, _ in corrections}
    others = {member["id"] for member in opened.in_view if is_undecided(member)} - confirmed
    if others and confirms_all:
        text += f", and confirmed {len(others):,} more"
        confirmed |= others
    elif others:
        text += f", and left {len(others):,} to decide"
    verdicts = [(record, "anomaly") for record in sorted(confirmed)]
    return Action("corrected", text, {"verdicts": verdicts, "corrections": corrections})


def _only_record(opened: OpenedCase, action: Action) -> int | None:
    """Return the one record of a group that an action is about; None if it is about more."""
    touched = action.change.get("verdicts") or action.change.get("corrections", [])
    return touched[0][0] if len(touched) == 1 < len(opened.members) else None
