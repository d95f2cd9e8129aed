"""The evidence that two payments are one invoice, by Fellegi and Sunter: log(m / u).

m is the share of duplicates that agree with their twin in this way. u is the chance that a sound
record of this party has such a twin, so that agreement counts for as much as it is rare there.

Each weight takes a table from `pair_table`, and returns a value for each pair. `blocks` has a
code for each record of the book, which is equal for one party's payments of one amount, and -1
for a record that is not compared. Where 2 is taken from a count, it is the pair's own two records.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from micad.checks.money.book import REST, Book, block_sizes, codes_of, sizes_of
from micad.checks.money.references import References, Relation

# The values of m are assumptions about how duplicates arise. They are not fitted to the ledger.
_M_BY_RELATION = {
    Relation.DIFFERENT: 0.05,
    Relation.SAME: 0.3,
    Relation.REFORMATTED: 0.2,
    Relation.SUFFIXED: 0.15,
    Relation.EXTENDED: 0.1,
    Relation.TRANSPOSED: 0.1,
    Relation.MISTYPED: 0.07,
    Relation.NEXT: 0.03,
}
_M_RELATION = np.array([_M_BY_RELATION[relation] for relation in Relation])
LONGEST_MONTH, QUARTER = 35, 90  # days between two monthly payments, and two quarterly ones
# Up to so many days apart: one payment run, a week, sooner than monthly, monthly, a quarter.
_LAG_DAYS = np.array([0, 7, 24, LONGEST_MONTH, QUARTER])
_M_LAG = np.array([0.25, 0.2, 0.2, 0.1, 0.2, 0.05])  # the last is for any later
_M_SAME_DAY = _M_LAG[0]
_M_OTHER_PARTY = 0.05
_M_OTHER_DETAILS = 0.2  # that the other columns differ

# The rest were chosen on the tuning tables.
LEAST_RATE = 1e-4  # the floor of u, which caps the evidence
_SMALL_BLOCK = 3  # records of one party and amount
PRIOR_RECORDS = 5.0  # the worth of the whole ledger in a party's rates
_DUPLICATE_SHARE = 0.01  # of a ledger's records that may be true duplicates, and are kept out of u
HABIT_SHARE = 0.1  # of a party's bills; more that repeat are its habit, and fewer may be duplicates
_MOST_DISCOUNT = 10  # the factor by which a rate may fall for the true duplicates in it
_SIZE_BAND = 0.5  # the width in log(amount) of the payments that are of one size
_ROUND_CENTS = 1000  # a multiple of this is a round amount
# For one invoice under two parties: what is added to the other users of its number and of its
# amount, and the users from which an amount is sure to agree.
_NUMBER_PRIOR, _AMOUNT_PRIOR, _COMMON_AMOUNT = 0.01, 0.1, 50

SAME_INVOICE = float(np.log(1 / LEAST_RATE))  # the evidence of what has no sound explanation

_PATTERNS = 4 * len(Relation)  # by relation, by whether the shapes differ, and by same day


def pair_table(
    book: Book, references: References, first: np.ndarray, second: np.ndarray
) -> pd.DataFrame:
    """Return a table of the pairs of records at the places `first` and `second` of the book.

    Beside those two columns it has the `relation` of their invoice numbers, `other_shape` where
    those differ in shape, `blank` where either is lacking, `same_day`, and `same_details` where
    all further columns agree.
    """
    shapes, rest = references.shapes, book.table[REST].to_numpy()
    return pd.DataFrame(
        {
            "first": first,
            "second": second,
            "relation": references.relations(first, second),
            "other_shape": shapes[first] != shapes[second],
            "blank": ~(references.known[first] & references.known[second]),
            "same_details": rest[first] == rest[second],
            "same_day": book.day[first] == book.day[second],
        }
    )


def reference_weight(
    book: Book, references: References, blocks: np.ndarray, pairs: pd.DataFrame
) -> np.ndarray:
    """Return the evidence from the related invoice numbers of one party's equal payments.

    u = P(the amount recurs) x P(so close a number, among this party's other pairs). Those are its
    consecutive records, and its pairs of equal amounts. So the next number in a sequence, or a
    suffix that the party often uses, is no evidence. Unrelated numbers get -infinity.
    """
    is_related = (pairs["relation"] != Relation.DIFFERENT).to_numpy()
    if not is_related.any():
        return np.full(len(pairs), -np.inf)
    m_day = np.where(pairs["same_day"], _M_SAME_DAY, 1 - _M_SAME_DAY)
    m = _M_RELATION[pairs["relation"]] * m_day
    so_close = np.maximum(
        _rate_among_consecutive(book, references, pairs), _rate_among_equal(book, blocks, pairs)
    )
    u = _chance_to_recur(book, blocks, pairs) * so_close * _shape_factor(book, references, pairs)
    return np.where(is_related, np.log(m / np.minimum(u, 1)), -np.inf)


def coincidence_weight(book: Book, blocks: np.ndarray, pairs: pd.DataFrame) -> np.ndarray:
    """Return the evidence from an equal amount alone; -infinity if the party has it more often.

    u is the share of the party's other amounts that recur, plus the chance that two payments of one
    size agree to the cent. For a party with few amounts, that share is the one of like records in
    the ledger, after such a lag.
    """
    second = pairs["second"].to_numpy()
    lags = _LAG_DAYS.searchsorted(book.day[second] - book.day[pairs["first"]])
    m = _M_LAG[lags]
    is_twice = (block_sizes(blocks)[second] == 2) & (book.cents[second] > 0)

    steps = _steps(book.cents)
    kinds = codes_of(np.minimum(steps, _ROUND_CENTS), book.worth > np.median(book.worth))
    patterns = codes_of(kinds[second], lags, pairs["same_details"].to_numpy())
    in_ledger = sizes_of(patterns, is_twice) / (sizes_of(kinds)[second] + 1)
    in_ledger = np.maximum(in_ledger - _DUPLICATE_SHARE * m, in_ledger / _MOST_DISCOUNT)

    recurring, others = other_amounts(book, blocks, second)
    habit = (recurring * m + PRIOR_RECORDS * in_ledger) / (others + PRIOR_RECORDS)
    u = habit + _chance_of_equal_cents(book, steps, second) * m
    return np.where(is_twice, np.log(m / np.maximum(u, LEAST_RATE * m)), -np.inf)


def different_number_weight(pairs: pd.DataFrame) -> np.ndarray:
    """Return the evidence, which is against, from unrelated invoice numbers; 0 for a blank."""
    is_unrelated = (pairs["relation"] == Relation.DIFFERENT) & ~pairs["blank"]
    return np.where(is_unrelated, np.log(_M_RELATION[Relation.DIFFERENT]), 0.0)


def money_weight(book: Book, pairs: pd.DataFrame) -> np.ndarray:
    """Return log(money / a usual bill's) of each pair, or 0 for less.

    A doubt is worth a look at lower odds where more money hangs on it. The usual bill is the mean
    one. For a pair that nothing tells apart, not even its day, it is the median, which is smaller.
    """
    sizes = np.abs(book.worth)
    is_identical = pairs["same_day"] & pairs["same_details"] & pairs["blank"]
    usual = np.where(is_identical, max(np.median(sizes), 1), sizes.mean())
    return np.log(np.maximum(book.worth[pairs["second"]] / usual, 1))


def other_party_weight(book: Book, references: References, pairs: pd.DataFrame) -> np.ndarray:
    """Return the evidence from one amount and invoice number under two parties.

    u = P(two parties share a number) x P(and the amount), which rise as either is common.
    """
    second = pairs["second"].to_numpy()
    others_with_number = sizes_of(codes_of(references.digits))[second] - 2
    others_with_amount = sizes_of(codes_of(book.cents))[second] - 2
    amount_agrees = np.minimum((others_with_amount + _AMOUNT_PRIOR) / _COMMON_AMOUNT, 1)
    u = (others_with_number + _NUMBER_PRIOR) * amount_agrees
    return np.log(_M_OTHER_PARTY / u)


def other_details_weight(pairs: pd.DataFrame) -> np.ndarray:
    """Return the evidence, which is against, where two records differ in further columns."""
    return np.where(pairs["same_details"], 0.0, np.log(_M_OTHER_DETAILS))


class _PatternCounts(NamedTuple):
    """How many pairs each party has.

    Attributes:
        by_pattern: Shaped (parties, patterns).
        by_day: Shaped (parties, 2): those of two days, and those of the same day.
    """

    by_pattern: np.ndarray
    by_day: np.ndarray

    @classmethod
    def of(cls, book: Book, pairs: pd.DataFrame) -> "_PatternCounts":
        """Count the pairs of each party of the book."""
        parties = len(book.names)
        cells = book.party[pairs["second"]] * _PATTERNS + _patterns(pairs)
        counts = np.bincount(cells, minlength=parties * _PATTERNS).reshape(parties, _PATTERNS)
        return cls(counts, counts.reshape(parties, -1, 2).sum(axis=1))

    def of_party(self, book: Book, pairs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return each pair's party's count of its pattern, and of all with its `same_day`."""
        party, same_day = book.party[pairs["second"]], pairs["same_day"].to_numpy(int)
        return self.by_pattern[party, _patterns(pairs)], self.by_day[party, same_day]

    def overall_rate(self, pairs: pd.DataFrame, duplicates: np.ndarray | float = 0) -> np.ndarray:
        """Return the rate of each pair's pattern over all parties, less so many `duplicates`."""
        count = self.by_pattern.sum(axis=0)[_patterns(pairs)]
        total = self.by_day.sum(axis=0)[pairs["same_day"].to_numpy(int)]
        return np.maximum((count - duplicates) / (total + 1), LEAST_RATE)


def _patterns(pairs: pd.DataFrame) -> np.ndarray:
    """Return a code for each pair's relation, `other_shape` and, in its lowest bit, `same_day`."""
    relation, other_shape = pairs["relation"].to_numpy(), pairs["other_shape"].to_numpy()
    return 4 * relation + 2 * other_shape + pairs["same_day"].to_numpy()


def _rate_among_consecutive(book: Book, references: References, pairs: pd.DataFrame) -> np.ndarray:
    """Return how often each pair's pattern occurs among its party's consecutive payments."""
    counts = _PatternCounts.of(book, _consecutive_pairs(book, references))
    count, total = counts.of_party(book, pairs)
    return (count + PRIOR_RECORDS * counts.overall_rate(pairs)) / (total + PRIOR_RECORDS)


def _consecutive_pairs(book: Book, references: References) -> pd.DataFrame:
    """Return each record paired with its party's one before, and its last on an earlier day.

    Only pairs of unequal amounts are kept, since those are surely two invoices.
    """
    places = np.arange(len(book))
    days = codes_of(book.party, book.day)
    first_of_day = np.unique(days, return_index=True)[1][days]
    later_that_day = places[first_of_day != places]
    first = np.hstack([book.previous, book.previous[first_of_day[later_that_day]]])
    second = np.hstack([places, later_that_day])
    is_pair = (first >= 0) & (book.cents[first] != book.cents[second])
    return pair_table(book, references, first[is_pair], second[is_pair])


def _rate_among_equal(book: Book, blocks: np.ndarray, pairs: pd.DataFrame) -> np.ndarray:
    """Return how often each pair's pattern occurs among its party's other equal payments.

    Some of those pairs, this one first of all, are duplicates themselves, and are left out.
    """
    second = pairs["second"].to_numpy()
    duplicate_rate = _DUPLICATE_SHARE * _M_RELATION[pairs["relation"]]
    counts = _PatternCounts.of(book, pairs)

    # Among many equal amounts some numbers are close by chance, which says nothing of a few.
    is_small = block_sizes(blocks)[second] <= _SMALL_BLOCK
    ledger_duplicates = 1 + duplicate_rate * len(book)
    overall = np.where(
        is_small,
        _PatternCounts.of(book, pairs[is_small]).overall_rate(pairs, ledger_duplicates),
        counts.overall_rate(pairs, ledger_duplicates),
    )

    count, total = counts.of_party(book, pairs)
    party_duplicates = 2 + duplicate_rate * (sizes_of(book.party)[second] - 2)
    sound = np.maximum(count - party_duplicates, 0)
    return (sound + PRIOR_RECORDS * overall) / (total - 1 + PRIOR_RECORDS)


def _chance_to_recur(book: Book, blocks: np.ndarray, pairs: pd.DataFrame) -> np.ndarray:
    """Return the expected number of equal payments that could give each pair's relation."""
    second = pairs["second"].to_numpy()
    recurs = _recurs(blocks)
    recurring = np.maximum(sizes_of(book.party, recurs)[second] - 2, 0)
    others = sizes_of(book.party)[second] - 2
    share = (recurring + PRIOR_RECORDS * recurs.mean() / 2) / (others + PRIOR_RECORDS)
    size = block_sizes(blocks)[second]
    chance = np.where(size > 2, 1, np.minimum(share, 1))
    # A reformatted number matches at most one record; a typo can match any in the block.
    is_typo = pairs["relation"].to_numpy() > Relation.SUFFIXED
    return chance * np.where(is_typo, size - 1, 1)


def _shape_factor(book: Book, references: References, pairs: pd.DataFrame) -> np.ndarray:
    """Return a factor of u up to 1, which is small if one number has a shape new to its party.

    Such a shape is a sign of retyping in itself.
    """
    uses = sizes_of(codes_of(book.party, references.shapes)) + 1
    first, second = uses[pairs["first"]], uses[pairs["second"]]
    return np.sqrt(np.minimum(first, second) / np.maximum(first, second))


def other_amounts(
    book: Book, blocks: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return how many other amounts of each record's party recur, and how many it has in all."""
    sizes = block_sizes(blocks)
    share = (blocks >= 0) / sizes  # with which each amount counts once
    recurring = sizes_of(book.party, share * (sizes > 1))[places] - 1
    return np.maximum(recurring, 0), sizes_of(book.party, share)[places] - 1


def _steps(cents: np.ndarray) -> np.ndarray:
    """Return the step between amounts as round as each: 1 for 12.50, and 10,000 for 300.00."""
    steps = np.ones(len(cents), np.int64)
    step = 100
    while (is_multiple := (cents % step == 0) & (cents != 0)).any():
        steps[is_multiple] = step
        step *= 10
    return steps


def _chance_of_equal_cents(book: Book, steps: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return the chance that another payment of each record's party, size and roundness equals it.

    The twin counts as one such payment, so that a round amount is never telling.
    """
    bands = np.log(np.maximum(book.cents, 1)) // _SIZE_BAND
    others = sizes_of(codes_of(book.party, bands, steps))[places] - 1
    return others * steps[places] / (_SIZE_BAND * np.abs(book.cents[places]))


def _recurs(blocks: np.ndarray) -> np.ndarray:
    """Return True for each payment whose party has its amount more than once."""
    return (blocks >= 0) & (block_sizes(blocks) > 1)
