"""Entities with far more records in a short time than their own pace explains."""

import numpy as np
from scipy.special import betainc

from micad.checks.across.leans import ALPHA, LEAST_RECORDS, Lead

# Hours in a window, and the hour at which the first begins. Weeks run from Monday and Thursday.
_WINDOWS = ((1, 0), (24, 0), (72, 0), (72, 24), (72, 48), (168, 0), (168, 96))
_MOST_CELLS = 1_000_000
_LEAST_FACTOR = 4
_MARGIN = 3  # windows before an entity's first record and after its last that count as quiet
_SPAN = 2**32  # a cell's key is its entity's place times this, plus its hour from the middle


def find_bursts(places: np.ndarray, dates: np.ndarray) -> tuple[list[Lead], int]:
    """Return each entity's strongest burst, and the number of windows tested.

    Records are counted by entity and hour; by day, week or longer if that gives too many cells.
    """
    dated, step = ~np.isnat(dates), 1
    keys = places[dated] * _SPAN + dates[dated].astype("M8[h]").astype(np.int64) + _SPAN // 2
    keys, counts = np.unique(keys, return_counts=True)
    while len(keys) > _MOST_CELLS and step < 24 * 365:
        step = {1: 24, 24: 168}.get(step, 4 * step)
        keys, counts = _pool(keys, counts, step)
    windows = [pair for pair in _WINDOWS if not (pair[0] % step or pair[1] % step)]
    if not (_hours(keys) % 24).any():
        windows = [pair for pair in windows if pair[0] > 1]
    tests = [
        _test_windows(*_pool(keys, counts, width, offset), width)
        for width, offset in windows or [(step, 0)]
        if len(keys)
    ]
    leads = sorted((lead for some, _ in tests for lead in some), key=lambda lead: lead.p_value)
    return list({lead.place: lead for lead in leads[::-1]}.values()), sum(n for _, n in tests)


def _hours(keys: np.ndarray) -> np.ndarray:
    return keys % _SPAN - _SPAN // 2


def _pool(
    keys: np.ndarray, counts: np.ndarray, width: int, offset: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Add up the cells of each window, under the key of its first hour."""
    pooled, places = np.unique(keys - (_hours(keys) - offset) % width, return_inverse=True)
    return pooled, np.bincount(places, counts, len(pooled))


def _test_windows(keys: np.ndarray, counts: np.ndarray, width: int) -> tuple[list[Lead], int]:
    """Compare each entity's share of records in a window with the share of everybody's there.

    The comparison with everybody takes out weekends, month ends and a batch of one date. It spans
    only the time in which the entity was active, so that a newcomer's arrival is no burst.
    """
    hours = _hours(keys)
    places, starts, owner = np.unique(keys // _SPAN, return_index=True, return_inverse=True)
    times, window = np.unique(hours, return_inverse=True)
    crowd = np.bincount(window, counts)
    so_far = np.append(0, crowd.cumsum())
    first = np.searchsorted(times, hours[starts] - _MARGIN * width)
    last = np.searchsorted(times, np.maximum.reduceat(hours, starts) + _MARGIN * width, "right")
    totals = np.bincount(owner, counts)
    own, everybody = totals[owner], (so_far[last] - so_far[first])[owner]
    shares = crowd[window] / everybody
    tested = totals >= LEAST_RECORDS

    # Records that come in lumps by nature (the lines of an invoice, a weekly clinic) count as
    # fewer: by the lumps in the entity's other windows, or in those of most entities.
    pairs = counts * np.maximum(counts - 1 - (own - 1) * shares, -1)
    all_pairs = np.bincount(owner, pairs)
    common = np.quantile((all_pairs / totals)[tested], 0.75) if tested.sum() >= 8 else 0
    elsewhere = (all_pairs[owner] - pairs) / np.maximum(own - counts, 1)
    lumps = 1 + 2 * np.maximum(elsewhere, max(common, 0))

    others = (crowd[window] - counts + 1) / (everybody - own - crowd[window] + counts + 1)
    usual = np.maximum(own - counts, 1) * others
    odd = np.flatnonzero((counts >= LEAST_RECORDS) & (counts >= _LEAST_FACTOR * usual))
    p_values = betainc(counts[odd] / lumps[odd], (own - counts)[odd] / lumps[odd] + 1, shares[odd])
    leads = []
    for at, p_value in zip(odd, p_values, strict=True):
        if p_value <= ALPHA:
            pace = "fewer than one" if usual[at] < 1 else f"about {usual[at]:,.0f}"
            evidence = (
                f"{counts[at]:,.0f} of its {own[at]:,.0f} records fall {_when(hours[at], width)}, "
                f"where its usual pace would give {pace}."
            )
            place, effect = int(places[owner[at]]), counts[at] / usual[at]
            leads.append(Lead(place, int(counts[at]), effect, p_value, evidence))
    return leads, int((last - first)[tested].sum())


def _when(hour: int, width: int) -> str:
    start = np.datetime64(int(hour), "h")
    day = start.astype("datetime64[D]")
    if width == 1:
        return f"in the hour from {hour % 24:02}:00 on {day}"
    return f"on {day}" if width == 24 else f"in the {width // 24} days from {day}"
