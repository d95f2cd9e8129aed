"""What is new in a party's history: a large first payment, or a changed detail."""

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, Level, Subject, findings
from micad.checks.money.book import AMOUNT, DETAIL, Book, currency_of, party_name
from micad.core.encoding import cell_hashes
from micad.reading.vocabulary import is_named
from micad.schemas.facts import ChangedDetail, FirstPayment

# At a ledger's start every party is new. That lasts a third of it, within these bounds in days.
_LEAST_SETTLING, _MOST_SETTLING = 30, 90
_YEAR, _MONTH = 365, 31

# These were chosen on the tuning tables.
_DORMANT_DAYS = 270
_LARGE = 0.95  # the quantile of the ledger's amounts
_MOST_FIRSTS = 0.02  # the share of payments that may be first ones, for one of them to be news
_FIRST_PAYMENT_DISCOUNT = 1  # taken off the evidence, since most new parties are in order
_LEAST_EVIDENCE = STRONG - 1  # of a finding: a little less than flags a record alone
_FEWEST_BEFORE = 2  # records of a party, for a detail to have been settled
_CHANGE_EVIDENCE = STRONG + 1  # to which the log of those records is added


def first_payments(book: Book) -> pd.DataFrame:
    """Return findings on large payments to a new or a dormant party, where those are rare.

    evidence = -log P(a record is its party's first, or its first for long, and is so large)
    """
    days, previous, cents = book.day, book.previous, book.worth
    start, end = np.quantile(days, [0.01, 0.99])
    is_settled = days > start + np.clip((end - start) / 3, _LEAST_SETTLING, _MOST_SETTLING)
    is_new_party = previous < 0
    quiet_days = np.where(is_new_party, days - start, days - days[previous])
    # A party that is paid about as much once a year is not dormant in between.
    is_yearly = (np.abs(quiet_days - _YEAR) < _MONTH) & (
        np.abs(cents - cents[previous]) < cents / 2
    )
    was_dormant = (quiet_days > _DORMANT_DAYS) & ~is_yearly
    firsts = np.flatnonzero(is_settled & (is_new_party | was_dormant))
    if len(firsts) > _MOST_FIRSTS * is_settled.sum():
        return findings()

    as_large = len(firsts) - np.sort(cents[firsts]).searchsorted(cents[firsts])
    evidence = np.log(is_settled.sum() / as_large) - _FIRST_PAYMENT_DISCOUNT
    is_large = cents[firsts] > np.quantile(cents, _LARGE)
    is_finding = book.new[firsts] & is_large & (evidence > _LEAST_EVIDENCE)
    places = firsts[is_finding]
    facts = [
        FirstPayment(
            record[AMOUNT],
            party_name(record),
            quiet_days[place],
            bool(is_new_party[place]),
            currency_of(record),
        )
        for place, record in zip(places, book.records(places), strict=True)
    ]
    return findings(
        "history",
        book.rows(places),
        evidence[is_finding],
        facts=facts,
        about=[book.about] * len(places),
        at_stake=cents[places] / 100,
    )


def changed_details(book: Book, name: str) -> pd.DataFrame:
    """Return findings on the records in which a party's detail `name` has a value new to it."""
    column = DETAIL + name
    hashes = cell_hashes(book.table[column])
    filled = book.by_party[hashes[book.by_party] != 0]
    table = pd.DataFrame(
        {
            "place": filled,
            "party": book.party[filled],
            "value": hashes[filled],
            "new": book.new[filled],
        }
    )
    by_party = table.groupby("party")
    table = table.assign(earlier=by_party.cumcount(), first=by_party["place"].transform("first"))
    by_value = table.groupby(["party", "value"])
    records_before = by_value["earlier"].transform("first")  # the party's, before this value came
    is_change = (records_before >= _FEWEST_BEFORE) & by_value["new"].transform("all")

    places = table["place"][is_change].to_numpy()
    originals = book.records(table["first"][is_change].to_numpy())
    facts = [
        ChangedDetail(name, party_name(record), old=original[column], new=record[column])
        for record, original in zip(book.records(places), originals, strict=True)
    ]
    return findings(
        "history",
        book.rows(places),
        _CHANGE_EVIDENCE + np.log(records_before[is_change]),
        subject=Subject.PARTY,
        level=Level.LIKELY if is_named(name, "bank_account") else Level.UNUSUAL,
        variable=name,
        facts=facts,
        cause_facts=facts,
        expected=[change.old for change in facts],
        related=[[book.related(original)] for original in originals],
        at_stake=book.worth[places] / 100,
    )
