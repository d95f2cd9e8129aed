"""No reviewer's work is lost or misstated: versions, undo, corrections, groups and money."""

import html
import io
import re

import pandas as pd
import pytest

from micad.app import case_page, opened_case
from micad.store import users

PASSWORD = "a long enough phrase"


@pytest.fixture
def bo(serving, reviewer):
    return reviewer("bo")


@pytest.fixture
def large(cases):
    """The case of an amount of 909,090."""
    return cases(q="909090")[0]


@pytest.fixture
def group(home, cases):
    """The case of six misspelt vendors, with their `records`."""
    (case,) = cases(check="spelling")
    with home.database() as database:
        records = database.column("select id from records where case_id = ?", case["id"])
    return {**case, "records": records}


def now(cases, case):
    return next(each for each in cases(status="all") if each["id"] == case["id"])


def corrected_amounts(user, home):
    text = user.get(f"/runs/{home.runs()[1].name}/corrected-changes.csv").text
    return pd.read_csv(io.StringIO(text))["now"].tolist()


@pytest.mark.parametrize(
    "form",
    [
        {"action": "normal"},
        {"action": "correct", "variable": "vendor", "value": "Mine Ltd"},
        {"action": "assign", "assignee": "bo"},
        {"action": "comment"},
    ],
)
def test_a_page_that_is_out_of_date_stores_nothing_and_keeps_what_was_typed(
    home, ann, bo, group, form
):
    path = f"/cases/{group['id']}?record={group['records'][1]}"
    seen = bo.fields(path)
    ann.act(group, "correct", record=group["records"][1], variable="vendor", value="Hers Ltd")

    answer = bo.send_form(path, **seen | form, text="I rang <them>")

    assert answer.status_code == 409 and "ann corrected" in answer.text
    assert ">I rang &lt;them&gt;</textarea>" in answer.text
    assert f'name="value" value="{form.get("value", "")}"' in answer.text
    with home.database() as database:
        assert database.column("select distinct user from events") == ["ann"]
    assert bo.send_form(path, **bo.fields(path) | form, text="I rang").status_code == 200
    assert "></textarea>" in bo.get(path).text


def test_a_kept_draft_does_not_take_back_a_colleagues_assignment(ann, bo, large, cases):
    path = f"/cases/{large['id']}"
    seen = bo.fields(path)
    ann.act(large, "assign", assignee="ann")
    page = bo.send_form(path, **seen, action="comment", assignee="", text="x").text
    assert '<option value="ann" selected>' in page


def test_undo_takes_back_the_named_action_and_leaves_a_colleagues(ann, bo, large, cases):
    ann.act(large, "anomaly")
    bo.act(large, "anomaly")
    assert bo.send_form("/undo", event=ann.fields("/")["event"]).status_code == 400
    assert "Another verdict, by bo, stands" in ann.undo().text
    assert now(cases, large)["status"] == "confirmed"
    bo.undo()
    assert now(cases, large)["status"] == "open"


def test_undo_after_a_comment_or_an_exception_takes_back_just_that(ann, large, cases):
    ann.act(other := cases()[0], "normal")
    page = ann.act(large, "comment", text="Wrong case").text
    assert re.search(r"=1\+1</a>: you commented", page)
    assert "Undo “dismissed” on " + other["name"] in ann.undo().text
    ann.send_form("/exceptions", kind='{"check": "duplicate"}')
    assert cases(status="excepted")
    ann.undo()
    assert not cases(status="excepted") and now(cases, other)["status"] == "dismissed"


@pytest.mark.parametrize(
    "form", [{"action": "reopen"}, {"action": "normal"}, {"withdraw": "amount"}]
)
def test_a_correction_is_withdrawn_and_that_can_be_undone(home, ann, large, form):
    ann.act(large, "correct", variable="amount", value="9090.90")
    assert corrected_amounts(ann, home) == [9090.9]
    ann.act(large, **{"action": ""} | form)
    assert corrected_amounts(ann, home) == []
    ann.undo()
    assert corrected_amounts(ann, home) == [9090.9]


def test_a_correction_confirms_the_money_that_it_changes(ann, large, cases):
    def money():
        case = now(cases, large)
        return case["status"], round(case["confirmed"], 2), round(case["too_low"], 2)

    for value in ("909,090.00", "inf", "1e999"):
        assert ann.act(large, "correct", variable="amount", value=value).status_code == 400
    assert money() == ("open", 0, 0)
    ann.act(large, "correct", variable="amount", value="908,602")
    assert money() == ("confirmed", 488, 0)
    assert re.search(r'id="confirmed">.*>488.00<', ann.get("/trends").text)
    ann.act(large, "correct", variable="amount", value="910000")
    assert money() == ("confirmed", 0, 910)
    ann.act(large, "", withdraw="amount")
    assert money() == ("confirmed", round(large["stake"], 2), 0)


def test_any_button_saves_or_keeps_all_that_was_typed(ann, large, cases):
    path, typed = f"/cases/{large['id']}", {"variable": "amount", "value": "90.9"}
    ann.send_form(path, **ann.fields(path), **typed, action="follow", text="Asked", assignee="ann")
    page = ann.get(path).text
    assert "<q>Asked</q>" in page and 'name="value" value="90.9"' in page
    assert (now(cases, large)["status"], now(cases, large)["assignee"]) == ("follow up", "ann")
    refused = ann.send_form(path, **ann.fields(path), **typed, action="normal")
    assert refused.status_code == 400 and 'name="value" value="90.9"' in refused.text


