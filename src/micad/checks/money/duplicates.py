"""Invoices paid twice, by Fellegi and Sunter's weights: evidence = log(m / u).

m is the share of duplicates that agree with their twin in this way. u is the chance that a sound
record of this party has such a twin, so that agreement counts for as much as it is rare there.
Records are compared with a few neighbours in each of several orders, never all with all.
"""

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, findings
from micad.checks.history import ID
from micad.checks.money.book import (
    AMOUNT,
    PARTY,
    REFERENCE,
    REST,
    Book,
    codes_of,
    neighbours,
    sizes_of,
)
from micad.checks.money.references import DIFFERENT, SUFFIXED, WORDS, References
from micad.checks.text.neighbours import Neighbours
from micad.checks.text.spelling import is_slip
from micad.core.wording import show

# By relation: different, same, dressed, suffixed, extended, transposed, mistyped, next.
_M = np.array([0.05, 0.3, 0.2, 0.15, 0.1, 0.1, 0.07, 0.03])
_U_AT_LEAST = 1e-4
_LAGS = np.array([0, 7, 24, 35, 90])  # days: one run, a week, sooner than monthly, monthly, later
_M_LAG = np.array([0.25, 0.2, 0.2, 0.1, 0.2, 0.05])
_M_OTHER_PARTY = 0.05
_M_OTHER_DETAILS = 0.2  # that the other columns differ; on one day, they are an invoice's lines
_FEW = 3  # records of one party and amount
_PRIOR = 5.0  # records' worth of the whole ledger in a party's rates
_USUAL_DUPLICATES = 0.01  # the share of a ledger's coincidences that may be real duplicates
_MONEY = 0.5  # weighted testing, as for amounts, where no reference backs the coincidence


def paid_twice(
    book: Book, references: References, pairs: pd.DataFrame, own_ids: bool
) -> pd.DataFrame:
    """Return the findings among `pairs`. With `own_ids`, records have an id beside a reference."""
    first, second = pairs["first"].to_numpy(), pairs["second"].to_numpy()
    rest, one_day = book.table[REST].to_numpy(), book.day[first] == book.day[second]
    differ = (rest[first] != rest[second]) & (book.party[first] == book.party[second])
    pairs["evidence"] += differ * np.log(_M_OTHER_DETAILS) * (1 + one_day)
    pairs = pairs[(pairs["evidence"] > STRONG - 1) & (book.new[first] | book.new[second])]
    return _found(book, pairs[~_explained(book, references, pairs, own_ids)])


def pairs_within(book: Book, references: References, numbers_invoices: bool) -> pd.DataFrame:
    """Return the pairs of a party's records that have one amount, with their evidence.

    Without `numbers_invoices`, the reference is the ledger's own, and a duplicate gets another.
    """
    same = np.where(book.cents > 0, codes_of(book.party, book.cents), -1)
    pairs = [neighbours(same, np.zeros(len(book), int), 4)]
    many = np.where(sizes_of(same + 1) > 5, same, -1)  # of fewer, every pair is there already
    pairs += [neighbours(many, order, 1) for order in references.orders(many >= 0)]
    first, second = np.divmod(np.unique(np.hstack(pairs).T @ [len(book), 1]), len(book))
    relation = references.relations(first, second)
    evidence = _by_reference(book, references, same, first, second, relation)
    blank = ~(references.known[first] & references.known[second])
    by_chance = _by_coincidence(book, same, first, second) + np.log(
        np.where(blank | (not numbers_invoices), 1, _M[DIFFERENT])
    )
    evidence = np.where(relation == DIFFERENT, by_chance, evidence)
    return pd.DataFrame(
        {"first": first, "second": second, "relation": relation, "evidence": evidence}
    )


