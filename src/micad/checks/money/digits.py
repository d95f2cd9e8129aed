"""Parties whose amounts are rounder than their peers', or begin with other digits."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc, chdtrc, xlogy

from micad.checks.base import STRONG, Subject, findings, joined
from micad.checks.history import MOST_RELATED
from micad.checks.money.book import Book, codes_of, party_name, sizes_of
from micad.schemas.facts import OddDigits

_DIGITS = 9  # with which an amount can begin
_DEGREES_OF_FREEDOM = _DIGITS - 1
_BY_CHANCE = 1e-3  # the p-value that makes a finding, after Bonferroni's correction
# An amount is round if it is a multiple of 10, or from 1,000 on a multiple of 100. In cents:
_SMALL_STEP, _LARGE_FROM, _LARGE_STEP = 1000, 100_000, 10_000

# These were chosen on the tuning tables.
_FEWEST_AMOUNTS = 20  # different ones, of a party that is tested
_FEWEST_PARTIES = 8
_USUAL_QUANTILE = 0.9  # sound parties differ too, so each is compared with this quantile of them
_LEAST_USUAL_ROUND = 0.02
_ROUND_FACTOR, _LEAST_ROUND_SHARE = 5, 0.25  # times the usual share, and of a party's own amounts
_LEAST_EVIDENCE = STRONG + 1


class _Oddity(NamedTuple):
    """What is odd in the amounts of the party with this code. See `OddDigits` for the rest."""

    party: int
    p_value: float
    leading_digit: int | None
    hits: int
    total: int
    usual_share: float

    @property
    def identity(self) -> tuple[int, bool]:
        """What it is known by from night to night: its party, and which test found it."""
        return self.party, self.leading_digit is None


class _Amounts(NamedTuple):
    """The different amounts of the parties that have enough of them.

    Attributes:
        cents: The amounts.
        owners: Each one's party, as a place in the two arrays below.
        parties: The parties' codes in the book.
        totals: How many amounts each party has.
    """

    cents: np.ndarray
    owners: np.ndarray
    parties: np.ndarray
    totals: np.ndarray


def odd_digits(book: Book) -> pd.DataFrame:
    """Return a finding on the largest new payment of each party whose digits are odd.

    What the history shows without this batch has been a case already, and gets no finding.
    """
    # What is round differs between currencies, so only the base currency is tested.
    is_payment = (book.cents > 0) & (book.currency == 0)
    reported = {oddity.identity for oddity in _oddities(book, is_payment & ~book.new)}
    oddities = [oddity for oddity in _oddities(book, is_payment) if oddity.identity not in reported]
    return joined([_finding(book, oddity) for oddity in oddities])


def _finding(book: Book, oddity: _Oddity) -> pd.DataFrame:
    """Return the finding on one party, or none if it has no record in the batch."""
    places = np.flatnonzero((book.party == oddity.party) & book.new)
    if not len(places):
        return findings()
    places = places[np.argsort(-book.cents[places], kind="stable")][: MOST_RELATED + 1]
    largest, *others = book.records(places)
    # Half the log of how far the p-value is under the limit, up to half of STRONG again.
    surprise = np.log(_BY_CHANCE / max(oddity.p_value, 1e-300))
    return findings(
        "digits",
        book.rows(places[:1]),
        _LEAST_EVIDENCE + min(surprise, STRONG) / 2,
        subject=Subject.PARTY,
        facts=OddDigits(
            party_name(largest), oddity.leading_digit, oddity.hits, oddity.total, oddity.usual_share
        ),
        about=[[book.roles.entity]],
        related=[[book.related(record) for record in others]],
    )


def _oddities(book: Book, chosen: np.ndarray) -> list[_Oddity]:
    """Return what is odd among the `chosen` payments. An amount counts once for a party."""
    places = np.flatnonzero(chosen)
    is_repeat = pd.Series(codes_of(book.party[places], book.cents[places])).duplicated()
    places = places[~is_repeat.to_numpy()]
    places = places[sizes_of(book.party[places]) >= _FEWEST_AMOUNTS]
    owners, parties = pd.factorize(book.party[places])
    if len(parties) < _FEWEST_PARTIES:
        return []
    amounts = _Amounts(book.cents[places], owners, parties, np.bincount(owners))
    return _too_round(amounts) + _odd_leading_digits(amounts)


def _too_round(amounts: _Amounts) -> list[_Oddity]:
    """Return the parties with far more round amounts than is usual, by the binomial tail."""
    cents, totals = amounts.cents, amounts.totals
    is_round = cents % np.where(cents < _LARGE_FROM, _SMALL_STEP, _LARGE_STEP) == 0
    hits = np.bincount(amounts.owners, is_round).astype(int)
    shares = hits / totals
    usual = max(np.quantile(shares, _USUAL_QUANTILE, method="lower"), _LEAST_USUAL_ROUND)
    p_values = bdtrc(hits - 1, totals, usual) * len(totals)
    is_odd = (p_values < _BY_CHANCE) & (shares > max(_ROUND_FACTOR * usual, _LEAST_ROUND_SHARE))
    overall = hits.sum() / totals.sum()
    return [
        _Oddity(amounts.parties[k], p_values[k], None, int(hits[k]), int(totals[k]), overall)
        for k in np.flatnonzero(is_odd)
    ]


def _odd_leading_digits(amounts: _Amounts) -> list[_Oddity]:
    """Return the parties whose first digits differ from all parties', by the G-test."""
    cents, totals = amounts.cents, amounts.totals
    magnitudes = 10 ** np.floor(np.log10(cents) + 1e-12)
    digits = (cents / magnitudes).astype(int).clip(1, _DIGITS)
    cells = amounts.owners * _DIGITS + digits - 1
    counts = np.bincount(cells, minlength=_DIGITS * len(totals)).reshape(-1, _DIGITS)
    overall = (counts.sum(axis=0) + 1) / (counts.sum() + _DIGITS)
    statistics = 2 * xlogy(counts, counts / totals[:, None] / overall).sum(axis=1)

    # Sound parties have prices of their own, which add to the statistic with every amount.
    excess = (statistics - _DEGREES_OF_FREEDOM) / totals
    natural = max(np.quantile(excess, _USUAL_QUANTILE, method="lower"), 0)
    dispersion = 1 + natural * totals / _DEGREES_OF_FREEDOM
    p_values = chdtrc(_DEGREES_OF_FREEDOM, statistics / dispersion) * len(totals)

    oddities = []
    for k in np.flatnonzero(p_values < _BY_CHANCE):
        column = int((counts[k] / totals[k] - overall).argmax())
        hits, total = int(counts[k, column]), int(totals[k])
        oddities.append(
            _Oddity(amounts.parties[k], p_values[k], column + 1, hits, total, overall[column])
        )
    return oddities
