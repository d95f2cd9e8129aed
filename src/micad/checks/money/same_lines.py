"""The evidence that a bill of several lines repeats another, line for line.

The arguments are those of `duplicate_weights`, and the book is one of `Documents.totals`.
"""

import numpy as np
import pandas as pd

from micad.checks.document.lines import AMOUNTS, LINES
from micad.checks.money.book import Book, codes_of, sizes_of
from micad.checks.money.duplicate_weights import (
    HABIT_SHARE,
    LEAST_RATE,
    PRIOR_RECORDS,
    QUARTER,
    other_amounts,
)

_SEVERAL = 3  # lines, from which those of a bill say more than its total


def numbers_bills(book: Book) -> bool:
    """Return True if the ledger has a document number or an invoice number."""
    return bool(book.roles.document or book.roles.reference)


def bills_of(book: Book) -> np.ndarray:
    """Return a code for each record, which is equal for those that may be one bill.

    In a ledger that numbers no documents, those are a party's records of one day.
    """
    return np.arange(len(book)) if numbers_bills(book) else codes_of(book.party, book.day)


def same_lines_weight(book: Book, blocks: np.ndarray, pairs: pd.DataFrame) -> np.ndarray:
    """Return log(1 / u) for each pair whose later bill repeats in full; else -infinity.

    u is the share of the party's other such bills that repeat earlier ones, so that standing
    orders pass, or else the chance that its usual prices make up such a bill.
    """
    first, second = pairs["first"].to_numpy(), pairs["second"].to_numpy()
    bills, lines = bills_of(book), book.table[LINES].to_numpy()
    if not (sizes_of(bills, lines)[second] >= _SEVERAL).any():
        return np.full(len(pairs), -np.inf)

    amounts = codes_of(np.where(blocks >= 0, blocks, -1 - bills), book.table[AMOUNTS].to_numpy())
    recurs_in_full = sizes_of(bills, sizes_of(amounts) == 1) == 0
    is_twin = (
        (amounts[first] == amounts[second])
        & (sizes_of(amounts)[second] == 2)
        & recurs_in_full[second]
        & (book.day[second] - book.day[first] <= QUARTER)
        # Equal amounts on one day, with other details, are the shares of one bill.
        & (pairs["same_details"] | ~pairs["same_day"]).to_numpy()
    )
    is_telling = is_twin & (sizes_of(bills[second], is_twin * lines[second]) >= _SEVERAL)

    others = _other_bills(book, bills, lines)[second]
    repeats = _other_bills(book, bills, lines * recurs_in_full * _is_repeat(amounts))[second]
    # Some of those repeats may be duplicates themselves.
    habit = (repeats - HABIT_SHARE * others) / (others + PRIOR_RECORDS)
    u = np.maximum(habit, _chance_by_prices(book, blocks, bills, second))
    return np.where(is_telling, -np.log(np.maximum(u, LEAST_RATE)), -np.inf)


def _is_repeat(codes: np.ndarray) -> np.ndarray:
    """Return True for each record whose code an earlier one has."""
    return pd.Series(codes).duplicated().to_numpy()


def _other_bills(book: Book, bills: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Return how many bills of each record's party have several of these `lines`, less one."""
    has_several = sizes_of(bills, lines) >= _SEVERAL
    return sizes_of(book.party, has_several / sizes_of(bills)) - 1


def _chance_by_prices(
    book: Book, blocks: np.ndarray, bills: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """Return the chance that all the separate payments of each record's bill recur by themselves.

    It is 0 for a bill that is one document.
    """
    in_bill = sizes_of(bills, 1 / sizes_of(codes_of(bills, blocks)))[places].round()
    recurring, others = other_amounts(book, blocks, places)
    share = np.maximum(recurring - (in_bill - 1), 0) / (others + PRIOR_RECORDS)
    return np.where(sizes_of(bills)[places] > 1, share**in_bill, 0)
