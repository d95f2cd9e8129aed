"""The wording of the causes that the ranker finds among findings of one kind."""

from datetime import date

from micad.schemas.facts import CommonFinding, NoneLikely, SharedPeriod, SharedValue
from micad.wording.display import listing
from micad.wording.sentences import clause


@clause.register
def _shared_value(cause: SharedValue) -> str:
    words = f"{cause.variable} looks wrong, all with {listing({cause.shared: cause.value})}"
    return f"{words} {_when(cause.first, cause.last)}" if cause.first else words


@clause.register
def _shared_period(cause: SharedPeriod) -> str:
    return f"{cause.variable} looks wrong, all {_when(cause.first, cause.last)}"


@clause.register
def _common_finding(cause: CommonFinding) -> str:
    subject = cause.variable or "The record"
    if cause.check == "spelling":
        return f"{subject} is often spelt in a rare way, with a common spelling close by"
    return f"{subject} is unusual too often to single out records (check '{cause.check}')"


@clause.register
def _none_likely(cause: NoneLikely) -> str:
    return f"{cause.variable} is rare beside the record's other values, but so would any other be"


def _when(first: date, last: date | None) -> str:
    """Return `from 2026-03-03 to 2026-03-09`, or `since 2026-03-03` if there is no end."""
    return f"from {first} to {last}" if last else f"since {first}"
