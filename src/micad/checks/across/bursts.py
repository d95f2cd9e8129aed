"""Entities with far more records in a short time than their own pace explains.

Records are counted in cells: one entity in one window of time.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betainc

from micad.checks.across.leans import ALPHA, LEAST_RECORDS, Lead
from micad.schemas.facts import Burst

_DAY, _WEEK, _YEAR = 24, 168, 24 * 365  # in hours


class _Window(NamedTuple):
    """Windows of so many `hours`, of which one begins `offset` hours after the start of 1970."""

    hours: int
    offset: int = 0


_WINDOWS = (
    _Window(1),
    _Window(_DAY),
    *(_Window(3 * _DAY, days * _DAY) for days in range(3)),
    _Window(_WEEK),  # from Thursday
    _Window(_WEEK, 4 * _DAY),  # from Monday
)
_MOST_CELLS = 1_000_000  # which bounds the time; beyond it, the shortest windows are given up
_KEY_SPAN = 2**32  # of one entity's keys, which has room for any hour

# These were chosen on the tuning tables.
_LEAST_FACTOR = 4  # times its usual pace, for a burst to be worth a look
_QUIET_WINDOWS = 3  # before an entity's first record and after its last, that count as its time
_COMMON_LUMPS = 0.75  # the quantile of entities whose lumpiness is allowed to all
_FEWEST_ENTITIES = 8  # for that quantile


class _Cells(NamedTuple):
    """The number of records under each of the sorted keys.

    A key is the entity's code times `_KEY_SPAN`, plus half of that, plus the cell's first hour.
    """

    keys: np.ndarray
    counts: np.ndarray

    @property
    def entities(self) -> np.ndarray:
        """The code of each cell's entity."""
        return self.keys // _KEY_SPAN

    @property
    def hours(self) -> np.ndarray:
        """The hour at which each cell begins, from the start of 1970."""
        return self.keys % _KEY_SPAN - _KEY_SPAN // 2

    def pooled(self, window: _Window) -> "_Cells":
        """Return the cells added up into longer windows."""
        window_keys = self.keys - (self.hours - window.offset) % window.hours
        keys, places = np.unique(window_keys, return_inverse=True)
        return _Cells(keys, np.bincount(places, self.counts, len(keys)))


def find_bursts(entities: np.ndarray, dates: np.ndarray) -> tuple[list[Lead], int]:
    """Return each entity's strongest burst, and the number of windows tested.

    Args:
        entities: The code of each record's entity.
        dates: Each record's date, or NaT.
    """
    is_dated = ~np.isnat(dates)
    if not is_dated.any():
        return [], 0
    hours = dates[is_dated].astype("M8[h]").astype(np.int64)
    keys = entities[is_dated] * _KEY_SPAN + hours + _KEY_SPAN // 2
    cells, step = _few_enough(_Cells(*np.unique(keys, return_counts=True)))

    windows = [
        window for window in _WINDOWS if window.hours % step == 0 and window.offset % step == 0
    ]
    has_times_of_day = (cells.hours % _DAY).any()
    if not has_times_of_day:
        windows = [window for window in windows if window.hours > 1]

    leads, tests = [], 0
    for window in windows or [_Window(step)]:
        window_leads, window_tests = _test_cells(cells.pooled(window), window.hours)
        leads += window_leads
        tests += window_tests
    strongest: dict[int, Lead] = {}
    for lead in sorted(leads, key=lambda lead: lead.p_value):
        strongest.setdefault(lead.entity, lead)
    return list(strongest.values()), tests


def _few_enough(cells: _Cells) -> tuple[_Cells, int]:
    """Return hourly cells pooled by day, week or longer if they are too many, and their hours."""
    step = 1
    while len(cells.keys) > _MOST_CELLS and step < _YEAR:
        step = {1: _DAY, _DAY: _WEEK}.get(step, 4 * step)
        cells = cells.pooled(_Window(step))
    return cells, step


def _test_cells(cells: _Cells, width: int) -> tuple[list[Lead], int]:
    """Return the bursts among cells of `width` hours, and the number of windows tested.

    An entity's share of records in a window is compared with the share of everybody's there. That
    takes out weekends, month ends and a batch of one date. The comparison spans only the time in
    which the entity was active, so that a newcomer's arrival is no burst.
    """
    hours, counts = cells.hours, cells.counts
    entities, first_cells, owner = np.unique(cells.entities, return_index=True, return_inverse=True)
    window_starts, window = np.unique(hours, return_inverse=True)
    window_totals = np.bincount(window, counts)
    entity_totals = np.bincount(owner, counts)
    is_tested = entity_totals >= LEAST_RECORDS

    # Each entity is active from its window `first` up to, and not including, its window `last`.
    margin = _QUIET_WINDOWS * width
    first = np.searchsorted(window_starts, hours[first_cells] - margin)
    last = np.searchsorted(window_starts, np.maximum.reduceat(hours, first_cells) + margin, "right")
    running_total = np.append(0, window_totals.cumsum())

    # From here on, each array has a value for each cell.
    all_while_active = (running_total[last] - running_total[first])[owner]
    all_in_window = window_totals[window]
    its_total = entity_totals[owner]
    its_elsewhere = its_total - counts
    shares = all_in_window / all_while_active
    others_in_window = all_in_window - counts
    others_elsewhere = all_while_active - its_total - others_in_window
    usual = np.maximum(its_elsewhere, 1) * ((others_in_window + 1) / (others_elsewhere + 1))
    lumps = _lump_sizes(counts, shares, owner, entity_totals)

    high = np.flatnonzero((counts >= LEAST_RECORDS) & (counts >= _LEAST_FACTOR * usual))
    # The binomial tail, with lumps in place of records.
    p_values = betainc(
        counts[high] / lumps[high], its_elsewhere[high] / lumps[high] + 1, shares[high]
    )
    leads = []
    for cell, p_value in zip(high, p_values, strict=True):
        if p_value <= ALPHA:
            start = pd.Timestamp(np.datetime64(int(hours[cell]), "h"))
            burst = Burst(int(counts[cell]), int(its_total[cell]), float(usual[cell]), start, width)
            entity = int(entities[owner[cell]])
            leads.append(Lead(entity, counts[cell] / usual[cell], p_value, burst))
    return leads, int((last - first)[is_tested].sum())


def _lump_sizes(
    counts: np.ndarray, shares: np.ndarray, owner: np.ndarray, entity_totals: np.ndarray
) -> np.ndarray:
    """Return, for each cell, how many records come together by nature and so count as one.

    Such are the lines of an invoice, or a weekly clinic. The size is taken from the entity's other
    cells, or from most entities if theirs is larger.

    Args:
        counts: Each cell's records.
        shares: The share of its entity's records that each cell would have by chance.
        owner: Each cell's entity, as a place in `entity_totals`.
        entity_totals: Each entity's records.
    """
    its_total = entity_totals[owner]
    # The ordered pairs of records in each cell, beyond those that chance puts there.
    excess_pairs = counts * np.maximum(counts - 1 - (its_total - 1) * shares, -1)
    entity_pairs = np.bincount(owner, excess_pairs)
    elsewhere = (entity_pairs[owner] - excess_pairs) / np.maximum(its_total - counts, 1)
    is_tested = entity_totals >= LEAST_RECORDS
    common = 0.0
    if is_tested.sum() >= _FEWEST_ENTITIES:
        common = max(np.quantile((entity_pairs / entity_totals)[is_tested], _COMMON_LUMPS), 0.0)
    return 1 + 2 * np.maximum(elsewhere, common)
