"""The page of one case: its evidence, its party's history, and its timeline."""

import json
import math
from datetime import date
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Query, Response

from micad.app.notices import notice_of
from micad.app.opened_case import MEMBERS_A_PAGE, OpenedCase, details_of
from micad.app.site import Viewing, Visiting
from micad.explain import explain
from micad.feedback.dealings import MOST_PAYMENTS_OF_A_PARTY
from micad.report import charts
from micad.store import decisions, users
from micad.store.changes import changes_of
from micad.store.database import Database
from micad.store.levels import move_of
from micad.store.money import corrections_of
from micad.store.parties import payments_of

_MOST_PAYMENTS = 400  # in a party's chart

router = APIRouter()


class PartyHistory(NamedTuple):
    """The number of a party's other payments that are drawn, and their chart.

    Attributes:
        currency: That of those payments, where the table has several.
        is_cut_short: Whether the party may have earlier payments that are not drawn.
    """

    currency: str
    payments: int
    is_cut_short: bool
    chart: charts.Chart


@router.get("/cases/{id}")
def case_page(
    visit: Visiting,
    view: Viewing,
    id: int,
    record: int | None = None,
    full: bool = False,
    members: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    """Show a case, or one `record` of its group.

    Args:
        full: Whether to ask the model for more than the run has stored.
        members: The page of a group's list.
    """
    with visit.database() as database:
        opened = OpenedCase(database, visit.feeds, id, record)
        shown = opened.shown
        listed = opened.members[(members - 1) * MEMBERS_A_PAGE : members * MEMBERS_A_PAGE]
        keys = database.column("select key from records where case_id = ?", id)
        details = details_of(database, [member["id"] for member in listed])
        values: dict[str, Any] = {
            "timeline": decisions.timeline(database, opened.feed, keys, [id]),
            "corrections": corrections_of(database, shown["id"]),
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
            "listed": [(member, details[member["id"]]) for member in listed],
            "members_page": members,
            "members_pages": math.ceil(len(opened.members) / MEMBERS_A_PAGE),
            "notice": notice_of(database, visit),
        }
    if full:  # a run describes only its first cases in full
        _, cases = explain(visit.feed(opened.feed), None, run=shown["run"], row=shown["row"])
        opened.details = cases[0]
    repairs = [json.loads(member["repair"]) for member in opened.repairable]
    return visit.page("case", view=view, opened=opened, single=record, repairs=repairs, **values)


def _party_history(database: Database, opened: OpenedCase) -> PartyHistory | None:
    """Return the other payments of the shown record's party, if it has any that can be drawn."""
    about, values = opened.about, json.loads(opened.shown["record"])
    party, time, amount = (
        about.party_of(values)["party"],
        *map(values.get, (about.date, about.amount)),
    )
    if party is None or None in (time, amount) or not math.isfinite(amount):
        return None
    own, currency = (time[:10], amount), values.get(about.currency) or ""
    stored = payments_of(database, opened.feed, party, _MOST_PAYMENTS)
    others = [
        (payment["day"], payment["amount"])
        for payment in stored
        if payment["currency"] == currency
        for _ in range(payment["times"])
    ]
    if own in others:
        others.remove(own)
    if not others or not date.min.isoformat() < own[0] < "9000":
        return None
    chart = charts.history_chart(str(about.amount), others, own)
    return PartyHistory(currency, len(others), len(stored) >= MOST_PAYMENTS_OF_A_PARTY, chart)
