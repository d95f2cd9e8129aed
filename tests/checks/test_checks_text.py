"""Errors in text are found on their cell, grouped by cause, and repaired where that is safe."""

import numpy as np
import pandas as pd
import pytest

from micad import Detector

SLIPS = {
    10: ("units", "twelve", "type", None),
    20: ("supplier", "Eversehds", "spelling", "Eversheds"),
    30: ("supplier", "Capita Ltd", "spelling", "Capita"),
    40: ("phone", "1234567890", "format", "01234567890"),
    50: ("town", None, "missing", "own"),
    60: ("town", "other", "dependency", "own"),
    70: ("supplier", "Veolia WÃ¤ste", None, None),
    80: ("postcode", "AB1 3X", None, None),
}


@pytest.fixture(scope="module")
def judged(orders):
    clean = orders().set_axis(range(1000, 1600))
    dirty = clean.astype({"units": object})
    for row, (name, value, _, _) in SLIPS.items():
        other = clean["town"][clean["town"] != clean["town"].iloc[row]].iloc[0]
        dirty.loc[1000 + row, name] = other if value == "other" else value
    dirty.loc[1090, ["town", "depot"]] = clean.loc[1090, ["depot", "town"]].to_numpy()
    dirty.loc[1100, "supplier"] = "Zurich Municipal"
    return clean, dirty, Detector(id="order_id").fit_score(dirty)


@pytest.mark.parametrize("row", SLIPS)
def test_each_slip_is_a_finding_on_its_cell(judged, row):
    clean, _, result = judged
    name, _, check, meant = SLIPS[row]
    own = result.findings[(result.findings["row"] == row) & (result.findings["variable"] == name)]
    assert result.rows["flagged"].iloc[row] and len(own)
    assert check in (None, *own["check"])
    if meant:
        assert (clean[name].iloc[row] if meant == "own" else meant) in set(own["expected"])


def test_two_swapped_fields_are_put_back(judged):
    clean, _, result = judged
    assert list(result.corrected.loc[1090]) == list(clean.loc[1090])


def test_a_rare_name_is_no_typo_and_sound_records_pass(judged):
    found = judged[2].findings
    assert "spelling" not in set(found["check"][found["row"] == 100])
    assert len(set(found["row"]) - {*SLIPS, 90, 100}) <= 6


def test_the_corrected_table_is_a_copy_with_only_confident_repairs(judged):
    _, dirty, result = judged
    assert dirty.loc[1020, "supplier"] == "Eversehds"
    assert result.corrected.loc[1020, "supplier"] == "Eversheds"
    assert result.corrected.index.equals(dirty.index)
    changed = np.argwhere((result.corrected.fillna("") != dirty.fillna("")).to_numpy())
    sure = result.findings[result.findings["confidence"] >= 0.9]
    assert {(row, dirty.columns[k]) for row, k in changed} == set(
        zip(sure["row"], sure["variable"], strict=True)
    )


def test_a_third_of_the_records_dirty(orders):
    clean, random = orders(900), np.random.default_rng(1)
    dirty, rows = clean.copy(), random.choice(900, 300, replace=False)
    for row, name in zip(rows, ["supplier", "town"] * 150, strict=True):
        text = clean.at[row, name]
        place = random.integers(len(text))
        dirty.at[row, name] = text[:place] + random.choice(list("qxzj")) + text[place + 1 :]
    mended = Detector(id="order_id").fit_score(dirty).corrected
    assert (mended == clean).all(axis=1)[rows].mean() >= 0.9
    assert mended.drop(rows).equals(clean.drop(rows))


