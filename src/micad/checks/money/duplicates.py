"""Invoices paid twice: which pairs of payments are compared, and how sure each duplicate is.

Records are compared with a few neighbours in each of several orders, never all with all. A table
of pairs is that of `duplicate_weights.pair_table`, with their `evidence`, `level` and `pattern`.
"""

import numpy as np
import pandas as pd

from micad.checks.base import CERTAIN, STRONG, Level
from micad.checks.document.lines import Documents
from micad.checks.history import ID
from micad.checks.money import duplicate_weights as weights
from micad.checks.money.book import DOCUMENT, Book, block_sizes, codes_of, neighbours, sizes_of
from micad.checks.money.payment_runs import NO_RUN, runs_sent_twice
from micad.checks.money.references import References, Relation
from micad.checks.money.same_invoice import WEEK, is_period, is_same_invoice, may_be_items
from micad.checks.money.same_lines import bills_of, numbers_bills, same_lines_weight
from micad.checks.text.neighbours import Neighbours
from micad.checks.text.slips import is_slip
from micad.schemas.findings import CLOSE_NUMBER, SAME_NUMBER

_WINDOW = 4  # the next equal payments in time with which each is compared; it bounds the time
_LEAST_EVIDENCE = STRONG - 1  # of a finding: a little less than flags a record alone
_SIZES = (0.5, 0.9)  # quantiles of a middling and a large bill; chosen on model-labelled cases

# One amount under two spellings of a party. These were chosen on the tuning tables.
_RARE_SPELLING = 2  # records, up to which a party's name may be a slip
_SHORTEST_NAME = 6  # characters; shorter names are close by chance


def pairs_within(invoices: Book, references: References, numbers_invoices: bool) -> pd.DataFrame:
    """Return the pairs of a party's invoices that have one total, with the code of their `run`.

    Args:
        invoices: `Documents.totals`.
        numbers_invoices: False if the reference may be the ledger's own number for a payment, so
            that a duplicate gets another one anyway.
    """
    blocks = np.where(invoices.cents != 0, codes_of(invoices.party, invoices.cents), -1)
    pairs = weights.pair_table(invoices, references, *_candidates(invoices, references, blocks))
    if not numbers_invoices:
        pairs["blank"] |= pairs["relation"] == Relation.DIFFERENT
    pairs["same_invoice"] = is_same_invoice(invoices, references, pairs)
    pairs["run"] = runs_sent_twice(invoices, blocks, pairs)

    # The copies in a run are no habit of their parties, and no twins of further records.
    in_run = pairs["run"] != NO_RUN
    of_runs = pairs[in_run].assign(evidence=CERTAIN, level=Level.WRONG.value, pattern="run")
    blocks[of_runs["second"]] = -1
    pairs = pairs[(blocks[pairs["first"]] >= 0) & (blocks[pairs["second"]] >= 0)]
    pairs = _weighed(invoices, references, blocks, pairs, numbers_invoices)
    # The several records of one bill are decided together, as those of a run are.
    bills = len(in_run) + bills_of(invoices)[pairs["second"]]
    pairs["run"] = np.where(pairs["pattern"] == "lines", bills, NO_RUN)
    return pd.concat([of_runs, pairs])


def pairs_of_lines(invoices: Documents, references: References) -> pd.DataFrame:
    """Return the pairs of a line of an invoice and a lone payment with its amount and number.

    A number that the party has on more than those two is a standing one.
    """
    book = invoices.book
    numbers = codes_of(book.party, references.numbers)
    is_on_two = np.rint(sizes_of(numbers, 1 / invoices.size)) == 2
    is_candidate = (book.cents > 0) & references.is_number & is_on_two
    blocks = np.where(is_candidate, codes_of(numbers, book.cents), -1)
    pairs = weights.pair_table(book, references, *neighbours(blocks, _in_time(book), 1))
    pairs = pairs[(invoices.size[pairs["first"]] == 1) != (invoices.size[pairs["second"]] == 1)]
    evidence = weights.SAME_INVOICE + weights.other_details_weight(pairs)
    level = np.where(pairs["same_details"], Level.LIKELY.value, Level.UNUSUAL.value)
    return pairs.assign(evidence=evidence, level=level, pattern="line")


def pairs_across(book: Book, references: References) -> pd.DataFrame:
    """Return the pairs of equal payments to two parties.

    They have one invoice number, or else one party's name is a slip from the other's.
    """
    pairs = pd.concat([_same_number_pairs(book, references), _respelt_pairs(book, references)])
    if book.roles.document:  # one voucher is paid once, under however many names it is listed
        documents = book.table[DOCUMENT].array
        is_one_voucher = documents.take(pairs["first"]) == documents.take(pairs["second"])
        pairs = pairs[~(pairs["same_day"] & is_one_voucher)]
    # Under two spellings, nothing but the amount is equal, as that of a standing payment is.
    is_regular = is_period(book.day[pairs["second"]] - book.day[pairs["first"]])
    has_other_sign = is_regular | ~pairs["blank"] | ~pairs["same_details"]
    is_doubtful = (pairs["relation"] == Relation.DIFFERENT) & has_other_sign
    level = np.where(is_doubtful, Level.UNUSUAL.value, Level.LIKELY.value)
    return pairs.assign(level=level, pattern="two parties")


