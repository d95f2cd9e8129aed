"""Peer groups, and the synthetic tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from micad import synthetic
from micad.detectors.peer_groups import PeerGroups


@pytest.mark.parametrize("by", ["ward", None])
def test_scores_equal_a_case_worked_on_paper(by: str | None) -> None:
    # Ward A: bill 100 +- 10, days 2 +- 1. Ward B: bill 1,000 +- 100, days 20 +- 2.
    reference = pd.DataFrame(
        {
            "ward": list("AAABBB"),
            "bill": [90.0, 100, 110, 900, 1000, 1100],
            "days": [1.0, 2, 3, 18, 20, 22],
        }
    )
    batch = pd.DataFrame(
        [("A", 140, 6), ("A", 141, 2), ("A", 100, 7), ("B", 599, 29), ("B", 1399, np.nan)],
        columns=reference.columns,
    )
    peers = PeerGroups(by=by, count=2, min_size=3, weights={"bill": 2.5}).fit(reference)
    groups, scores = peers.assign(batch)
    assert scores.tolist() == [0, 2.5, 1, 3.5, 0]
    assert groups[0] == groups[1] == groups[2] != groups[3] == groups[4]


def test_three_prices_make_no_more_than_three_groups() -> None:
    table = pd.DataFrame({"price": [0.1, 20.0, 35.0] * 100})
    groups, scores = PeerGroups(count=8).fit(table).assign(table)
    assert len(set(groups)) == 3
    assert not scores.any()


def test_an_outlier_gets_no_group_of_its_own() -> None:
    table = pd.DataFrame({"bill": [*np.random.default_rng(0).normal(100, 10, 300), 1e6]})
    peers = PeerGroups(count=5).fit(table)
    assert min(profile["size"] for profile in peers.profiles()) >= 30
    assert peers.predict(table)[-1]


def test_the_silhouette_finds_the_districts() -> None:
    table = synthetic.houses(3000, seed=1)
    peers = PeerGroups().fit(table)
    assert adjusted_rand_score(peers.assign(table)[0], table["district"]) > 0.95
    assert sum(profile["size"] for profile in peers.profiles()) == 3000


def test_named_groups_keep_leading_zeros_and_pool_the_rest() -> None:
    reference = pd.DataFrame({"provider": ["007"] * 40 + ["7"] * 40 + ["9"], "bill": range(81)})
    batch = pd.DataFrame({"provider": ["7", "007", "9", "new", None], "bill": [0, 0, 0, 999, 0]})
    groups, scores = PeerGroups(by="provider").fit(reference).assign(batch)
    assert groups.tolist() == ["7", "007", "(other)", "(other)", "(other)"]
    assert scores.tolist() == [1, 0, 0, 1, 0]


def test_synthetic_faults_change_just_the_cells_that_they_name() -> None:
    sound, _ = synthetic.claims(1000, fault_share=0)
    table, faults = synthetic.claims(1000, fault_share=0.05)
    changed = ((table != sound) & table.notna()).stack()
    assert changed[changed].index.tolist() == list(faults.items())
    assert len(faults) == 50
    assert np.allclose(sound["total"], sound["bill"] + sound["medicines"] + sound["fee"])
