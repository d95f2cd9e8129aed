"""Weekends, month ends and trends are no incidents, and what is broken is said as it is."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from micad.monitoring.calendar import monthly_peak, overdue_since, usual_rows
from micad.monitoring.feed import check_feed
from micad.monitoring.holidays import holidays_of
from micad.nights.night import Night
from micad.report.words import feed_line
from micad.store import batches
from micad.store.batches import NightlyBatch

DAYS = pd.date_range("2025-01-07", periods=100)
FEEDS = {
    "weekends": np.where(DAYS.day_of_week >= 5, 0.08, 1),
    "mondays": np.select([DAYS.day_of_week == 0, DAYS.day_of_week >= 5], [3.5, 0], 1),
    "month ends": np.where(DAYS.is_month_end, 8, 1),
    "growth": 1.1 ** np.arange(100),
    "all": np.where(DAYS.day_of_week >= 5, 0.1, 1)
    * np.where(DAYS.is_month_end, 5, 1)
    * 1.02 ** np.arange(100),
}


def is_usual(earlier, day, rows):
    usual = usual_rows(earlier, day)
    return usual is None or usual.low / 3 < rows < usual.high * 3


def test_a_peak_in_the_middle_of_each_month_is_a_habit_and_a_single_one_is_not():
    days = pd.bdate_range("2025-06-01", "2025-10-14")
    peaks = [pd.offsets.BDay().rollforward(pd.Timestamp(2025, month, 15)) for month in range(6, 10)]
    counts = pd.Series(np.where(days.isin(peaks), 120, 30), days)
    assert monthly_peak(counts, datetime(2025, 10, 15).date()) == 4
    assert monthly_peak(counts, datetime(2025, 10, 22).date()) == 1
    once = pd.Series(np.where(days == peaks[-1], 120, 30), days)
    assert monthly_peak(once, datetime(2025, 10, 15).date()) == 1


@pytest.mark.parametrize("feed", FEEDS)
def test_a_feed_with_habits_raises_nothing_until_it_is_cut_short(feed):
    rows = 2000 * FEEDS[feed] * np.random.default_rng(0).lognormal(0, 0.1, 100)
    nights = [(day.date(), int(n)) for day, n in zip(DAYS, rows, strict=True) if n]
    for k, (day, count) in enumerate(nights):
        assert is_usual(nights[:k], day, count), day
        if k > 30 and 4 < day.day < 26:
            assert not is_usual(nights[:k], day, count / 6), day
            assert not is_usual(nights[:k], day, count * 6), day


def test_a_weekend_is_compared_with_weekends_and_a_trend_with_the_last_batch():
    random = np.random.default_rng(0)
    days = pd.Series(DAYS.repeat(30))
    shop = (days.dt.day_of_week < 5) & (random.random(3000) < 0.7)
    table = pd.DataFrame(
        {"day": days, "by": np.where(shop, "shop", "web"), "index": random.normal(100, 3, 3000)}
    )

    def check(batch, last=None):
        return check_feed(table, batch, rows=200, usual_rows=None, last=last)

    web = table[table["by"] == "web"][:200]
    assert not check(web.assign(day=pd.Timestamp("2025-05-10"))).incidents
    assert [each.kind for each in check(web.assign(day=pd.Timestamp("2025-05-13"))).incidents] == [
        "stuck"
    ]
    last = None
    for night in range(10):
        last = check(batch := table[:200].assign(index=table["index"] * 1.1**night), last)
        assert not last.incidents
    assert [each.kind for each in check(batch).incidents] == ["unit"]


@pytest.mark.parametrize(
    ("habit", "quiet", "late"),
    [
        (pd.date_range("2025-01-01", "2025-02-07", freq="D"), 0.1, 1.1),
        (pd.date_range("2025-01-01", "2025-02-07", freq="B"), 2.1, 3.1),
        (pd.date_range("2025-01-01", "2025-02-06", freq="B"), 0.1, 1.1),
        (pd.date_range("2024-01-01", "2025-01-01", freq="MS"), 30.1, 33),
    ],
)
def test_a_batch_is_overdue_by_the_habit_of_its_feed(habit, quiet, late):
    arrivals = [datetime.combine(day, datetime.min.time(), UTC) for day in habit]
    assert not overdue_since(arrivals, arrivals[-1] + timedelta(quiet), "UTC")
    assert overdue_since(arrivals, arrivals[-1] + timedelta(late), "UTC") == arrivals[-1]
    assert not overdue_since(arrivals[-3:], arrivals[-1] + timedelta(99), "UTC")


def test_a_night_knows_that_its_batch_is_overdue(project, orders):
    with project.workspace.database(write=True) as database:
        for days in range(2, 20):
            arrived = datetime.now(UTC) - timedelta(days)
            about = {"feed": "default", "key": str(days), "name": "", "state": "scored"}
            batches.save(database, NightlyBatch(**about, arrived=arrived))
        last = batches.find(database, "default", "2")
    night = Night(project.feed, None, project.folder)
    assert (list(night.due_runs()), night.overdue()) == ([], last.arrived)


@pytest.fixture(scope="module")
def told(tmp_path_factory, orders, run_stages):
    """The incidents of a batch after a change, and what the report says of its feed."""
    folder, random = tmp_path_factory.mktemp("told"), np.random.default_rng(0)
    rates = random.choice(random.normal(1.1, 0.02, 20).round(4), 600)
    orders(0, 600).assign(firm="ACME", rate=rates).to_csv(folder / "history.csv", index=False)
    run_stages(folder / "out", "train", folder / "history.csv")

    def told(change):
        batch = orders(1, 200).assign(firm="ACME", rate=rates[:200])
        change(batch).to_csv(folder / "batch.csv", index=False)
        summary = run_stages(folder / "out", "score", folder / "batch.csv").summary()
        return [each.message for each in summary.incidents], feed_line(summary)

    return told


def test_a_constant_that_is_renamed_is_no_fraud(told):
    (incident,), line = told(lambda t: t.assign(firm="ACME Ltd"))
    assert incident.startswith("'firm' always held one value, and now holds another")
    assert "fraud" not in line


def test_values_that_cannot_be_read_are_an_incident(told):
    (incident,), _ = told(
        lambda t: t.assign(total=t["total"].astype(object).mask(t.index < 84, "tbc"))
    )
    assert incident.startswith("'total' cannot be read in 42% of the records")


def test_a_figure_of_the_day_is_not_stuck_but_a_default_is(told):
    assert told(lambda t: t.assign(rate=1.1234))[0] == []
    assert "holds one value" in told(lambda t: t.assign(rate=1.0))[0][0]


def test_a_public_holiday_may_be_quiet_and_need_bring_no_batch():
    holidays = holidays_of("GB-ENG")
    days = pd.bdate_range("2025-03-03", "2025-04-17")
    sizes, good_friday = [(day.date(), 1000) for day in days], date(2025, 4, 18)
    assert usual_rows(sizes, good_friday, holidays).low < 50 < usual_rows(sizes, good_friday).low
    assert usual_rows(sizes, date(2025, 4, 22), holidays).high > 2999
    assert usual_rows(sizes, date(2025, 4, 29), holidays) == usual_rows(sizes, date(2025, 4, 29))

    arrivals = list(days.tz_localize("UTC").to_pydatetime())
    easter_monday, later = (datetime(2025, 4, day, 12, tzinfo=UTC) for day in (21, 23))
    assert overdue_since(arrivals, easter_monday, "UTC")
    assert not overdue_since(arrivals, easter_monday, "UTC", holidays)
    assert overdue_since(arrivals, later, "UTC", holidays)
