"""Duplicates in synthetic ledgers: what is found, at which level, and what is ordinary."""

import numpy as np
import pandas as pd
import pytest

from micad import Detector
from micad.checks.base import STRONG, Batch, Reference
from micad.checks.history import with_history
from micad.checks.money.ledger import LedgerCheck
from micad.config import Settings
from micad.data.finding import find_roles
from micad.data.money_forms import with_money
from micad.model.model import numbered
from micad.model.recipes import make_recipe
from micad.reading import conform, infer_columns
from micad.wording import worded

START = pd.Timestamp("2025-01-01")
COUNT = 900  # of `bills`; what a test adds comes after them


def bills():
    """Sound bills of thirty vendors, three a day, each with an amount and a number of its own."""
    rng = np.random.default_rng(0)
    vendor = rng.integers(0, 30, COUNT)
    numbers = 100_000 + 20_000 * vendor + 17 * np.arange(COUNT)
    return pd.DataFrame(
        {
            "vendor": [f"Vendor {chr(65 + k % 26) * 3}{chr(97 + k // 26) * 4}" for k in vendor],
            "date": START + pd.to_timedelta(np.arange(COUNT) // 3, "D"),
            "invoice_no": [f"N{number}" for number in numbers],
            "amount": rng.choice(np.arange(100_001, 900_000, 2), COUNT, replace=False) / 100,
            "department": rng.choice(["Parks", "Roads", "Schools"], COUNT),
        }
    )


def later(records, days, **changes):
    return records.assign(date=records["date"] + pd.Timedelta(days=days), **changes)


def duplicates(*parts, history=0, **settings):
    """The check's findings that flag, on the parts as one table whose first rows are `history`."""
    table = pd.concat(parts, ignore_index=True)
    settings = Settings(entity="vendor", **settings)
    columns = infer_columns(table, settings)
    records = numbered(conform(table, columns, settings))
    recipe = make_recipe(lambda _: [records], columns, settings)
    roles = with_money(find_roles(recipe), recipe)
    check = LedgerCheck.fit(Reference(recipe, roles, engine=None, plan=None))
    collected = check.collect(Batch(records, recipe, roles, engine=None, threshold=0))
    batch = collected[history:].reset_index(drop=True)
    earlier = collected[:history].assign(__run__="reference")
    found = check.compare(recipe, batch, with_history(batch, [earlier])).findings
    found = found[(found["check"] == "duplicate") & (found["evidence"] > STRONG)]
    return worded(found).sort_values("row", ignore_index=True)


def levels(*parts, **settings):
    return duplicates(*parts, **settings)["level"].tolist()


def unnumbered():
    return bills().drop(columns="invoice_no")


def rents(months, numbered=True):
    """Twenty landlords, each paid one amount under one reference on the first of each month."""
    landlords = pd.DataFrame(
        {
            "vendor": [f"Landlord {chr(65 + k) * 5}" for k in range(20)],
            "invoice_no": [f"N{900_000 + 1111 * k}" for k in range(20)],
            "amount": 1200.5 + 37 * np.arange(20),
            "department": "Parks",
        }
    )
    days = pd.date_range("2025-02-01", periods=months, freq="MS")
    table = pd.concat([landlords.assign(date=day) for day in days], ignore_index=True)
    return table if numbered else table.drop(columns="invoice_no")


def test_sound_bills_have_no_duplicates():
    assert levels(bills()) == levels(unnumbered()) == []


def test_a_run_sent_twice_is_one_case_with_its_trifles():
    table = bills()
    table.loc[410, "amount"] = 1.25
    run = table[400:440]
    result = Detector().fit_score(pd.concat([table, later(run, 9)], ignore_index=True))
    case = result.cases.iloc[0]
    assert sorted(case["rows"]) == list(range(COUNT, COUNT + 40))
    assert case["level"] == "wrong"
    assert case["at_stake"] == pytest.approx(run["amount"].sum())
    assert case["group"] == (
        f"A payment run looks sent twice: 40 payments to {run['vendor'].nunique()} parties "
        "(2025-05-23 to 2025-06-05) repeat payments of 2025-05-14 to 2025-05-27"
    )


@pytest.mark.parametrize("table", [bills(), unnumbered()], ids=["numbered", "unnumbered"])
@pytest.mark.parametrize("days", [0, 2, 7])
def test_a_run_is_found_against_history_and_teaches_no_habit(table, days):
    table = table.assign(payment_id=[f"P{row:05}" for row in table.index])
    run = later(table[600:800], days, payment_id=[f"P9{row:04}" for row in range(200)])
    found = duplicates(table, run, history=COUNT, document="payment_id")
    assert len(found) == 200 and found["cause"].nunique() == 1
    assert set(found["pattern"]) == {"run"}

    one_more = later(table[890:891], 3, payment_id="P88888")
    assert len(duplicates(table, run, one_more, history=COUNT + 200)) == 1


def test_old_invoices_that_come_again_on_one_day_are_a_run():
    found = duplicates(bills(), bills()[::20].assign(date=pd.Timestamp("2025-12-01")))
    assert len(found) == 45 and found["cause"].nunique() == 1


def test_a_run_takes_in_no_pair_of_other_days():
    fares = unnumbered()[310:311].assign(amount=512.34)
    table = pd.concat([unnumbered()[:310], fares, fares, unnumbered()[310:]])
    found = duplicates(table, later(unnumbered()[300:330], 2)).query("pattern == 'run'")
    assert found["row"].tolist() == list(range(COUNT + 2, COUNT + 32))


def test_a_run_on_its_own_day_takes_in_no_equal_payments_from_elsewhere():
    table = unnumbered().assign(date=lambda t: t["date"].dt.to_period("M").dt.start_time)
    fares = pd.concat([table[280:281].assign(amount=512.34)] * 3)
    found = duplicates(fares, table, table[320:350]).query("pattern == 'run'")
    assert found["row"].tolist() == list(range(COUNT + 3, COUNT + 33))


def test_a_run_holds_its_standing_payments_too():
    table = pd.concat([bills(), rents(8)], ignore_index=True)
    run = table[table["date"].between("2025-04-27", "2025-05-04")]
    found = duplicates(table, later(run, 2))
    assert len(found) == len(run) == 44 and found["cause"].nunique() == 1


@pytest.mark.parametrize("months", [2, 3, 8])
def test_a_monthly_run_of_standing_payments_is_no_duplicate(months):
    assert levels(bills(), rents(months)) == []
    assert levels(unnumbered(), rents(months, numbered=False)) == []


def test_a_weekly_run_after_a_rise_in_rates_is_no_run_sent_twice():
    week = rents(1, numbered=False)
    before = [later(week, 7 * k) for k in range(4)]
    after = [later(week, 7 * k, amount=week["amount"] + 10) for k in (4, 5)]
    assert levels(unnumbered(), *before, *after) == []


def test_the_same_invoice_is_wrong_however_many_there_are():
    found = duplicates(bills(), later(bills()[::6], 12))
    assert found["level"].tolist() == ["wrong"] * 150
    assert found["cause"].nunique() == 150


def test_all_invoices_of_one_party_again_are_duplicates():
    own = bills()[bills()["vendor"] == bills()["vendor"][0]]
    found = duplicates(bills(), own.assign(date=pd.Timestamp("2025-12-01")))
    assert len(found) == len(own) and "run" not in set(found["pattern"])
    assert levels(bills(), later(own, 12)) == ["wrong"] * len(own)


def test_several_copies_of_one_invoice_are_one_case():
    found = duplicates(bills(), later(bills()[:1], 3), later(bills()[:1], 12))
    assert len(found) == 2 and found["cause"].nunique() == 1


@pytest.mark.parametrize(
    ("days", "changes", "level"),
    [
        (40, {}, "wrong"),
        (0, {}, "wrong"),
        (5, {"invoice_no": lambda bill: "INV " + bill["invoice_no"]}, "wrong"),
        (5, {"invoice_no": lambda bill: bill["invoice_no"] + "A"}, "likely"),
        (30, {"invoice_no": lambda bill: bill["invoice_no"] + "/2"}, "unusual"),
        (5, {"department": "Libraries"}, "likely"),
        (5, {"vendor": "Another Firm"}, "likely"),
    ],
    ids=["same", "at once", "reformatted", "suffixed", "second part", "recoded", "other party"],
)
def test_the_level_of_an_invoice_that_comes_again(days, changes, level):
    assert levels(bills(), later(bills()[300:301], days, **changes)) == [level]


def test_a_date_in_place_of_a_number_proves_less():
    bill = bills()[300:301].assign(invoice_no="2025-04-08", amount=512.34)
    assert levels(bills(), bill, later(bill, 5)) == ["likely"]
    assert set(levels(bills(), bill, bill)) <= {"unusual"}


def test_a_fixed_fee_under_several_repeated_numbers_is_not_surely_wrong():
    fees = bills()[300:302].assign(vendor="Fee Chambers", amount=600.0)
    fees = fees.assign(invoice_no=["N555001", "N777002"])
    assert levels(bills(), fees, later(fees, 5)) == ["likely", "likely"]


@pytest.mark.parametrize("days", [(7, 14), (30, 61), (1, 2, 3, 4)])
def test_instalments_under_one_number_are_not_the_same_invoice(days):
    copies = [later(bills()[300:301], day) for day in days]
    assert "invoice" not in set(duplicates(bills(), *copies)["pattern"])


def test_a_series_of_monthly_instalments_is_at_most_unusual():
    copies = [later(bills()[300:301], day) for day in (30, 61)]
    assert set(levels(bills(), *copies)) <= {"unusual"}


def test_a_partys_instalments_explain_its_second_payment_under_a_new_number():
    rent = rents(4).query("vendor == 'Landlord AAAAA'")
    new_lease = rent[:2].assign(invoice_no="N424242", amount=1999.5)
    others = bills()[:4].assign(vendor="Landlord AAAAA", amount=[11.0, 12.0, 13.0, 14.0])
    assert "wrong" not in levels(bills(), rent, new_lease, others)


def test_a_standing_reference_tells_no_invoice():
    amounts = [81.5, 93.2, 81.5, 77.1, 64.9]
    account = bills()[:75:15].assign(vendor="Water Board", invoice_no="N424242", amount=amounts)
    assert "wrong" not in levels(bills(), account)


def test_equal_lines_are_not_surely_a_duplicate_where_invoices_have_lines():
    second_lines = bills()[:200].assign(amount=lambda table: table["amount"] + 0.01)
    newcomer = bills()[300:301].assign(vendor="Lone Supplier", invoice_no="N424242", amount=512.34)
    assert set(levels(bills(), second_lines, newcomer, newcomer)) <= {"unusual"}


def test_an_invoice_of_several_lines_is_doubled_even_where_invoices_have_lines():
    second_lines = bills()[:200].assign(amount=lambda table: table["amount"] + 0.01)
    assert levels(bills(), second_lines, bills()[:1], second_lines[:1]) == ["wrong"] * 2


def test_equal_shares_of_one_invoice_on_two_vouchers_are_no_likely_duplicate():
    table = bills().assign(voucher=[f"V{row:04}" for row in range(COUNT)])
    share = table[300:301].assign(voucher="V9999", department="Libraries")
    assert set(levels(table, share, document="voucher")) <= {"unusual"}


def test_a_line_of_an_invoice_that_is_paid_again_by_itself():
    second_line = bills()[300:301].assign(amount=512.34)
    found = duplicates(bills(), second_line, later(second_line, 5))
    assert found[["row", "level"]].to_numpy().tolist() == [[COUNT + 1, "likely"]]


def test_a_standing_charge_under_an_account_number_is_no_line_paid_again():
    charge = bills()[300:301].assign(amount=512.34)
    assert levels(bills(), charge, later(charge, 30), later(charge, 61, amount=77.7)) == []


def test_an_invoice_is_known_again_among_others_on_a_cheque():
    table = bills().assign(vendor=lambda t: t["vendor"][::3].repeat(3).to_numpy())
    table["cheque"] = [f"C{row // 3:04}" for row in table.index]
    lines = pd.concat([table[300:301], table[300:301].assign(amount=512.34)])
    other = lines[:1].assign(invoice_no="N424242", amount=77.7)
    cheque = later(pd.concat([lines, other]), 5, cheque="C9999")
    found = duplicates(table, lines[1:], cheque, document="cheque", reference="invoice_no")
    assert found["row"].tolist() == [COUNT + 1, COUNT + 2]
    assert "in 2 lines" in found["message"][0]


def test_a_row_that_was_loaded_twice_under_its_document_number():
    table = bills().assign(voucher=[f"V{row:04}" for row in range(COUNT)])
    assert levels(table, table[300:301], document="voucher") == ["wrong"]


def test_a_batch_number_is_no_detail_in_which_a_duplicate_differs():
    table = bills().assign(batch=[f"B{row // 3:03}" for row in range(COUNT)])
    assert levels(table, later(table[300:301], 5, batch="B105"), document=False) == ["wrong"]


def test_a_reference_of_many_lengths_is_the_partys_own():
    table = bills().rename(columns={"invoice_no": "reference"})
    assert levels(table, later(table[300:301], 5)) == ["likely"]
    table["reference"] += table["vendor"].map(lambda name: "7" * (ord(name[7]) % 4))
    assert levels(table, later(table[300:301], 5)) == ["wrong"]


def test_a_credit_note_that_comes_again():
    credit = bills()[300:301].assign(invoice_no="N424242", amount=-512.34)
    found = duplicates(bills(), credit, later(credit, 5))
    assert "looks credited twice" in found["message"].item()


@pytest.mark.parametrize(("days", "level"), [(1, "likely"), (7, "unusual"), (57, "unusual")])
def test_an_amount_twice_without_a_number(days, level):
    table = unnumbered()
    larger = table[table["amount"].between(*table["amount"].quantile([0.5, 0.9]))]
    assert levels(table, later(larger[100:130:10], days)) == [level] * 3


def test_an_amount_twice_with_a_sign_of_two_bills_is_unusual():
    bill = bills()[300:301].assign(invoice_no="N987650", amount=2_772_156.62)
    assert levels(bills(), bill, later(bill, 1, invoice_no="N424242")) == ["unusual"]
    payment = bill.drop(columns="invoice_no")
    assert levels(unnumbered(), payment, later(payment, 1, department="Zoo")) == ["unusual"]


@pytest.mark.parametrize(("days", "level"), [(3, "likely"), (30, "unusual")])
def test_an_amount_again_under_a_misspelt_name(days, level):
    payment = unnumbered()[300:301].assign(vendor="Harbour Lighting", amount=512.34)
    again = later(payment, days, vendor="Harbour Ligthing")
    assert levels(unnumbered(), payment, again) == [level]


def test_a_round_amount_twice_is_no_sign():
    payment = unnumbered()[300:301].assign(amount=3000.0)
    assert levels(unnumbered(), payment, later(payment, 1)) == []


def test_a_party_whose_amounts_recur_gets_a_case_only_for_much_money():
    prices = unnumbered()[:60:10].assign(vendor="Price List", amount=[11.5, 12.5, 13.5] * 2)
    table = pd.concat([unnumbered(), prices, later(prices, 100)])
    for amount, wanted in ((4321.98, []), (2_772_156.62, ["likely"])):
        payment = prices[:1].assign(amount=amount)
        assert levels(table, payment, later(payment, 3)) == wanted


@pytest.mark.parametrize(("days", "level"), [(4, "likely"), (12, "unusual")])
def test_several_payments_of_one_day_that_come_again_are_one_case(days, level):
    lines = unnumbered()[300:303].assign(vendor="Lone Supplier", amount=[512.34, 623.46, 734.58])
    found = duplicates(unnumbered(), lines, later(lines, days))
    assert found["level"].tolist() == [level] * 3
    assert set(found["group"]) == {
        f"3 payments to Lone Supplier (2025-04-{11 + days}) repeat payments of 2025-04-11"
    }


def test_payments_that_recur_for_a_reason_are_no_bill_again():
    lines = unnumbered()[300:303].assign(vendor="Lone Supplier", amount=[512.34, 623.46, 734.58])
    prices = unnumbered()[:120:10].assign(vendor="Lone Supplier", amount=[11.5, 12.5, 13.5] * 4)
    for others in (
        [lines.assign(department="Zoo")],  # shares of two departments
        [later(lines, 12), later(lines[:1], 12, amount=77.7)],  # a part of another bill
        [later(lines, 12), prices],
    ):
        assert "lines" not in set(duplicates(unnumbered(), lines, *others)["pattern"])


def orders():
    """The bills as orders of three lines, of which the vendor has no number."""
    table = unnumbered().assign(vendor=lambda t: t["vendor"][::3].repeat(3).to_numpy())
    return table.assign(order=[f"O{row // 3:04}" for row in table.index])


@pytest.mark.parametrize(("days", "level"), [(28, "likely"), (80, "unusual")])
def test_documents_with_the_same_lines_are_found_however_many_parties_have_them(days, level):
    table = orders()
    again = table[table["order"].isin(table.drop_duplicates("vendor")["order"][::2])]
    again = later(again, days, order="X" + again["order"])
    assert levels(table, again, document="order") == [level] * len(again)


def test_two_documents_of_a_busy_party_again_are_no_habit():
    table = orders().assign(vendor=lambda t: t["vendor"].where(t.index >= 150, "Busy Works"))
    again = later(table[30:36], 12, order="X" + table["order"][30:36])
    assert set(duplicates(table, again, document="order")["pattern"]) == {"lines"}


def test_a_party_with_standing_orders_may_repeat_a_document():
    table = orders()
    own = table[table["vendor"] == table["vendor"].mode()[0]]
    assert levels(table, later(own, 28, order="X" + own["order"]), document="order") == []


def test_a_document_whose_lines_all_come_twice_is_doubled_unless_that_is_common():
    table = orders()
    assert len(levels(table, table[300:303], document="order")) == 3
    assert levels(table, table[300:303], table[3:300:3], table[303::3], document="order") == []


@pytest.mark.parametrize("table", [bills(), unnumbered()], ids=["numbered", "unnumbered"])
def test_a_file_that_was_loaded_twice_is_one_run(table):
    found = duplicates(table, table)
    assert len(found) == COUNT and found["cause"].nunique() == 1


def test_a_run_of_invoices_with_lines_holds_all_their_lines():
    table = orders()
    run = later(table[300:390], 3, order="X" + table["order"][300:390])
    found = duplicates(table, run, document="order")
    assert len(found) == 90 and found["group"].str.contains("30 payments").all()
    assert found["at_stake"].sum() == pytest.approx(run["amount"].sum())


def test_a_weekly_payment_that_is_due_is_no_part_of_a_run():
    wage = bills()[300:301].assign(vendor="Weekly Cleaner", invoice_no="N424242", amount=512.34)
    wages = [later(wage, 7 * week) for week in range(-3, 4)]
    assert len(duplicates(bills(), *wages, later(bills()[290:320], 7))) == 30


def test_two_instalments_without_numbers_are_no_run():
    grants = bills()[:60].drop(columns="invoice_no").assign(date=pd.Timestamp("2025-12-01"))
    grants["amount"] += 0.01
    assert "run" not in set(duplicates(unnumbered(), grants, later(grants, 21))["pattern"])


def test_a_fortnight_of_weekly_payments_is_no_run():
    week = rents(1, numbered=False)
    assert "run" not in set(duplicates(unnumbered(), week, later(week, 7))["pattern"])


def test_a_document_of_doubled_items_is_known_again_where_items_are_often_doubled():
    table = pd.concat([orders(), orders()[3:120:3]])
    pairs = pd.concat([orders()[300:302]] * 2).assign(order="O9000", amount=[512.34, 623.46] * 2)
    found = duplicates(table, pairs, later(pairs, 5, order="O9001"), document="order")
    assert found["message"].str.contains("O9001.* in 4 lines").tolist() == [True] * 4


def of_one_party(amounts, numbers, days=9, vendor="Lone Supplier"):
    """One party's bills, so many `days` apart."""
    dates = START + pd.to_timedelta(days * np.arange(len(amounts)), "D")
    columns = {"vendor": vendor, "date": dates, "invoice_no": numbers, "amount": amounts}
    return pd.DataFrame(columns).assign(department="Parks")


def test_a_number_that_has_other_amounts_too_is_an_account():
    account = of_one_party([812.5, 812.5, 771.3], "N424242")
    assert levels(bills(), account[:2]) == ["wrong"]
    assert "wrong" not in levels(bills(), account)


def test_a_party_that_is_paid_in_instalments_can_be_paid_twice_within_days():
    rent = rents(4).query("vendor == 'Landlord AAAAA'")
    repair = rent[:1].assign(invoice_no="N424242", amount=512.34)
    assert levels(bills(), rent, repair, later(repair, 3)) == ["wrong"]


def test_an_invoice_on_two_vouchers_of_one_day_is_wrong_even_where_invoices_have_lines():
    table = bills().assign(voucher=[f"V{row:04}" for row in range(COUNT)])
    second_lines = table[:200].assign(amount=table["amount"] + 0.01)
    again = table[300:301].assign(voucher="V9999")
    assert levels(table, second_lines, again, document="voucher") == ["wrong"]


def test_daily_allowances_without_numbers_are_no_run():
    day = rents(1, numbered=False)
    assert levels(unnumbered(), *(later(day, days) for days in range(4))) == []


def test_equal_payments_for_another_purpose_are_no_run():
    again = later(unnumbered()[300:330], 2, department="Libraries")
    assert "wrong" not in levels(unnumbered(), again)


def test_a_run_that_comes_again_after_a_week_holds_a_newcomers_payment_too():
    table = bills()
    table.loc[410, "vendor"] = "Lone Supplier"
    found = duplicates(table, later(table[400:440], 7))
    assert len(found) == 40 and found["cause"].nunique() == 1


def test_a_run_of_which_two_parts_come_again_is_one_case():
    table = unnumbered()
    table.loc[400:469, "date"] = table["date"][400]
    found = duplicates(table, later(table[400:420], 2), later(table[450:470], 2))
    assert len(found) == 40 and found["cause"].nunique() == 1


def test_a_document_that_comes_again_after_half_a_year_is_a_new_order():
    again = later(orders()[30:33], 183, order="X0010")
    assert "lines" not in set(duplicates(orders(), again, document="order")["pattern"])


def test_the_ledgers_own_numbers_do_not_tell_two_payments_apart():
    table = bills().rename(columns={"invoice_no": "reference"})
    pair = of_one_party([512.34] * 2, ["N424242", "N987650"], days=1)
    assert len(duplicates(table, pair.rename(columns={"invoice_no": "reference"}))) == 1


def test_a_line_that_comes_again_proves_less_with_other_details_and_nothing_under_a_word():
    lines = of_one_party([512.34, 623.46], "N424242", days=0)
    assert levels(bills(), lines, later(lines[:1], 5, department="Zoo")) == ["unusual"]
    lines["invoice_no"] = "Expenses"
    assert levels(bills(), lines, later(lines[:1], 5)) == []


def test_under_a_misspelt_name_another_number_or_a_standing_amount_speaks_for_two_bills():
    bill = of_one_party([512.34], "N424242", vendor="Harbour Lighting")
    misspelt = later(bill, 3, vendor="Harbour Ligthing", invoice_no="N987650")
    assert levels(bills(), bill, misspelt) == ["unusual"]
    standing = of_one_party([512.34] * 3, ["N111222", "N333444", "N555666"], 30, "Harbour Lighting")
    assert levels(bills(), standing, later(misspelt, 87)) == []


def test_an_equal_amount_in_another_currency_is_no_duplicate():
    table = unnumbered().assign(currency=np.where(np.arange(COUNT) % 4, "EUR", "USD"))
    payment = table[301:302]
    assert len(duplicates(table, later(payment, 1))) == 1
    assert levels(table, later(payment, 1, currency="USD")) == []


@pytest.mark.parametrize(("number", "level"), [("N434242", "likely"), ("N424243", "unusual")])
def test_an_equal_amount_under_the_next_number_may_be_the_next_bill(number, level):
    assert levels(bills(), of_one_party([512.34] * 2, ["N424242", number], days=3)) == [level]


@pytest.mark.parametrize(("days", "level"), [(12, "likely"), (14, "unusual")])
def test_a_large_amount_after_whole_weeks_may_be_a_standing_one(days, level):
    payment = unnumbered().nlargest(1, "amount")
    assert levels(unnumbered(), later(payment, days)) == [level]


def test_unrelated_numbers_and_other_details_speak_against_an_equal_amount():
    assert levels(bills(), of_one_party([512.34] * 2, ["N424242", "N987650"], days=1)) == []
    payment = unnumbered()[300:301]
    same, other = (
        duplicates(unnumbered(), later(payment, 1, **changes))["evidence"].sum()
        for changes in ({}, {"department": "Zoo"})
    )
    assert other < same - 1


def test_a_suffix_says_less_where_the_party_numbers_its_bills_so():
    numbers = [f"N{424_242 + 1357 * (k // 2)}{'A' * (k % 2)}" for k in range(40)]
    own = of_one_party(500.01 + 37.02 * np.arange(40), numbers, days=3)
    own.loc[39, "amount"] = own["amount"][38]
    alone, usual = (duplicates(bills(), part)["evidence"].sum() for part in (own[38:], own))
    assert usual < alone - 3


def evidence_of_a_slip(*others, number="N422442"):
    """The evidence against a bill that comes again under this `number`, beside `others`."""
    pair = later(of_one_party([512.34] * 2, ["N424242", number], days=3), 400)
    return duplicates(pair, bills(), *others).query("row == 1")["evidence"].sum()


def lone_suppliers(amounts):
    numbers = [f"N{500_000 + 12_347 * k}" for k in range(len(amounts))]
    return of_one_party(amounts, numbers)


def test_a_slip_in_a_number_says_less_the_more_the_partys_amounts_recur():
    varied = evidence_of_a_slip(lone_suppliers(600.01 + np.arange(30)))
    recurring = evidence_of_a_slip(lone_suppliers(600.01 + np.arange(30) % 2))
    assert varied > recurring + 1


def test_a_slip_in_a_number_says_less_among_many_equal_payments():
    few = evidence_of_a_slip(lone_suppliers([512.34] * 2 + [600.01] * 28))
    many = evidence_of_a_slip(lone_suppliers([512.34] * 28 + [600.01] * 2))
    assert few > many + 1


def test_close_numbers_among_a_price_lists_bills_excuse_no_other_partys_slip():
    numbers = [f"N{700_000 + 1300 * (k // 2)}{'12' if k % 2 else '21'}" for k in range(12)]
    fares = of_one_party([77.7] * 12, numbers, days=1, vendor="Price List")
    assert evidence_of_a_slip(fares) > STRONG + 4


def test_a_shape_of_number_that_is_new_to_its_party_is_a_sign_of_retyping():
    usual = lone_suppliers(600.01 + np.arange(30))
    both = usual.assign(invoice_no=usual["invoice_no"] + ["", "A"] * 15)
    new, known = (evidence_of_a_slip(others, number="N424242A") for others in (usual, both))
    assert new > known + 0.5


@pytest.mark.parametrize("common", [{"invoice_no": "N424242"}, {"amount": 512.34}], ids=str)
def test_two_parties_may_share_a_number_and_an_amount_if_either_is_common(common):
    bill = of_one_party([512.34], "N424242")
    others = bills().drop_duplicates("vendor").assign(invoice_no=lambda t: t["invoice_no"] + "77")
    others = others.assign(amount=others["amount"] + 0.01).assign(**common)
    assert levels(bills(), others, bill, later(bill, 5, vendor="Another Firm")) == []


def pairs_of(amounts, days=1, **changes):
    """Each of these amounts twice, to a party of its own and without numbers."""
    vendors = [f"Firm {k * 7919}" for k in range(len(amounts))]
    payments = unnumbered()[: len(amounts)].assign(vendor=vendors, amount=amounts)
    payments["date"] = unnumbered()["date"][:: COUNT // len(amounts)].to_numpy()
    return pd.concat([payments, later(payments, days, **changes)])


@pytest.mark.parametrize(
    "habit",
    [
        pairs_of(20.01 + np.arange(60)),
        pairs_of(6000.0 + 10 * np.arange(60)),
        pairs_of(6000.01 + np.arange(60), department="Zoo"),
    ],
    ids=["small", "round", "shared by departments"],
)
def test_equal_payments_of_another_kind_excuse_no_large_odd_one(habit):
    payment = unnumbered()[300:301].assign(vendor="Lone Supplier", amount=7123.46)
    assert 1 in duplicates(payment, later(payment, 1), unnumbered(), habit)["row"].tolist()


def test_an_equal_amount_is_chance_for_a_party_with_many_of_that_size():
    fares = unnumbered()[:600:10].assign(vendor="Taxi Rank", amount=20.01 + 0.07 * np.arange(60))
    assert levels(unnumbered(), fares, later(fares[30:31], 1)) == []


def test_all_copies_of_an_invoice_with_lines_are_one_case():
    table = bills().assign(voucher=[f"V{row:04}" for row in range(COUNT)])
    lines = of_one_party([512.34, 623.46], "N424242", days=0)
    copies = [later(lines, days, voucher=f"V900{days}") for days in (0, 3, 5)]
    found = duplicates(table, *copies, document="voucher")
    assert len(found) == 4 and found["cause"].nunique() == 1


def test_the_third_monthly_payment_under_one_number_is_only_unusual():
    monthly = of_one_party([512.34] * 3, ["N424242", "INV N424242", "N424242"], days=30)
    assert levels(bills(), monthly)[-1] == "unusual"


def test_a_large_pair_that_nothing_tells_apart_is_likely_though_small_ones_are_a_habit():
    table = bills().drop(columns="invoice_no")
    table["amount"] = (np.exp(np.random.default_rng(1).normal(5, 2.2, COUNT)) + 1).round(2)
    by_size = table.sort_values("amount")
    large = by_size[-40:-39]
    found = duplicates(table, by_size[460:700:12], large)
    assert found["level"].tolist() == ["likely"]
    assert found["at_stake"].tolist() == large["amount"].tolist()


@pytest.mark.parametrize(("others", "count"), [(0, 1), (200, 0)])
def test_an_amount_under_two_spellings_is_no_sign_if_many_others_have_it(others, count):
    table = bills().drop(columns="invoice_no")
    table.loc[: others - 1, "vendor"] = [f"{k * 7919 % 10**6:06}" for k in range(others)]
    table.loc[: others - 1, "amount"] = 1000.0
    gift = table[-1:].assign(vendor="Douglas Mannheimer", amount=1000.0)
    found = duplicates(table, gift, later(gift, 200, vendor="Douglas Manheimer"))
    assert len(found) == count


@pytest.mark.parametrize("days", [7, 14])
def test_a_partys_only_invoice_is_no_weekly_instalment(days):
    twice = of_one_party([512.34] * 2, ["N424242"] * 2, days)
    assert levels(bills(), twice) == ["wrong"]