def test_what_was_typed_outlasts_the_end_of_a_session(home, ann, large):
    users.add_user(home, "bo", PASSWORD)
    path = f"/cases/{large['id']}"
    seen = ann.fields(path)
    ann.send_form("/logout")
    login = ann.send_form(path, **seen, action="comment", text="A long thought")
    assert "A long thought</q>" in login.text
    carried = re.findall(r'type="hidden" name="([\w-]+)" value="([^"]*)"', login.text)
    form = {name: html.unescape(value) for name, value in carried}
    page = ann.post("/login", data=form | {"name": "BO", "password": PASSWORD})
    assert page.url.path == path and ">A long thought</textarea>" in page.text

    again = ann.send_form(path, **seen, action="comment", text="From an old tab")
    assert again.status_code == 403 and ">From an old tab</textarea>" in again.text


def test_accepting_in_a_group_does_what_its_button_says(home, ann, group, cases):
    with home.database(write=True) as database:
        database.update("records", group["records"][0], repair=None)
    assert "<b>vendor</b> in 5 records" in ann.get(f"/cases/{group['id']}").text
    page = ann.act(group, "accept").text
    assert re.search("The group of .*: you corrected vendor .* in 5 records, and left 1 to", page)
    assert now(cases, group)["status"] == "open" and len(corrected_amounts(ann, home)) == 5


def test_a_groups_buttons_spare_other_values_and_colleagues_work(home, ann, bo, group):
    first, second, *_ = group["records"]
    bo.act(group, "normal", record=first)
    bo.act(group, "correct", record=second, variable="vendor", value="Bo's Ltd")
    ann.act(group, "correct", variable="invoice_no", value="X-1", all="on")
    assert sorted(corrected_amounts(ann, home)) == ["Bo's Ltd", "X-1"]
    ann.act(group, "anomaly")
    assert "<b>vendor</b> in 3 records" in ann.get(f"/cases/{group['id']}").text
    ann.act(group, "accept")
    assert len(corrected_amounts(ann, home)) == 5 and "Bo's Ltd" in corrected_amounts(ann, home)
    assert "took back 1 correction" in ann.act(group, "reopen", record=second).text


def test_no_money_is_confirmed_where_another_value_was_the_wrong_one(home, ann, large, cases):
    with home.database(write=True) as database:
        database.do("update records set kind = 'value' where case_id = ?", large["id"])
    ann.act(large, "correct", variable="category", value="estates")
    assert (now(cases, large)["status"], now(cases, large)["confirmed"]) == ("confirmed", 0)


def test_each_record_of_a_group_can_be_reached_and_has_its_own_status(ann, group, monkeypatch):
    for module in (case_page, opened_case):
        monkeypatch.setattr(module, "MEMBERS_A_PAGE", 4)
    last, path = group["records"][-1], f"/cases/{group['id']}"
    assert f"record={last}" in ann.get(f"{path}?members=2").text
    name = re.search("<h1>(.*)</h1>", ann.get(f"{path}?record={last}").text)[1]
    answer = ann.act(group, "normal", record=last)
    assert answer.url.params["members"] == "2" and f">{name}</a>: you dismissed" in answer.text
    page = ann.get(f"{path}?record={last}").text
    assert '"tag dismissed"' in page and '"tag open"' not in page and 'value="reopen"' in page


def test_several_cases_are_decided_together_or_not_at_all(ann, bo, cases):
    ticks = {f"case-{case['id']}": case["version"] for case in cases()[:3]}
    bo.act(cases()[2], "follow")
    refused = ann.send_form("/cases", **ticks, action="normal", page="/")
    assert refused.status_code == 409 and refused.text.count(" checked>") == 3
    assert not cases(status="dismissed")


def test_each_figure_of_trends_equals_its_list(ann, cases, large, group):
    ann.act(large, "correct", variable="amount", value="1,000,000")
    ann.act(group, "anomaly", record=group["records"][0])
    for case, verdict in zip(cases()[:6], ["anomaly", "normal", "follow"] * 2, strict=True):
        ann.act(case, verdict)
    ann.act(cases(status="sample")[0], "correct", variable="amount", value="0.01")
    page = ann.get("/trends?by=day").text
    assert "The charts begin with" in page
    figures = re.findall(r'<a href="(/\?[^"]*)">([\d,.]+)</a>', page)
    assert len(figures) > 50
    for link, figure in figures:
        heading = r'class="lead">([\d,.]+) ' if "." in figure else r"<h1>([\d,]+) "
        assert re.search(heading, ann.get(html.unescape(link)).text)[1] == figure, link


def test_a_sum_and_a_date_are_found_as_people_write_them(books, cases, score):
    night = books.table[:40].assign(payment_id=[f"N{n}" for n in range(40)])
    night.loc[3, ["amount", "paid_on"]] = 1_012_618.47, pd.Timestamp("2025-12-23 00:00")
    night.loc[4, ["amount", "category"]] = 3_850_000, None
    score(night.assign(invoice_no=night["invoice_no"] + "77"))
    for view in (
        {"q": "£1,012,618.47"},
        {"q": "1012618.470"},
        {"q": "23/12/2025 N3"},
        {"column": "paid_on", "value": "23 Dec 2025"},
        {"column": "amount", "value": "£1,012,618.47"},
    ):
        assert "N3" in [case["name"] for case in cases(**view)], view
    for view in (
        {"q": "3,850,000.00"},
        {"column": "category", "value": "Blank"},
        {"column": "category"},
    ):
        assert [case["name"] for case in cases(**view)] == ["N4"], view
