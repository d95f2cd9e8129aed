"""The ways in which one column of a feed breaks, and the words for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from micad.monitoring.feed_columns import MIN_VALUES, ColumnPair, min_incident_share
from micad.monitoring.feed_periods import outline
from micad.monitoring.feed_units import Rescaling, find_rescaling, find_sign_flip
from micad.schemas.feed import Incident, IncidentKind

# blank: a column is emptied if it has at most this share of its usual values.
_EMPTIED_SHARE = 0.05
# It is thinned if its share of blanks rose by this much, and either grew by this factor or left
# only this share of the usual values.
_BLANK_RISE = 0.25
_BLANK_FACTOR = 3
_THINNED_SHARE = 0.25

# stuck: one value fills this share of the batch, against at most this share of the reference.
_NEARLY_ALL = 0.98
_NEARLY_ALL_BEFORE = 0.6
_ALL_BEFORE = 0.9  # the same limit where it fills the whole batch
# Or a stand-in, such as 0 or -999, fills this share and had under this share of the reference.
_STAND_IN_SHARE = 0.3
_STAND_IN_BEFORE = 0.005
_NUMBER_QUANTILES = (0.005, 0.995)  # a stand-in lies half of this range or more outside it
_DATE_QUANTILES = (0.01, 0.99)  # and a default date so many days before or after this range
_DEFAULT_DAYS_EARLIER = 10 * 365.25
_DEFAULT_DAYS_LATER = 50 * 365.25

# recoded: a column is settled if it has at most so many levels, and new ones are this unusual.
_FEW_LEVELS = 50
_SETTLED_NOVELTY = 0.02
# In another column, new outlines count unless more than this share of new values is usual.
_MAX_NOVELTY = 0.3
# There, nearly all values being new counts if they seldom are, and levels have so many records.
_NEARLY_ALL_NEW = 0.9
_SELDOM_NOVELTY = 0.1
_RECORDS_A_LEVEL = 10
_EARLY_SHARE = 0.9  # a level came late if it is not in this first share of the reference

# In messages.
_THROUGHOUT_SHARE = 0.9
_EXAMPLES = 3


class _Commonest(NamedTuple):
    """A batch's commonest value."""

    value: float
    share_now: float
    share_before: float


def find_incident(pair: ColumnPair, moves_on: bool, dates: Sequence[ColumnPair]) -> Incident | None:
    """Return the incident for the first rule that the column breaks, if it breaks one.

    Args:
        pair: The column.
        moves_on: True if it is a date or a period, in which a single or new value is no fault.
        dates: The table's date columns.
    """
    if len(pair.before) < MIN_VALUES:
        return None
    if incident := _blank_incident(pair):
        return incident
    if len(pair.now) < MIN_VALUES:
        return None
    if pair.kind == "date":
        return _default_date_incident(pair)
    if moves_on:
        return None
    if pair.kind == "category":
        return _renamed_incident(pair) or _stuck_incident(pair) or _recoded_incident(pair, dates)
    return _stuck_incident(pair) or _sign_incident(pair) or _unit_incident(pair)


def _build_incident(
    pair: ColumnPair, kind: IncidentKind, symptom: str, advice: str, values: str = ""
) -> Incident:
    """Return the incident "'NAME' SYMPTOM (VALUES). Check ADVICE." Its public text lacks VALUES."""
    public = f"'{pair.name}' {symptom}. Check {advice}."
    message = f"'{pair.name}' {symptom} ({values}). Check {advice}." if values else public
    return Incident(column=pair.name, kind=kind, message=message, public=public)


def _blank_incident(pair: ColumnPair) -> Incident | None:
    """Return an incident if the column has lost all, or a large part, of its values."""
    before = pair.blank_share_before
    now = pair.blank_share_now
    expected_values = (1 - before) * len(pair.all_now)
    is_emptied = len(pair.now) <= _EMPTIED_SHARE * expected_values
    blanks_if_thinned = 1 - _THINNED_SHARE + _THINNED_SHARE * before
    is_thinned = now >= before + _BLANK_RISE and now >= min(
        _BLANK_FACTOR * before, blanks_if_thinned
    )
    if expected_values < MIN_VALUES or not (is_emptied or is_thinned):
        return None
    symptom = f"is blank in {now:.0%} of the records, against {before:.0%} in the reference"
    advice = "that the export still fills it, in the same format"
    return _build_incident(pair, "blank", symptom, advice)


