"""Levels: what is wrong comes first, and what is common is a fact about the table."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from micad import Detector
from micad.checks.conditional.breaches import breaches_of
from micad.checks.conditional.formula import Formula
from micad.checks.conditional.rule_listing import ListedRule
from micad.checks.gross_values import GrossValues
from micad.checks.history import DATE
from micad.checks.money.history_of_amounts import Payments
from micad.checks.money.standouts import as_table, weighed_standouts
from micad.ranking.combine import Ranker
from micad.ranking.documents import DOCUMENT_KEY
from micad.ranking.holding import lower_formats_on_trifles
from micad.ranking.prevalence import Prevalence
from micad.ranking.reasons import in_reason
from micad.schemas.findings import CLOSE_NUMBER, FAR_OFF, LEVELS, findings, level_ranks

RANKER = Ranker(threshold=2.0, bar=5.0, scores=np.empty(0))


def trips(rows=2000, seed=0, start="2024-01-01"):
    """Sound synthetic claims for travel, booked on Tuesdays."""
    random = np.random.default_rng(seed)
    person = random.integers(0, 40, rows)
    left = pd.Timestamp(start) + pd.to_timedelta(np.sort(random.integers(0, 52, rows)) * 7 + 1, "D")
    fares = (np.exp(5 + person / 20) * random.lognormal(0, 0.3, rows)).round(2)
    hotel = (np.exp(4 + person / 20) * random.lognormal(0, 0.3, rows)).round(2)
    return pd.DataFrame(
        {
            "employee": [f"Person {chr(65 + k % 26) * 3}{chr(97 + k // 26) * 3}" for k in person],
            "unit": np.array(["north", "south", "east", "west"])[person % 4],
            "start_date": left,
            "end_date": left + pd.to_timedelta(random.integers(1, 9, rows), "D"),
            "kilometres": random.lognormal(6, 0.3, rows).round(),
            "fares": fares,
            "hotel": hotel,
            "total": (fares + hotel).round(2),
        }
    )


def scaled(table, rows, factor):
    money = ["fares", "hotel", "total"]
    table.loc[rows, money] = (table.loc[rows, money] * factor).round(2)


def case_of(result, row):
    (case,) = result.cases[result.cases["rows"].map(lambda rows: row in rows)].itertuples()
    return case


@pytest.fixture(scope="module")
def fitted():
    return Detector().fit(trips())


@pytest.fixture
def later():
    return trips(1000, seed=1, start="2024-12-30")


@pytest.fixture(scope="module")
def faulty():
    table = trips()
    table.loc[10, "total"] += 452
    table.loc[20, "end_date"] = table["start_date"][20] - pd.Timedelta(days=3)
    table.loc[30, ["start_date", "end_date"]] -= pd.DateOffset(years=10)
    scaled(table, [40], 10)
    table.loc[50, "kilometres"] *= 1000
    table.loc[60, "unit"] = "north" if table["unit"][60] != "north" else "south"
    table.loc[70, "total"] += 0.2
    return Detector().fit_score(table)


def test_a_sound_table_has_no_case_that_is_wrong_or_likely(fitted, later):
    assert set(fitted.score(later).cases["level"]) <= {"unusual"}


def test_each_kind_of_fault_has_its_level(faulty):
    levels = [case_of(faulty, row).level for row in (10, 20, 30, 40, 50, 60)]
    assert levels == ["wrong", "wrong", "wrong", "likely", "likely", "unusual"]


def test_the_queue_is_by_level_and_then_by_money(faulty):
    cases = faulty.cases
    assert (np.diff(level_ranks(cases["level"])) >= 0).all()
    for _, of_level in cases.dropna(subset="at_stake").groupby("level"):
        assert of_level["at_stake"].abs().is_monotonic_decreasing
    assert set(cases["row"][:2]) == {20, 30}  # which cannot be priced


def test_a_broken_total_says_by_how_much_and_a_trifle_is_no_case(faulty):
    case = case_of(faulty, 10)
    assert "by 452" in case.reason
    assert case.at_stake == pytest.approx(452)
    assert not faulty.rows["flagged"][70]


def test_reversed_dates_are_told_as_such(faulty):
    assert "3 days before start_date" in case_of(faulty, 20).reason


def test_a_bill_paid_a_few_days_ahead_is_only_unusual():
    table = trips().rename(columns={"start_date": "billed_on", "end_date": "paid_on"})
    table.loc[20, "paid_on"] = table["billed_on"][20] - pd.Timedelta(days=3)
    table.loc[21, "paid_on"] -= pd.Timedelta(days=150)
    result = Detector().fit_score(table)
    assert [case_of(result, row).level for row in (20, 21)] == ["unusual", "wrong"]


def test_a_wrong_year_is_found_in_a_table_of_many_years():
    table = pd.concat([trips(200, year, f"{2010 + year}-01-04") for year in range(10)])
    table = table.drop(columns="end_date").reset_index(drop=True)
    table.loc[5, "start_date"] -= pd.DateOffset(years=7)
    assert Detector().fit_score(table).findings.query("check == 'period'")["row"].tolist() == [5]


def test_a_year_typed_as_2207_is_near_the_top():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"year_built": random.integers(1900, 2010, 1500).astype(float)})
    table["garage_year"] = np.minimum(table["year_built"] + random.integers(0, 9, 1500), 2010)
    table.loc[5] = 2006, 2207
    first = Detector().fit_score(table).cases.iloc[0]
    assert (first["row"], first["level"]) == (5, "likely")
    assert first["reason"].startswith("garage_year is 2207; expected")


def test_a_new_pay_day_is_one_case_and_hides_no_overpayment(fitted, later):
    later[["start_date", "end_date"]] += pd.Timedelta(days=1)
    scaled(later, [7], 100)
    result = fitted.score(later)
    assert result.rows["flagged"].mean() < 0.02
    first, last = result.cases.iloc[0], result.cases.iloc[-1]
    assert (first["rows"], first["level"]) == ([7], "likely")
    assert "Wednesday" not in first["reason"]
    assert len(last["rows"]) > 950
    assert 7 not in last["rows"]
    assert not result.rows["flagged"][last["rows"]].any()
    assert (result.rows["reason"][last["rows"]] == "").all()
    assert result.rows["score"][3] == fitted.score(later[3:4]).rows["score"][3]


def test_the_same_oddity_in_one_record_is_flagged(fitted, later):
    later.loc[3, ["start_date", "end_date"]] += pd.Timedelta(days=1)
    assert "Wednesday" in fitted.score(later).rows["reason"][3]


def test_large_bills_of_the_same_batch_explain_each_other(fitted, later):
    rows = later.index[later["employee"] == later["employee"][0]]
    alone = later.copy()
    scaled(alone, rows[:1], 10)
    scaled(later, rows[:12], 10)
    assert case_of(fitted.score(alone), 0).level == "likely"
    assert case_of(fitted.score(later), 0).level == "unusual"


def test_a_large_payment_that_was_refunded_is_not_likely(fitted, later):
    scaled(later, [0], 10)
    refunded = pd.concat([later, later[:1]], ignore_index=True)
    scaled(refunded, [len(later)], -1)
    refunded.loc[len(later), ["start_date", "end_date"]] += pd.Timedelta(days=14)
    assert case_of(fitted.score(refunded), 0).level == "unusual"


def test_a_large_payment_that_is_mostly_credited_that_day_is_not_likely(fitted, later):
    scaled(later, [0], 10)
    credited = pd.concat([later, later[:1]], ignore_index=True)
    scaled(credited, [len(later)], -0.8)
    assert case_of(fitted.score(credited), 0).level == "unusual"


def test_a_service_may_be_posted_a_year_before_it_ends():
    table = trips().rename(columns={"start_date": "end_date", "end_date": "posted_on"})
    table.loc[[900, 901], "end_date"] += pd.to_timedelta([370, 3700], "D")
    findings = Detector().fit_score(table).findings.query("check == 'order'")
    assert findings["level"].tolist() == ["unusual", "wrong"]


def test_a_broken_quotient_is_told_by_its_total():
    formula = Formula(True, [1, 2], np.array([1.0, -1.0]), 0.0, np.zeros(2), tolerance=0.005)
    rule = ListedRule("quantity = total / price", 0, formula, {0, 1, 2}, is_of_numbers=True)
    values = np.array([[0.5, 2.0], [20.0, 10.0], [400_000.0, 5.0]])
    (breach,) = breaches_of(rule, ["quantity", "total", "price"], values, values[:0]).values()
    assert (breach.total, breach.formula, breach.value) == ("total", "quantity x price", 20)
    assert breach.due == pytest.approx(200_000)

    values[:, 0] = 0, 20, 4  # none at a price of 4
    (breach,) = breaches_of(rule, ["quantity", "total", "price"], values, values[:0]).values()
    assert breach.due == 0


def test_other_goods_are_not_likely():
    table = trips()
    table["account"] = np.where(table.index % 50 == 0, "relocation", "travel")
    of_person = table.index[table["employee"] == table["employee"][1]]
    table.loc[of_person, "account"] = "travel"
    scaled(table, table.index[table["account"] == "relocation"], 12)
    scaled(table, [1], 12)
    assert case_of(Detector().fit_score(table), 1).level == "likely"
    table.loc[1, "account"] = "relocation"
    cases = Detector().fit_score(table).cases
    assert 1 not in cases["row"][cases["level"] != "unusual"].tolist()


def test_three_equal_outliers_are_all_found():
    table = trips()
    rows = table.index[table["employee"] == table["employee"][0]][[3, 20, 40]]
    table.loc[rows, ["fares", "hotel", "total"]] = 15_000.1, 10_000.2, 25_000.3
    result = Detector().fit_score(table)
    assert result.rows["flagged"][rows].all()
    assert "of which all but 2 are up to" in result.rows["reason"][rows[0]]


def test_a_first_payment_is_no_news_where_new_parties_are_common():
    table = trips()[["employee", "start_date", "total"]].set_axis(
        ["vendor", "date", "amount"], axis=1
    )
    table.loc[1900, ["vendor", "amount"]] = "Newcomer Ltd", 90_000.5

    def first_payments():
        return Detector().fit_score(table).findings.query("check == 'history'")["row"].tolist()

    assert first_payments() == [1900]
    table.loc[5::10, "vendor"] = [f"Firm {k * 7919}" for k in range(200)]
    assert first_payments() == []


def test_an_amount_that_dwarfs_the_table_is_likely_though_its_factors_agree():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"quantity": random.lognormal(7, 3, 1000).round() + 1})
    table["unit_price"] = (300 / table["quantity"] ** 0.5 * random.lognormal(0, 2, 1000)).round(2)
    table.loc[5] = (
        table["quantity"].quantile(0.99).round(),
        table["unit_price"].quantile(0.99).round(2),
    )
    table["amount"] = (table["quantity"] * table["unit_price"]).round(2)
    result = Detector().fit_score(table)
    assert "dwarfs the table's ordinary amounts" in result.rows["reason"][5]
    assert case_of(result, 5).level == "likely"


def test_a_row_that_is_nearly_the_total_is_called_so():
    table = payments()
    table.loc[700, ["vendor", "amount"]] = None, round(table["amount"].sum() * 0.98, 2)
    assert "may be a total" in Detector().fit_score(table).rows["reason"][700]


@pytest.mark.parametrize(("times", "level"), [(10, "likely"), (12, "unusual")])
def test_a_years_fees_at_once_are_no_slip(times, level):
    table = payments()
    rows = table.index[table["vendor"] == table["vendor"][0]]
    table.loc[rows, "amount"] = 412.37
    table.loc[rows[5], "amount"] = round(412.37 * times, 2)
    assert case_of(Detector().fit_score(table), rows[5]).level == level


def test_a_part_that_only_one_record_has_breaks_no_total():
    table = trips().assign(visa=0.0)
    table.loc[[9, 10], "total"] += 452
    table.loc[9, "visa"] = 452.0
    wrong = Detector().fit_score(table).cases.query("level == 'wrong'")
    assert wrong["row"].tolist() == [10]


def test_equal_shares_of_two_units_under_two_spellings_are_not_likely():
    table = payments().assign(unit=trips()["unit"])
    table.loc[[300, 301], ["vendor", "amount"]] = [
        ["Harbour Lighting", 712.34],
        ["Harbour Ligthing", 712.34],
    ]

    def levels(*units):
        table.loc[[300, 301], "unit"] = units
        findings = Detector().fit_score(table).findings
        return findings.query("check == 'duplicate' and row == 301")["level"].tolist()

    assert levels("north", "north") == ["likely"]
    assert levels("north", "south") == ["unusual"]


def test_cells_that_cannot_be_read_are_not_called_blank():
    table = trips().astype({"end_date": "str"})
    table.loc[100:106, "end_date"] = "03-Mav-24"
    assert "all with end_date = 03-Mav-24" in case_of(Detector().fit_score(table), 100).group


def test_a_long_code_that_a_spreadsheet_typed_as_a_number_is_no_price():
    table = payments()
    table["Budget Unit"] = 1.0197e14 + table.index % 40 * 1e6
    table.loc[::400, "Budget Unit"] = 7.0007e14
    detector = Detector().fit(table)
    (column,) = (
        column for column in detector.model_.recipe.columns if column.name == "Budget Unit"
    )
    assert column.kind == "category"


def test_one_voucher_that_is_listed_under_two_spellings_is_paid_once():
    table = payments().assign(voucher_number=[f"V{k // 2:05}" for k in range(2000)])
    table["vendor"] = table["vendor"].groupby(table["voucher_number"]).transform("first")
    table["date"] = table["date"].groupby(table["voucher_number"]).transform("first")
    for rows in ([300, 301], [401, 402]):
        table.loc[rows, "amount"] = 700.34 + rows[0]
    table.loc[[300, 301], "vendor"] = "Harbour Lighting", "Harbour Ligthing"
    table.loc[400:403, "vendor"] = ["Northgate Printing"] * 2 + ["Northgate Pirnting"] * 2
    result = Detector(settings={"document": "voucher_number"}).fit_score(table)
    assert result.findings.query("check == 'duplicate'")["row"].tolist() == [402]


@pytest.mark.parametrize(("parties", "is_wrong"), [(3, True), (30, False)])
def test_a_number_that_many_parties_share_is_no_invoices(parties, is_wrong):
    table = payments().assign(invoice_no=[f"N{k * 7919 % 99991}" for k in range(2000)])
    shared = table[200:].drop_duplicates("vendor")[:parties].index
    table.loc[shared, "invoice_no"] = "B001000"
    again = table.loc[shared[:1]].assign(date=table["date"][shared[0]] + pd.Timedelta(days=9))
    cases = Detector().fit_score(pd.concat([table, again])).cases
    assert ("wrong" in set(cases["level"])) == is_wrong


def test_a_product_that_misses_by_the_rounding_of_its_factors_is_not_wrong():
    table = trips()[["kilometres", "fares"]].set_axis(["hours", "power"], axis=1)
    table["energy"] = (table["hours"] * table["power"]).round(2)
    table.loc[[5, 6], "energy"] *= [1.002, 1.2]
    assert Detector().fit_score(table).cases.query("level == 'wrong'")["row"].tolist() == [6]


def test_a_list_of_years_among_numbers_is_only_unusual():
    table = trips().astype({"kilometres": "str"})
    table.loc[[5, 6], "kilometres"] = "2016 2015 2014 2013 2012", "4l2"
    findings = Detector().fit_score(table).findings.query("check == 'type'")
    assert findings["level"].tolist() == ["unusual", "wrong"]


def test_a_category_that_is_new_in_most_payments_does_not_excuse_one():
    table = trips(4000)
    job = np.arange(4000) * 7919 % 397
    table["job"] = [f"job {chr(97 + k % 26)}{chr(97 + k // 26)}" for k in job]
    scaled(table, table.index[job % 2 == 0], 1.6)
    is_alone = table.groupby(["employee", "job"])["job"].transform("size") == 1
    row = table.index[is_alone & (job % 2 == 0)][5]
    scaled(table, [row], 10)
    assert case_of(Detector().fit_score(table), row).level == "likely"


def test_a_claim_with_no_party_or_account_is_judged_among_its_most_telling_category():
    table = trips()[["employee", "start_date", "total"]]
    table = table.set_axis(["peril", "claim_date", "claim_amount"], axis=1)
    table.loc[40, "claim_amount"] = round(table["claim_amount"][40] * 10, 2)
    result = Detector(settings={"entity": False, "account": False}).fit_score(table)
    assert "other records with peril = " in case_of(result, 40).reason
    assert case_of(result, 40).level == "likely"


@pytest.mark.parametrize(("spread", "level"), [(0.1, "likely"), (0.9, "unusual")])
def test_a_high_price_is_likely_only_for_an_item_that_is_one_thing(spread, level):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"item": random.choice([f"P{k}" for k in range(10, 30)], 1000)})
    table["quantity"] = random.integers(1, 20, 1000)
    table["unit_price"] = random.lognormal(3, spread, 1000).round(2)
    table.loc[5, "unit_price"] = 9000.0
    findings = Detector().fit_score(table).findings
    assert findings.query("check == 'item' and row == 5")["level"].tolist() == [level]


def test_a_contract_may_end_years_after_the_others_but_not_in_2207():
    table = trips()[["employee", "end_date", "total"]].copy()
    table.loc[[5, 6], "end_date"] = pd.to_datetime(["2042-02-03", "2207-02-03"])
    findings = Detector().fit_score(table).findings.query("check == 'period'")
    assert findings["level"].tolist() == ["unusual", "wrong"]


@pytest.mark.parametrize(("days", "level"), [(2, "likely"), (364, "unusual")])
def test_one_number_and_amount_with_other_details_a_year_later_is_a_renewal(days, level):
    table = trips()[["employee", "start_date", "total", "unit"]]
    table = table.set_axis(["vendor", "date", "amount", "term"], axis=1)
    table["term"] = np.where(table.index % 3 == 0, "first", "second")
    table["invoice_no"] = [f"N{k * 7919 % 99991}" for k in range(2000)]
    again = table[3:4].assign(date=table["date"][3] + pd.Timedelta(days=days), term="second")
    findings = Detector().fit_score(pd.concat([table, again])).findings
    assert findings.query("check == 'duplicate'")["level"].tolist() == [level]


def payments(rows=2000):
    """Sound synthetic payments of a few weeks, with no numbers."""
    random = np.random.default_rng(0)
    days = pd.to_timedelta(np.sort(random.integers(0, 40, rows)), "D")
    table = trips(rows)[["employee", "total"]].set_axis(["vendor", "amount"], axis=1)
    return table.assign(date=pd.Timestamp("2025-03-03") + days)


@pytest.mark.parametrize(
    ("quantile", "days", "level"),
    [(0.7, 1, "likely"), (0.4, 1, "unusual"), (0.7, 10, "unusual"), (0.99, 10, "likely")],
)
def test_an_equal_amount_alone_needs_more_money_as_days_pass(quantile, days, level):
    table = payments()
    copy = table.loc[[(table["amount"][:900] - table["amount"].quantile(quantile)).abs().idxmin()]]
    copy["date"] += pd.Timedelta(days=days)
    findings = Detector().fit_score(pd.concat([table, copy], ignore_index=True)).findings
    levels = findings.query("check == 'duplicate' and row == 2000")["level"]
    assert ("likely" in set(levels)) == (level == "likely")


@pytest.mark.parametrize(("days", "is_wrong"), [(2, True), (12, False)])
def test_an_unnumbered_run_after_twelve_days_may_be_the_next_fortnights(days, is_wrong):
    table = payments()
    run = table[table["date"] == table["date"][500]]
    table = pd.concat([table, run.assign(date=run["date"] + pd.Timedelta(days=days))])
    cases = Detector().fit_score(table.sort_values("date", kind="stable")).cases
    assert ("wrong" in set(cases["level"])) == is_wrong


def test_codes_among_numbers_are_no_faults_though_a_few_numbers_have_a_point():
    table = trips()
    table["ref"] = [str(1900000 + k * 7 % 900) for k in range(2000)]
    table.loc[::12, "ref"] = [f"MOA19{k % 9}" for k in range(167)]
    table.loc[1::25, "ref"] += ".1"
    assert "type" not in set(Detector().fit_score(table).findings["check"])


def test_a_failed_check_digit_on_a_trifle_is_only_unusual():
    table = findings(["format", "format", "period"], range(3), 9.0, level="wrong")
    levels = lower_formats_on_trifles(table, np.array([500.0, 0.0, 0.0]), materiality=10)
    assert levels.tolist() == ["wrong", "unusual", "wrong"]


def weighed(counts, records=10_000, check="value", columns=None, **fields):
    """Return findings of as many kinds as `counts`, after the prevalence among them is applied."""
    variables = np.repeat([f"v{k}" for k in range(len(counts))], counts).tolist()
    rows = np.arange(len(variables))
    table = findings(check, rows, 6 + rows / 1e6, variable=variables, **fields)
    table = table.assign(points=3.0, value=rows.astype(str), cause=None, held=None)
    table = table.assign(**{DOCUMENT_KEY: None} | (columns or {}))
    return Prevalence.measure(table, records, RANKER, 0.01).applied(table)


def test_a_kind_keeps_its_level_while_it_is_rare():
    assert set(weighed([11], level="likely")["level"]) == {"likely"}
    assert set(weighed([200], level="wrong")["level"]) == {"wrong"}
    assert set(weighed([200], level="likely", pattern=CLOSE_NUMBER)["level"]) == {"likely"}
    common = weighed([20], level="likely")
    assert 0 < (common["level"] == "likely").sum() < 11
    assert common["level"].iloc[-1] == "likely"  # the strongest
    assert (weighed([200], level="likely")["level"] == "likely").sum() == 3
    assert (weighed([900], level="wrong")["level"] == "wrong").sum() < 50


def test_numbers_that_are_far_off_flag_until_they_pervade_the_batch():
    assert (weighed([500])["points"] > 0).sum() < 20
    assert (weighed([500], pattern=FAR_OFF)["points"] > 0).all()
    assert (weighed([3000], pattern=FAR_OFF)["points"] > 0).sum() < 20


def test_kinds_share_the_false_alarms():
    assert (weighed([100])["points"] > 0).all()
    assert (weighed([100, 100, 100])["points"] > 0).sum() <= 130


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 2000), min_size=1, max_size=4), st.sampled_from(LEVELS))
def test_weighing_raises_no_level_and_keeps_the_strongest(counts, level):
    table = weighed(counts, level=level)
    assert (level_ranks(table["level"]) >= LEVELS.index(level)).all()
    for _, kind in table.groupby("variable"):
        assert (np.diff(level_ranks(kind["level"])) <= 0).all()
        assert kind["points"].is_monotonic_increasing
    if level == "unusual":
        assert (table["points"] > 0).sum() <= 130


def test_a_count_may_exceed_the_false_alarm_rate_by_chance():
    assert (weighed([120])["points"] > 0).all()


def test_many_rare_kinds_do_not_hide_each_other():
    assert (weighed([25] * 8)["points"] > 0).all()


def test_a_small_batch_may_be_wrong_all_through():
    assert (weighed([60], records=100, level="wrong")["points"] > 0).all()


@pytest.mark.parametrize("check", ["rule", "balance", "duplicate"])
def test_a_fault_by_definition_is_wrong_however_common(check):
    assert set(weighed([3000], check=check, level="wrong")["level"]) == {"wrong"}


def test_the_lines_of_one_document_count_once():
    lines = weighed([40], level="likely", subject="document", columns={DOCUMENT_KEY: "D1"})
    assert set(lines["level"]) == {"likely"}


def test_the_copies_of_a_number_that_is_far_off_count_once():
    copies = weighed([3000], pattern=FAR_OFF, columns={"value": "9000", "evidence": 6.0})
    assert (copies["points"] > 0).all()


def test_weak_findings_beside_a_records_strongest_make_no_kind_common():
    rows = np.r_[0:500, 0:500, 500]
    points = np.repeat([3.0, 1.0, 3.0], [500, 500, 1])
    columns = {"row": rows, "points": points, "evidence": 6.0}
    assert weighed([500, 501], columns=columns)["points"].iloc[-1] > 0


def standouts(usual, large, alike=(), log_ratio=6.0):
    """Return one party's `large` payments that flag, where all look equally inflated.

    Args:
        usual: Its other amounts.
        alike: The category of each of those. The large ones are of category 0, as all are by
            default.
    """
    sizes = np.r_[usual, large]
    table = pd.DataFrame({"party": "Acme", "category": np.zeros(len(sizes), int)})
    table.loc[: len(alike) - 1, "category"] = alike
    amounts = SimpleNamespace(signed=sizes, scale=np.ones(len(sizes)))
    records = as_table(Payments.of(table, ["party", "category"], amounts, date=None))
    records[DATE] = pd.Timestamp("2025-03-03")
    inflation = SimpleNamespace(log_ratios=lambda *_: (log_ratio, None))
    return weighed_standouts(records, records[:0], inflation, keys=2)


def usual_amounts(count):
    return np.linspace(50.03, 100.01, count).round(2)


@pytest.mark.parametrize(
    ("count", "large", "log_ratio", "levels"),
    [
        (20, [1100.5], 3.5, ["likely"]),
        (20, [400.5], 3.5, ["unusual"]),
        (20, [400.5], 1.5, []),
        (200, [400.5], 3.5, ["likely"]),
        (20, [1100.5, 1200.5], 3.5, ["unusual"] * 2),
        (6, [1100.5], 9.0, ["likely"]),
        (6, [400.5], 9.0, []),
    ],
    ids=["wide", "narrow", "ordinary", "among many", "company", "wide among few", "too few"],
)
def test_a_large_payment_is_weighed_by_its_gap_and_its_company(count, large, log_ratio, levels):
    found = standouts(usual_amounts(count), large, log_ratio=log_ratio)
    assert found["level"].tolist() == levels


def test_ten_times_another_payment_is_a_slip_though_it_is_five_times_a_third():
    usual = [*usual_amounts(20), 110.11, 220.22]
    assert standouts(usual, [1101.1])["level"].tolist() == ["likely"]


@pytest.mark.parametrize(
    ("alike", "large", "level"),
    [
        ([1] * 20, 1100.5, "unusual"),
        (range(1, 21), 1100.5, "likely"),
        (range(1, 21), 3000.5, "unusual"),
        ([0] + [1] * 19, 1100.5, "likely"),
        ([0] + [1] * 19, 3000.5, "unusual"),
    ],
    ids=["new", "always new", "always new, no slip", "rare", "rare, no slip"],
)
def test_a_large_payment_in_a_category_of_its_own_may_be_for_other_goods(alike, large, level):
    found = standouts(usual_amounts(20), [large], list(alike), log_ratio=4.0)
    assert found["level"].tolist() == [level]


def levels_of(check, table, **settings):
    """Return the level of each row that has a finding of this check."""
    found = Detector(settings=settings).fit_score(table).findings
    return found[found["check"] == check].set_index("row")["level"].to_dict()


def test_an_amount_without_weight_dwarfs_nothing():
    table = payments(400).assign(unit=trips(400)["unit"])
    table.loc[70, "amount"] *= 1000
    assert levels_of("amount", table, weights={"amount": 0}) == {}


def test_a_date_is_wrong_only_if_it_is_years_from_its_batch():
    table = payments(400)
    table.loc[[5, 6], "date"] = pd.to_datetime(["2024-03-04", "2015-03-04"])
    assert levels_of("period", table) == {5: "likely", 6: "wrong"}


def test_a_history_of_decades_may_begin_years_before_the_rest():
    table = payments(400).assign(date=pd.date_range("1995-01-02", periods=400, freq="28D"))
    table.loc[0, "date"] = pd.Timestamp("1990-01-01")
    assert levels_of("period", table) == {}


def test_dates_that_a_spreadsheet_mixed_up_hide_no_order_and_flood_no_queue():
    table = trips(2000)
    ends = table["end_date"]
    mixed = table.index[(ends.dt.day < 5) & (ends.dt.month > 4)]
    table.loc[mixed, "end_date"] = [
        day.replace(day=day.month, month=day.day) for day in ends[mixed]
    ]
    truly_reversed = table.index[ends.dt.day == 20][0]
    table.loc[truly_reversed, "end_date"] -= pd.Timedelta(days=40)
    assert len(mixed) > 0.02 * len(table)

    result = Detector().fit_score(table)

    assert result.cases.query("level == 'wrong'")["rows"].tolist() == [[truly_reversed]]
    on_order = result.findings.query("check == 'order'").set_index("row")
    assert f"end_date may be {ends[mixed[0]].date()}" in on_order.at[mixed[0], "message"]


def test_the_day_of_an_extract_has_no_order():
    table = payments(400).assign(extracted_on=pd.Timestamp("2025-05-01"))
    table.loc[5, "date"] = pd.Timestamp("2025-09-01")
    assert levels_of("order", table) == {}


def test_a_record_may_be_entered_ahead_of_its_date():
    table = trips(400).rename(columns={"start_date": "posting_date", "end_date": "entered_on"})
    table.loc[200, "entered_on"] -= pd.Timedelta(days=120)
    assert levels_of("order", table) == {}


def test_a_second_date_that_is_years_from_its_column_is_likely():
    table = payments(400).assign(
        approved_on=trips(400)["end_date"].sample(frac=1, random_state=0).array
    )
    table.loc[5, "approved_on"] -= pd.DateOffset(years=10)
    assert levels_of("value", table, date="date")[5] == "likely"


def test_a_number_is_likely_at_ten_times_its_range_unless_it_is_a_small_count():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"size": np.tile(["parcel", "pallet"], 500)})
    table["kilos"] = (np.tile([2, 400], 500) * random.lognormal(0, 0.2, 1000)).round(1)
    table["labels"] = random.choice([1, 2], 1000, p=[0.9, 0.1])
    table.loc[4, "kilos"], table.loc[6, "labels"] = 2000.0, 12
    levels = levels_of("value", table)
    assert (levels[4], levels[6]) == ("likely", "unusual")


def test_money_with_a_party_is_likely_only_by_its_own_check():
    table = payments()
    table.loc[70, "amount"] *= 1000
    found = Detector().fit_score(table).findings.query("row == 70 and level == 'likely'")
    assert set(found["check"]) == {"amount"}


@pytest.mark.parametrize(("broken", "level"), [(1, "likely"), (18, "unusual")])
def test_a_broken_rate_is_likely_only_if_it_is_hardly_ever_broken(broken, level):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"net": random.lognormal(6, 1, 1000).round(2)})
    factors = np.r_[random.uniform(1.3, 2.5, broken), np.ones(1000 - broken)]
    table["tax"] = (0.2 * table["net"] * factors).round(2)
    levels = levels_of("value", table)
    assert min(levels.values(), key=LEVELS.index) == level


def test_a_factor_is_not_expected_to_be_nothing():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"quantity": random.integers(1, 20, 600)})
    table["unit_price"] = random.lognormal(3, 1, 600).round(2)
    table["total"] = (table["quantity"] * table["unit_price"]).round(2)
    table.loc[5] = 9000, 20.0, 4.0
    reason = Detector().fit_score(table).rows["reason"][5]
    assert reason.startswith("total is 4, but quantity x unit_price comes to 180,000")


@pytest.mark.parametrize(
    ("lines", "variable", "times", "level"),
    [
        (50, "unit_price", 10, "likely"),
        (50, "unit_price", 4, "unusual"),
        (8, "unit_price", 10, "unusual"),
        (50, "quantity", 100, "unusual"),
    ],
)
def test_only_a_price_is_likely_for_its_item_if_far_above_many(lines, variable, times, level):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"item": [f"P{10 + row // lines}" for row in range(400)]})
    table["quantity"] = random.integers(8, 12, 400)
    table["unit_price"] = random.lognormal(3, 0.05, 400).round(2)
    table.loc[5, variable] *= times
    assert levels_of("item", table) == {5: level}


def test_a_check_says_a_large_amount_once(faulty):
    assert len(faulty.findings.query("row == 40 and check == 'amount'")) == 1


def test_a_number_that_many_records_have_is_not_far_off():
    fees = GrossValues(spans={}, common={"fee": [500.0]}, days={})
    cells = [SimpleNamespace(variable="fee", value=fee, expected=20.0) for fee in (500.0, 510.0)]
    assert [fees.is_far_off(cell) for cell in cells] == [False, True]


@pytest.mark.parametrize(
    ("level", "check", "counted", "is_said"),
    [
        ("unusual", "value", 5.0, True),
        ("likely", "spelling", np.nan, True),
        ("likely", "value", 5.0, False),
        ("unusual", "rarity", 5.0, False),
    ],
)
def test_a_reason_leaves_out_what_only_echoes_its_fault(level, check, counted, is_said):
    table = findings(["amount", check], [0, 0], 9.0, level=[level, "unusual"])
    table = table.assign(points=5.0, counted=[np.nan, counted], facts=["one", "another"])
    assert in_reason(table, np.array([True])).tolist() == [True, is_said]
