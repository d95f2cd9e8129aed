"""Invoices with several rates of tax, which no column need name."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from micad import Detector
from micad.checks.conditional.rates import find_rates
from micad.core.encoding import encode
from micad.synthetic import ledger

RATES = (0.2, 0.05, 0)


def invoices(rows=1000, shares=(0.6, 0.25, 0.15), seed=0):
    """Return synthetic invoices that are taxed at RATES, each in its share of the records."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"office": random.choice(list("ABCD"), rows)})
    table["net"] = random.lognormal(5, 1, rows).round(2)
    return taxed(table, "net", random.choice(RATES, rows, p=shares))


def taxed(table, name, rates):
    """Add the `tax` on the column `name` at these rates, and the `gross` amount."""
    tax = (table[name] * rates).round(2)
    return table.assign(tax=tax, gross=(table[name] + tax).round(2))


def rates_of(base, actual):
    """Return the set of rates by which `actual` follows from `base`; None if there are none."""
    formula = find_rates(None, np.array([actual, base]), 0, [1], decimals=2)
    return set(formula.rates) if formula else None


@pytest.mark.parametrize("shares", [(0.35, 0.35, 0.3), (0.93, 0.04, 0.03)])
@pytest.mark.parametrize("columns", [["tax"], ["gross"], ["tax", "gross"]])
def test_only_a_tax_at_none_of_the_rates_is_flagged(columns, shares):
    table = invoices(shares=shares)
    wrong = table.index[table["net"] > 100][:5]
    table.loc[wrong] = taxed(table.loc[wrong], "net", np.linspace(0.09, 0.16, 5))
    rows = Detector().fit_score(table[["office", "net", *columns]]).rows
    assert rows["flagged"][wrong].all()
    assert rows["flagged"].drop(wrong).sum() <= 5
    assert rows["reason"][wrong].str.contains(f"{columns[0]} (?:is|to be)").all()


def test_a_rate_is_wrong_where_a_code_calls_for_another():
    table = invoices()
    table["code"] = (table["tax"] / table["net"]).round(2).map(dict(zip(RATES, "SRZ", strict=True)))
    batch = pd.DataFrame({"office": "A", "net": 200.0, "code": ["S", "R", "S"]})
    rows = Detector().fit(table).score(taxed(batch, "net", [0.2, 0.05, 0.05])).rows
    assert rows["flagged"].tolist() == [False, False, True]


def test_the_rule_is_told_with_its_rates_and_broken_alone():
    engine = Detector().fit(invoices().drop(columns="office")).model_.fitted.engine
    batch = taxed(pd.DataFrame({"net": [200.0, 200.0]}), "net", [0.05, 0.125])
    broken = engine.broken_rules(encode(engine.variables, batch))
    assert {text: is_broken.tolist() for text, is_broken in broken.items()} == {
        "tax = net x (0.2, 0.05 or 0)": [False, True],
        "gross = net + tax": [False, False],
    }


def test_a_tax_column_neither_hides_an_overpayment_nor_makes_refunds_odd():
    table = ledger(3000, fault_share=0)[0]
    random = np.random.default_rng(1)
    inflated = table.index[table["amount"] > 500][-10:]
    table.loc[inflated, "amount"] *= 10
    table = taxed(table, "amount", random.choice(RATES, len(table), p=(0.6, 0.25, 0.15)))
    flagged = Detector().fit(table[:2000]).score(table[2000:]).rows["flagged"]
    assert flagged[inflated].sum() >= 9
    assert (table["amount"][2000:] < 0).sum() > 5
    assert not flagged[table["amount"] < 0].any()


@settings(max_examples=30)
@given(st.sets(st.sampled_from([0, 0.055, 0.07, 0.19, 0.25, 1.2]), min_size=2), st.integers(0, 99))
def test_any_few_rates_are_found_among_errors(rates, seed):
    random = np.random.default_rng(seed)
    net = random.lognormal(5, 1, 600).round(2)
    tax = net * random.choice(sorted(rates), 600)
    tax[:20] = net[:20] * random.uniform(0.3, 1, 20)
    assert rates_of(net, tax.round(2)) == rates


def test_moved_points_and_chance_make_no_rates():
    random = np.random.default_rng(0)
    net = random.lognormal(5, 1, 1000).round(2)
    assert not rates_of(net, (net * random.choice([0.2, 2], 1000, p=(0.95, 0.05))).round(2))
    assert not rates_of(*random.integers(1, 12, (2, 1000)).astype(float))
    assert not rates_of(net, (net * random.integers(1, 12, 1000)).round(2))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_amounts_too_small_to_square_make_no_rates():
    net = np.random.default_rng(0).lognormal(5, 1, 300).round(2)
    assert not rates_of(net * 1e-200, net)
