"""What sound books do as a matter of course raises no alarm, and hides no fault."""

import numpy as np
import pandas as pd
import pytest

from micad import Detector

ROWS = 1500


@pytest.fixture
def random():
    return np.random.default_rng(3)


@pytest.fixture
def firm(random):
    return random.integers(30, size=ROWS)


@pytest.fixture
def payments(random, firm):
    days = pd.to_timedelta(np.sort(random.integers(365, size=ROWS)), "D")
    amounts = random.lognormal(random.normal(6, 1, 30)[firm], 0.3).round(2)
    names = [
        f"{a}{b}"
        for a in ("Oak", "Elm", "Ash", "Fern", "Moss", "Reed")
        for b in ("ford", "haven", "ley", "minster", "worth")
    ]
    return pd.DataFrame(
        {
            "supplier": np.take(names, firm),
            "date": pd.Timestamp("2025-01-01") + days,
            "amount": amounts,
        }
    )


def judged(table, wrong=()):
    result = Detector().fit_score(table)
    flagged = result.rows["flagged"]
    assert flagged[list(wrong)].all()
    assert flagged.drop(list(wrong)).mean() <= 0.015
    return result


def test_pay_follows_the_hours_and_not_only_the_employee(random):
    worker = random.integers(75, size=ROWS)
    hours = np.where(random.random(ROWS) < 0.8, 40, random.integers(20, 55, ROWS))
    rate = random.uniform(12, 40, 75).round(2)[worker]
    table = pd.DataFrame({"employee": [f"E{k}" for k in worker], "hours": hours, "rate": rate})
    table["gross"] = (rate * hours).round(2)
    table.loc[7, "gross"] *= 2
    judged(table, [7])


def test_goods_go_on_sale(random):
    item = random.integers(30, size=ROWS)
    off = np.where(random.random(ROWS) < 0.1, random.choice([0.9, 0.8, 0.75], ROWS), 1)
    price = (random.lognormal(3, 1, 30)[item] * off).round(2)
    table = pd.DataFrame({"sku": [f"SKU-{k:04}" for k in item], "price": price})
    table.loc[7, "price"] *= 10
    judged(table, [7])


def test_a_supplier_is_booked_to_other_accounts_too(payments, firm, random):
    usual = np.where(random.random(ROWS) < 0.88, firm % 5, random.integers(5, size=ROWS))
    judged(payments.assign(account=np.take(["Travel", "Rent", "Office", "Fuel", "Food"], usual)))


def test_a_deputy_signs_at_times_and_another_department_does_not(random):
    office = pd.Series(random.choice(["Sales", "Legal", "Works"], ROWS))
    table = pd.DataFrame({"office": office, "hours": random.normal(40, 3, ROWS).round(1)})
    table["approver"] = np.where(random.random(ROWS) < 0.08, "Deputy ", "Head ") + office
    table.loc[7, ["office", "approver"]] = "Sales", "Head Legal"
    judged(table, [7])


def test_each_supplier_numbers_its_invoices_in_its_own_way(payments, firm):
    forms = ["INV-{:05}"] * 22 + ["2025/{}"] * 5 + ["{}", "SI{}A", "R.{}"]
    judged(payments.assign(invoice_no=[forms[k].format(1000 + 3 * n) for n, k in enumerate(firm)]))


def test_invoices_are_paid_in_part_and_never_over(random):
    invoiced = random.lognormal(6, 1, ROWS).round(2)
    share = np.where(random.random(ROWS) < 0.92, 1, random.uniform(0.2, 0.95, ROWS))
    share[:4] = 1.2, 1.4, 1.6, 1.8
    judged(pd.DataFrame({"invoiced": invoiced, "paid": (invoiced * share).round(2)}), range(4))


def test_a_large_order_is_no_overpayment(payments, firm, random):
    count = random.choice([1, 1, 1, 2, 3, 5, 10, 12, 24, 100], ROWS)
    price = (payments["amount"] / 10).round(2)
    table = payments.assign(count=count, price=price, amount=(count * price).round(2))
    assert "The check 'amount' did not run" in str(judged(table).notes)


def test_a_documents_plain_number_may_have_any_length(payments):
    numbers = [str(20_000 + 7 * row) for row in range(ROWS - 3)] + ["9970", "9977", "9984"]
    result = Detector(settings={"document": "voucher"}).fit_score(payments.assign(voucher=numbers))
    assert "format" not in set(result.findings["check"])


def test_one_suppliers_own_form_of_a_code_is_sound(payments, firm):
    forms = ["C-{:05}"] * 29 + ["C{:05}"]
    table = payments.assign(
        order_ref=[forms[k].format(7919 * n % 99991) for n, k in enumerate(firm)]
    )
    result = Detector(settings={"reference": False, "document": False}).fit_score(table)
    assert "format" not in set(result.findings["check"])


def test_a_unit_that_is_left_off_flags_nothing_and_another_unit_does(random):
    table = pd.DataFrame({"weight": [f"{kilos} kg" for kilos in random.integers(20, 90, 300)]})
    table["length"] = random.normal(40, 3, 300).round(1)
    table.loc[[5, 6], "weight"] = "50", "50 lb"
    assert Detector().fit_score(table).rows["flagged"][[5, 6]].tolist() == [False, True]
