"""Floors on synthetic data. The benchmark has the figures for real tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from micad import Detector
from micad.synthetic import claims, houses


def sound(rows, seed):
    """Return synthetic claims without faults."""
    return claims(rows, seed, fault_share=0)[0]


@pytest.fixture(scope="module")
def fitted():
    """A detector that is fitted on sound claims."""
    return Detector().fit(sound(3000, 0))


def test_planted_faults_come_first_with_the_right_value_named():
    table, truth = claims(2000, 0, fault_share=0.02)
    rows = Detector().fit_score(table).rows
    assert average_precision_score(table.index.isin(truth.index), rows["score"]) > 0.93
    assert (rows["top_variable"][truth.index] == truth).mean() > 0.85
    assert rows["flagged"][truth.index].mean() > 0.8


def test_a_table_with_nothing_odd_has_a_nearly_empty_queue(fitted):
    assert fitted.score(sound(3000, 0)).rows["flagged"].mean() <= 0.005
    random = np.random.default_rng(0)
    numbers = random.normal(size=(2000, 3)) @ random.normal(size=(3, 12))
    numbers = pd.DataFrame(numbers + random.normal(size=numbers.shape))
    for table in (numbers, np.exp(numbers / 2).round(2)):
        assert Detector().fit_score(table).rows["flagged"].mean() <= 0.005


@pytest.mark.parametrize("factors", [[10], [0.1, 100]])
def test_gross_errors_in_a_twentieth_of_the_reference_are_flagged(factors):
    table = sound(2000, 3).drop(columns="total")
    slipped = table.index[::20]
    table.loc[slipped, "bill"] *= np.resize(factors, len(slipped))
    rows = Detector().fit_score(table).rows
    assert rows["flagged"][slipped].mean() >= 0.9
    assert (rows["top_variable"][slipped] == "bill").mean() >= 0.9
    assert rows["flagged"].drop(slipped).mean() <= 0.01


def test_p_values_and_flags_hold_on_new_records(fitted):
    rows = fitted.score(sound(3000, 1).assign(claim_id="x")).rows
    assert 0.004 < (rows["p_value"] <= 0.01).mean() < 0.02
    assert 0.45 < (rows["p_value"] <= 0.5).mean() < 0.55
    assert rows["flagged"].mean() <= 0.01


def test_ranges_hold_nine_in_ten_new_values():
    table = sound(3400, 0).drop(columns="total")
    cells = Detector().fit(table[:3000]).explain(table[3000:]).cells
    for name in ("bill", "medicines", "age"):
        of_variable = cells[cells["variable"] == name]
        assert (
            0.85
            < of_variable["value"]
            .astype(float)
            .between(of_variable["low"], of_variable["high"])
            .mean()
            < 0.95
        )


def test_one_mistake_gives_one_reason_with_the_context_that_moved_it():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"injury": random.choice(["sprain", "fracture"], 2000)})
    table["days"], table["shoe"] = random.integers(1, 9, 2000), random.integers(36, 46, 2000)
    usual = np.where(table["injury"] == "sprain", 1000, 4000) * table["days"]
    table["bill"] = (usual * random.lognormal(0, 0.15, 2000)).round()
    batch = pd.DataFrame({"injury": ["sprain"], "days": 1, "shoe": 40, "bill": 94_000.0})
    result = Detector().fit(table).score(batch)
    (cell,) = result.cells.itertuples()
    assert (cell.variable, cell.value) == ("bill", 94_000)
    assert 650 < cell.low < 900 < cell.expected < 1100 < cell.high < 1500
    assert cell.contribution == pytest.approx(result.rows["micad_score"][0])
    opening, context = result.rows["reason"][0].split(" for ")
    assert opening.startswith("bill is 94,000; expected about ")
    assert sorted(context.split(", ")) == ["days = 1", "injury = sprain"]


def test_a_cluster_of_like_records_is_rare_as_a_whole():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(2000, 6)), columns=list("abcdef"))
    table.loc[:59, ["a", "b", "c"]] = random.normal(8, 0.5, (60, 3))
    rows = Detector().fit_score(table).rows
    assert rows["flagged"][:60].mean() > 0.9
    assert rows["flagged"][60:].mean() <= 0.005
    assert rows["reason"][:60].str.match(r"The record is rare as a whole, in [abc] = ").mean() > 0.7


def test_records_that_are_rare_for_one_cause_are_grouped():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(2000, 6)), columns=list("abcdef"))
    table.loc[:59, ["a", "b", "c"]] = random.normal(8, 0.5, (60, 3))
    table["site"] = np.repeat(list("VWX"), [140, 900, 960])
    result = Detector().fit_score(table)
    rare = result.findings.query("check == 'rarity' and row < 60")
    assert len(rare) > 40
    assert rare["group"].str.endswith("all with site = V").sum() > 40


def test_exact_rules_are_found(fitted):
    assert [rule["text"] for rule in fitted.model_.fitted.engine.rules()] == [
        "total = bill + fee + medicines"
    ]
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"count": random.integers(1, 40, 500), "price": random.lognormal(3, 1, 500).round(2)}
    )
    engine = (
        Detector().fit(table.assign(value=table["count"] * table["price"])).model_.fitted.engine
    )
    assert [rule["text"] for rule in engine.rules()] == ["value = count x price"]


def test_more_weight_gives_more_say_and_none_keeps_a_predictor():
    table = houses(1000)[:990]
    batch = table[:2].assign(
        age=[table["age"][0] * 30, table["age"][1]],
        price=[table["price"][0], table["price"][1] * 30],
    )
    plain, heavy, none = (
        Detector(weights={"age": weight}).fit(table).score(batch).rows for weight in (1, 3, 0)
    )
    assert list(plain["top_variable"]) == list(heavy["top_variable"]) == ["age", "price"]
    assert heavy["micad_score"][0] == pytest.approx(3 * plain["micad_score"][0], rel=0.02)
    assert heavy["micad_score"][1] == pytest.approx(plain["micad_score"][1], rel=0.02)
    assert list(none["flagged"]) == [False, True]
    assert "age" not in set(none["top_variable"])

    only_by_area = table[["area", "price"]]
    odd = pd.DataFrame({"area": [55.0], "price": 1_100_000.0})
    row = Detector(weights={"area": 0}).fit(only_by_area).score(odd).rows.iloc[0]
    assert (row["flagged"], row["top_variable"]) == (True, "price")


def test_a_wide_table_with_nothing_odd_raises_few_alarms():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        random.normal(size=(600, 5)) @ random.normal(size=(5, 120)) + random.normal(size=(600, 120))
    )
    assert Detector().fit_score(table).rows["flagged"].mean() <= 0.01


def test_a_wide_table_finds_each_variable_its_predictors():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(50, 10, (600, 40))).add_prefix("x")
    table["twin"] = table["x37"] + random.normal(0, 0.5, 600)
    table.loc[0, ["x37", "twin"]] = [40, 60]
    rows = Detector().fit_score(table).rows
    assert rows["score"].idxmax() == 0
    assert rows["top_variable"][0] in ("x37", "twin")
