"""What the pages show of each party: its latest payments, and its details over time."""

from dataclasses import dataclass, field
from sqlite3 import Row
from typing import NamedTuple

from micad.store.database import AMONG, Database


class Payment(NamedTuple):
    """What one table's records with these values come to.

    Attributes:
        document: The invoice or document number, or "".
        times: How many they are.
    """

    party: str
    day: str
    amount: float
    currency: str
    document: str
    times: int


class PartyDetail(NamedTuple):
    """A value that a party had in the column `name`, and on which days it was seen."""

    party: str
    name: str
    value: str
    first_day: str
    last_day: str


@dataclass
class Dealings:
    """What one run adds to its parties' pages."""

    payments: list[Payment] = field(default_factory=list)
    details: list[PartyDetail] = field(default_factory=list)


def store_dealings(database: Database, feed: str, run: str, dealings: Dealings) -> None:
    """Add a run's payments and details to those that the feed has."""
    database.executemany(  # format 2 kept a payment without its number
        "delete from payments where feed = ? and (party, day, amount, document) = (?, ?, ?, '')",
        [(feed, *payment[:3]) for payment in dealings.payments if payment.document],
    )
    database.executemany(
        f"insert into payments (feed, run, {', '.join(Payment._fields)})"
        " values (?, ?, ?, ?, ?, ?, ?, ?)"
        " on conflict do update set times = excluded.times where excluded.times > times",
        [(feed, run, *payment) for payment in dealings.payments],
    )
    database.executemany(
        "insert into party_details values (?, ?, ?, ?, ?, ?) on conflict do update set"
        " first_day = min(first_day, excluded.first_day),"
        " last_day = max(last_day, excluded.last_day)",
        [(feed, *detail) for detail in dealings.details],
    )


def forget_former_payments(database: Database, feed: str, keys: list[str]) -> None:
    """Remove the payments of these cases' records, which have come again in a new version."""
    database.do(
        f"""delete from payments where times = 1 and (feed, party, day, amount, document) in (
            select records.feed, party, substr({_value_of("date")}, 1, 10), {_value_of("amount")},
                coalesce(cast({_value_of("number")} as text), '')
            from records join evidence using (id) join runs on runs.name = run
            where records.feed = ? and key {AMONG})""",
        feed,
        keys,
    )


def forget_runs(database: Database, feed: str, runs: list[str]) -> None:
    """Remove these runs' payments, and the details that were last seen before all that are left."""
    database.do(f"delete from payments where run {AMONG}", runs)
    database.do(
        "delete from party_details where feed = ? and not exists (select 1 from payments"
        " where feed = party_details.feed and party = party_details.party and day <= last_day)",
        feed,
    )


def payments_of(database: Database, feed: str, party: str, most: int, skip: int = 0) -> list[Row]:
    """Return a party's payments, the latest first. Wild ones would overflow a chart's axes."""
    return database.rows(
        "select * from payments where feed = ? and party = ? and abs(amount) < 1e300"
        " and day between '1000' and '9000' order by day desc, amount desc limit ? offset ?",
        *(feed, party, most, skip),
    )


def details_of_party(database: Database, feed: str, party: str) -> list[Row]:
    """Return a party's details by column, each column's values in the order in which they came."""
    query = "select * from party_details where feed = ? and party = ? order by name, first_day"
    return database.rows(query, feed, party)


def _value_of(role: str) -> str:
    """Return the SQL for a record's value in the column that has this role in its run."""
    column = f"json_extract(about, '$.{role}')"
    return f"(select value from json_each(record) where json_each.key = {column})"