def duplicate_pairs(
    book: Book, references: References, pairs: pd.DataFrame, has_ids: bool
) -> pd.DataFrame:
    """Return those `pairs` that concern the batch and have no ordinary explanation.

    Each gains the `place` of the record that came in the later batch, or else of the later one, and
    that of the other as its `twin`. A record of several pairs keeps the strongest.

    Args:
        has_ids: True if records have an id beside their invoice number.
    """
    concerns_batch = book.new[pairs["first"]] | book.new[pairs["second"]]
    pairs = pairs[(pairs["evidence"] > _LEAST_EVIDENCE) & concerns_batch]
    if pairs.empty:
        return pairs.assign(place=pairs["second"], twin=pairs["first"])
    in_one_currency = book.currency[pairs["first"]] == book.currency[pairs["second"]]
    pairs = pairs[in_one_currency | (pairs["relation"] == Relation.SAME)]
    pairs = pairs[~_was_reversed(book, references, pairs)]
    if has_ids:
        pairs = pairs[~_is_one_record(book, pairs)]
    first_came_later = book.arrival[pairs["first"]] > book.arrival[pairs["second"]]
    pairs = pairs.assign(
        place=np.where(first_came_later, pairs["first"], pairs["second"]),
        twin=np.where(first_came_later, pairs["second"], pairs["first"]),
    )
    pairs = pairs[book.new[pairs["place"]]]
    pairs = pairs.sort_values(["evidence", "twin"], ascending=[False, True])
    return pairs.drop_duplicates("place")


def _weighed(
    invoices: Book,
    references: References,
    blocks: np.ndarray,
    pairs: pd.DataFrame,
    numbers_invoices: bool,
) -> pd.DataFrame:
    """Return the pairs, each with the `evidence`, `level` and `pattern` of its strongest sign."""
    against = weights.other_details_weight(pairs) + weights.different_number_weight(pairs)
    signs = {
        SAME_NUMBER: np.where(pairs["same_invoice"], weights.SAME_INVOICE, -np.inf),
        CLOSE_NUMBER: weights.reference_weight(invoices, references, blocks, pairs),
        "lines": same_lines_weight(invoices, blocks, pairs),
        "amount": weights.coincidence_weight(invoices, blocks, pairs),
    }
    holds = [weight + against > STRONG for weight in signs.values()]
    evidence = np.max(list(signs.values()), axis=0) + against
    pairs = pairs.assign(pattern=np.select(holds, list(signs), "amount"))

    # Money can make a case of an equal amount, and a likely one only within the week.
    with_money = signs["amount"] + against + weights.money_weight(invoices, pairs)
    is_soon = invoices.day[pairs["second"]] - invoices.day[pairs["first"]] < WEEK
    is_strong = (evidence > STRONG) | (is_soon & (with_money > STRONG))
    is_likely = is_strong & ~_has_ordinary_reading(invoices, references, blocks, pairs)
    is_wrong = _is_beyond_doubt(references, blocks, pairs) & numbers_invoices
    level = np.select(
        [is_wrong, is_likely], [Level.WRONG.value, Level.LIKELY.value], Level.UNUSUAL.value
    )
    return pairs.assign(evidence=np.maximum(evidence, with_money), level=level)


def _is_beyond_doubt(references: References, blocks: np.ndarray, pairs: pd.DataFrame) -> pd.Series:
    """Return True for each pair that is the same invoice again, in all that the table says.

    An amount that recurs under several repeated numbers may be a fixed fee, billed by the case.
    """
    numbers = pd.Series(references.numbers[pairs["first"]], pairs.index)
    repeated = numbers.where(pairs["same_invoice"]).groupby(blocks[pairs["first"]])
    is_fee = repeated.transform("max") > repeated.transform("min")
    is_number = references.is_number[pairs["first"]]
    return pairs["same_invoice"] & pairs["same_details"] & is_number & ~is_fee


