"""Payment runs that were sent twice: stretches of a ledger in which most payments come again."""

import numpy as np
import pandas as pd

from micad.checks.money.book import Book, block_sizes, codes_of, sizes_of
from micad.checks.money.references import Relation
from micad.checks.money.same_invoice import is_period

NO_RUN = -1

# Fewer payments are as quickly decided one by one, and those of fewer parties are their own habit.
_FEWEST_PAYMENTS, _FEWEST_PARTIES = 10, 5
# Without invoice numbers, a run that comes again after so many days may be the next instalment.
_FORTNIGHT = 14


def runs_sent_twice(book: Book, blocks: np.ndarray, pairs: pd.DataFrame) -> np.ndarray:
    """Return a code for the run that each pair belongs to, or `NO_RUN`.

    Standing payments recur by nature, so a run is known by the payments that should not. Those
    of its standing payments that came again on the same days then belong to it too.

    Args:
        blocks: A code for each record, which is equal for one party's payments of one amount.
        pairs: All pairs of those blocks, with `same_invoice`.
    """
    runs = np.full(len(pairs), NO_RUN)
    first, second = pairs["first"].to_numpy(), pairs["second"].to_numpy()
    sizes = block_sizes(blocks)
    is_copy = pairs["same_details"] & (pairs["blank"] | (pairs["relation"] == Relation.SAME))
    lags = book.day[second] - book.day[first]
    may_be_due = is_period(lags)
    is_pair = sizes[second] == 2
    is_unexpected = (
        is_pair & (lags < _FORTNIGHT) & (_amounts_vary(book, sizes)[second] | ~may_be_due)
    )
    is_telling = pairs["same_invoice"] | (is_copy & pairs["blank"] & is_unexpected)
    is_one_off = sizes == 1
    is_one_off[first[is_telling]] = is_one_off[second[is_telling]] = True
    position = np.cumsum(is_one_off)

    may_join = is_copy & (is_pair | ~may_be_due)
    days = codes_of(book.day[first], book.day[second])
    # Invoices from all over the ledger are a run too, if their copies lie together.
    for places, counts in ((second, pairs["same_invoice"]), (first, is_telling)):
        for members in _stretches(np.flatnonzero(counts & (runs == NO_RUN)), position[places]):
            if len(np.unique(book.party[second[members]])) >= _FEWEST_PARTIES:
                run = runs.max() + 1
                runs[may_join & np.isin(days, days[members]) & (runs == NO_RUN)] = run
                runs[members] = run
    return runs


def _amounts_vary(book: Book, sizes: np.ndarray) -> np.ndarray:
    """Return True for each record whose party has more one-off payments than standing ones."""
    return sizes_of(book.party, sizes == 1) > sizes_of(book.party, sizes > 2)


def _stretches(pairs: np.ndarray, positions: np.ndarray) -> list[np.ndarray]:
    """Return the sets of `pairs` that fill more than half of a stretch of `positions`.

    Args:
        pairs: Places in `positions`.
    """
    pairs = pairs[np.argsort(positions[pairs], kind="stable")]
    breaks = np.flatnonzero(np.diff(positions[pairs]) > _FEWEST_PAYMENTS) + 1
    stretches = []
    for members in np.split(pairs, breaks):
        if len(members) >= _FEWEST_PAYMENTS:
            filled = np.unique(positions[members])
            if len(filled) >= _FEWEST_PAYMENTS and 2 * len(filled) >= np.ptp(filled) + 1:
                stretches.append(members)
    return stretches
