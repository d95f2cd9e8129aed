"""The page of one party: its documents over time, its details and their changes, and its cases."""

from collections import defaultdict
from dataclasses import dataclass
from sqlite3 import Row
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response

from micad.app.site import Visiting
from micad.feedback.dealings import MOST_PAYMENTS_OF_A_PARTY
from micad.report import charts
from micad.store import parties, queue
from micad.store.database import AMONG, Database
from micad.store.queue import QueueView

_MOST_PAYMENTS = 5_000  # that are read, the latest first
_MOST_DOTS = 400
_DOCUMENTS_A_PAGE = 50

router = APIRouter()


@dataclass
class Document:
    """A party's payments with one number, day and currency: how many `records`, and their sum."""

    number: str
    day: str
    currency: str
    records: int = 0
    amount: float = 0.0


@router.get("/party")
def party_page(
    visit: Visiting, name: str, feed: str = "", older: Annotated[int, Query(ge=0)] = 0
) -> Response:
    """Show the party `name` of a feed. `older` is the number of pages of documents to skip."""
    feed = visit.feed(feed).name
    view = QueueView(feed=feed, party=name, status="all")
    with visit.database() as database:
        payments = parties.payments_of(database, feed, name, _MOST_PAYMENTS)
        cases, totals = queue.queue_page(database, view, visit.feeds)
        if not (payments or cases):
            raise HTTPException(404, "Nothing is known of that party in this feed.")
        by_status = {
            status: queue.queue_page(database, view.model_copy(update={"status": status}), [feed])[
                1
            ]
            for status in ("open", "confirmed", "mended", "dismissed")
        }
        details = defaultdict(list)
        for detail in parties.details_of_party(database, feed, name):
            details[detail["name"]].append(detail)
        deciders = _deciders(database, [case["id"] for case in cases])
        title, unit = database.row(
            "select party_name, currency from records join cases on cases.id = case_id"
            " where records.feed = ? and party = ? order by records.id desc limit 1",
            *(feed, name),
        ) or (name, "")
    documents, first = _documents(payments), older * _DOCUMENTS_A_PAGE
    return visit.page(
        "party",
        view=view,
        title=title,
        unit=unit,
        cases=cases,
        totals=totals,
        by_status=by_status,
        deciders=deciders,
        details=details,
        charts_by_currency=_charts(payments),
        documents=documents[first : first + _DOCUMENTS_A_PAGE],
        older=older,
        has_older=len(documents) > first + _DOCUMENTS_A_PAGE,
        most=MOST_PAYMENTS_OF_A_PARTY,
    )


def _deciders(database: Database, cases: list[int]) -> dict[int, Row]:
    """Return, by case, the `user` who gave its last verdict in force, and when that was `taken`."""
    rows = database.rows(
        "select case_id, user, taken, max(seq) from records join verdicts using (feed, key)"
        f" where case_id {AMONG} and records.verdict not null group by case_id",
        cases,
    )
    return {row["case_id"]: row for row in rows}


def _documents(payments: list[Row]) -> list[Document]:
    """Return the payments by document, in their order. One without a number stands alone."""
    documents: dict[tuple[object, ...], Document] = {}
    for place, payment in enumerate(payments):
        number, day, currency = payment["document"], payment["day"], payment["currency"]
        key = number or place, day, currency
        document = documents.setdefault(key, Document(number, day, currency))
        document.records += payment["times"]
        document.amount += payment["times"] * payment["amount"]
    return list(documents.values())


def _charts(payments: list[Row]) -> dict[str, charts.Chart]:
    """Return a chart of the latest payments for each of their currencies."""
    by_currency: dict[str, list[tuple[str, float]]] = defaultdict(list)
    for payment in payments[:_MOST_DOTS]:
        by_currency[payment["currency"]] += [(payment["day"], payment["amount"])] * payment["times"]
    return {
        name: charts.history_chart(name or "Amount", dots) for name, dots in by_currency.items()
    }
