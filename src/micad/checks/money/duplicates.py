"""Invoices paid twice: which pairs of payments are compared, and the findings among them.

Records are compared with a few neighbours in each of several orders, never all with all. A table
of pairs is that of `duplicate_weights.pair_table`, with their `evidence`.
"""

from typing import Any, cast

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, findings
from micad.checks.history import DATE, ID, related
from micad.checks.money import duplicate_weights as weights
from micad.checks.money.book import (
    AMOUNT,
    REFERENCE,
    Book,
    block_sizes,
    codes_of,
    currency_of,
    neighbours,
    party_name,
    sizes_of,
)
from micad.checks.money.references import References, Relation
from micad.checks.text.neighbours import Neighbours
from micad.checks.text.slips import is_slip
from micad.schemas.facts import PaidMoreThanOnce, PaidTwice, ReferenceRelation, Twin

_WINDOW = 4  # the next equal payments in time with which each is compared; it bounds the time
_LEAST_EVIDENCE = STRONG - 1  # of a finding: a little less than flags a record alone

# One amount under two spellings of a party. These were chosen on the tuning tables.
_RARE_SPELLING = 2  # records, up to which a party's name may be a slip
_SHORTEST_NAME = 6  # characters; shorter names are close by chance
_RESPELT_DAYS = 90
_RESPELT_EVIDENCE = STRONG + 2


def pairs_within(book: Book, references: References, numbers_invoices: bool) -> pd.DataFrame:
    """Return the pairs of a party's payments that have one amount, with their evidence.

    Args:
        numbers_invoices: False if the reference is the ledger's own number for a payment, so that
            a duplicate gets another one anyway.
    """
    blocks = np.where(book.cents > 0, codes_of(book.party, book.cents), -1)
    pairs = weights.pair_table(book, references, *_candidates(book, references, blocks))
    by_reference = weights.reference_weight(book, references, blocks, pairs)
    by_coincidence = weights.coincidence_weight(book, blocks, pairs)
    if numbers_invoices:
        by_coincidence += weights.different_number_weight(references, pairs)
    is_unrelated = pairs["relation"] == Relation.DIFFERENT
    return pairs.assign(evidence=np.where(is_unrelated, by_coincidence, by_reference))


def pairs_across(book: Book, references: References) -> pd.DataFrame:
    """Return the pairs of equal payments to two parties, with their evidence.

    They have one invoice number, or else one party's name is a slip from the other's.
    """
    return pd.concat([_same_number_pairs(book, references), _respelt_pairs(book, references)])


def paid_twice(
    book: Book, references: References, pairs: pd.DataFrame, has_ids: bool
) -> pd.DataFrame:
    """Return the findings among `pairs`. The arguments are those of `duplicate_pairs`."""
    return _findings(book, duplicate_pairs(book, references, pairs, has_ids))


def duplicate_pairs(
    book: Book, references: References, pairs: pd.DataFrame, has_ids: bool
) -> pd.DataFrame:
    """Return those `pairs` that concern the batch and have no ordinary explanation.

    Each gains the `place` of its later record, unless only the earlier one is new, and that of the
    other as its `twin`. A record of several pairs keeps the strongest.

    Args:
        has_ids: True if records have an id beside their invoice number.
    """
    pairs = pairs.assign(evidence=pairs["evidence"] + weights.other_details_weight(book, pairs))
    concerns_batch = book.new[pairs["first"]] | book.new[pairs["second"]]
    pairs = pairs[(pairs["evidence"] > _LEAST_EVIDENCE) & concerns_batch]
    in_one_currency = book.currency[pairs["first"]] == book.currency[pairs["second"]]
    pairs = pairs[in_one_currency | (pairs["relation"] == Relation.SAME)]
    pairs = pairs[~_was_reversed(book, references, pairs)]
    if has_ids:
        pairs = pairs[~_is_one_record(book, pairs)]
    second_is_new = book.new[pairs["second"]]
    pairs = pairs.assign(
        place=np.where(second_is_new, pairs["second"], pairs["first"]),
        twin=np.where(second_is_new, pairs["first"], pairs["second"]),
    )
    pairs = pairs.sort_values(["evidence", "twin"], ascending=[False, True])
    return pairs.drop_duplicates("place")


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
    is_respelt = (
        (book.party[first] != book.party[second])
        & (block_sizes(blocks)[second] == 2)
        & (book.day[second] - book.day[first] <= _RESPELT_DAYS)
    )
    pairs = weights.pair_table(book, references, first[is_respelt], second[is_respelt])
    return pairs.assign(evidence=_RESPELT_EVIDENCE)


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
        has_refund = sizes_of(codes, signs < 0) > 0
        is_reversed |= has_refund & (sizes_of(codes, signs) <= 1)
    return is_reversed[pairs["first"]] | is_reversed[pairs["second"]]


def _is_one_record(book: Book, pairs: pd.DataFrame) -> np.ndarray:
    """Return True for each pair that is one record, which an earlier batch had under its id."""
    first, second = pairs["first"].to_numpy(), pairs["second"].to_numpy()
    ids = book.table[ID]
    return (ids.take(first).array == ids.take(second).array) & (book.new[first] != book.new[second])


def _findings(book: Book, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return a finding for each of `duplicate_pairs`."""
    records, twins = book.records(pairs["place"]), book.records(pairs["twin"])
    facts = [
        duplicate_facts(book, record, twin, Relation(relation))
        for record, twin, relation in zip(records, twins, pairs["relation"], strict=True)
    ]
    return findings(
        "duplicate",
        book.rows(pairs["place"]),
        pairs["evidence"],
        facts=facts,
        cause_facts=[PaidMoreThanOnce(paid.amount, paid.party) for paid in facts],
        about=[book.about] * len(pairs),
        related=[[book.related(twin)] for twin in twins],
        at_stake=book.worth[pairs["place"]] / 100,
    )


def duplicate_facts(
    book: Book, record: dict[str, Any], twin: dict[str, Any], relation: Relation
) -> PaidTwice:
    """Return the facts of a record that duplicates its twin."""
    name = related(twin)
    return PaidTwice(
        amount=record[AMOUNT],
        party=party_name(record),
        reference_variable=book.roles.reference,
        reference=_invoice_number(record),
        twin=Twin(
            run=name["run"],
            row=name["row"],
            id=name["id"],
            day=twin[DATE].date(),
            party=party_name(twin),
            reference=_invoice_number(twin),
        ),
        relation=cast(ReferenceRelation, relation.name.lower()),
        currency=currency_of(record),
    )


def _invoice_number(record: dict[str, Any]) -> str | None:
    """Return a record's invoice number, or None if it is blank."""
    return None if pd.isna(record[REFERENCE]) else record[REFERENCE]
