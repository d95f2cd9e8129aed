"""No repair harms a right value, and what only looks odd in text is no finding."""

import numpy as np
import pandas as pd
import pytest

from micad import Detector
from micad.checks.text.code_forms import Form
from micad.checks.text.common_words import CommonWords
from micad.checks.text.slips import is_mangled, is_slip
from micad.checks.text.spelling import Vocabulary
from micad.ranking.repairs import CONFIDENT, confident_repairs


def names(count, seed=0):
    """Return different made-up words, of which none is a slip from another."""
    letters = np.random.default_rng(seed).choice(list("abdeghiklmnoprstuw"), (count, 9))
    return ["".join(word).capitalize() for word in letters]


def ean(body):
    total = sum(int(digit) * (3 - 2 * (k % 2)) for k, digit in enumerate(reversed(body)))
    return f"{body}{-total % 10}"


def iban(country, account):
    number = int("".join(str(int(character, 36)) for character in f"{account}{country}00"))
    return f"{country}{98 - number % 97:02}{account}"


def digits(count, width, seed=0):
    return [
        "".join(row)
        for row in np.random.default_rng(seed).choice(list("0123456789"), (count, width))
    ]


def form_findings(reference, judged=None):
    reference = pd.Series(reference, dtype="str")
    judged = reference if judged is None else pd.Series(judged, dtype="str")
    return Form.fit(reference).findings("code", judged)


@pytest.fixture(scope="module")
def houses():
    random = np.random.default_rng(0)
    cars = random.choice(4, 1000, p=[0.04, 0.3, 0.5, 0.16])
    area = (cars > 0) * (15 + 15 * cars) * random.lognormal(0, 0.1, 1000)
    return pd.DataFrame({"cars": cars, "garage": area.round(1), "age": random.normal(40, 5, 1000)})


def test_a_zero_that_another_column_foretells_is_true(houses):
    assert "missing" not in set(Detector().fit_score(houses).findings["check"])


def test_a_stand_in_is_found_and_not_erased(houses):
    table = houses.copy()
    table.loc[[5, 6], "age"] = 9999
    result = Detector().fit_score(table)
    assert list(result.findings.query("check == 'missing'")["row"]) == [5, 6]
    assert result.corrected.equals(table)


def test_a_finding_that_expects_nothing_is_no_repair():
    found = pd.DataFrame({"row": [0], "variable": "age", "expected": None, "confidence": 0.95})
    assert confident_repairs(found).empty


@pytest.fixture(scope="module")
def people():
    """Synthetic records in which a person gives a country, and the result of judging them."""
    persons, countries = names(200), names(20, seed=1)
    places = np.arange(2400) % 200
    table = pd.DataFrame(
        {"person": np.take(persons, places), "country": np.take(countries, places % 20)}
    )
    table["wealth"] = np.random.default_rng(0).normal(50, 5, 2400)
    clean = table.copy()
    table.loc[0, "country"] = countries[7]
    table.loc[1, "country"] = "Indonesia"
    table.loc[2, "country"] = None
    table.loc[3, "country"] = countries[3][:-2] + "q" + countries[3][-1]
    table.loc[100:107, ["person", "country"]] = "various", countries[0]
    table.loc[105:107, "country"] = countries[8:11]
    return clean, table, Detector().fit_score(table)


def test_a_value_that_merely_differs_from_its_keys_is_found_and_kept(people):
    _, table, result = people
    assert {0, 1} <= set(result.findings.query("check == 'dependency'")["row"])
    assert result.corrected[:2].equals(table[:2])


def test_a_key_fills_in_a_blank_and_mends_a_slip(people):
    clean, _, result = people
    assert result.corrected[2:4].equals(clean[2:4])


def test_a_key_that_many_things_share_gives_no_value(people):
    found = people[2].findings.query("check == 'dependency'")
    assert not found["row"].between(100, 107).any()


def test_a_common_blank_among_few_classes_is_no_fault(orders):
    table = orders()
    table.loc[::20, "town"] = None
    result = Detector(id="order_id").fit_score(table)
    assert "missing" not in set(result.findings["check"])
    assert result.corrected.equals(table)


@pytest.mark.parametrize(("rare_names", "is_repaired"), [(0, True), (60, False)])
def test_a_near_miss_among_many_rare_names_is_not_repaired(rare_names, is_repaired):
    values = ["Painting Services", "Catering"] * 5000 + names(rare_names) + ["Printing Services"]
    suspect = Vocabulary.fit(pd.Series(values)).suspects["printing services"]
    assert (suspect.confidence >= CONFIDENT) == is_repaired


def test_a_near_miss_that_recurs_like_other_names_is_true():
    values = ["Painting Services"] * 50_000 + [*names(60), "Printing Services"] * 5
    assert not Vocabulary.fit(pd.Series(values)).suspects


def test_another_letter_in_a_short_word_is_not_repaired():
    suspect = Vocabulary.fit(pd.Series(["APS Ltd"] * 5000 + ["UPS Ltd"])).suspects["ups ltd"]
    assert suspect.confidence < CONFIDENT


def test_two_edits_in_one_word_make_another_word():
    assert not is_slip("university of essex", "university of sussex")
    assert not is_slip("southeast airlines", "southwest airlines")
    assert is_slip("univrsity of susex", "university of sussex")