def _stuck_incident(pair: ColumnPair) -> Incident | None:
    """Return an incident if one value has taken over the batch, or a stand-in a part of it."""
    commonest = _find_commonest(pair)
    expected_other_values = (1 - commonest.share_before) * len(pair.now)
    if expected_other_values < MIN_VALUES:
        return None
    fills_nearly_all = (
        commonest.share_now >= _NEARLY_ALL and commonest.share_before <= _NEARLY_ALL_BEFORE
    )
    fills_all = commonest.share_now == 1 and commonest.share_before <= _ALL_BEFORE
    if fills_nearly_all or fills_all or _is_stand_in(pair, commonest):
        return _build_stuck_incident(pair, commonest)
    return None


def _is_stand_in(pair: ColumnPair, commonest: _Commonest) -> bool:
    """Return True if a number's commonest value is a placeholder such as 0 or -999."""
    if pair.kind != "number":
        return False
    if commonest.share_now < _STAND_IN_SHARE or commonest.share_before >= _STAND_IN_BEFORE:
        return False
    low, high = np.quantile(pair.before, _NUMBER_QUANTILES)
    margin = (high - low) / 2
    if commonest.value != 0 and low - margin <= commonest.value <= high + margin:
        return False
    # A common value with another sign or on a new scale is a different incident.
    return not (find_sign_flip(pair.before, pair.now) or find_rescaling(pair.before, pair.now))


def _default_date_incident(pair: ColumnPair) -> Incident | None:
    """Return an incident if a part of the batch holds 1970-01-01, or one date far out of range."""
    commonest = _find_commonest(pair)
    low, high = np.quantile(pair.before, _DATE_QUANTILES)
    is_in_range = low - _DEFAULT_DAYS_EARLIER < commonest.value < high + _DEFAULT_DAYS_LATER
    is_default = commonest.value == 0 or not is_in_range
    if is_default and commonest.share_now >= _STAND_IN_SHARE + commonest.share_before:
        return _build_stuck_incident(pair, commonest)
    return None


def _find_commonest(pair: ColumnPair) -> _Commonest:
    """Return the batch's commonest value, with its share there and in the reference."""
    values, counts = np.unique(pair.now, return_counts=True)
    value = values[counts.argmax()]
    return _Commonest(value, counts.max() / len(pair.now), float(np.mean(pair.before == value)))


def _build_stuck_incident(pair: ColumnPair, commonest: _Commonest) -> Incident:
    """Return the incident that says that the column is stuck on its commonest value."""
    symptom = (
        f"holds one value in {commonest.share_now:.0%} of the records, "
        f"which {commonest.share_before:.0%} of the reference had"
    )
    advice = "whether a default took its place"
    return _build_incident(pair, "stuck", symptom, advice, pair.show(commonest.value))


def _sign_incident(pair: ColumnPair) -> Incident | None:
    """Return an incident if a large part of a number's values has changed its sign."""
    flip = find_sign_flip(pair.before, pair.now)
    if flip is None:
        return None
    symptom = f"has the opposite sign {_describe_extent(flip)}"
    advice = "whether debit and credit were swapped"
    return _build_incident(pair, "sign", symptom, advice, _describe_medians(pair))


def _unit_incident(pair: ColumnPair) -> Incident | None:
    """Return an incident if a large part of a number's values is on another scale."""
    rescaling = find_rescaling(pair.before, pair.now)
    if rescaling is None:
        return None
    direction = "larger" if rescaling.factor > 1 else "smaller"
    times = max(rescaling.factor, 1 / rescaling.factor)
    times_text = f"{times:,.0f}" if times >= 10 else f"{times:.2g}"
    extent = _describe_extent(rescaling)
    symptom = f"is about {times_text} times {direction} than in the reference {extent}"
    advice = "whether its unit or decimal mark changed"
    return _build_incident(pair, "unit", symptom, advice, _describe_medians(pair))


