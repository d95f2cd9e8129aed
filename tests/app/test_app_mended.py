"""Records that change at their source, and files that are dropped on the app."""

import re
import time

import pandas as pd
import pytest

from micad.app import server as app
from micad.runs.opening import open_run
from micad.store.runs import Run


@pytest.fixture
def mended(books, cases, score):
    """The case of an amount of 909,090 that a later night has as 90.90."""
    (case,) = cases(q="909090")
    record = books.table[books.table["payment_id"] == "=1+1"]
    score(record.assign(amount=90.9, category="<i>new</i>"))
    return case


def test_a_mended_case_leaves_the_queue_and_shows_what_changed(mended, ann, cases):
    assert mended["id"] not in [case["id"] for case in cases()]
    assert [case["id"] for case in cases(status="mended")] == [mended["id"]]
    page = ann.get(f"/cases/{mended['id']}").text
    assert "Mended at its source" in page and "&lt;i&gt;new" in page and "<i>new" not in page
    assert re.search(r"amount went from <b>909,090.00</b> to <b>90.90</b>", page)
    assert "<b>908,999.10</b> less" in page
    assert re.search(r'id="put-right">.*>908,999.10<', ann.get("/trends").text)


def test_a_mended_case_can_be_reopened_and_that_undone(mended, ann, cases):
    ann.act(cases(status="mended")[0], "reopen")
    assert mended["id"] in [case["id"] for case in cases()]
    ann.undo()
    assert [case["id"] for case in cases(status="mended")] == [mended["id"]]


def test_an_upload_that_waited_at_a_restart_is_judged(home, books, settings):
    file = home.folder("review/uploads/one") / "late.csv"
    books.table[:50].to_csv(file, index=False)
    run = open_run(home.feed(), "score", [str(file)], None, {}, from_app=True, is_trial=True)
    with app.serving(home, None, settings):
        deadline = time.monotonic() + 120
        while Run(run.feed, run.folder).state != "completed":
            assert time.monotonic() < deadline
            time.sleep(0.2)


def test_the_lines_for_a_renamed_column_can_be_pasted(home, books, ann, score):
    with pytest.raises(ValueError, match="lacks the column"):
        score(pd.DataFrame(books.table[:50]).rename(columns={"amount": "amount_gbp"}))
    page = ann.get(f"/runs/{home.runs()[-1].name}").text
    assert "<pre>[rename]\n&#34;amount_gbp&#34; = &#34;amount&#34;</pre>" in page
