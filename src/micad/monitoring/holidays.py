"""The days on which no work is expected: weekends, and a region's public holidays."""

from calendar import SATURDAY, SUNDAY
from collections.abc import Container, Mapping
from datetime import date

import pandas as pd


def holidays_of(region: str | None) -> Mapping[date, str]:
    """Return the public holidays of a region such as `GB-ENG`, by day; none without a region."""
    if region is None:
        return {}
    from holidays import country_holidays  # which takes 50 ms

    country, _, part = region.partition("-")
    return country_holidays(country, part or None, language="en_US")


def days_of_rest(region: str | None, dates: pd.Series) -> pd.DataFrame:
    """Return the `day` and the `name` of each of these dates that is a weekend or a holiday."""
    holidays = holidays_of(region)
    weekend = getattr(holidays, "weekend", {SATURDAY, SUNDAY})  # in some regions, other days
    days = dates.dropna().dt.normalize().drop_duplicates()
    names = days.dt.date.map(holidays.get).astype("str")
    names = names.fillna(days.dt.day_name().where(days.dt.day_of_week.isin(weekend)))
    return pd.DataFrame({"day": days, "name": names}).dropna()


def days_lost(holidays: Container[date], first: date, last: date) -> int:
    """Return how many of the days from `first` to `last` are holidays, or a weekend after one."""
    count, is_resting = 0, False
    for day in pd.date_range(first, last).date:
        is_resting = day in holidays or (is_resting and day.weekday() >= SATURDAY)
        count += is_resting
    return count
