"""The ways in which one column of a feed breaks, and the words for each."""

from collections.abc import Sequence

import numpy as np

from micad.monitoring.feed_columns import ColumnPair
from micad.monitoring.feed_periods import form
from micad.monitoring.feed_units import Change, find_rescaling, find_sign_flip
from micad.schemas.feed import Incident, Kind

_LEAST_VALUES = 20
_FEW_CATEGORIES = 50
_YEAR = 365.25


def find_incident(pair: ColumnPair, moves_on: bool, dates: Sequence[ColumnPair]) -> Incident | None:
    """Return the first rule that the column breaks. `dates` are the table's date columns."""
    if len(pair.before) < _LEAST_VALUES:
        return None
    if (blank := _blank(pair)) or len(pair.now) < _LEAST_VALUES:
        return blank
    if pair.kind == "date":
        return _default_date(pair)
    if moves_on:
        return None
    if pair.kind == "category":
        return _renamed(pair) or _stuck(pair) or _recoded(pair, dates)
    return _stuck(pair) or _sign(pair) or _unit(pair)


def _incident(pair: ColumnPair, kind: Kind, what: str, check: str, values: str = "") -> Incident:
    start, end = f"'{pair.name}' {what}", f". Check {check}."
    message = f"{start} ({values}){end}" if values else start + end
    return Incident(column=pair.name, kind=kind, message=message, public=start + end)


def _blank(pair: ColumnPair) -> Incident | None:
    before, now = pair.blank_shares
    expected = (1 - before) * len(pair.all_now)
    emptied = len(pair.now) <= 0.05 * expected
    thinned = now >= max(before + 0.25, min(3 * before, (3 + before) / 4))
    if expected < _LEAST_VALUES or not (emptied or thinned):
        return None
    what = f"is blank in {now:.0%} of the records, against {before:.0%} in the reference"
    return _incident(pair, "blank", what, "that the export still fills it, in the same format")


def _commonest(pair: ColumnPair) -> tuple[float, float, float]:
    """The batch's commonest value, its share there, and its share in the reference."""
    values, counts = np.unique(pair.now, return_counts=True)
    value = values[counts.argmax()]
    return value, counts.max() / len(pair.now), float(np.mean(pair.before == value))


def _stuck_on(pair: ColumnPair, value: float, now: float, before: float) -> Incident:
    what = f"holds one value in {now:.0%} of the records, which {before:.0%} of the reference had"
    return _incident(pair, "stuck", what, "whether a default took its place", pair.show(value))


def _stuck(pair: ColumnPair) -> Incident | None:
    value, now, before = _commonest(pair)
    others = (1 - before) * len(pair.now)  # how many other values to expect
    stuck = (now >= 0.98 and before <= 0.6) or (now == 1 and before <= 0.9)
    if pair.kind == "number" and now >= 0.3 and before < 0.005:
        # A stand-in such as 0 or -999 in a part of the batch; a common value on a new scale is not.
        low, high = np.quantile(pair.before, [0.005, 0.995])
        outside = value == 0 or not low - (high - low) / 2 <= value <= high + (high - low) / 2
        stuck |= outside and not (_sign(pair) or _unit(pair))
    return _stuck_on(pair, value, now, before) if stuck and others >= _LEAST_VALUES else None


def _renamed(pair: ColumnPair) -> Incident | None:
    if np.ptp(pair.before) or np.ptp(pair.now) or pair.now[0] == pair.before[0]:
        return None
    values = f"{pair.show(pair.before[0])}, then {pair.show(pair.now[0])}"
    what = "always held one value, and now holds another"
    return _incident(pair, "recoded", what, "whether it was renamed; if so, train anew", values)


def _default_date(pair: ColumnPair) -> Incident | None:
    value, now, before = _commonest(pair)
    low, high = np.quantile(pair.before, [0.01, 0.99])
    default = value == 0 or not low - 10 * _YEAR < value < high + 50 * _YEAR
    return _stuck_on(pair, value, now, before) if default and now >= 0.3 + before else None


def _sign(pair: ColumnPair) -> Incident | None:
    if not (change := find_sign_flip(pair.before, pair.now)):
        return None
    what = f"has the opposite sign {_extent(change)}"
    return _incident(pair, "sign", what, "whether debit and credit were swapped", _medians(pair))


def _unit(pair: ColumnPair) -> Incident | None:
    if not (change := find_rescaling(pair.before, pair.now)):
        return None
    times, way = (change.factor, "larger") if change.factor > 1 else (1 / change.factor, "smaller")
    size = f"{times:,.0f}" if times >= 10 else f"{times:.2g}"
    what = f"is about {size} times {way} than in the reference {_extent(change)}"
    return _incident(pair, "unit", what, "whether its unit or decimal mark changed", _medians(pair))


def _extent(change: Change) -> str:
    if change.share >= 0.9:
        return "throughout the batch"
    return f"in about {round(change.share * 20) / 20:.0%} of the batch"


def _medians(pair: ColumnPair) -> str:
    before, now = (pair.show(np.median(values[values != 0])) for values in (pair.before, pair.now))
    return f"a typical value was {before} and is now {now}"


def _recoded(pair: ColumnPair, dates: Sequence[ColumnPair]) -> Incident | None:
    before, now = pair.counts
    new = np.flatnonzero(before == 0)
    share = now[new].sum() / now.sum()
    if share < max(0.2, 0.1 + 1.5 / np.sqrt(now.sum())):
        return None
    usual, known = _usual_novelty(pair, dates), np.count_nonzero(before)
    if known <= _FEW_CATEGORIES and usual <= 0.02:
        # One newcomer beside all the old ones is a new region or product, not a new code.
        vanished = before[now == 0].sum() / before.sum()
        recoded = share >= 0.5 or len(new) > 1 or vanished >= share / 2
    else:
        forms = np.array([form(text) for text in pair.spellings])
        foreign = now[~np.isin(forms, forms[before > 0])].sum() / now.sum()
        settled = usual <= 0.1 and before.sum() >= 10 * known
        recoded = usual <= 0.3 and (foreign >= 0.5 or (settled and share >= 0.9))
    if not recoded:
        return None
    examples = ", ".join(pair.show(code) for code in new[np.argsort(-now[new], kind="stable")[:3]])
    what = f"holds values that the reference never had in {share:.0%} of the records"
    return _incident(pair, "recoded", what, "whether its codes changed", f"such as {examples}")


def _usual_novelty(pair: ColumnPair, dates: Sequence[ColumnPair]) -> float:
    """The share of new categories to expect: as many as were seen once, or came late."""
    counts = pair.counts[0]
    orders = [pair.all_before[np.argsort(date.all_before, kind="stable")] for date in dates]
    if np.count_nonzero(counts) > _FEW_CATEGORIES:
        orders.append(pair.all_before)
    shares = [(counts == 1).sum() / counts.sum()]
    for values in orders:
        earlier, later = np.split(values[~np.isnan(values)], [int(0.9 * len(pair.before))])
        shares.append(np.isin(later, earlier, invert=True).mean())
    return float(max(shares))
