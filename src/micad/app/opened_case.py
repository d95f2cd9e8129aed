"""Reading one case from the database, and refusing a page of it that is out of date."""

from sqlite3 import Row

from fastapi import HTTPException

from micad.report import words
from micad.schemas.cases import Case
from micad.schemas.summary import About
from micad.store.database import AMONG, Database
from micad.store.money import corrected_records
from micad.store.queue import IN_FEEDS

MEMBERS_A_PAGE = 50


class OpenedCase:
    """A case of one of the visible `feeds`. Any other is a 404.

    Attributes:
        case: Its row of `cases`, with its headline and its exception.
        members: Its rows of `records`.
        in_view: Those that the page is about: the one `record` of a group, or else all.
        shown: The row of `evidence` of the record on the page: `record`, or else the first that
            is still to be decided.
        details: All that its run said of that record.
        about: That run's columns and roles.
        corrected: The ids of the members that have a correction.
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
        self.in_view = [member for member in self.members if record in (None, member["id"])]
        self.shown = database.row(
            "select evidence.*, about from evidence join runs on name = run where id = ?",
            self.targets[0]["id"],
        )
        self.feed: str = self.case["feed"]
        self.details = Case.model_validate_json(self.shown["details"])
        self.about = About.model_validate_json(self.shown["about"])
        self.corrected = corrected_records(database, id)

    @property
    def targets(self) -> list[Row]:
        """The records that a verdict is about: the undecided ones in view, or else all in view."""
        return list(filter(is_undecided, self.in_view)) or self.in_view

    @property
    def repairable(self) -> list[Row]:
        """Those of the `targets` that have an expected value to accept.

        A whole group's button leaves out those that somebody has dismissed or corrected.
        """
        members = [member for member in self.targets if member["repair"]]
        if len(self.in_view) == 1:
            return members
        return [m for m in members if m["verdict"] != "normal" and m["id"] not in self.corrected]

    @property
    def status(self) -> str:
        """That of what is in view."""
        return self.status_of(self.in_view[0]) if len(self.in_view) == 1 else self.case["status"]

    @property
    def page_of_shown(self) -> int:
        """The page of a group's list on which the `shown` record stands."""
        ids = [member["id"] for member in self.members]
        return ids.index(self.shown["id"]) // MEMBERS_A_PAGE + 1

    def status_of(self, member: Row) -> str:
        """Return a record's own status, which is its case's while it is undecided."""
        if member["mended"] and member["verdict"] != "normal":
            return "mended"
        return words.STATUS_OF_VERDICT.get(member["verdict"], self.case["status"])


def is_undecided(member: Row) -> bool:
    """Return True for a row of `records` that has no verdict, and was not mended."""
    return not (member["verdict"] or member["mended"])


def require_version(database: Database, case: Row, seen: int) -> None:
    """Refuse an action unless its author has seen the case as it is now."""
    if seen == case["version"]:
        return
    name = database.value("select name from records where case_id = ? and counts", case["id"])
    last = database.row(
        "select user, action from events where case_id = ? and version >= ? order by seq desc",
        *(case["id"], seen),
    )
    what = f"{last['user']} {last['action'].removesuffix(':')}" if last else "it has changed"
    raise HTTPException(
        409,
        f"Nothing was stored: while you looked at the case of {name}, {what}. Its status is now "
        f"'{case['status']}'. What you typed is kept, so look again, and then decide.",
    )


def details_of(database: Database, records: list[int]) -> dict[int, Case]:
    """Return all that their runs said of these records, by their ids."""
    stored = database.pairs(f"select id, details from evidence where id {AMONG}", records)
    return {id: Case.model_validate_json(details) for id, details in stored.items()}
