"""Narrowing a long history to the records that a search for a batch's duplicates needs."""

import numpy as np
import pandas as pd

from micad.checks.money.book import REFERENCE, Book, codes_of

# So much of the history shows the parties' habits: records, or times the batch if that is more. It
# keeps the time level as the history grows.
NEWEST_RECORDS, NEWEST_BATCHES = 30_000, 10
_NEWEST_OF_A_PARTY = 100


def with_possible_twins(book: Book) -> Book:
    """Return the batch, the newest of its history, and the older records that it could repeat.

    Those have an amount of the batch, or a party's invoice number that it has. Their party's other
    records of that day come with them, so that an invoice keeps all its lines.
    """
    earlier = np.flatnonzero(~book.new)
    newest = max(NEWEST_RECORDS, NEWEST_BATCHES * int(book.new.sum()))
    if len(earlier) <= newest:
        return book
    sizes, numbers = np.abs(book.cents), book.table[REFERENCE]
    has_amount = np.isin(sizes, sizes[book.new])
    has_number = (numbers.isin(numbers[book.new]) & numbers.notna()).to_numpy()

    alike = np.flatnonzero(has_amount | has_number)
    party, is_new = book.party[alike], book.new[alike]
    is_twin = np.zeros(len(book), bool)
    for values, is_shared in ((sizes[alike], has_amount), (numbers.array[alike], has_number)):
        codes = codes_of(party, values)
        is_twin[alike] |= np.isin(codes, codes[is_new]) & is_shared[alike]

    # A party that is seldom paid needs its own last records, for its habits.
    of_parties = np.flatnonzero(np.isin(book.party, book.party[is_twin & ~book.new]))
    from_last = pd.Series(of_parties).groupby(book.party[of_parties]).cumcount(ascending=False)
    is_twin[of_parties[from_last < _NEWEST_OF_A_PARTY]] = True

    days = book.party * (np.ptp(book.day) + 1) + book.day
    is_kept = has_amount | np.isin(days, days[is_twin]) | book.new
    is_kept[earlier[-newest] :] = True
    return book.take(np.flatnonzero(is_kept))
