"""Correcting how a table was understood: it is judged again, and the choice is kept."""

import html
import re
import time

import pandas as pd
import pytest

from micad import synthetic
from micad.store.files import read_json


def form_of(page):
    """The choices that a browser would send if nothing were touched."""
    selects = re.findall(r'<select name="([\w-]+)".*?</select>', page, re.DOTALL)
    form = {}
    for name in selects:
        options = re.search(rf'<select name="{name}".*?</select>', page, re.DOTALL)[0]
        chosen = re.search(r'<option(?: value="(\d+)")? selected>([^<]*)', options)
        form[name] = (chosen[1] or chosen[2]) if chosen else ""
    return form


def judged_again(home, reviewer, run, **changes):
    path = f"/runs/{run.name}/columns"
    answer = reviewer.send_form(path, **form_of(reviewer.get(path).text) | changes)
    assert answer.status_code == 200, answer.text
    deadline = time.monotonic() + 300
    while (new := home.runs()[-1]).manifest.state in ("pending", "running"):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    assert new.state == "completed", new.manifest.error
    return new


def roles_of(run):
    return read_json(run.folder / "metrics.json")["roles"]


def place_of(run, name):
    return str([column.name for column in run.columns()].index(name))


@pytest.fixture
def own_run(home, books, run_stages):
    return run_stages(home.root, "run", books.folder / "first.csv")


def test_the_page_has_each_column_with_its_role_and_values(home, ann, books):
    run = home.runs()[-1]
    page = ann.get(f"/runs/{run.name}/columns").text
    assert form_of(page)["role-entity"] == place_of(run, "vendor")
    assert books.table["invoice_no"][1700] in page
    assert run.summary().opening in html.unescape(page)
    for path in ("/", f"/runs/{run.name}"):
        text = html.unescape(ann.get(path).text)
        assert run.summary().opening in text
        assert f"/runs/{run.name}/columns" in text


def test_a_choice_judges_the_table_again_and_holds_for_its_like_alone(
    home, ann, cases, own_run, books, run_stages, tmp_path
):
    case = cases(run=own_run.name)[0]
    ann.act(case, "anomaly")
    changes = {"role-entity": place_of(own_run, "category"), "role-reference": ""}
    again = judged_again(home, ann, own_run, **changes)
    assert (roles_of(again)["entity"], roles_of(again)["reference"]) == ("category", None)
    assert own_run.state == "superseded"
    assert [confirmed["id"] for confirmed in cases(status="confirmed")] == [case["id"]]

    assert (
        roles_of(run_stages(home.root, "run", books.folder / "history.csv"))["entity"] == "category"
    )
    synthetic.claims(200)[0].to_csv(tmp_path / "claims.csv", index=False)
    assert run_stages(home.root, "run", tmp_path / "claims.csv").state == "completed"
    assert roles_of(judged_again(home, ann, again, action="forget"))["entity"] == "vendor"


def test_a_batch_is_scored_again_by_a_model_with_the_new_kind(home, ann):
    run = home.runs()[-1]
    again = judged_again(home, ann, run, **{f"kind-{place_of(run, 'category')}": "text"})
    assert (again.manifest.model_version, run.state) == ("v0002", "superseded")
    assert {column.name: column.kind for column in again.columns()}["category"] == "text"


def test_a_choice_that_cannot_be_is_refused_and_a_table_that_has_gone_keeps_its_run(
    home, ann, tmp_path, books, run_stages
):
    pd.read_csv(books.folder / "history.csv").to_csv(path := tmp_path / "gone.csv", index=False)
    run = run_stages(home.root, "run", path)
    path.unlink()
    page = f"/runs/{run.name}/columns"
    refused = ann.send_form(page, **{"role-amount": place_of(run, "vendor")})
    assert (refused.status_code, "column of numbers" in refused.text) == (400, True)
    assert ann.send_form(page).status_code == 400
    assert "Your choices are kept" in ann.send_form(page, **{"role-reference": ""}).text
    assert (home.runs()[-1].name, run.state) == (run.name, "completed")


def test_the_day_of_entry_and_the_partys_name_can_be_chosen(home, ann, books, run_stages, tmp_path):
    table = books.table[:800].assign(stamp=lambda table: table["paid_on"] - pd.Timedelta("3D"))
    table.to_csv(tmp_path / "stamped.csv", index=False)
    run = run_stages(home.root, "run", tmp_path / "stamped.csv")
    chosen = {"role-entered": place_of(run, "stamp"), "role-entity_name": place_of(run, "category")}
    again = judged_again(home, ann, run, **chosen)
    assert (again.summary().entered, again.summary().entity_name) == ("stamp", "category")
    assert chosen.items() <= form_of(ann.get(f"/runs/{again.name}/columns").text).items()
    assert roles_of(again).keys().isdisjoint({"entered", "entity_name"})
