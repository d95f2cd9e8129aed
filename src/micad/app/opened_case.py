"""Reading one case from the database, and what its user did last."""

from typing import Any

from fastapi import HTTPException

from micad.app.site import Visit
from micad.feedback.kinds import suggest_exceptions
from micad.schemas.cases import Case
from micad.schemas.summary import About
from micad.store.database import AMONG, Database
from micad.store.queue import IN_FEEDS


class OpenedCase:
    """A case of one of the visible `feeds`. Any other is a 404.

    Attributes:
        case: Its row of `cases`, with its headline and its exception.
        members: Its rows of `records`.
        shown: The row of `evidence` of the record on the page: `record`, or else the first.
        details: All that its run said of that record.
        about: That run's columns and roles.
    """

    def __init__(
        self, database: Database, feeds: list[str], id: int, record: int | None = None
    ) -> None:
        self.case = database.row(
            "select cases.*, text as headline, why, e.user as excepted_by, e.taken as excepted"
            " from cases join headlines on case_id = cases.id"
            f" left join exceptions e on e.id = exception where cases.id = ? and {IN_FEEDS}",
            id,
            feeds,
        )
        self.members = database.rows(
            "select * from records where case_id = ? and counts order by id", id
        )
        if not (self.case and self.members):
            raise HTTPException(404, "There is no such case, or its run was redone.")
        if record is not None and all(member["id"] != record for member in self.members):
            raise HTTPException(404, "That record is not in this case any more.")
        self.shown = database.row(
            "select evidence.*, about from evidence join runs on name = run where id = ?",
            self.members[0]["id"] if record is None else record,
        )
        self.feed: str = self.case["feed"]
        self.details = Case.model_validate_json(self.shown["details"])
        self.about = About.model_validate_json(self.shown["about"])


def details_of(database: Database, records: list[int]) -> dict[int, Case]:
    """Return all that their runs said of these records, by their ids."""
    stored = database.pairs(f"select id, details from evidence where id {AMONG}", records)
    return {id: Case.model_validate_json(details) for id, details in stored.items()}


def last_action(database: Database, visit: Visit) -> dict[str, Any] | None:
    """Return the event that led to this page, with a `hint` if it suggests an exception."""
    event = database.row(
        "select *, (select name from records where case_id = events.case_id) as name from events"
        f" where seq = ? and user = ? and feed {AMONG}",
        *(visit.last_event, visit.user, visit.feeds),
    )
    if event is None:
        return None
    hints = []
    if event["action"] == "dismissed":
        hints = suggest_exceptions(database, event["feed"], case=event["case_id"])
    return {**event, "hint": hints[0] if hints else None}
