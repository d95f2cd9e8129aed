"""Levels in the app, and a group whose member has a second fault."""

import html
import io
import shutil

import pandas as pd
import pytest

from micad import synthetic
from micad.feedback.intake import take_in
from micad.store.workspace import Workspace

RULES = [{"name": "known", "holds": "category != 'sundries'"}]
LARGE = 1_900_000.1


@pytest.fixture(scope="module")
def folder(tmp_path_factory, run_stages):
    """In the night, twelve payments break a rule, and the first of them is also far too large."""
    folder, table = tmp_path_factory.mktemp("group"), synthetic.ledger(2000, 0, 0)[0]
    night = table[1400:].reset_index(drop=True)
    broken = night.index[night["amount"] > 0][:120:10]
    night.loc[broken, "category"] = "sundries"
    night.loc[broken[0], ["payment_id", "amount"]] = "LARGE", LARGE
    table[:1400].to_csv(folder / "history.csv", index=False)
    night.to_csv(folder / "night.csv", index=False)
    run_stages(folder / "out", "train", folder / "history.csv", id="payment_id", rules=RULES)
    run_stages(folder / "out", "score", folder / "night.csv")
    return folder


@pytest.fixture
def home(folder, tmp_path):
    return Workspace(shutil.copytree(folder / "out", tmp_path / "out"))


def test_a_verdict_on_a_group_leaves_a_members_other_fault_open(
    home, ann, cases, folder, run_stages
):
    (group,) = [case for case in cases() if case["size"] > 1 and case["kind"] == "rule"]
    assert group["size"] == 12 and group["stake"] < LARGE / 2
    assert "covers this cause only" in ann.get(f"/cases/{group['id']}").text
    ann.act(group, "normal")
    (own,) = [case for case in cases() if case["name"] == "LARGE"]
    assert own["stake"] > LARGE / 2 and "rule" not in own["checks"]
    findings = pd.read_csv(io.StringIO(ann.get(f"/runs/{home.runs()[-1].name}/findings.csv").text))
    assert findings["verdict"][findings["payment_id"] == "LARGE"].isna().all()

    again = run_stages(home.root, "score", folder / "night.csv")
    scores = pd.read_parquet(again.folder / "scores.parquet").set_index("payment_id")
    assert scores["flagged"]["LARGE"] and again.summary().rows.cleared == 11
    assert [case["name"] for case in cases()].count("LARGE") == 1


def test_a_verdict_on_the_whole_record_decides_both_of_its_cases(home, cases, tmp_path):
    night = pd.read_parquet(home.runs()[-1].folder / "findings.parquet").query("check == 'rule'")
    night[["payment_id"]].assign(verdict="anomaly").to_csv(tmp_path / "v.csv", index=False)
    take_in(home.feed(), tmp_path / "v.csv")
    assert sorted(case["size"] for case in cases(status="confirmed"))[-2:] == [1, 12]


def test_the_queue_and_a_case_show_the_level_and_money_with_cents(ann, cases):
    (own,) = [case for case in cases() if case["name"] == "LARGE" and case["size"] == 1]
    level = own["level"]
    page = ann.get("/", params={"level": level}).text
    assert page.count(f"level is-{level}") == page.count("level is-") == len(cases(level=level))
    page = html.unescape(ann.get(f"/cases/{own['id']}").text)
    assert f"level is-{level}" in page and f"+{own['stake']:,.2f}</b> at stake" in page
    assert ann.get("/?level=grave").status_code == 400
