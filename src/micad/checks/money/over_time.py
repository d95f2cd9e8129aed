"""What shows only over time: split purchases, large first payments, changed details, odd digits."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc, chdtrc, gammainc, xlogy

from micad.checks.base import STRONG, findings, joined
from micad.checks.history import DATE, MOST_RELATED
from micad.checks.money.book import AMOUNT, DETAIL, PARTY, Book, codes_of, sizes_of
from micad.core.encoding import cell_hashes
from micad.core.wording import show

_SPLIT_DAYS = 7
_LEAST_PART = 0.15  # of the limit
_JUST_UNDER = 0.8
_SETTLING_DAYS = 30  # in which every party of a ledger is new
_DORMANT_DAYS = 270
_LARGE = 0.95  # the quantile of the ledger's amounts
_FEWEST_AMOUNTS, _FEWEST_PARTIES = 20, 8
_BY_CHANCE = 1e-3  # after Bonferroni's correction


def split_purchases(book: Book, limit: float) -> pd.DataFrame:
    """Payments to one party within a week, each under the limit and together over it.

    evidence = -log P(so many so soon), at the party's pace or by its habit, and more where each
    lies just under the limit.
    """
    cents, order = round(limit * 100), book.by_party
    places = order[(book.cents[order] >= _LEAST_PART * cents) & (book.cents[order] < cents)]
    party, day = book.party[places], book.day[places]
    if not len(places):
        return findings()
    stamp, sums = party << 24 | (day - book.day[0]), np.append(0, book.cents[places].cumsum())
    starts, found = np.arange(len(places)), []
    span = max(np.quantile(book.day, 0.99) - np.quantile(book.day, 0.01), 10 * _SPLIT_DAYS)
    for days in (1, 3, _SPLIT_DAYS):
        ends = stamp.searchsorted(stamp + days)
        count, total = ends - starts, sums[ends] - sums[starts]
        over = (total >= cents) & (count > 1)
        others = sizes_of(party) - count
        pace = gammainc(np.maximum(count - 1, 1), (others + 0.5) * days / span)
        habit = np.maximum(sizes_of(party, over) - (count - 1) - 1, 0) / (others + 2)
        closeness = np.where(total >= _JUST_UNDER * cents * count, 2.5, 0)
        evidence = 1 + closeness - np.log(np.maximum(np.maximum(pace, habit), 1e-5))
        found.append(pd.DataFrame({"start": starts, "end": ends, "evidence": evidence})[over])
    windows = pd.concat(found).query(f"evidence > {STRONG}")
    windows = windows.assign(size=windows["end"] - windows["start"]).sort_values(
        ["evidence", "size"], ascending=False
    )
    taken, tables = np.zeros(len(places), bool), []
    for start, end, evidence, _ in windows.itertuples(index=False):
        own = places[start:end]
        if not taken[start:end].any() and book.new[own].any():
            taken[start:end] = True
            tables.append(_split(book, own, evidence, limit))
    return joined(tables)


def _split(book: Book, places: np.ndarray, evidence: float, limit: float) -> pd.DataFrame:
    records, new = book.records(places), np.flatnonzero(book.new[places])
    days = " to ".join(dict.fromkeys(str(records[k][DATE].date()) for k in (0, -1)))
    said = (
        f"{len(places)} payments to {show(records[0][PARTY])} ({days}) are each under the limit of "
        f"{show(limit)}, and come to {show(book.cents[places].sum() / 100)}"
    )
    listed = [book.related(each) for each in records[: MOST_RELATED + 1]]
    return findings(
        "split",
        book.rows(places[new]),
        evidence,
        message=said,
        group=said,
        about=[[book.roles.amount]] * len(new),
        related=[listed[:k] + listed[k + 1 :] for k in new],
        at_stake=book.cents[places[new]] / 100,
    )


def first_payments(book: Book) -> pd.DataFrame:
    """evidence = -log P(a record is its party's first, or first for long, and is so large)."""
    days, previous = book.day, book.previous
    start = np.quantile(days, 0.01)
    settled = days > start + max(_SETTLING_DAYS, min((np.quantile(days, 0.99) - start) / 3, 90))
    quiet = np.where(previous < 0, days - start, days - days[previous])
    # A party that is paid once a year is not dormant in between.
    yearly = (np.abs(quiet - 365) < 31) & (
        np.abs(book.cents - book.cents[previous]) < book.cents / 2
    )
    firsts = np.flatnonzero(settled & ((previous < 0) | ((quiet > _DORMANT_DAYS) & ~yearly)))
    as_large = len(firsts) - np.sort(book.cents[firsts]).searchsorted(book.cents[firsts])
    evidence = np.log(settled.sum() / as_large) - 1
    kept = (
        book.new[firsts]
        & (book.cents[firsts] > np.quantile(book.cents, _LARGE))
        & (evidence > STRONG - 1)
    )
    places = firsts[kept]
    messages = [
        f"{show(record[AMOUNT])} is the first payment to {show(record[PARTY])} in "
        f"{'the ledger, which goes back ' if previous[k] < 0 else ''}{quiet[k]:,.0f} days"
        for k, record in zip(places, book.records(places), strict=True)
    ]
    fields = {"about": [[book.roles.amount]] * len(places), "at_stake": book.cents[places] / 100}
    return findings("history", book.rows(places), evidence[kept], message=messages, **fields)


def changed_details(book: Book, name: str) -> pd.DataFrame:
    """A party's records from the one on in which a detail that had always been the same differs."""
    values = cell_hashes(book.table[DETAIL + name])
    order = book.by_party[values[book.by_party] != 0]
    table = pd.DataFrame(
        {"party": book.party[order], "value": values[order], "new": book.new[order]}, order
    )
    firsts = table.groupby(["party", "value"]).cumcount() == 0
    by_party = table.assign(place=order).groupby("party")
    before = (
        by_party.cumcount()
        .where(firsts)
        .groupby([table["party"], table["value"]])
        .transform("first")
    )
    is_news = table.groupby(["party", "value"])["new"].transform("all")
    places = order[(before >= 2) & is_news]
    origins = by_party["place"].transform("first")[places].to_numpy()
    records, usual = book.records(places), book.records(origins)
    said = [
        f"{name} of {show(now[PARTY])} changed to {show(now[DETAIL + name])}, "
        f"from {show(then[DETAIL + name])}"
        for now, then in zip(records, usual, strict=True)
    ]
    return findings(
        "history",
        book.rows(places),
        STRONG + 1 + np.log(before[places]),
        variable=name,
        message=said,
        group=said,
        expected=[each[DETAIL + name] for each in usual],
        related=[[book.related(each)] for each in usual],
        at_stake=book.cents[places] / 100,
    )


def odd_digits(book: Book) -> pd.DataFrame:
    """Parties whose amounts are rounder than their peers', or begin with other digits.

    What the history shows without this batch has been a case already.
    """
    now, before = (
        _odd_parties(book, chosen) for chosen in (book.cents > 0, (book.cents > 0) & ~book.new)
    )
    tables = []
    for (party, kind), (p_value, words) in now.items():
        places = np.flatnonzero((book.party == party) & book.new)
        if len(places) and (party, kind) not in before:
            places = places[np.argsort(-book.cents[places], kind="stable")][: MOST_RELATED + 1]
            first, *others = book.records(places)
            tables.append(
                findings(
                    "digits",
                    book.rows(places[:1]),
                    STRONG + 1 + min(np.log(_BY_CHANCE / max(p_value, 1e-300)), STRONG) / 2,
                    message=f"Of the amounts paid to {show(first[PARTY])}, {words}",
                    about=[[book.roles.entity]],
                    related=[list(map(book.related, others))],
                )
            )
    return joined(tables)


def _odd_parties(book: Book, chosen: np.ndarray) -> dict[tuple[int, str], tuple[float, str]]:
    """An amount counts once for a party. Sound ones differ too, so the bar is their 9th decile."""
    places = np.flatnonzero(chosen)
    places = places[
        ~pd.Series(codes_of(book.party[places], book.cents[places])).duplicated().to_numpy()
    ]
    places = places[sizes_of(book.party[places]) >= _FEWEST_AMOUNTS]
    party, parties = pd.factorize(book.party[places])
    if len(parties) < _FEWEST_PARTIES:
        return {}
    cents, counts, found = book.cents[places], np.bincount(party), {}
    rounded = np.bincount(party, cents % np.where(cents < 100_000, 1000, 10_000) == 0).astype(int)
    usual = max(np.quantile(rounded / counts, 0.9, method="lower"), 0.02)
    tails = bdtrc(rounded - 1, counts, usual) * len(parties)
    for k in np.flatnonzero(
        (tails < _BY_CHANCE) & (rounded / counts > 5 * usual) & (rounded > counts / 4)
    ):
        found[parties[k], "round"] = (
            tails[k],
            f"{rounded[k]} of {counts[k]} are round, "
            f"and {rounded.sum() / counts.sum():.0%} of all parties'",
        )

    leading = (cents / 10 ** np.floor(np.log10(cents) + 1e-12)).astype(int).clip(1, 9) - 1
    table = np.bincount(party * 9 + leading, minlength=9 * len(parties)).reshape(-1, 9)
    shares = (table.sum(axis=0) + 1) / (table.sum() + 9)
    statistic = 2 * xlogy(table, table / counts[:, None] / shares).sum(axis=1)  # the G-test
    natural = max(np.quantile((statistic - 8) / counts, 0.9, method="lower"), 0)
    tails = chdtrc(8, statistic / (1 + natural * counts / 8)) * len(parties)
    for k in np.flatnonzero(tails < _BY_CHANCE):
        digit = int((table[k] / counts[k] - shares).argmax())
        words = f"{table[k, digit]} of {counts[k]} begin with {digit + 1}"
        found[parties[k], "leading"] = tails[k], f"{words}, and {shares[digit]:.0%} of all parties'"
    return found
