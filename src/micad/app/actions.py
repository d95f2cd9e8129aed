"""What a reviewer can do to a case: from the posted form to a change in the database."""

from typing import NamedTuple

from fastapi import APIRouter, HTTPException, Response

from micad.app.opened_case import OpenedCase, details_of
from micad.app.queue_page import go_to_neighbour
from micad.app.site import Viewing, Visiting, redirect
from micad.cases.repairs import offered_repair
from micad.config import InputError
from micad.report import words
from micad.store.corrections import parse_correction
from micad.store.database import Database
from micad.store.decisions import Change, Reviewer, undo_last_action
from micad.store.levels import tier_if_open

router = APIRouter()

Correction = tuple[int, str, str]  # a record's id, a variable, and its right value


class Action(NamedTuple):
    """A change, with the `verb` and the `text` under which the timeline shows it."""

    verb: str
    text: str
    change: Change


@router.post("/cases/{id}")
def decide(visit: Visiting, view: Viewing, id: int, record: int | None = None) -> Response:
    """Do what the form asks to a case, or to one `record` of it, and answer once it is on disk."""
    form, asked = visit.form, visit.form.get("action")
    with visit.database(write=True) as database:
        opened = OpenedCase(database, visit.feeds, id, record)
        reviewer = Reviewer(database, opened.feed, visit.user)
        if asked == "comment":
            if text := form.get("text", "").strip():
                reviewer.add_comment(text, case_id=id)
            return redirect(f"/cases/{id}", view, record=record)
        if form.get("status") != opened.case["status"]:
            raise HTTPException(
                409,
                f"While you looked at this case, its status became '{opened.case['status']}'. "
                "Nothing was changed: load it anew to see who did that.",
            )
        action = _action_of(database, opened, form, single=record is not None)
        event = reviewer.change_case(id, *action)
        # Go on from where the case stood; or, if its verdict has raised its kind, with those.
        tier = max(opened.case["tier"], tier_if_open(database, opened.case))
    if asked == "assign" or record:
        return redirect(f"/cases/{id}", view, did=event)
    return go_to_neighbour(visit, view, id, tier=tier, did=event)


@router.post("/undo")
def undo(visit: Visiting, view: Viewing) -> Response:
    """Take back the user's last action, and show its case."""
    with visit.database(write=True) as database:
        case, event = undo_last_action(database, visit.user, visit.feeds)
    return redirect(f"/cases/{case}", view, did=event)


def _action_of(
    database: Database, opened: OpenedCase, form: dict[str, str], *, single: bool
) -> Action:
    """Return what a form asks for: of the shown record if `single`, or else of the whole case.

    A verdict on a group leaves its decided records as they are, unless all are decided.
    """
    asked, shown = form.get("action"), opened.shown["id"]
    members = [member for member in opened.members if member["id"] == shown or not single]
    every = [member["id"] for member in members]
    targets = [
        member["id"] for member in members if not (member["verdict"] or member["mended"])
    ] or every

    if asked in ("anomaly", "normal"):
        whom = opened.details.name if len(targets) == 1 else f"{len(targets):,} records"
        change: Change = {"verdicts": [(record, asked) for record in targets]}
        return Action(
            words.STATUS_OF_VERDICT[asked], whom if len(opened.members) > 1 else "", change
        )
    if asked == "reopen":
        withdrawn = [(record, None) for record in every]
        unmended = [(member["id"], 0) for member in members if member["mended"]]
        change = {"verdicts": withdrawn, "mended": unmended, "exception": None}
        return Action("reopened", "", change)
    if asked == "follow":
        follow = not opened.case["follow"]
        verb = "followed up" if follow else "stopped following up"
        return Action(verb, "", {"follow": int(follow)})
    if asked == "assign":
        name = form.get("assignee", "")[:100]
        return Action("assigned", f"to {name or 'nobody'}", {"assignee": name or None})
    if asked == "accept":
        return _correcting(targets, _expected_values(database, targets))
    if asked == "correct":
        targets = targets if form.get("all") else [shown]
        return _correcting(targets, _typed_value(opened, form, targets))
    raise InputError("That is nothing that can be done to a case.")


def _expected_values(database: Database, records: list[int]) -> list[Correction]:
    """Return the repair that is offered for each of these records that has one."""
    repairs = {id: offered_repair(case) for id, case in details_of(database, records).items()}
    return [(id, *repair) for id, repair in repairs.items() if repair]


def _typed_value(opened: OpenedCase, form: dict[str, str], records: list[int]) -> list[Correction]:
    """Return the form's value for each of these records; nothing if its column is unknown."""
    for column in opened.about.columns:
        if column.name == form.get("variable"):
            value = parse_correction(form.get("value", ""), column)
            return [(record, column.name, value) for record in records]
    return []


def _correcting(records: list[int], corrections: list[Correction]) -> Action:
    """Return the action that confirms the records, and stores the corrections."""
    if not corrections:
        raise InputError("There is no value to put in. Choose a column, and type the right one.")
    _, variable, value = corrections[0]
    text = f"{variable} to {value or 'blank'}"
    if len(corrections) > 1:
        text += f", and {len(corrections) - 1:,} more"
    verdicts = [(record, "anomaly") for record in records]
    return Action("corrected", text, {"verdicts": verdicts, "corrections": corrections})
