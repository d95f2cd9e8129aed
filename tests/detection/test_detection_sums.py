"""A total whose parts may be blank is an exact rule, on synthetic payrolls."""

import numpy as np
import pandas as pd
import pytest

from micad import Detector
from micad.checks.conditional.sums import find_sums


def payroll(parts: int, records: int = 1200, seed: int = 0) -> pd.DataFrame:
    """Return a salary, further parts that are filled ever more seldom, and their total."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"salary": rng.lognormal(10.8, 0.3, records).round(2)})
    for number, share in enumerate(np.geomspace(0.6, 0.01, parts - 1)):
        amounts = rng.lognormal(7.5, 0.6, records).round(2)
        table[f"extra_{number}"] = np.where(rng.random(records) < share, amounts, np.nan)
    return table.assign(total=table.sum(axis=1).round(2))


def sums_of(table: pd.DataFrame) -> dict[str, dict[str, float]]:
    """Return the sign of each part, by the name of its total."""
    sums = find_sums(table.to_numpy().T, dict.fromkeys(range(table.shape[1]), 2))
    return {
        table.columns[total]: dict(zip(table.columns[formula.inputs], formula.slopes, strict=True))
        for total, formula in sums.items()
    }


@pytest.mark.parametrize("parts", [2, 7, 40])
def test_every_part_is_found_in_spite_of_wrong_totals(parts):
    table = payroll(parts, records=5000)
    table.loc[::40, "total"] *= 1.3
    assert sums_of(table) == {"total": dict.fromkeys(table.columns[:-1], 1)}


def test_deductions_and_a_second_total():
    table = payroll(4)
    table["advance"] = payroll(2, seed=1)["extra_0"]
    table["net"] = (table["total"] - table["advance"].fillna(0)).round(2)
    sums = sums_of(table)
    assert len(sums) == 2
    assert {"net", "total", "advance", "salary"} <= set(sums).union(*sums.values())


def test_a_blank_that_hides_an_amount_is_no_zero():
    table = payroll(4).fillna(0)
    table.loc[::10, "salary"] = np.nan
    assert sums_of(table) == {}


def test_unrelated_numbers_have_no_sum():
    assert sums_of(payroll(7).assign(total=payroll(7, seed=1)["total"])) == {}


@pytest.mark.parametrize("parts", [6, 28])
def test_only_the_broken_totals_are_called_wrong(parts):
    table = payroll(parts)
    right = table["total"].copy()
    broken = [5, 105, 205]
    table.loc[broken, "total"] += 452
    table.loc[305, "salary"] = round(table.loc[305, "salary"] / 10, 2)
    result = Detector(settings={"materiality": 100}).fit_score(table)

    on_totals = result.findings.query("variable == 'total'")
    assert sorted(on_totals["row"]) == broken
    assert on_totals.sort_values("row")["expected"].astype(float).tolist() == right[broken].tolist()
    assert result.rows["top_variable"][[*broken, 305]].tolist() == ["total"] * 3 + ["salary"]
    assert not result.rows["reason"][broken].str.contains("blank").any()
    assert result.rows["flagged"].mean() < 0.02
