"""The facts of findings on a journal.

Throughout, `entry`, `account` and `user` are as the source wrote them. Amounts are positive for a
debit and negative for a credit, unless they are called sizes.
"""

from dataclasses import dataclass
from datetime import date

from micad.schemas.facts import Facts


@dataclass(frozen=True)
class OfOneEntry(Facts):
    """The cause of all findings on the lines of one entry."""

    entry: str


@dataclass(frozen=True)
class Unbalanced(Facts):
    """The debits of an entry differ from its credits.

    Attributes:
        lines: How many it has.
        debits, credits: The size of each side.
        account: That of the line that is likely to be wrong; None if no line stands out.
        amount: That line's amount.
        mended: The amount with which it would balance the entry.
    """

    entry: str
    lines: int
    debits: float
    credits: float
    account: str | None = None
    amount: float = 0.0
    mended: float = 0.0


@dataclass(frozen=True)
class ManyUnbalanced(Facts):
    """The cause of imbalances that run through a batch."""


@dataclass(frozen=True)
class UnusualPair(Facts):
    """An entry debits one account and credits another, as no other entry of the reference does.

    Attributes:
        debited, credited: The accounts.
        debited_entries, credited_entries: How many entries of the reference each of them has.
        longest: The most lines of an entry that was counted; None if all entries were.
    """

    entry: str
    debited: str
    credited: str
    debited_entries: int
    credited_entries: int
    longest: int | None = None


@dataclass(frozen=True)
class UnusualPosting(Facts):
    """A line is far larger than its peers in the reference.

    Attributes:
        counter_account: The account on the other side of the peers; None if it may be any.
        peers: How many there are.
        median: Their median size.
        ceiling: The largest of their ordinary sizes.
        above: How many of them exceed that, which may include this line.
    """

    entry: str
    amount: float
    account: str
    counter_account: str | None
    peers: int
    median: float
    ceiling: float
    above: int


@dataclass(frozen=True)
class LateEntry(Facts):
    """An entry was made long after its date. `share` of the reference's took up to `usual_days`."""

    entry: str
    dated: date
    entered: date
    usual_days: int
    share: float


@dataclass(frozen=True)
class LateForOneDay(Facts):
    """The cause of many late entries that bear one date, as at the end of a year."""

    dated: date


@dataclass(frozen=True)
class SeldomPoster(Facts):
    """An entry is by a user who seldom posts to one of its accounts.

    Attributes:
        entries: How many entries the reference has on that account.
        others: How many of those, apart from this one, the user made.
    """

    entry: str
    user: str
    account: str
    entries: int
    others: int


@dataclass(frozen=True)
class OfOnePoster(Facts):
    """The cause of many entries by one user, on accounts where that user seldom posts."""

    user: str
