"""What needs no terminal: review sheets, other tables, renamed columns, and trying again."""

import io
import re

import openpyxl
import pandas as pd
import pytest

from micad import synthetic
from micad.app import server as app
from micad.nights.night import Night
from micad.store import batches
from micad.store.address import app_url


def sheet_with(content, **verdicts):
    """A review sheet with these verdicts by id, and all its verdicts as they were before."""
    book = openpyxl.load_workbook(io.BytesIO(content))
    _, *lines = book.worksheets[0].iter_rows()
    before = {id.value: verdict.value for id, verdict, *_ in lines if verdict.value}
    for id, verdict, *_ in lines:
        verdict.value = verdicts.get(id.value, verdict.value)
    book.save(saved := io.BytesIO())
    return saved.getvalue(), before


def test_a_sheet_has_the_verdicts_so_far_and_overrules_no_later_one(home, ann, reviewer, cases):
    run, bo = home.runs()[1], reviewer("bo")
    kept, changed, contested, new = [c for c in cases(run=run.name) if c["size"] == 1][:4]
    for case in (kept, changed):
        ann.act(case, "anomaly")
    downloaded = ann.get(f"/runs/{run.name}/review.xlsx").content
    ann.act(kept, "normal")
    ann.act(contested, "anomaly")
    dismissals = {case["name"]: "normal" for case in (changed, contested, new)}
    sheet, before = sheet_with(downloaded, **dismissals)
    assert before == {kept["name"]: "anomaly", changed["name"]: "anomaly"}

    said = bo.drop("review.xlsx", sheet, kind="score")["said"]

    assert "Stored 2 verdicts" in said and re.search(
        f"decided otherwise.*{contested['name']}", said
    )
    assert {case["id"] for case in cases(status="dismissed")} == {
        kept["id"],
        changed["id"],
        new["id"],
    }
    assert "<b>bo</b> dismissed in a file" in ann.get(f"/cases/{new['id']}").text
    assert len(home.runs()) == 2 and not list(home.root.glob("review/uploads/*"))


@pytest.mark.parametrize(
    "letter",
    [
        "Dear Ms Example,\n\nthank you for your letter. We have, as agreed, paid.\n\nYours\n",
        "Thank you for your letter\nWe have paid the invoice in full\nKind regards from us all\n",
        "Hello",
    ],
)
def test_a_letter_is_no_table(ann, letter):
    refusal = ann.drop("letter.txt", letter, kind="score")["refusal"]
    assert refusal.startswith("letter.txt is no table") and "/" not in refusal


def test_a_table_of_another_shape_is_judged_against_itself(home, settings, reviewer, tmp_path):
    config = tmp_path / "micad.toml"
    config.write_text(
        'id = "payment_id"\n[[rules]]\nname = "paid"\nholds = "paid_on is not null"\n'
    )
    table = synthetic.claims(300)[0].to_csv(index=False)
    with app.serving(home, config, settings):
        ann = reviewer("ann")
        page = ann.when_done(ann.drop("claims.csv", table, kind="score")["next"])
    assert "compared with itself" in page and ", by the app" in page
    assert (home.runs()[-1].state, home.runs()[-1].manifest.kind) == ("completed", "run")


@pytest.fixture
def night(home, tmp_path, finish):
    """Put a table into the inbox, and do a night. Return the states of all batches."""
    (tmp_path / "micad.toml").write_text("[nightly]\nsettle_seconds = 0\n")
    (tmp_path / "inbox").mkdir()

    def night(name=None, table=None):
        if name:
            table.to_csv(tmp_path / "inbox" / name, index=False)
        for run in Night(home.feed(), None, tmp_path).due_runs() if name else ():
            try:
                finish(run)
            except ValueError:
                continue
        with home.database() as database:
            return [batch.state for batch in batches.of_feed(database, "default")]

    return night


def test_a_renamed_column_is_accepted_for_this_batch_and_the_next(home, ann, books, night):
    table = books.table.rename(columns={"amount": "amount_gbp"})
    assert night("monday.csv", table[:50]) == ["refused"]
    path = f"/runs/{home.runs()[-1].name}"
    assert f'<a href="{path}">See what can be done' in ann.get("/").text
    ann.send_form(f"{path}/rename", **ann.fields(path))
    ann.when_done(path)
    assert night("tuesday.csv", table[50:100]) == ["scored", "scored"]
    assert "<b>amount_gbp</b> is read as <b>amount</b>" in ann.get("/runs").text
    ann.send_form("/renames/forget", written="amount_gbp")
    assert night("wednesday.csv", table[100:150])[-1] == "refused"


def test_a_refused_batch_is_tried_again_once_its_file_is_mended(home, ann, books, night, tmp_path):
    assert night("monday.csv", books.table[:50].drop(columns="amount")) == ["refused"]
    books.table[:50].to_csv(tmp_path / "inbox/monday.csv", index=False)
    path = f"/runs/{home.runs()[-1].name}"
    ann.send_form(f"{path}/retry")
    assert ", by a night" in ann.when_done(path)
    assert home.runs()[-1].state == "completed" and "scored" in night()
    assert 'id="waiting"' not in ann.get("/").text
    assert ann.send_form(f"{path}/retry").status_code == 409


def test_a_refusal_names_a_dropped_file_and_no_folder(ann, books):
    table = pd.DataFrame(books.table[:50]).drop(columns="amount").to_csv(index=False)
    page = ann.when_done(ann.drop("short.csv", table, kind="score")["next"])
    assert "<p>short.csv lacks the column" in page and "uploads" not in page


def test_the_report_leads_to_the_app(home, ann):
    run = home.runs()[0]
    assert f'href="{app_url(home, run)}"' in ann.get(f"/runs/{run.name}/report.html").text
