"""What the models see of a record.

A number or a category is one feature. A date gives several: its weekday, its hour, its distance
from another date, and the time itself, which is a predictor only, since time moves on.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import product

import numpy as np

from micad.checks.conditional.discretizer import RANKS, Discretizer
from micad.checks.conditional.parameters import P
from micad.core.encoding import Variable
from micad.core.plain import stored

BLANK, NEW = 0, 1  # a category's first two codes; its levels follow
CALENDAR = ("year", "quarter", "month")


@stored
class Feature:
    """One aspect of a variable: `value`, `weekday`, `hour`, `gap`, `time`, or one of CALENDAR."""

    variable: int
    aspect: str
    partner: int  # the date from which a distance is measured; else the variable itself
    number: Discretizer | None  # None for a category
    levels: int
    indicators: list[int]  # the codes that have an indicator in the linear model

    @property
    def is_group(self) -> bool:
        return self.number is None and self.levels > P.max_indicator_levels

    def values(self, raw: np.ndarray) -> np.ndarray:
        own = raw[self.variable]
        if self.aspect == "weekday":
            return (np.floor(own) + 3) % 7
        if self.aspect == "hour":
            return np.floor(own % 1 * 24 + 1e-7)
        if self.aspect == "gap":
            return (own - raw[self.partner]).round(7)
        return own - self.part_of_date(raw) if self.aspect in CALENDAR else own

    def part_of_date(self, raw: np.ndarray) -> np.ndarray:
        """Return the partner's year, quarter or month."""
        days = raw[self.partner]
        months = np.nan_to_num(np.floor(days)).astype("M8[D]").astype("M8[M]").astype(int)
        parts = {
            "year": 1970 + months // 12,
            "quarter": months % 12 // 3 + 1,
            "month": months % 12 + 1,
        }
        return parts[self.aspect] + 0 * days


@dataclass
class View:
    """Records as features. Every array is shaped (features or terms, records)."""

    values: np.ndarray
    codes: np.ndarray
    ranks: np.ndarray
    terms: np.ndarray  # of the linear models; NaN for a blank number

    def __len__(self) -> int:
        return self.values.shape[1]

    def take(self, records: np.ndarray) -> "View":
        return View(*(part.take(records, axis=1) for part in vars(self).values()))


def fit_features(variables: list[Variable], raw: np.ndarray) -> list[Feature]:
    """Return the features of a reference."""
    features = []
    dates = [place for place, variable in enumerate(variables) if variable.kind == "date"]
    calendar = _calendar_aspects(variables, raw, dates)
    of_dates = {place: _date_aspects(raw, place, dates) for place in dates}
    for place, variable in enumerate(variables):
        for aspect, partner in of_dates.get(place) or [calendar.get(place, ("value", place))]:
            if aspect == "gap" and ("gap", place) in of_dates[partner]:
                lead = np.nanmedian(raw[place] - raw[partner])
                if (lead, place) < (0, partner):  # two dates share one gap, which is the later's
                    continue
            feature = Feature(place, aspect, partner, None, 0, [])
            values = feature.values(raw)
            if variable.kind == "category" or aspect == "weekday":
                feature.levels = 7 if aspect == "weekday" else len(variable.keys)
                feature.indicators = [] if feature.is_group else list(range(2, 2 + feature.levels))
            else:
                feature.number = Discretizer.fit(values)
                feature.indicators = list(range(1, feature.number.first_bin))
            if np.isnan(values).any() and not feature.is_group:
                feature.indicators.append(BLANK)
            features.append(feature)
    return features


def term_owners(features: list[Feature]) -> np.ndarray:
    """Return the feature of each linear term. A number's own term comes before its indicators."""
    sizes = [(feature.number is not None) + len(feature.indicators) for feature in features]
    return np.repeat(np.arange(len(features)), sizes)


def view_of(features: list[Feature], raw: np.ndarray, only: Collection[int] | None = None) -> View:
    """Return the view of encoded records. With `only`, the other features are left at 0."""
    shape = (len(features), raw.shape[1])
    owners = term_owners(features)
    terms = np.zeros((len(owners), shape[1]), dtype=np.float32)
    view = View(np.zeros(shape), np.zeros(shape, np.int32), np.zeros(shape, np.uint8), terms)
    for place in range(len(features)) if only is None else only:
        feature, term = features[place], int(np.searchsorted(owners, place))
        view.values[place] = values = feature.values(raw)
        if number := feature.number:
            z = number.scale.to_z(values)
            codes = number.codes(values, z)
            view.ranks[place] = number.rank_of_code[codes]
            terms[term] = np.clip(z, *number.limits)
            term += 1
        else:
            codes = np.where(np.isnan(values), BLANK, values + 2)
            view.ranks[place] = np.where(codes == NEW, RANKS - 1, np.minimum(codes, RANKS - 1))
        view.codes[place] = codes
        for code in feature.indicators:
            terms[term] = codes == code
            term += 1
    return view


def _calendar_aspects(
    variables: list[Variable], raw: np.ndarray, dates: list[int]
) -> dict[int, tuple[str, int]]:
    """Numbers that repeat a date's year or month move on with it, and are judged against it."""
    numbers = [place for place, variable in enumerate(variables) if variable.kind == "number"]
    matches = []
    for place, date, aspect in product(numbers, dates, CALENDAR):
        apart = Feature(place, aspect, date, None, 0, []).values(raw[:, : P.screening_records])
        if (share := (apart == 0).sum() / max((~np.isnan(apart)).sum(), P.min_records)) > 0.9:
            matches.append((share, place, aspect, date))
    # Within one year, the year matches every date: it goes with the one that the month matches.
    backing = Counter(date for *_, date in matches)
    matches.sort(key=lambda match: (match[0], backing[match[3]]))
    return {place: (aspect, date) for _, place, aspect, date in matches}


def _date_aspects(raw: np.ndarray, place: int, dates: list[int]) -> list[tuple[str, int]]:
    known = raw[place][~np.isnan(raw[place])]
    aspects = [("time", place)]
    days = np.unique(np.floor(known))
    if len(days) >= P.min_records and np.ptp(np.quantile(known, [0.05, 0.95])) >= 25:
        aspects.append(("weekday", place))
    if len(days) >= 3 and len(np.unique(np.floor(known % 1 * 24))) >= 4:
        aspects.append(("hour", place))
    widths = {}
    for other in dates:
        gaps = raw[place] - raw[other]
        if other != place and (~np.isnan(gaps)).sum() >= P.min_records:
            widths[other] = np.ptp(np.nanquantile(gaps, [0.1, 0.9]))
    if widths:
        partner = min(widths, key=widths.__getitem__)
        # Dates that do not move together drift apart as time goes on.
        spans = [np.ptp(np.nanquantile(raw[date], [0.1, 0.9])) for date in (place, partner)]
        if min(spans) > 0.02 * max(spans) and widths[partner] < 10 * min(spans):
            aspects.append(("gap", partner))
    return aspects