def _describe_extent(rescaling: Rescaling) -> str:
    """Return the words for how much of the batch has changed, to the nearest 5%."""
    if rescaling.share >= _THROUGHOUT_SHARE:
        return "throughout the batch"
    return f"in about {round(rescaling.share * 20) / 20:.0%} of the batch"


def _describe_medians(pair: ColumnPair) -> str:
    """Return the words for a number's typical value before and now, leaving out zeros."""
    before = pair.show(np.median(pair.before[pair.before != 0]))
    now = pair.show(np.median(pair.now[pair.now != 0]))
    return f"a typical value was {before} and is now {now}"


def _renamed_incident(pair: ColumnPair) -> Incident | None:
    """Return an incident if a category that was constant is now another constant."""
    is_constant = np.ptp(pair.before) == 0 and np.ptp(pair.now) == 0
    if not is_constant or pair.now[0] == pair.before[0]:
        return None
    symptom = "always held one value, and now holds another"
    advice = "whether it was renamed; if so, train anew"
    values = f"{pair.show(pair.before[0])}, then {pair.show(pair.now[0])}"
    return _build_incident(pair, "recoded", symptom, advice, values)


def _recoded_incident(pair: ColumnPair, dates: Sequence[ColumnPair]) -> Incident | None:
    """Return an incident if a category's new levels look like a change of its codes."""
    new_levels = np.flatnonzero(pair.counts_before == 0)
    new_share = pair.counts_now[new_levels].sum() / len(pair.now)
    if new_share < min_incident_share(len(pair.now)):
        return None
    if not _looks_recoded(pair, len(new_levels), new_share, _usual_novelty(pair, dates)):
        return None
    commonest_first = new_levels[np.argsort(-pair.counts_now[new_levels], kind="stable")]
    examples = ", ".join(pair.show(level) for level in commonest_first[:_EXAMPLES])
    symptom = f"holds values that the reference never had in {new_share:.0%} of the records"
    advice = "whether its codes changed"
    return _build_incident(pair, "recoded", symptom, advice, f"such as {examples}")


def _looks_recoded(pair: ColumnPair, new_count: int, new_share: float, novelty: float) -> bool:
    """Return True if a category's new levels are more than its natural turnover.

    Args:
        pair: The category.
        new_count: The number of the batch's levels that the reference lacks.
        new_share: The share of the batch's values that they hold.
        novelty: The share that is usual.
    """
    old_count = np.count_nonzero(pair.counts_before)
    if old_count <= _FEW_LEVELS and novelty <= _SETTLED_NOVELTY:
        # One newcomer beside all the old ones is a new region or product, not a new code.
        vanished_share = pair.counts_before[pair.counts_now == 0].sum() / len(pair.before)
        return new_share >= 0.5 or new_count > 1 or vanished_share >= new_share / 2
    if novelty > _MAX_NOVELTY:
        return False
    outlines = np.array([outline(text) for text in pair.spellings])
    has_new_outline = ~np.isin(outlines, outlines[pair.counts_before > 0])
    if pair.counts_now[has_new_outline].sum() / len(pair.now) >= 0.5:
        return True
    levels_recur = novelty <= _SELDOM_NOVELTY and len(pair.before) >= _RECORDS_A_LEVEL * old_count
    return bool(levels_recur and new_share >= _NEARLY_ALL_NEW)


def _usual_novelty(pair: ColumnPair, dates: Sequence[ColumnPair]) -> float:
    """Return the share of a batch's values that may be expected in new levels.

    It is the share of the reference in levels that occur once, or the share of its last tenth in
    levels that came late, whichever is more. Late is by any of the `dates` and, for a category of
    many levels, by the order of the rows.
    """
    orderings = [pair.all_before[np.argsort(date.all_before, kind="stable")] for date in dates]
    if np.count_nonzero(pair.counts_before) > _FEW_LEVELS:
        orderings.append(pair.all_before)
    shares = [(pair.counts_before == 1).sum() / len(pair.before)]
    for values in orderings:
        early, late = np.split(values[~np.isnan(values)], [int(_EARLY_SHARE * len(pair.before))])
        shares.append(np.isin(late, early, invert=True).mean())
    return float(max(shares))