def test_a_failed_check_digit_where_the_others_pass(orders):
    def with_luhn(digits):
        doubled = [int(d) * (2 - k % 2) for k, d in enumerate(reversed(digits))]
        return digits + str(-sum(d // 10 + d % 10 for d in doubled) % 10)

    bodies = np.random.default_rng(0).integers(10**13, 10**14, 300)
    table = orders(300).assign(card=[with_luhn(f"4{each}") for each in bodies])
    table.loc[7, "card"] = table["card"][7][:-1] + str((int(table["card"][7][-1]) + 1) % 10)
    found = Detector(id="order_id").fit_score(table).findings.query("variable == 'card'")
    assert list(found["row"]) == [7]
    assert "check digit" in found["message"].item()


def test_findings_with_one_cause_are_one_case_told_by_what_they_share(orders):
    batch = orders(400, seed=1)
    west = batch.index[batch["depot"] == "west"][:25]
    batch.loc[west, "phone"] = batch["phone"][west].str[1:]
    result = Detector(id="order_id").fit(orders()).score(batch)
    (case,) = result.cases[result.cases["rows"].map(len) > 5].itertuples()
    assert sorted(case.rows) == list(west)
    assert "all with depot = west" in case.group


def test_an_amount_is_repaired_only_where_arithmetic_settles_it(orders):
    clean = orders()
    dirty = clean.copy()
    dirty.loc[5, "total"] *= 100
    dirty.loc[6, "total"] += 417.13
    result = Detector(id="order_id").fit_score(dirty)
    assert result.rows["flagged"][[5, 6]].all()
    assert list(result.corrected["total"][[5, 6]]) == [clean["total"][5], dirty["total"][6]]


def test_a_record_gets_the_same_findings_in_any_batch(judged):
    clean, dirty, _ = judged
    detector = Detector(id="order_id").fit(clean)
    whole, alone = (detector.score(each).rows for each in (dirty, dirty[15:65:5]))
    pd.testing.assert_frame_equal(whole[15:65:5], alone)


def test_only_what_contradicts_the_table_is_wrong(judged):
    levels = judged[2].findings.drop_duplicates("row").set_index("row")["level"]
    assert list(levels[[10, 90, 20, 60]]) == ["wrong", "likely", "unusual", "unusual"]


def test_text_that_may_be_meant_is_only_unusual(orders):
    table = orders().assign(folio=np.random.default_rng(0).integers(1, 400, 600)).astype(str)
    table.loc[:7, "folio"] = [f"{number}B" for number in range(8)]
    table.loc[10:12, "price"] = "not yet agreed"
    table.loc[13, "price"] = "twelve"
    found = Detector(id="order_id").fit_score(table).findings.query("check == 'type'")
    assert len(found) == 12
    assert list(found["row"][found["level"] != "unusual"]) == [13]


def test_the_usual_spellings_of_names_are_one_case_that_flags_nothing(orders):
    table = orders()
    table.loc[::2, "supplier"] = table["supplier"][::2] + " Ltd"
    result = Detector(id="order_id").fit_score(table)
    found = result.findings.query("check == 'spelling'")
    assert len(found) > 200 and found["cause"].nunique() == 1
    assert result.rows["flagged"].mean() < 0.02
    assert result.corrected.equals(table)


def test_a_slip_that_the_lines_of_one_document_copy_counts_once(orders):
    table = orders(1200).assign(invoice=[f"D{k // 30:04}" for k in range(1200)])
    table["supplier"] = np.repeat(["Eversheds"] * 3 + ["Capita"] * 36 + ["Eversehds"], 30)
    result = Detector(id="order_id", settings={"document": "invoice"}).fit_score(table)
    assert set(result.findings.query("check == 'spelling'")["row"]) == set(range(1170, 1200))


def test_text_all_through_a_column_flags_no_record(orders):
    table = orders().astype({"price": str})
    table.loc[::4, "price"] = [f"about {number % 50}" for number in range(150)]
    result = Detector(id="order_id").fit_score(table)
    assert (result.findings["check"] == "type").sum() == 150
    assert result.rows["flagged"].mean() < 0.02


def test_numbers_are_swapped_only_if_both_are_far_out_and_are_not_put_back():
    random = np.random.default_rng(0)
    table = pd.DataFrame({f"n{k}": random.normal(50 + 3 * k, 4, 800).round(1) for k in range(6)})
    table["height"], table["weight"] = random.normal([170, 70], 6, (800, 2)).round(1).T
    table.loc[5, ["height", "weight"]] = 70.0, 170.0
    table.loc[6, ["n0", "n5"]] = 67.0, 48.0
    result = Detector().fit_score(table)
    swaps = result.findings.query("check == 'dependency'")
    assert set(zip(swaps["row"], swaps["level"], strict=True)) == {(5, "likely")}
    assert result.corrected.equals(table)


def test_numbers_that_are_merely_odd_are_not_taken_for_a_swap():
    random = np.random.default_rng(0)
    table = pd.DataFrame({f"n{k}": random.normal(50 + 3 * k, 4, 800).round(1) for k in range(6)})
    table.loc[5, ["n0", "n5"]] = 70.0, 47.0
    assert "dependency" not in set(Detector().fit_score(table).findings["check"])
