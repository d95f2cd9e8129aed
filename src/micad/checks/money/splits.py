"""Purchases that were split into several payments, each under an approval limit."""

import numpy as np
import pandas as pd
from scipy.special import gammainc

from micad.checks.base import STRONG, Level, findings, joined
from micad.checks.history import DATE, MOST_RELATED
from micad.checks.money.book import HAS_RATE, Book, party_name, sizes_of
from micad.schemas.facts import SplitPurchase

_DAY_BITS = 24  # of a key that sorts by party and then by day, which is room for any ledger

# These were chosen on the tuning tables.
_WINDOW_DAYS = (1, 3, 7)  # within which the parts of one purchase are paid
_SHORTEST_LEDGER = 70  # days, at least, over which a party's pace is reckoned
_LEAST_PART = 0.15  # of the limit, for a payment to be a part
_JUST_UNDER = 0.8  # of the limit, for the mean part
_BASE_EVIDENCE, _JUST_UNDER_EVIDENCE = 1, 2.5
_LEAST_CHANCE = 1e-5  # which caps the evidence


def split_purchases(book: Book, limit: float) -> pd.DataFrame:
    """Return findings on a party's payments within a week, each under the limit and together over.

    A payment is in one split at most: the one with the most evidence.
    """
    limit_cents = round(limit * 100)
    is_part = (book.worth >= _LEAST_PART * limit_cents) & (book.worth < limit_cents)
    if HAS_RATE in book.table:  # the limit is in the base currency
        is_part &= (book.table[HAS_RATE] != 0).to_numpy()
    parts = book.by_party[is_part[book.by_party]]
    if not len(parts):
        return findings()
    windows = _windows_over_limit(book, parts, limit_cents)
    windows = windows[windows["evidence"] > STRONG]

    is_taken = np.zeros(len(parts), bool)
    tables = []
    for window in windows.sort_values(["evidence", "payments"], ascending=False).itertuples():
        members = slice(window.start, window.start + window.payments)
        if not is_taken[members].any() and book.new[parts[members]].any():
            is_taken[members] = True
            tables.append(_split_findings(book, parts[members], window.evidence, limit))
    return joined(tables)


def _windows_over_limit(book: Book, parts: np.ndarray, limit_cents: int) -> pd.DataFrame:
    """Return each run of one party's `parts` that reaches the limit within a few days.

    evidence = -log P(so many so soon), at the party's pace or by its habit, and more where they
    lie just under the limit.

    Args:
        parts: The places of the payments that may be parts, by party and then by time.

    Returns:
        The run's `start` in `parts`, its number of `payments`, and its `evidence`.
    """
    party = book.party[parts]
    keys = party << _DAY_BITS | (book.day[parts] - book.day[0])
    running_total = np.append(0, book.worth[parts].cumsum())
    starts = np.arange(len(parts))
    ledger_days = max(np.quantile(book.day, 0.99) - np.quantile(book.day, 0.01), _SHORTEST_LEDGER)
    tables = []
    for days in _WINDOW_DAYS:
        ends = keys.searchsorted(keys + days)
        payments = ends - starts
        total = running_total[ends] - running_total[starts]
        is_over = (total >= limit_cents) & (payments > 1)

        others = sizes_of(party) - payments
        # Poisson's chance that the first payment is followed by so many in these days.
        by_pace = gammainc(np.maximum(payments - 1, 1), (others + 0.5) * days / ledger_days)
        by_habit = np.maximum(sizes_of(party, is_over) - payments, 0) / (others + 2)
        chance = np.maximum(np.maximum(by_pace, by_habit), _LEAST_CHANCE)
        closeness = np.where(total >= _JUST_UNDER * limit_cents * payments, _JUST_UNDER_EVIDENCE, 0)
        evidence = _BASE_EVIDENCE + closeness - np.log(chance)
        table = pd.DataFrame({"start": starts, "payments": payments, "evidence": evidence})
        tables.append(table[is_over])
    return pd.concat(tables)


def _split_findings(book: Book, places: np.ndarray, evidence: float, limit: float) -> pd.DataFrame:
    """Return a finding on each of the batch's records among the parts of one split purchase."""
    records = book.records(places)
    facts = SplitPurchase(
        party=party_name(records[0]),
        payments=len(places),
        first=records[0][DATE].date(),
        last=records[-1][DATE].date(),
        limit=limit,
        total=np.rint(book.worth[places].sum()) / 100,
    )
    listed = [book.related(record) for record in records[: MOST_RELATED + 1]]
    new = np.flatnonzero(book.new[places])
    return findings(
        "split",
        book.rows(places[new]),
        evidence,
        level=Level.LIKELY,
        facts=facts,
        cause_facts=facts,
        about=[book.about] * len(new),
        related=[listed[:itself] + listed[itself + 1 :] for itself in new],
        at_stake=book.worth[places[new]] / 100,
    )
