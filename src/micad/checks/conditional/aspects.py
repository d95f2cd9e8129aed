"""Which aspects of each variable are modelled: its value, or for a date its weekday and so on."""

from collections import Counter
from itertools import product
from typing import Literal

import numpy as np

from micad.checks.conditional.parameters import P
from micad.core.encoding import Variable, weekdays
from micad.core.plain import stored

AspectKind = Literal["value", "time", "weekday", "hour", "gap", "year", "quarter", "month", "day"]
CALENDAR_KINDS: tuple[AspectKind, ...] = ("year", "quarter", "month", "day")

_DAY_DECIMALS = 7  # further decimals of a day are the noise of floating point
_HOUR_ROUNDING = 1e-7  # keeps a full hour from rounding down to the one before

# A number repeats a part of a date, such as its year, if it does in over this share of records.
_CALENDAR_SHARE = 0.9
# Weekdays are modelled where the dates between these quantiles span enough days to repeat them.
_WEEKDAY_QUANTILES = (0.05, 0.95)
_MIN_WEEKDAY_SPAN = 25
# Hours are modelled where the dates have this many different days and hours of the day.
_MIN_DAYS_FOR_HOURS = 3
_MIN_HOURS = 4
# The width of some dates or gaps is the distance between these quantiles.
_WIDTH_QUANTILES = (0.1, 0.9)
# Two dates move together if the narrower is at least this share of the width of the other,
_MIN_WIDTH_SHARE = 0.02
# and their gap is less than this many times as wide as the narrower.
_MAX_GAP_WIDTHS = 10


@stored
class Aspect:
    """Something that is measured on one variable, perhaps against a date.

    Attributes:
        variable: The index of the variable.
        kind: `value` is a number or a category as it is. `time` is a date in days, `weekday` and
            `hour` are its parts, and `gap` is its distance in days from the partner. `year`,
            `quarter`, `month` and `day` are a number's difference from that part of the partner.
        partner: The index of the date that it is measured against; else `variable` again.
    """

    variable: int
    kind: AspectKind
    partner: int

    def values(self, raw: np.ndarray) -> np.ndarray:
        """Return this aspect of each encoded record, with NaN for a blank."""
        values = raw[self.variable]
        if self.kind == "weekday":
            return weekdays(values)
        if self.kind == "hour":
            return np.floor(values % 1 * 24 + _HOUR_ROUNDING)
        if self.kind == "gap":
            return (values - raw[self.partner]).round(_DAY_DECIMALS)
        if self.kind in CALENDAR_KINDS:
            return values - self.calendar_part(raw)
        return values

    def calendar_part(self, raw: np.ndarray) -> np.ndarray:
        """Return this aspect's part of the partner date, with NaN where it is blank."""
        days = raw[self.partner]
        dates = np.nan_to_num(np.floor(days)).astype("datetime64[D]")
        months = dates.astype("datetime64[M]").astype(int)  # since January 1970
        if self.kind == "year":
            part = 1970 + months // 12
        elif self.kind == "quarter":
            part = months % 12 // 3 + 1
        elif self.kind == "month":
            part = months % 12 + 1
        else:
            part = (dates - dates.astype("datetime64[M]")).astype(int) + 1
        return np.where(np.isnan(days), np.nan, part)


def choose_aspects(variables: list[Variable], raw: np.ndarray) -> list[Aspect]:
    """Return the aspects to model, by variable. A date's time comes first and its gap last."""
    dates = [index for index, variable in enumerate(variables) if variable.kind == "date"]
    numbers = [index for index, variable in enumerate(variables) if variable.kind == "number"]
    calendar_aspects = _calendar_aspects(raw, numbers, dates)
    partners = {date: _closest_date(raw, date, dates) for date in dates}
    aspects = []
    for index, variable in enumerate(variables):
        if variable.kind != "date":
            aspects.append(calendar_aspects.get(index, Aspect(index, "value", index)))
            continue
        aspects += [Aspect(index, kind, index) for kind in _date_parts(raw[index])]
        partner = partners[index]
        if partner is None:
            continue
        # Two dates that are each other's partner share one gap, which is the later one's.
        if partners[partner] != index or not _is_earlier(raw, index, partner):
            aspects.append(Aspect(index, "gap", partner))
    return aspects


def _calendar_aspects(raw: np.ndarray, numbers: list[int], dates: list[int]) -> dict[int, Aspect]:
    """Return, by variable, the aspects of numbers that repeat a date's year, quarter or month.

    Such a number moves on with its date, and so is judged against it.
    """
    sample = raw[:, : P.screening_records]
    match_shares: dict[Aspect, float] = {}
    for number, date, kind in product(numbers, dates, CALENDAR_KINDS):
        aspect = Aspect(number, kind, date)
        differences = aspect.values(sample)
        share = (differences == 0).sum() / max((~np.isnan(differences)).sum(), P.min_records)
        if share > _CALENDAR_SHARE:
            match_shares[aspect] = share
    # Within one year, the year matches every date: it goes with the one that the month matches.
    matches_of_date = Counter(aspect.partner for aspect in match_shares)
    best_last = sorted(
        match_shares, key=lambda aspect: (match_shares[aspect], matches_of_date[aspect.partner])
    )
    return {aspect.variable: aspect for aspect in best_last}


def _date_parts(days: np.ndarray) -> list[AspectKind]:
    """Return `time`, and `weekday` and `hour` if these dates vary enough to model them."""
    days = days[~np.isnan(days)]
    distinct_days = len(np.unique(np.floor(days)))
    distinct_hours = len(np.unique(np.floor(days % 1 * 24)))
    kinds: list[AspectKind] = ["time"]
    if (
        distinct_days >= P.min_records
        and np.ptp(np.quantile(days, _WEEKDAY_QUANTILES)) >= _MIN_WEEKDAY_SPAN
    ):
        kinds.append("weekday")
    if distinct_days >= _MIN_DAYS_FOR_HOURS and distinct_hours >= _MIN_HOURS:
        kinds.append("hour")
    return kinds


def _closest_date(raw: np.ndarray, date: int, dates: list[int]) -> int | None:
    """Return the other date whose distance from `date` varies least, if the two move together."""
    gap_widths = {}
    for other in dates:
        gaps = raw[date] - raw[other]
        if other != date and (~np.isnan(gaps)).sum() >= P.min_records:
            gap_widths[other] = _width(gaps)
    if not gap_widths:
        return None
    closest = min(gap_widths, key=lambda other: gap_widths[other])
    # Dates that do not move together drift apart as time goes on.
    narrower, wider = sorted([_width(raw[date]), _width(raw[closest])])
    if narrower > _MIN_WIDTH_SHARE * wider and gap_widths[closest] < _MAX_GAP_WIDTHS * narrower:
        return closest
    return None


def _width(days: np.ndarray) -> float:
    """Return the width of the range that holds most of these values, ignoring blanks."""
    return np.ptp(np.nanquantile(days, _WIDTH_QUANTILES))


def _is_earlier(raw: np.ndarray, date: int, other: int) -> bool:
    """Return True if `date` usually precedes `other`. A tie goes by the variables' order."""
    lead = np.nanmedian(raw[date] - raw[other])
    return date < other if lead == 0 else bool(lead < 0)
