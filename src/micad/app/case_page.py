"""The page of one case: its evidence, its party's history, and its timeline."""

import json
import math
from datetime import date
from typing import Any, NamedTuple

from fastapi import APIRouter, Response

from micad.app.opened_case import OpenedCase, details_of, last_action
from micad.app.site import Viewing, Visiting
from micad.cases.repairs import offered_repair
from micad.explain import explain
from micad.feedback.recording import MOST_PAYMENTS_OF_A_PARTY
from micad.report import charts
from micad.store import decisions, users
from micad.store.cases import history_name
from micad.store.changes import changes_of
from micad.store.database import Database
from micad.store.levels import move_of

_MOST_MEMBERS = 100  # of a group, that its page lists
_MOST_PAYMENTS = 400  # in a party's chart

router = APIRouter()


class PartyHistory(NamedTuple):
    """A party, the number of its other payments that are drawn, and their chart.

    Attributes:
        is_cut_short: Whether the party may have earlier payments that are not drawn.
    """

    party: str
    payments: int
    is_cut_short: bool
    chart: charts.Chart


@router.get("/cases/{id}")
def case_page(
    visit: Visiting, view: Viewing, id: int, record: int | None = None, full: bool = False
) -> Response:
    """Show a case, or one `record` of its group. With `full`, the model is asked for more."""
    with visit.database() as database:
        opened = OpenedCase(database, visit.feeds, id, record)
        shown, members = opened.shown, opened.members[:_MOST_MEMBERS]
        keys = database.column("select key from records where case_id = ?", id)
        details = details_of(database, [member["id"] for member in members])
        values: dict[str, Any] = {
            "timeline": decisions.timeline(database, opened.feed, keys, [id]),
            "corrections": decisions.corrections_of(database, shown["id"]),
            "changes": [
                {**change, "cells": json.loads(change["cells"])}
                for change in changes_of(database, shown["id"])
            ],
            "seen": database.rows(
                "select distinct name, title from sightings join runs on name = run"
                " where record = ?",
                shown["id"],
            ),
            "people": sorted({visit.user, *users.user_names(database, opened.feed)}),
            "move": move_of(database, opened.case),
            "history": _party_history(database, opened),
            "listed": [(member, details[member["id"]]) for member in members],
            "done": last_action(database, visit),
        }
    if full:  # a run describes only its first cases in full
        _, cases = explain(visit.feed(opened.feed), None, run=shown["run"], row=shown["row"])
        opened.details = cases[0]
    repair = offered_repair(opened.details)
    return visit.page("case", view=view, opened=opened, single=record, repair=repair, **values)


def _party_history(database: Database, opened: OpenedCase) -> PartyHistory | None:
    """Return the other payments of the shown record's party, if it has any that can be drawn."""
    about, values = opened.about, json.loads(opened.shown["record"])
    party, time, amount = (values.get(name) for name in (about.entity, about.date, about.amount))
    if None in (party, time, amount) or not math.isfinite(amount):
        return None
    day, currency = time[:10], values.get(about.currency)
    # Wild years and amounts would overflow the chart's axes.
    others = database.rows(
        "select day, amount, times - ((day, amount) = (?, ?)) as others from payments"
        " where feed = ? and party = ? and others > 0"
        " and abs(amount) < 1e300 and day between '1000' and '9000'"
        f" order by day desc limit {_MOST_PAYMENTS}",
        *(day, amount, opened.feed, history_name(str(party), currency)),
    )
    if not others or not date.min.isoformat() < day < "9000":
        return None
    name = values.get(about.entity_name) or party
    payments = [(other["day"], other["amount"]) for other in others for _ in range(other["others"])]
    chart = charts.history_chart(str(about.amount), payments, (day, amount))
    is_cut_short = len(others) + 1 >= MOST_PAYMENTS_OF_A_PARTY
    return PartyHistory(history_name(str(name), currency), len(payments), is_cut_short, chart)
