"""The app in Chromium. Every test ends by checking that no page logged an error or left the app."""

import getpass
import re

import pytest
from playwright.sync_api import expect

from micad import synthetic
from micad.app.server import one_time_link
from micad.feedback.intake import take_in
from micad.store import queue, users

LONG = 120_000  # milliseconds, for a command in its own process


@pytest.fixture
def page(browser, home, serving):
    page, problems, asked = browser.new_page(base_url=serving), [], []
    for name in ("console", "pageerror", "dialog"):
        page.on(name, lambda event: problems.append(str(event)))
    page.on("request", lambda request: asked.append(request.url))
    page.goto(one_time_link(home))
    yield page
    page.close()
    assert not [problem for problem in problems if "status of 400" not in problem]  # a refusal
    assert all(url.startswith(serving) for url in asked)


def go(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def fill(page, key, text):
    page.keyboard.press(key)
    page.keyboard.type(text)


def test_a_morning_by_keyboard_alone(page, home, cases):
    users.add_user(home, "bo", "a long enough phrase")
    first, second, third, fourth = (case["name"] for case in cases(sort="stake")[:4])
    page.goto("/?sort=stake")
    page.keyboard.press("j")
    go(page, "Enter")
    go(page, "c")
    assert page.inner_text("h1") == second
    go(page, "u")
    assert page.inner_text("h1") == first
    go(page, "d")
    fill(page, "m", "c d f")
    go(page, "Control+Enter")
    fill(page, "s", "bo")
    go(page, "Enter")
    assert re.search("assigned to bo.*commented\nc d f", page.inner_text(".timeline"), re.S)
    go(page, "f")
    fill(page, "e", "12.50")
    go(page, "Enter")
    assert page.inner_text("h1") == fourth
    go(page, "x")
    page.wait_for_selector("input:focus")
    page.keyboard.type("agreed")
    page.keyboard.press("ArrowDown")
    chosen = page.inner_text("label:has(:checked)").splitlines()[0]
    assert chosen != page.inner_text(".options label").splitlines()[0]
    go(page, "Enter")
    assert f"agreed ({chosen})" in page.request.get("/exceptions").text()
    statuses = [(case["name"], case["status"]) for case in cases(status="all", sort="stake")]
    assert statuses[0] == (first, "dismissed")
    assert statuses[2:4] == [(third, "confirmed"), (fourth, "excepted")]
    go(page, "u")
    assert not cases(status="excepted")
    assert [case["name"] for case in cases(status="follow up", assignee="bo")] == [second]

    go(page, "q")
    fill(page, "/", "1010101")
    go(page, "Enter")
    assert "q=1010101" in page.url
    assert page.locator(".queue .state .note").all_text_contents() == ["bo"]


def test_a_duplicate_stands_beside_its_twin_and_its_history(page, cases):
    page.goto(f"/cases/{cases(check='duplicate')[0]['id']}")
    differing = page.locator(".twins tr:has(.suspect) th").all_text_contents()
    assert differing == ["invoice_no", "paid_on"]
    assert page.locator("#history circle.marked").count() == 1
    assert page.locator("#history circle.point").count() > 0
    assert page.locator(".scale").count() == 0  # its amount is not in doubt


def test_markup_stays_text(page, books):
    page.click(".queue td.what:has-text('1,010,101')")
    assert page.inner_text("h1") == books.markup
    page.fill("#text", books.markup)
    go(page, "Control+Enter")
    assert page.inner_text("q") == books.markup
    go(page, "x")
    page.fill("[name=note]", books.markup)
    go(page, "Enter")
    for path in ("/exceptions", "/?status=all", f'/?q=">{books.markup}&run=">{books.markup}'):
        page.goto(path)
        assert page.locator("main img, main script").count() == 0
    assert page.input_value("[name=q]") == f'">{books.markup}'


def test_every_page_fits_a_phone(page, home, cases):
    page.set_viewport_size({"width": 390, "height": 800})
    run = f"/runs/{home.runs()[1].name}"
    paths = [
        "/",
        "/exceptions",
        "/trends",
        "/learning",
        "/runs",
        run,
        f"{run}/report.html",
        "/check",
        f"/party?name={cases()[0]['party']}",
    ]
    some = [cases(check=check)[0] for check in ("amount", "duplicate", "spelling")]
    paths += [f"/cases/{case['id']}" for case in (*some, cases(status="sample")[0])]
    for path in (*paths, f"{paths[-1]}?full=1", f"/exceptions/new?case={some[0]['id']}"):
        assert page.goto(path).ok, path
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path
    page.get_by_role("button", name="Keys").click()
    expect(page.locator("#keys kbd").first).to_be_visible()


def test_trends_add_up(page, cases):
    page.goto(f"/cases/{cases(check='amount')[0]['id']}?check=amount")
    for key in "ccd":
        go(page, key)
    page.goto(f"/cases/{cases(status='sample')[0]['id']}?status=sample")
    for key in "cddd":
        go(page, key)
    page.goto("/trends?by=month")
    *counts, missed = page.locator(".counts dd").all_inner_texts()
    money = sum(case["stake"] for case in cases(status="confirmed"))
    at_stake, left = sum(case["stake"] for case in cases()), len(cases())
    assert counts[:3] == [f"{at_stake:,.2f}", f"{money:,.2f}", "0.00"]
    assert counts[3:] == [str(left + 3), str(left), "3", "0", "1"]
    assert 200 < int(missed.split()[0]) < 225  # a quarter of the first night's unflagged records
    assert "67%" in page.inner_text("#precision tr:has-text('amount')")
    months = page.locator(".wide tbody td:first-child").all_inner_texts()
    assert months == [f"2025-{month:02}" for month in range(12, 12 - len(months), -1)]


def test_a_file_is_checked_and_one_that_is_no_table_is_refused(page, home, cases):
    def give(name, text):
        page.goto("/check")
        file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
        page.set_input_files("[type=file]", file)

    give("big.csv", "1" * 1_000_001)
    expect(page.locator("#said")).to_contain_text("limit of 1 MB")
    give("letter.txt", "Dear Sir,\n\nplease find our invoice below, as agreed.\nYours sincerely\n")
    expect(page.locator("#said")).to_contain_text("letter.txt is no table")
    give("tonight.csv", synthetic.ledger(2400, 1)[0][2000:].to_csv(index=False))
    expect(page.locator(".stages li").first).to_contain_text("ingest")
    expect(page.locator(".notice")).to_contain_text("This was a trial", timeout=LONG)
    assert not cases(run=home.runs()[-1].name)
    page.get_by_role("button", name="Add it to the feed").click()
    page.wait_for_url("**/?run=*-tonight", timeout=LONG)
    assert page.locator(".queue tbody tr").count() == home.runs()[-1].summary().cases > 0


def test_learning_is_started_from_the_page_and_shows_before_and_after(page, home, books, tmp_path):
    table = books.table[800:1100]
    fraud = (table["vendor"] == books.vendor).map({True: "anomaly", False: "normal"})
    table[["payment_id"]].assign(verdict=fraud).to_csv(tmp_path / "verdicts.csv", index=False)
    take_in(home.feed(), tmp_path / "verdicts.csv")
    go(page, "4")
    go(page, "l")
    expect(page.locator("#outcome")).to_contain_text("v0002, is in use", timeout=LONG)
    before, after = (float(text[:-1]) for text in page.locator("#outcome .n").all_inner_texts())
    assert before < 80 and after > 95 and home.feed().current() == "v0002"
    assert not re.search("AUROC|anomaly|micad [a-z]+ (use|FILE)", page.inner_text("main"))

    page.get_by_role("button", name="Use it").click()
    expect(page.locator("#outcome")).to_contain_text("It is not in use: v0001 is")
    assert home.feed().current() == "v0001"


def test_no_key_and_no_link_loses_what_was_typed(page, cases):
    first, second = cases()[:2]
    page.goto(f"/cases/{first['id']}")
    page.fill("#text", "Ring them")
    page.fill("#value", "12.50")
    with page.expect_navigation():
        page.get_by_role("link", name="Next").click()
    assert page.inner_text("h1") == second["name"] and not page.input_value("#text")
    go(page, "k")
    assert [page.input_value(field) for field in ("#text", "#value")] == ["Ring them", "12.50"]
    go(page, "c")
    page.goto(f"/cases/{first['id']}")
    assert re.search("corrected .* to 12.5.*Ring them", page.inner_text(".timeline"), re.S)
    assert not page.input_value("#text")

    fill(page, "/", "cardiff")
    go(page, "Enter")
    assert "q=cardiff" in page.url and len(cases(status="confirmed")) == 1


def test_several_cases_are_decided_and_assigned_by_keyboard(page, cases):
    chosen = [case["id"] for case in cases()[:2]]
    page.keyboard.press("d")  # nothing is ticked
    for key in "jtjt":
        page.keyboard.press(key)
    assert page.inner_text("#ticked") == "2 cases"
    go(page, "d")
    assert {case["id"] for case in cases(status="dismissed")} == set(chosen)
    assert "2 cases: you dismissed" in page.inner_text(".notice")
    go(page, "u")
    assert not cases(status="dismissed")
    for key in "*s":
        page.keyboard.press(key)
    go(page, "Enter")
    assert len(cases(assignee=getpass.getuser())) == min(len(cases()), queue.PAGE)


def test_the_way_back_leads_to_the_cases_page_of_the_queue(page, cases, monkeypatch):
    monkeypatch.setattr(queue, "PAGE", 10)
    case = cases()[24]
    page.goto(f"/cases/{cases()[23]['id']}")
    go(page, "j")
    go(page, "q")
    assert "page=3" in page.url
    assert page.evaluate("document.activeElement.textContent") == case["name"]
