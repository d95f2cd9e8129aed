"""Starting to learn from a feed's verdicts, and what came of it last time."""

import json

from fastapi import APIRouter, Response

from micad.app.models import models_of
from micad.app.site import Visiting, redirect
from micad.feedback.kinds import LEARNER, LEARNT_FROM
from micad.feedback.training import MIN_VERDICTS_OF_EACH
from micad.store.exceptions import list_exceptions

router = APIRouter()


@router.get("/learning")
def learning_page(visit: Visiting, feed: str = "") -> Response:
    """Show a feed's counts of verdicts, its last lesson, what it leaves out, and its models."""
    chosen = visit.feed(feed)
    with visit.database() as database:
        counts = database.pairs(
            "select verdict, count(*) from (select verdict, max(seq) from verdicts indexed by"
            " verdicts_on_records where feed = ? and record != '{}' group by key) group by verdict",
            chosen.name,
        )
        last = database.row(
            "select * from lessons where feed = ? order by seq desc limit 1", chosen.name
        )
        exceptions = list_exceptions(database, [chosen.name])
    return visit.page(
        "learning",
        feed=chosen.name,
        counts=counts,
        fewest=MIN_VERDICTS_OF_EACH,
        dismissals=LEARNT_FROM,
        job=visit.site.jobs.latest("learn", f"--feed={chosen.name}"),
        lesson={**json.loads(last["outcome"]), "taken": last["taken"]} if last else None,
        kinds=[kind for kind in exceptions if kind["active"] and kind["user"] == LEARNER],
        current=chosen.current(),
        models=models_of(chosen),
    )


@router.post("/learning")
def learn(visit: Visiting, feed: str = "") -> Response:
    """Start `micad learn` for a feed, and go back to its page."""
    visit.site.jobs.start("learn", f"--feed={visit.feed(feed).name}")
    return redirect("/learning", feed=feed or None)
