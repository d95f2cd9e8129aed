"""Payment runs that were sent twice: stretches of a ledger in which most payments come again."""

import numpy as np
import pandas as pd

from micad.checks.money.book import Book, block_sizes, codes_of, sizes_of
from micad.checks.money.references import Relation
from micad.checks.money.same_invoice import is_period

NO_RUN = -1

# Fewer payments are as quickly decided one by one, and one or two parties may just have a habit.
_FEWEST_PAYMENTS, _FEWEST_PARTIES = 10, 3
# Without invoice numbers, a run that comes again after more days than these may be the next one of
# a fortnightly cycle, which a holiday has moved.
_MOST_DAYS = 7


def runs_sent_twice(book: Book, blocks: np.ndarray, pairs: pd.DataFrame) -> np.ndarray:
    """Return a code for the run that each pair belongs to, or `NO_RUN`.

    Standing payments recur by nature, so a run is known by the payments that should not. Those
    of its standing payments that came again on the same days then belong to it too.

    Args:
        blocks: A code for each record, which is equal for one party's payments of one amount.
        pairs: All pairs of those blocks, with `same_invoice`.
    """
    first, second = pairs["first"].to_numpy(), pairs["second"].to_numpy()
    sizes, lags = block_sizes(blocks), book.day[second] - book.day[first]
    is_copy = pairs["same_details"] & (pairs["blank"] | (pairs["relation"] == Relation.SAME))
    is_twice, may_be_due = sizes[second] == 2, is_period(lags)
    is_unexpected = ~may_be_due | _amounts_vary(book, sizes)[second]
    is_telling = pairs["same_invoice"] | (
        is_copy & pairs["blank"] & is_twice & is_unexpected & (lags <= _MOST_DAYS)
    )
    may_join = (is_copy & (is_twice | ~may_be_due)).to_numpy()

    runs = np.full(len(pairs), NO_RUN)
    # Invoices from all over the ledger are a run too, if their copies lie together.
    for places, counts in ((second, pairs["same_invoice"]), (first, is_telling)):
        is_one_off = sizes == 1
        is_one_off[places[is_telling]] = True
        positions = np.cumsum(is_one_off)[places]
        for members in _stretches(np.flatnonzero(counts & (runs == NO_RUN)), positions):
            # A run goes out again on one day, or each of its days after one lag.
            members = members[_is_shared(book.day[second[members]]) | _is_shared(lags[members])]
            parties = len(np.unique(book.party[second[members]]))
            if len(members) >= _FEWEST_PAYMENTS and parties >= _FEWEST_PARTIES:
                # A stretch on the days of an earlier one is a further part of its run.
                run = runs[members].max() if (runs[members] != NO_RUN).any() else runs.max() + 1
                runs[may_join & (runs == NO_RUN) & _are_beside(book, first, second, members)] = run
                runs[members] = run
    return runs


def _are_beside(
    book: Book, first: np.ndarray, second: np.ndarray, members: np.ndarray
) -> np.ndarray:
    """Return True for each pair of places that has the two days of one of the pairs `members`.

    Equal payments on one day are common, so such a pair's copy must also lie among theirs.
    """
    days = codes_of(book.day[first], book.day[second])
    is_among = (second >= second[members].min()) & (second <= second[members].max())
    return np.isin(days, days[members]) & (is_among | (book.day[first] != book.day[second]))


def _is_shared(values: np.ndarray) -> np.ndarray:
    """Return True for each value that at least half of them share."""
    return 2 * sizes_of(codes_of(values)) >= len(values)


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
    return [
        members
        for members in np.split(pairs, breaks)
        if len(members) >= _FEWEST_PAYMENTS and 2 * len(members) > np.ptp(positions[members])
    ]
