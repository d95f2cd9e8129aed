"""Starting to learn from the verdicts, and what came of it last time."""

import json

from fastapi import APIRouter, Response

from micad.app.site import Visiting, go
from micad.feedback.kinds import LEARNER, LEARNT_FROM
from micad.feedback.training import FEWEST_OF_EACH
from micad.store import exceptions

router = APIRouter()


@router.get("/learning")
def learning_page(visit: Visiting) -> Response:
    with visit.database() as database:
        counts = database.pairs(
            "select verdict, count(*) from (select verdict, max(seq) from verdicts"
            " indexed by verdicts_on_records where record != '{}' group by key) group by verdict"
        )
        last = database.row("select * from lessons order by seq desc limit 1")
        return visit.page(
            "learning",
            counts=counts,
            fewest=FEWEST_OF_EACH,
            dismissals=LEARNT_FROM,
            job=visit.site.jobs.get(("learn",)),
            lesson=last and {**json.loads(last["outcome"]), "taken": last["taken"]},
            kinds=[e for e in exceptions.listed(database) if e["active"] and e["user"] == LEARNER],
            current=visit.workspace.current(),
        )


@router.post("/learning")
def learn(visit: Visiting) -> Response:
    visit.site.jobs.start("learn")
    return go("/learning")