def _by_reference(
    book: Book,
    references: References,
    same: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    relation: np.ndarray,
) -> np.ndarray:
    """u = P(the amount recurs) x P(so close a reference, among this party's other pairs).

    Those are its pairs of equal amounts, and its consecutive records. So the next number in a
    sequence, or a suffix that it often uses, is no evidence.
    """
    party, day, shapes, sizes = book.party, book.day, references.shapes, sizes_of(same + 1)
    recurring, others = (same >= 0) & (sizes > 1), sizes_of(party) - 2
    recurs = np.maximum(sizes_of(party, recurring) - 2, 0) + _PRIOR * recurring.mean() / 2
    recurs = np.where(sizes > 2, 1, np.minimum(recurs / (others + _PRIOR), 1))[second]
    # An invoice has one dressed twin at most, but any of its fellows may be a near miss.
    recurs *= np.where(relation > SUFFIXED, sizes[second] - 1, 1)

    def patterns(one: np.ndarray, other: np.ndarray, relations: np.ndarray) -> np.ndarray:
        return 4 * relations + 2 * (shapes[one] != shapes[other]) + (day[one] == day[other])

    def counted(owners: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each party's pairs by pattern, and by whether they are of one day."""
        counts = np.bincount(owners * len(_M) * 4 + found, minlength=len(book.names) * len(_M) * 4)
        counts = counts.reshape(len(book.names), -1, 2)
        return counts.reshape(len(counts), -1), counts.sum(axis=1)

    pattern = patterns(first, second, relation)
    # The party's record before each one, and its last on an earlier day.
    days = codes_of(party, day)
    opening = np.unique(days, return_index=True)[1][days]
    earlier = np.hstack([book.previous, book.previous[opening]])
    later = np.tile(np.arange(len(book)), 2)
    kept = (earlier >= 0) & (book.cents[earlier] != book.cents[later])
    kept[len(book) :] &= opening != np.arange(len(book))
    earlier, later = earlier[kept], later[kept]
    null = counted(party[later], patterns(earlier, later, references.relations(earlier, later)))
    alike = counted(party[second], pattern)
    # Among many equal amounts some references are close by chance, which says nothing of a few.
    few = sizes[second] <= _FEW
    among_few = counted(party[second][few], pattern[few])
    overall = [
        _overall(null, pattern, 0),
        np.where(
            few,
            *(
                _overall(each, pattern, 1 + _USUAL_DUPLICATES * _M[relation] * len(book))
                for each in (among_few, alike)
            ),
        ),
    ]
    rates, at = [], (party[second], pattern)
    for (counts, totals), prior, allowed in zip((null, alike), overall, (0, 1), strict=True):
        # Some pairs of equal amounts, this one first of all, are duplicates themselves.
        spare = allowed * (2 + _USUAL_DUPLICATES * _M[relation] * others[second])
        rate = np.maximum(counts[at] - spare, 0) + _PRIOR * prior
        rates.append(rate / (totals[party[second], pattern % 2] - allowed + _PRIOR))
    # A form of reference that the party has never used before is a sign of retyping in itself.
    usual = sizes_of(codes_of(party, shapes)) + 1
    novel = np.minimum(usual[first], usual[second]) / np.maximum(usual[first], usual[second])
    m = _M[relation] * np.where(pattern % 2, _M_LAG[0], 1 - _M_LAG[0])
    return np.log(m / np.minimum(recurs * np.maximum(*rates) * np.sqrt(novel), 1))


def _overall(
    counted: tuple[np.ndarray, np.ndarray], pattern: np.ndarray, spare: np.ndarray | float
) -> np.ndarray:
    """The rate of each pattern among all parties' pairs, less `spare` that may be duplicates."""
    counts, totals = (each.sum(axis=0) for each in counted)
    return np.maximum((counts[pattern] - spare) / (totals[pattern % 2] + 1), _U_AT_LEAST)


def _by_coincidence(
    book: Book, same: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """u = the share of this party's like records whose amount recurs once, after such a lag."""
    sizes, party = sizes_of(same + 1), book.party
    lag = _LAGS.searchsorted(book.day[second] - book.day[first])
    like = codes_of(
        book.cents % 100 == 0, book.cents % 5000 == 0, book.cents > np.median(book.cents)
    )
    twice = sizes[second] == 2
    kind = like[second] * len(_M_LAG) + lag
    rate = np.bincount(kind, twice)[kind] / (sizes_of(like)[second] + 1)
    rate = np.maximum(rate - _USUAL_DUPLICATES * _M_LAG[lag], rate / 10) + 1e-5
    recurring = (same >= 0) & (sizes > 1)
    others = sizes_of(party)[second] - 2
    habit = np.maximum(sizes_of(party, recurring)[second] - 2 - 4 * _USUAL_DUPLICATES * others, 0)
    # Among many payments of one size, some agree to the cent by chance.
    near = sizes_of(codes_of(party, np.log(np.maximum(book.cents, 1)) // 0.5, like))[second] - 2
    step = np.where(book.cents[second] % 100 == 0, 100, 1)
    chance = near * step / (0.5 * book.cents[second]) * _M_LAG[lag]
    u = np.maximum(rate, habit / (others + _PRIOR) * _M_LAG[lag]) + chance
    money = _MONEY * np.log(book.cents[second] / np.abs(book.cents).mean())
    return np.where(twice, np.log(_M_LAG[lag] / u) + money, 0)


def pairs_across(book: Book, references: References) -> pd.DataFrame:
    """The same amount and reference under a second party, or the amount under a respelt one."""
    digits, nowhere = references.digits, np.zeros(len(book), int)
    block = np.where((book.cents > 0) & (digits >= 0), codes_of(book.cents, digits), -1)
    first, second = neighbours(block, nowhere, 1)
    first, second = (each[book.party[first] != book.party[second]] for each in (first, second))
    # u = P(two parties share a reference) x P(and the amount), which rise as either is common.
    users = [sizes_of(codes_of(each))[second] - 2 for each in (digits, book.cents)]
    u = np.maximum(
        (users[0] + 0.01) * np.minimum((users[1] + 0.1) / 50, 1),
        len(first) / max(len(book), 1) / 100,
    )
    found = pd.DataFrame({"first": first, "second": second, "evidence": np.log(_M_OTHER_PARTY / u)})

    names, counts = book.names.tolist(), np.bincount(book.party, minlength=len(book.names))
    rare = np.flatnonzero(counts <= 2)
    rare = rare[[not names[k].isdigit() and len(names[k]) > 5 for k in rare]] if len(rare) else rare
    close = Neighbours(names, counts).nearest([names[k] for k in rare], counts[rare] - 1)
    close = (
        close[[is_slip(names[rare[v]], names[t]) for v, t in close[["value", "target"]].to_numpy()]]
        if len(close)
        else close
    )
    meant = np.arange(len(names))
    meant[rare[close["value"]]] = np.where(
        counts[close["target"]] > counts[rare[close["value"]]],
        close["target"],
        np.minimum(close["target"], rare[close["value"]]),
    )
    block = np.where(book.cents > 0, codes_of(meant[book.party], book.cents), -1)
    first, second = neighbours(block, nowhere, 1)
    respelt = (book.party[first] != book.party[second]) & (sizes_of(block + 1)[second] == 2)
    respelt &= book.day[second] - book.day[first] <= _LAGS[-1]
    found = pd.concat(
        [found, pd.DataFrame({"first": first, "second": second, "evidence": STRONG + 2})[respelt]]
    )
    return found.assign(
        relation=references.relations(found["first"].to_numpy(), found["second"].to_numpy())
    )


def _explained(
    book: Book, references: References, pairs: pd.DataFrame, own_ids: bool
) -> np.ndarray:
    """A payment that was reversed, and a record that an earlier batch had under the same id."""
    first, second = pairs["first"].to_numpy(), pairs["second"].to_numpy()
    size, sign = codes_of(book.party, np.abs(book.cents)), np.sign(book.cents)
    by_invoice = codes_of(size, references.digits)
    explained = np.zeros(len(pairs), bool)
    for codes in (size, by_invoice):
        reversed_ = (sizes_of(codes, sign < 0) > 0) & (sizes_of(codes, sign) <= 1)
        explained |= reversed_[first] | reversed_[second]
    if own_ids:
        ids = book.table[ID]
        explained |= (ids.take(first).array == ids.take(second).array) & (
            book.new[first] != book.new[second]
        )
    return explained


def _found(book: Book, pairs: pd.DataFrame) -> pd.DataFrame:
    """The finding is on the later record, unless only the earlier one is of this batch."""
    swap = ~book.new[pairs["second"]]
    pairs = pairs.assign(
        own=np.where(swap, pairs["first"], pairs["second"]),
        twin=np.where(swap, pairs["second"], pairs["first"]),
    )
    pairs = pairs.sort_values(["evidence", "twin"], ascending=[False, True]).drop_duplicates("own")
    records, twins, roles = book.records(pairs["own"]), book.records(pairs["twin"]), book.roles
    messages, groups = [], []
    for record, twin, relation in zip(records, twins, pairs["relation"], strict=True):
        paid = f"{show(record[AMOUNT])} to {show(record[PARTY])}"
        other = "" if twin[PARTY] == record[PARTY] else f", to {show(twin[PARTY])}"
        said = f"{paid} looks paid twice: also in {book.told(twin)}{other}"
        if relation != DIFFERENT:
            both = dict.fromkeys(show(each[REFERENCE]) for each in (twin, record))
            said += f"; {roles.reference} is {WORDS[relation]} ({' and '.join(both)})"
        messages.append(said)
        groups.append(f"{paid} looks paid more than once")
    return findings(
        "duplicate",
        book.rows(pairs["own"]),
        pairs["evidence"],
        message=messages,
        group=groups,
        about=[[roles.amount]] * len(pairs),
        related=[[book.related(each)] for each in twins],
        at_stake=book.cents[pairs["own"]] / 100,
    )
