"""The amount check in a table that has no party."""

import numpy as np
import pandas as pd
import pytest

from micad import Detector


@pytest.mark.parametrize("has_parts", [False, True])
def test_a_category_stands_in_for_the_party_unless_the_amount_is_a_sum(has_parts):
    random = np.random.default_rng(0)
    kind = random.integers(0, 5, 3000)
    parts = np.exp(3 + kind + random.normal(0, 0.4, (2, 3000))).round(2)
    parts[:, 7] *= 100
    table = pd.DataFrame(
        {
            "injury": np.array(list("abcde"))[kind],
            "days": random.poisson(4, 3000),
            "claim_amount": parts.sum(axis=0).round(2),
        }
    )
    if has_parts:
        table = table.assign(care=parts[0], travel=parts[1])
    result = Detector().fit_score(table)
    assert result.rows["flagged"][7]
    assert ("amount" in set(result.findings["check"])) != has_parts


def test_a_category_stands_in_for_parties_that_come_once():
    random = np.random.default_rng(0)
    cause = random.integers(0, 5, 3000)
    table = pd.DataFrame(
        {
            "payee": [f"Claimant {k}" for k in random.integers(0, 6000, 3000)],
            "cause": np.array(["pothole", "tow", "tree", "crash", "arrest"])[cause],
            "amount": np.exp(4 + 1.5 * cause + random.normal(0, 0.3, 3000)).round(2),
        }
    )
    table.loc[7, ["cause", "amount"]] = "tow", 4480.0
    result = Detector().fit_score(table)
    first = result.cases.iloc[0]
    assert result.roles["entity"] == "payee"
    assert (first["row"], first["level"]) == (7, "likely")
    assert "other records with cause = tow, of which the largest is" in first["reason"]
