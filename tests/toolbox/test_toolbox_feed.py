"""A broken feed is one incident, and an ordinary night is none."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pytest

from micad import synthetic
from micad.monitoring.feed import FeedCheck, check_feed

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

REFERENCE = synthetic.claims(3000)[0].drop(columns="claim_id")
BATCH = synthetic.claims(3000, seed=1)[0].drop(columns="claim_id")[:600]
PART = np.arange(600) % 5 < 2


def check(batch: pd.DataFrame, reference: pd.DataFrame = REFERENCE) -> FeedCheck:
    """Return the feed check of a whole batch, whose usual size is not known."""
    return check_feed(reference, batch, rows=len(batch), usual_rows=None)


def kinds(batch: pd.DataFrame, reference: pd.DataFrame = REFERENCE) -> list[tuple[Any, str]]:
    """Return the column and the kind of each of the batch's incidents."""
    return [(incident.column, incident.kind) for incident in check(batch, reference).incidents]


@pytest.mark.parametrize(
    ("column", "spoil", "kind"),
    [
        ("bill", lambda v: v * 100, "unit"),
        ("bill", lambda v: v / 1000, "unit"),
        ("bill", lambda v: v.mask(PART, v * 100), "unit"),
        ("fee", lambda v: v * 100, "unit"),
        ("age", lambda v: v * 12, "unit"),
        ("bill", lambda v: -v, "sign"),
        ("bill", lambda v: v.mask(PART, -v), "sign"),
        ("bill", lambda v: v * np.nan, "blank"),
        ("region", lambda v: v.mask(PART), "blank"),
        ("ward", lambda v: None, "blank"),
        ("claimed_on", lambda v: pd.NaT, "blank"),
        ("days", lambda v: 0.0, "stuck"),
        ("days", lambda v: 1.0, "stuck"),
        ("age", lambda v: v.mask(PART, -999), "stuck"),
        ("region", lambda v: "North", "stuck"),
        ("injured_on", lambda v: pd.Timestamp("1970-01-01"), "stuck"),
        ("region", lambda v: v.str[0], "recoded"),
        ("region", lambda v: v.replace("West", "W"), "recoded"),
        ("provider", lambda v: v.str[1:], "recoded"),
    ],
)
def test_a_broken_column_is_one_incident(column: str, spoil: Callable, kind: str) -> None:
    batch = BATCH.assign(**{column: spoil(BATCH[column])})
    assert kinds(batch) == [(column, kind)]
    assert kinds(batch[:99]) == []


def test_only_the_private_message_shows_values() -> None:
    unit, stuck = check(BATCH.assign(bill=BATCH["bill"] * 100, fee=4321.0)).incidents
    assert "'bill' is about 100 times larger" in unit.public
    assert "typical value" in unit.message
    assert "typical value" not in unit.public
    assert "4,321" in stuck.message
    assert "4,321" not in stuck.public


@pytest.mark.parametrize("rows", [100, 150, 600])
def test_noise_drift_and_gross_errors_are_no_incident(rows: int) -> None:
    for seed in range(8):
        random = np.random.default_rng(seed)
        batch = BATCH.sample(rows, random_state=seed)
        batch["total"] *= random.uniform(0.6, 1.6)
        batch["injury"] = batch["injury"].str.upper()
        for name, factor in {"bill": 100, "medicines": -1, "days": np.nan, "age": 0}.items():
            batch.loc[random.random(rows) < 0.1, name] *= factor
        batch.loc[random.random(rows) < 0.1, "fee"] = 20_000
        batch.loc[random.random(rows) < 0.1, "region"] = "Moon"
        assert kinds(batch) == []


def test_a_night_of_large_claims_is_no_change_of_unit() -> None:
    large = REFERENCE[REFERENCE["treatment"] == "surgery"][["bill", "total"]]
    assert kinds(large) == []


def test_winter_is_no_sign_flip() -> None:
    random = np.random.default_rng(0)
    year, winter = random.normal(10, 9, 3000), random.normal(-3, 2, 300)
    assert kinds(pd.DataFrame({"celsius": winter}), pd.DataFrame({"celsius": year})) == []


@pytest.mark.parametrize("with_date", [True, False])
def test_dates_and_periods_move_on(with_date: bool) -> None:
    def calendar(dates: pd.Series) -> pd.DataFrame:
        table = pd.DataFrame(
            {
                "month": dates.dt.month.astype(float),
                "a": dates.dt.year.astype(float),
                "b": dates.dt.strftime("%Y-%m"),
                "c": dates.dt.month_name(),
                "d": dates.dt.day_name(),
                "e": dates.dt.strftime("%Y%m").astype(float),
                "f": dates.dt.strftime("load %y%W"),
                "rate": 1 + dates.dt.day_of_year / 1000,
            }
        )
        return table.assign(date=dates) if with_date else table

    dates = REFERENCE["claimed_on"]
    reference = calendar(dates if with_date else dates.sort_values())
    night = calendar(pd.Series([pd.Timestamp("2026-01-02")] * 300))
    assert kinds(night, reference) == kinds(night, reference[reference["month"] > 9]) == []


def test_new_values_where_they_are_usual() -> None:
    reference = pd.DataFrame({"order": [f"A{n // 12}" for n in range(3000)]})
    reference["customer"] = np.random.default_rng(0).integers(5000, size=3000).astype(str)
    batch = pd.DataFrame({"order": [f"A{n // 12}" for n in range(3000, 3300)]})
    batch["customer"] = np.arange(5000, 5300).astype(str)
    assert kinds(batch, reference) == []


@pytest.mark.parametrize(("usual", "count"), [(None, 0), (900, 0), (6000, 1), (100, 1)])
def test_a_row_count_far_from_usual(usual: float | None, count: int) -> None:
    incidents = check_feed(REFERENCE, BATCH, rows=600, usual_rows=usual).incidents
    assert [(incident.column, incident.kind) for incident in incidents] == [
        (None, "row_count")
    ] * count


def test_drift_on_a_small_case() -> None:
    reference = pd.DataFrame({"bill": [1.0, 2, 3, 4] * 20, "region": list("aabb") * 20})
    batch = pd.DataFrame({"bill": [3.0, 4, 5, None] * 20, "region": list("AAbc") * 20})
    bill, region = check(batch, reference).drift
    assert (bill.blank_before, bill.blank_now, bill.distance) == (0, 0.25, 0.5)
    assert (bill.median_before, bill.median_now) == (2.5, 4)
    assert (region.new_categories, region.new_share, region.distance) == (1, 0.25, 0.25)
    assert all(drift.distance == 0 for drift in check(BATCH[:0]).drift)
