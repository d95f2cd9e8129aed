"""Whole documents that were entered twice."""

import numpy as np
import pandas as pd

from micad.checks.base import findings, joined
from micad.checks.document.lines import AMOUNTS, CODE, DISTINCT_AMOUNTS, LINES, Documents
from micad.checks.money.book import REFERENCE, Book, codes_of, sizes_of
from micad.checks.money.duplicate_weights import different_number_weight
from micad.checks.money.duplicates import duplicate_facts, duplicate_pairs, pairs_within
from micad.checks.money.references import References, Relation
from micad.schemas.facts import DocumentTwice

_M_SAME_LINES = 0.8  # the share of duplicates that keep their twin's lines, which is an assumption

# These were chosen on the tuning tables.
_FEWEST_AMOUNTS = 3  # different ones, for a document's lines to say more than its total
_MOST_DAYS = 90  # between a document and its duplicate, where only their lines link them
_DUPLICATE_SHARE = 0.01  # of documents that may be true duplicates, and are kept out of u
_MOST_DISCOUNT = 10  # the factor by which a rate may fall for those
_LEAST_RATE = 1e-4  # the floor of u, which caps the evidence
_PRIOR_DOCUMENTS = 5  # the worth of the whole ledger in a party's rate


def entered_twice(documents: Documents, numbers_invoices: bool, has_ids: bool) -> pd.DataFrame:
    """Return findings on the lines of each document whose total duplicates another's.

    Totals are weighed as single payments are, so a party's recurring invoices pass. Two documents
    of one line each are left to that search, whose arguments these are.
    """
    if not (documents.size > 1).any():
        return findings()
    totals = documents.totals_of_parties_with_lines
    if not totals.new.any():
        return findings()
    references = References(totals.table[REFERENCE])
    pairs = pairs_within(totals, references, numbers_invoices)
    has_lines = totals.table[LINES].to_numpy() > 1
    pairs = pairs[has_lines[pairs["first"]] | has_lines[pairs["second"]]]
    by_lines = _same_lines_weight(totals, pairs)
    if numbers_invoices:
        by_lines += different_number_weight(references, pairs)
    pairs = pairs.assign(evidence=np.maximum(pairs["evidence"], by_lines))
    pairs = duplicate_pairs(totals, references, pairs, has_ids)

    tables = []
    copies, twins = totals.records(pairs["place"]), totals.records(pairs["twin"])
    for pair, copy, twin in zip(pairs.itertuples(), copies, twins, strict=True):
        paid = duplicate_facts(totals, copy, twin, Relation(pair.relation))
        facts = DocumentTwice(documents.named(copy), int(copy[LINES]), paid)
        stake, related = totals.worth[pair.place] / 100, [totals.related(twin)]
        tables.append(
            documents.findings(
                "duplicate", copy[CODE], pair.evidence, facts, stake, related=related
            )
        )
    return joined(tables)


def _same_lines_weight(totals: Book, pairs: pd.DataFrame) -> np.ndarray:
    """Return log(m / u) for each pair of documents that alone have their lines; else -infinity.

    u is how often another document of several lines repeats one, in the ledger or for this party.
    So standing orders pass.
    """
    first, second = pairs["first"].to_numpy(), pairs["second"].to_numpy()
    has_lines = totals.table[DISTINCT_AMOUNTS].to_numpy() >= _FEWEST_AMOUNTS
    lines = codes_of(totals.party, totals.table[AMOUNTS].to_numpy())
    is_repeat = has_lines & pd.Series(lines).duplicated().to_numpy()

    rate = max(is_repeat.sum() - 1, 0) / (has_lines.sum() + 1)
    in_ledger = max(rate - _DUPLICATE_SHARE, rate / _MOST_DISCOUNT, _LEAST_RATE)
    repeats = np.maximum(sizes_of(totals.party, is_repeat)[second] - 1, 0)
    for_party = repeats / (sizes_of(totals.party, has_lines)[second] + _PRIOR_DOCUMENTS)

    is_twin = has_lines[second] & (lines[first] == lines[second]) & (sizes_of(lines)[second] == 2)
    is_soon = totals.day[second] - totals.day[first] <= _MOST_DAYS
    return np.where(is_twin & is_soon, np.log(_M_SAME_LINES / (in_ledger + for_party)), -np.inf)


def without_ordinary_lines(documents: Documents, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs of equal lines, less those that are only a part of two unrelated documents.

    A party's invoices have lines in common as a matter of course: the same goods at the same price.
    """
    if not documents.book.roles.document:
        return pairs
    is_part = (documents.size[pairs["first"]] > 1) | (documents.size[pairs["second"]] > 1)
    return pairs[~(is_part & (pairs["relation"] == Relation.DIFFERENT))]