def _has_ordinary_reading(
    book: Book, references: References, blocks: np.ndarray, pairs: pd.DataFrame
) -> pd.Series:
    """Return True for each pair that a reader could take for two bills, however rare it is."""
    pattern, relation = pairs["pattern"], pairs["relation"]
    days = book.day[pairs["second"]] - book.day[pairs["first"]]
    is_unrelated = (relation == Relation.DIFFERENT) & ~pairs["blank"]
    has_own_number = is_unrelated | (relation == Relation.NEXT)
    is_series = (relation < Relation.SUFFIXED) & (block_sizes(blocks)[pairs["second"]] > 2)
    is_part = is_series | (relation == Relation.SUFFIXED)
    is_instalment = (pattern == CLOSE_NUMBER) & is_part & is_period(days)
    # The same small thing is often bought again; a week later, a middling one too.
    middling, large = np.quantile(np.abs(book.worth), _SIZES)
    is_bought_again = np.abs(book.worth[pairs["second"]]) < np.where(days < WEEK, middling, large)
    is_same_price = (pattern == "amount") & (is_period(days) | is_bought_again)
    # Where nothing numbers a bill, a party's whole day that recurs is mostly its cycle of payment.
    is_late = days > (weights.LONGEST_MONTH if numbers_bills(book) else WEEK - 1)
    is_ordered_again = (pattern == "lines") & is_late
    are_items = may_be_items(book, references, pairs)
    # Under one number, other details after a regular gap are those of a renewal.
    differs = ~pairs["same_details"] & ((pattern != SAME_NUMBER) | is_period(days))
    return differs | has_own_number | is_instalment | is_same_price | is_ordered_again | are_items


def _candidates(
    book: Book, references: References, blocks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of each block that are close in time or in invoice number, each once."""
    pairs = [neighbours(blocks, _in_time(book), _WINDOW)]
    # Of a smaller block, every pair is there already.
    large_blocks = np.where(block_sizes(blocks) > _WINDOW + 1, blocks, -1)
    pairs += [neighbours(large_blocks, order, 1) for order in references.orders(large_blocks >= 0)]
    first, second = np.hstack(pairs)
    return np.divmod(np.unique(first * len(book) + second), len(book))


def _in_time(book: Book) -> np.ndarray:
    """Return sort keys that leave the records in the book's own order, which is that of time."""
    return np.zeros(len(book), int)


def _same_number_pairs(book: Book, references: References) -> pd.DataFrame:
    """Return the pairs with one amount and invoice number, under two parties."""
    digits = references.digits
    blocks = np.where((book.cents > 0) & (digits >= 0), codes_of(book.cents, digits), -1)
    first, second = neighbours(blocks, _in_time(book), 1)
    two_parties = book.party[first] != book.party[second]
    pairs = weights.pair_table(book, references, first[two_parties], second[two_parties])
    return pairs.assign(evidence=weights.other_party_weight(book, references, pairs))


def _respelt_pairs(book: Book, references: References) -> pd.DataFrame:
    """Return the pairs with an amount that was paid just twice, to two spellings of one party."""
    meant = _meant_parties(book)[book.party]
    blocks = np.where(book.cents > 0, codes_of(meant, book.cents), -1)
    first, second = neighbours(blocks, _in_time(book), 1)
    is_respelt = (book.party[first] != book.party[second]) & (block_sizes(blocks)[second] == 2)
    pairs = weights.pair_table(book, references, first[is_respelt], second[is_respelt])
    # An amount that many others pay too, as a fixed fee is, agrees so much the more by chance.
    by_chance = np.log(sizes_of(codes_of(book.cents))[pairs["second"]] - 1)
    against = weights.different_number_weight(pairs) - by_chance
    return pairs.assign(evidence=weights.SAME_INVOICE + against)


def _meant_parties(book: Book) -> np.ndarray:
    """Return, for each party, the one from whose name its own is a slip, or else itself."""
    names = book.names.tolist()
    counts = np.bincount(book.party, minlength=len(names))
    rare = [
        party
        for party in np.flatnonzero(counts <= _RARE_SPELLING).tolist()
        if len(names[party]) >= _SHORTEST_NAME and not names[party].isdigit()
    ]
    matches = Neighbours(names, counts).nearest([names[party] for party in rare], counts[rare] - 1)
    meant = np.arange(len(names))
    for place, source in matches[["value", "target"]].to_numpy().tolist():
        party = rare[place]
        if is_slip(names[party], names[source]):
            # Two spellings that are equally rare must both lead to the same one.
            meant[party] = source if counts[source] > counts[party] else min(source, party)
    return meant


def _was_reversed(book: Book, references: References, pairs: pd.DataFrame) -> np.ndarray:
    """Return True for each pair whose amount was refunded, so that at most one payment is left.

    That is counted for the party as a whole, and for the invoice number.
    """
    signs = np.sign(book.cents)
    by_amount = codes_of(book.party, np.abs(book.cents))
    is_reversed = np.zeros(len(book), bool)
    for codes in (by_amount, codes_of(by_amount, references.digits)):
        balance = sizes_of(codes, signs)
        is_reversed |= (np.abs(balance) < sizes_of(codes)) & (balance * signs <= 1)
    return is_reversed[pairs["first"]] | is_reversed[pairs["second"]]


def _is_one_record(book: Book, pairs: pd.DataFrame) -> np.ndarray:
    """Return True for each pair that is one record, which an earlier batch had under its id."""
    first, second = pairs["first"].to_numpy(), pairs["second"].to_numpy()
    ids = book.table[ID]
    return (ids.take(first).array == ids.take(second).array) & (book.new[first] != book.new[second])
