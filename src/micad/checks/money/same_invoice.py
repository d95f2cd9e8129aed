"""Whether two equal payments under one invoice number are that invoice twice.

They are, however many such pairs a ledger has, unless it shows that the number stands for
something else: an account, a contract that is paid in instalments, or the lines of one invoice.
"""

import numpy as np
import pandas as pd

from micad.checks.document.lines import DISTINCT_AMOUNTS, LINES
from micad.checks.money.book import DOCUMENT, Book, codes_of, sizes_of
from micad.checks.money.duplicate_weights import HABIT_SHARE
from micad.checks.money.references import References, Relation

WEEK, _MONTH = 7, 30.4
_SHORTEST_MONTH = 25  # days between two monthly payments, where holidays move both
_MOST_COPIES = 4  # days on which one invoice may be paid by mistake; more make a series
_MOST_PARTIES = 20  # that have one number by chance, as `1`; with more it is a code of the payer
_ITEMISED_SHARE = 0.01  # of invoices with several lines, from which any invoice may have them


def is_same_invoice(book: Book, references: References, pairs: pd.DataFrame) -> np.ndarray:
    """Return True for each of a party's pairs of equal amounts that is one invoice twice."""
    first, second = pairs["first"].to_numpy(), pairs["second"].to_numpy()
    invoices = codes_of(book.party, references.numbers)
    payments = codes_of(invoices, book.cents)
    has_other_amounts = sizes_of(invoices) > sizes_of(payments)
    days = _payment_days(book, payments)
    is_series = (days["count"] > _MOST_COPIES) | (days["periods"] > 1)
    parties = sizes_of(codes_of(references.numbers), 1 / sizes_of(invoices))  # with each number
    is_standing = has_other_amounts | is_series.to_numpy() | (parties > _MOST_PARTIES)

    # Two instalments look like a duplicate, so the party's other numbers decide.
    share = references.known / sizes_of(invoices)  # with which each number counts once
    numbers = sizes_of(book.party, share).round()
    same_term = codes_of(book.party, (days["span"] / _MONTH).round().to_numpy())
    recurring = sizes_of(same_term, share * (days["periods"] > 0).to_numpy()).round()
    series = sizes_of(book.party, share * is_series.to_numpy())
    # A lone pair a month apart may be a rent. One a week apart is only in the next payment run.
    is_term = (recurring > 1) | (days["span"] >= _SHORTEST_MONTH).to_numpy()
    is_usual_term = is_term & (2 * recurring >= numbers)
    pays_instalments = is_usual_term | (series > HABIT_SHARE * numbers)
    is_instalment = pays_instalments[second] & is_period(book.day[second] - book.day[first])

    is_same_number = pairs["relation"].isin([Relation.SAME, Relation.REFORMATTED]).to_numpy()
    is_explained = is_standing[first] | is_standing[second] | is_instalment
    return is_same_number & ~is_explained & ~may_be_items(book, references, pairs)


def is_period(days: np.ndarray) -> np.ndarray:
    """Return True for each gap that standing payments have: whole weeks, or a month or more."""
    return ((days > 0) & (days % WEEK == 0)) | (days >= _SHORTEST_MONTH)


def may_be_items(book: Book, references: References, pairs: pd.DataFrame) -> np.ndarray:
    """Return True for each pair of one day that may be two equal items, such as two tickets."""
    first, second = pairs["first"].to_numpy(), pairs["second"].to_numpy()
    is_itemised = (book.table[LINES] > 1).mean() > _ITEMISED_SHARE
    is_one_entry = (pairs["relation"] == Relation.SAME).to_numpy()
    if book.roles.document:
        documents = book.table[DOCUMENT].array
        is_one_entry = documents.take(first) == documents.take(second)
    is_dated = references.known[second] & ~references.is_number[second]
    are_items = ~pairs["same_details"] | is_dated | (is_one_entry & is_itemised)
    has_one_amount = book.table[DISTINCT_AMOUNTS].to_numpy()[second] == 1
    return (pairs["same_day"] & has_one_amount & are_items).to_numpy()


def _payment_days(book: Book, payments: np.ndarray) -> pd.DataFrame:
    """Return, for each record, on how many days its code of `payments` occurs, as `count`.

    `span` is the days from the first to the last, and `periods` how many of the gaps between are
    periods.
    """
    order = np.argsort(payments, kind="stable")
    is_followed = np.diff(payments[order]) == 0
    gaps = np.zeros(len(book), np.int64)
    gaps[order[1:]] = np.where(is_followed, np.diff(book.day[order]), 0)
    return pd.DataFrame(
        {
            "count": 1 + sizes_of(payments, gaps > 0),
            "span": sizes_of(payments, gaps),
            "periods": sizes_of(payments, is_period(gaps)),
        }
    )
