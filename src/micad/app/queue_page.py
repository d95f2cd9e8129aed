"""The queue: the cases of all feeds that a user sees, and stepping from one to the next."""

import json
import math
from sqlite3 import Row
from typing import Any

from fastapi import APIRouter, Response

from micad.app.notices import notice_of
from micad.app.site import Viewing, Visit, Visiting, link, redirect
from micad.store import batches, queue, users
from micad.store.queue import QueueView

router = APIRouter()


@router.get("/")
def queue_page(visit: Visiting, view: Viewing) -> Response:
    """Show a page of cases, under the batches that wait and the latest feed incidents."""
    feeds = view.narrow(visit.feeds)
    with visit.database() as database:
        cases, whole = queue.queue_page(database, view, visit.feeds)
        runs = queue.counting_runs(database, feeds)
        nights = [run for run in runs if run["name"] == view.run] or _latest_of_each_feed(runs)
        return visit.page(
            "queue",
            view=view,
            cases=cases,
            whole=whole,
            pages=math.ceil(whole.count / queue.PAGE),
            runs=runs,
            nights=[(night, json.loads(night["incidents"])) for night in nights],
            people=sorted({visit.user, *users.user_names(database, *feeds)}),
            statuses=queue.STATUS_CONDITIONS,
            waiting=batches.waiting(database, feeds),
            notice=notice_of(database, visit),
            **queue.filter_choices(database, feeds),
        )


@router.get("/cases/{id}/queue")
def back_to_queue(visit: Visiting, view: Viewing, id: int) -> Response:
    """Go to the page of the queue on which a case stands."""
    with visit.database() as database:
        page = queue.page_of_case(database, view, visit.feeds, id)
    return redirect(link("/", view, page=page if page > 1 else None) + f"#case-{id}")


@router.get("/cases/{id}/{direction}")
def step(visit: Visiting, view: Viewing, id: int, direction: str) -> Response:
    """Go on to the `next` or the `previous` case."""
    return go_to_neighbour(visit, view, id, back=direction == "previous")


def go_to_neighbour(
    visit: Visit,
    view: QueueView,
    id: int,
    *,
    back: bool = False,
    tier: int | None = None,
    stake: float | None = None,
    **query: Any,
) -> Response:
    """Return a redirect to the case after this one in the view, or to the queue after the last."""
    with visit.database() as database:
        neighbour = queue.neighbour(
            database, view, visit.feeds, id, back=back, tier=tier, stake=stake
        )
    return redirect(f"/cases/{neighbour}" if neighbour else "/", view, page=None, **query)


def _latest_of_each_feed(runs: list[Row]) -> list[Row]:
    """Return each feed's first among `runs`, which come newest first; a night's if it has one."""
    latest: dict[str, Row] = {}
    for run in sorted(runs, key=lambda run: run["from_app"]):
        latest.setdefault(run["feed"], run)
    return list(latest.values())
