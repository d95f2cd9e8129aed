"""The money of cases: what a correction changes, and sums that keep currencies apart."""

import json
import math
from collections.abc import Mapping
from sqlite3 import Row
from typing import Any

from micad.store.database import AMONG, Database

# A record's money in the base currency is a sum of terms, each a factor times some of its values.
Term = tuple[float, list[str]]
# The ways to work that out, the best first: as from its amount, or else from a converted one.
Worth = list[list[Term]]
Sums = dict[str, float]  # by currency; "" is an unknown one


def lowered_by(
    worth: Worth, values: Mapping[str, Any], corrections: Mapping[str, str]
) -> float | None:
    """Return by how much the corrections lower a record's money; None if they are not about that.

    A blank counts as 0.
    """
    for terms in worth:
        names = {name for _, columns in terms for name in columns}
        if not names.isdisjoint(corrections):
            corrected = {**values, **corrections}
            change = _money(terms, values) - _money(terms, corrected)
            return change if math.isfinite(change) else 0.0
    return None


def _money(terms: list[Term], values: Mapping[str, Any]) -> float:
    return sum(
        factor * math.prod(float(values.get(name) or 0) for name in columns)
        for factor, columns in terms
    )


def corrections_of(database: Database, record: int) -> dict[str, str]:
    """Return the corrections in force on a case's record, by variable."""
    latest = database.pairs(
        "select corrections.variable, value from records join corrections using (feed, key)"
        " where id = ? order by seq",
        record,
    )
    return {variable: value for variable, value in latest.items() if value is not None}


def corrected_records(database: Database, case: int) -> set[int]:
    """Return the ids of a case's records on which a correction is in force."""
    latest = database.rows(
        "select id, value, max(seq) from records join corrections using (feed, key)"
        " where case_id = ? group by id, corrections.variable",
        case,
    )
    return {row["id"] for row in latest if row["value"] is not None}


def refresh_confirmed_money(database: Database, cases: list[int]) -> None:
    """Work out by how much these cases' confirmed records are too high, or too low.

    That is what was at stake; but where the money itself was corrected, the change. Where the
    values did not fit together, and another was corrected, the money was right.
    """
    for record, kind, worth, values in database.rows(
        "select id, kind, worth, record from records join evidence using (id)"
        f" where case_id {AMONG}"
        " and exists (select 1 from corrections where feed = records.feed and key = records.key)",
        cases,
    ):
        corrections = corrections_of(database, record)
        corrected = lowered_by(json.loads(worth), json.loads(values), corrections)
        if corrected is None and corrections and kind == "value":
            corrected = 0.0
        database.update("records", record, corrected=corrected)
    database.do(
        f"""update cases set (confirmed, too_low) = (
            select max(total(money), 0), max(-total(money), 0) from (
                select coalesce(corrected, stake) as money from records
                where case_id = cases.id and counts and verdict = 'anomaly')
        ) where id {AMONG}""",
        cases,
    )


class Summing:
    """The SQL that sums a column of `cases` for each of some feeds' currencies."""

    def __init__(self, database: Database, feeds: list[str]) -> None:
        self.currencies = ["", *database.distinct("cases", "currency", feeds)]

    def columns(self, money: str) -> str:
        """Return a query's columns for these sums. Their values are `currencies`."""
        return ", ".join(
            f"total({money}) filter (where currency = ?) as sum_{number}"
            for number in range(len(self.currencies))
        )

    def sums(self, row: Row) -> Sums:
        """Return the sums that are not 0, from a row with `columns`."""
        sums = {name: row[f"sum_{number}"] for number, name in enumerate(self.currencies)}
        return {currency: money for currency, money in sums.items() if money}
