"""Leans and bursts of entities."""

import numpy as np
import pandas as pd
import pytest

from micad.checks.across import bursts
from micad.checks.across.entities import find_leads


def claims(seed: int, nature: float = 0) -> pd.DataFrame:
    """Sixty claims from each of 40 providers, on weekdays, with residuals of three variables."""
    random = np.random.default_rng(seed)
    provider = random.permutation(np.arange(2400) % 40)
    residuals = 0.85 * random.standard_t(6, (2400, 3)) + random.normal(0, nature, (40, 3))[provider]
    return pd.DataFrame(residuals, columns=["bill", "days", "age"]).assign(
        provider=[f"P{number}" for number in provider],
        date=pd.bdate_range("2025-01-01", periods=200)[random.integers(200, size=2400)],
    )


def find(table: pd.DataFrame) -> pd.DataFrame:
    """Return the leads among these claims."""
    residuals = table[["bill", "days", "age"]]
    return find_leads(table["provider"], residuals, np.exp(0.2 * residuals), table["date"])


def padded(seed: int) -> pd.DataFrame:
    """Return claims in which the provider P7 adds 15% to every bill."""
    table = claims(seed)
    table.loc[table["provider"] == "P7", "bill"] += np.log(1.15) / 0.2
    return table


def with_burst(table: pd.DataFrame) -> pd.DataFrame:
    """Move twenty claims of the provider P3 to one day."""
    table.loc[table.index[table["provider"] == "P3"][:20], "date"] = pd.Timestamp("2025-03-04")
    return table


def test_a_provider_who_pads_by_15_percent_comes_first() -> None:
    firsts = pd.concat(find(padded(seed))[:1] for seed in range(50))
    right = firsts.query("entity == 'P7' and kind == 'lean' and variable == 'bill'")
    assert len(right) >= 43  # now and then, noise hides half of the padding
    assert (right["records"] == 60).all()
    assert 13 <= right["evidence"].str.extract(r"(\d+)% above")[0].astype(int).mean() <= 17


@pytest.mark.parametrize("nature", [0, 0.1, 0.25])
def test_next_to_none_is_listed_on_a_clean_table(nature: float) -> None:
    assert sum(len(find(claims(seed, nature))) for seed in range(15)) <= 3


def test_a_rise_for_all_and_a_few_gross_errors_are_no_lean() -> None:
    table = claims(0)
    table["bill"] += 0.8
    table.loc[table.index[table["provider"] == "P1"][:3], "days"] = 500
    assert find(table).empty


def test_a_burst_is_found_and_dated() -> None:
    lead = find(with_burst(claims(0))).iloc[0]
    assert (lead["entity"], lead["kind"], lead["variable"]) == ("P3", "burst", "date")
    assert "on 2025-03-04" in lead["evidence"]


def test_a_burst_within_one_day_is_found_by_the_hour() -> None:
    minutes = pd.to_timedelta(np.random.default_rng(0).integers(1440, size=2400), unit="min")
    table = with_burst(claims(0).assign(date=pd.Timestamp("2025-03-04") + minutes))
    assert "hour from 00:00" in find(table).query("entity == 'P3'")["evidence"].item()


def test_one_date_a_weekly_clinic_and_a_newcomer_are_no_bursts() -> None:
    assert find(claims(0).assign(date=pd.Timestamp("2025-03-04"))).empty
    table = claims(0)
    mondays = pd.date_range("2025-01-06", periods=6, freq="7D")
    table.loc[table["provider"] == "P1", "date"] = mondays.repeat(10)
    table.loc[table["provider"] == "P2", "date"] = pd.bdate_range("2025-09-01", periods=20).repeat(
        3
    )
    assert find(table).empty


def test_blanks_and_the_order_of_records_make_no_difference() -> None:
    table = with_burst(padded(0))
    table.loc[::50, ["provider", "date", "bill"]] = None
    assert len(find(table)) >= 2
    pd.testing.assert_frame_equal(find(table[::-1]), find(table))


def test_a_full_calendar_goes_by_weeks(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(bursts, "_MOST_CELLS", 1500)
    assert "7 days" in find(with_burst(claims(0)))["evidence"][0]


def test_nothing_to_go_on_gives_an_empty_table() -> None:
    assert find(claims(0)[:0]).shape == (0, 7)
    assert find(claims(0).assign(provider=None)).empty
    assert find(claims(0).assign(provider="P1", bill=2.0, age=np.nan)).empty