def test_a_slip_in_a_word_that_most_values_share():
    counties = [f"{name} County" for name in names(400)]
    counties[7] = "Rockingham Counyt"
    table = pd.DataFrame({"county": counties, "size": np.random.default_rng(0).normal(9, 1, 400)})
    result = Detector().fit_score(table)
    assert list(result.findings.query("check == 'spelling'")["row"]) == [7]
    assert result.corrected["county"][7] == "Rockingham County"


def test_another_ending_of_a_common_word_is_no_slip():
    words = CommonWords.fit(pd.Series([f"{name} Service" for name in names(100)]))
    assert not words.slips_in({"a services": "A Services"})


def test_a_value_with_wrong_letters_all_through_is_found_and_not_repaired():
    values = ["Real Estate", "Mining", "Media"] * 300 + ["Rrsu Ertwtr", "Heavy Goods"]
    suspects = Vocabulary.fit(pd.Series(values)).suspects
    assert list(suspects) == ["rrsu ertwtr"]
    assert suspects["rrsu ertwtr"].source == "Real Estate"
    assert suspects["rrsu ertwtr"].confidence < CONFIDENT
    assert not is_mangled("greece", "france") and not is_mangled("cip fleet", "cip water")


def test_a_short_bar_code_is_sound_and_a_wrong_check_digit_is_wrong():
    codes = [ean(body) for body in digits(300, 12)]
    wrong = codes[0][:-1] + str((int(codes[0][-1]) + 1) % 10)
    found = form_findings(codes, [ean("4012345"), ean("71234567890"), wrong])
    assert list(zip(found["row"], found["level"], strict=True)) == [(2, "wrong")]


def test_a_foreign_account_that_passes_its_check_digit_is_sound():
    german = [iban("DE", account) for account in digits(300, 18)]
    dutch = iban("NL", "ABCD0123456789")
    assert list(form_findings(german, [dutch, dutch[:-1] + "0"])["row"]) == [1]


def test_codes_that_fail_and_recur_follow_another_rule():
    codes = [ean(body) for body in digits(85, 12)] + digits(15, 13, seed=1)
    assert form_findings(codes * 4).empty


def test_a_recurring_form_is_a_form_and_a_slip_is_not():
    home = [f"B{number}" for number in digits(900, 8)]
    foreign = [f"GB{number}" for number in digits(3, 9)]
    found = form_findings([*home, *foreign, "B1234567", "B2345678", "B3456789"])
    assert list(found["row"]) == [903, 904, 905]


def test_a_foreign_shape_is_as_odd_as_it_is_rare():
    home = [f"B{number}" for number in digits(300, 8)]
    foreign = ["GB123456789", "ATU-1234", "12.345.678/9", "CHE-123.456"]
    alone, among_others = (form_findings(home + others, foreign[:1]) for others in ([], foreign))
    assert among_others["evidence"].item() == pytest.approx(np.log(304 / 4))
    assert alone["evidence"].item() > among_others["evidence"].item() + 2


def test_a_shorter_form_whose_codes_recur_is_a_form():
    home = [f"B{number}" for number in digits(300, 8)] * 8
    assert form_findings(home + ["B1234567", "B2345678", "B3456789"] * 2).empty


def test_where_no_shape_prevails_a_code_that_recurs_is_true():
    codes = [f"B{number}" for number in digits(20, 4)] + [f"{number}-X" for number in digits(20, 4)]
    assert form_findings(codes * 20 + ["B123"] * 3).empty


def test_a_check_digit_that_many_codes_fail_is_only_unusual():
    codes = [ean(body) for body in digits(85, 12)] + digits(15, 13, seed=1)
    assert set(form_findings(codes)["level"]) == {"unusual"}


def test_two_letters_that_changed_places_are_surer_than_another_letter():
    values = ["Painting Services"] * 5000 + names(60) + ["Printing Services", "Painting Sevrices"]
    suspects = Vocabulary.fit(pd.Series(values)).suspects
    assert suspects["painting sevrices"].evidence > suspects["printing services"].evidence + 2


def test_nothing_is_mangled_in_a_column_that_is_no_closed_list():
    values = ["Real Estate"] * 300 + names(100) * 2 + ["Rrsu Ertwtr"]
    assert not Vocabulary.fit(pd.Series(values)).suspects


def test_a_close_value_that_is_in_use_is_not_replaced_by_its_keys():
    places = np.arange(4800) % 200
    towns = ["Northfield", "Northfeld", *names(18, seed=1)]
    table = pd.DataFrame(
        {"person": np.take(names(200), places), "town": np.take(towns, places % 20)}
    )
    table.loc[0, "town"] = "Northfeld"  # which other keys give
    table.loc[[2, 202, 402], "town"] = towns[2][:-1] + "q"  # which recurs with this key
    found = Detector().fit_score(table).findings.query("check == 'dependency'")
    assert set(found["row"]) == {0, 2, 202, 402}
    assert (found["confidence"] < CONFIDENT).all()


def test_a_stand_in_is_found_however_common(houses):
    table = houses.assign(age=houses["age"].mask(houses.index % 5 == 0, 0))
    found = Detector().fit_score(table).findings.query("check == 'missing'")
    assert sorted(found["row"]) == list(range(0, 1000, 5))
