"""Several feeds in one workspace: each has its own, and one that fails stops no other."""

import io
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from micad import Detector, InputError, synthetic
from micad.cli import judging, listing, reviewing
from micad.cli.options import Options, Place
from micad.config import given_settings
from micad.feedback.intake import take_in
from micad.store import exceptions
from micad.store.feed_choice import choose_feed, has_nightly_source
from micad.store.record_kinds import RecordKind
from micad.store.workspace import Workspace

TWO_INBOXES = """
[nightly]
settle_seconds = 0
[feeds.cards.nightly]
inbox = "cards"
cron = "0 0 29 2 *"
[feeds.payroll.nightly]
inbox = "payroll"
timezone = "Asia/Tokyo"
"""


@pytest.fixture
def folder(tmp_path, monkeypatch, orders, run_stages):
    """The current folder, with a model for each of two feeds."""
    monkeypatch.chdir(tmp_path)
    orders(0, 300).to_csv("history.csv", index=False)
    orders(1).to_csv("batch.csv", index=False)
    for feed in ("cards", "payroll"):
        run_stages("micad-output", "train", tmp_path / "history.csv", feed=feed)
    return tmp_path


@pytest.fixture
def cases(capfd):
    def cases(**options):
        capfd.readouterr()
        status = options.pop("status", "all")
        listing.cases(status=status, place=Place(**options))
        return pd.read_csv(io.StringIO(capfd.readouterr().out), dtype=str)

    return cases


def test_the_top_level_has_the_defaults_and_a_fault_is_its_feeds_alone(tmp_path):
    (config := tmp_path / "micad.toml").write_text(
        "materiality = 5\nweights = {a = 2}\n"
        "[nightly]\nsource = 'sqlite:///erp.db'\ncron = '0 3 * * *'\n"
        "[feeds.Cards]\nweights = {b = 3}\nnightly = {inbox = 'cards'}\n"
        "[feeds.sales.nightly]\nquery = 'select 1'\nwatermark = 'w'\n"
        "[feeds.payroll]\nmateriality = 'high'\n"
        "[feeds.stock.app]\nport = 1\n"
    )
    cards, sales = (given_settings(config, feed=name) for name in ("cards", "sales"))
    assert (cards.materiality, cards.weights) == (5, {"a": 2, "b": 3})
    assert (cards.nightly.source, cards.nightly.cron) == (None, "0 3 * * *")
    assert (sales.nightly.source, sales.weights) == ("sqlite:///erp.db", {"a": 2})
    with pytest.raises(InputError, match=r"'materiality' in .*, for the feed 'payroll'"):
        given_settings(config, feed="payroll")
    with pytest.raises(InputError, match="together"):
        given_settings(config, feed="stock")


def test_the_only_feed_needs_no_name_and_a_slip_starts_none(tmp_path):
    workspace, config = Workspace(tmp_path / "out"), tmp_path / "micad.toml"
    assert choose_feed(workspace, None, None).name == "default"
    assert choose_feed(workspace, None, "Cards", may_be_new=True).name == "cards"
    config.write_text("[feeds.cards]")
    assert choose_feed(workspace, config, None).name == "cards"
    assert has_nightly_source(workspace.feed("cards"), config)
    config.write_text("[feeds.cards]\n[feeds.payroll.nightly]\ninbox = 'pay'")
    assert choose_feed(workspace, config, None).name == "default"
    assert not any(has_nightly_source(workspace.feed(n), config) for n in ("cards", "default"))
    with pytest.raises(InputError, match="Did you mean 'payroll'"):
        choose_feed(workspace, config, "payrol", may_be_new=True)
    with pytest.raises(InputError, match="cannot name a feed"):
        choose_feed(workspace, None, "../cards", may_be_new=True)


def test_the_same_record_in_two_feeds_has_two_cases_and_two_verdicts(folder, run_stages, cases):
    workspace = Workspace("micad-output")
    (config := folder / "micad.toml").write_text("[publish]\nurl = 'sqlite:///bi.db'")
    runs = [
        run_stages(workspace.root, "score", "batch.csv", feed=name, config=config)
        for name in ("cards", "payroll")
    ]
    assert [run.state for run in runs] == ["completed"] * 2
    assert runs[0].folder.parent == folder / "micad-output/feeds/cards/runs"
    (folder / "verdicts.csv").write_text("order_id,verdict\nS1-0003,normal")
    reviewing.review(folder / "verdicts.csv", place=Place(feed="cards"))
    wrong = cases().query("record_id == 'S1-0003'")
    assert dict(zip(wrong["feed"], wrong["status"], strict=True)) == {
        "cards": "dismissed",
        "payroll": "open",
    }
    assert set(cases(feed="payroll")["feed"]) == set(cases(status="open")["feed"]) == {"payroll"}
    with closing(sqlite3.connect("bi.db")) as bi:
        exported = set(bi.execute("select feed, verdict from micad_findings where row = 3"))
    assert exported == {("cards", "normal"), ("payroll", None)}

    again = [run_stages(workspace.root, "score", "batch.csv", feed=run.feed.name) for run in runs]
    assert [run.manifest.rows["cleared"] for run in again] == [1, 0]
    assert [run.manifest.supersedes for run in again] == [[run.name] for run in runs]


def test_models_and_exceptions_are_a_feeds_own(folder, run_stages):
    workspace = Workspace("micad-output")
    run_stages(workspace.root, "train", "history.csv", feed="cards", weights={"total": 2})
    assert [feed.current() for feed in workspace.stored_feeds()] == ["v0002", "v0001"]
    assert Detector.load(workspace.root, feed="cards").settings["weights"] == {"total": 2}
    with workspace.database(write=True) as database:
        kind = RecordKind(check="value")
        exceptions.add_exception(database, "cards", "ann", kind, "", None)
    runs = [run_stages(workspace.root, "score", "batch.csv", feed=n) for n in ("cards", "payroll")]
    assert [bool(run.summary().held_back) for run in runs] == [True, False]
    with pytest.raises(InputError, match="no run"):
        take_in(workspace.feed("cards"), "batch.csv", runs[1].name)


def test_a_sheet_and_a_runs_name_say_which_feed_is_meant(folder, run_stages, cases):
    run = run_stages("micad-output", "score", "batch.csv", feed="payroll")
    sheet = pd.read_excel(run.folder / "review.xlsx")[:1].assign(verdict="anomaly")
    sheet.to_excel("filled.xlsx", index=False)
    reviewing.review(folder / "filled.xlsx")
    assert list(cases(status="confirmed")["feed"]) == ["payroll"]
    judging.resume(run.name, stage="report")


def test_init_adds_a_section_for_each_feed(folder):
    for feed in ("cards", "payroll"):
        judging.init(
            ["history.csv"], options=Options(feed=feed, ignore=["count"] * (feed == "cards"))
        )
    cards, payroll = (given_settings("micad.toml", feed=name) for name in ("cards", "payroll"))
    assert (cards.ignore, payroll.ignore, payroll.columns["total"].kind) == (
        ["count"],
        [],
        "number",
    )
    assert given_settings("micad.toml").given() == {}
    with pytest.raises(InputError, match=r"\[feeds.cards\] is in"):
        judging.init(["history.csv"], options=Options(feed="cards"))


def test_init_writes_the_roles_that_a_run_takes_and_changes_no_score(folder, run_stages):
    synthetic.ledger(900, 0, 0.02)[0].to_csv("ledger.csv", index=False)
    judging.init(["ledger.csv"])
    plain, set_up = (run_stages("out", "run", "ledger.csv", config=c) for c in (None, "micad.toml"))
    assert (given_settings("micad.toml").entity, set_up.summary().roles) == (
        "vendor",
        plain.summary().roles,
    )
    comments = " ".join(line[2:] for line in (folder / "micad.toml").read_text().splitlines())
    assert plain.summary().opening in comments
    assert pd.read_parquet(plain.folder / "scores.parquet").equals(
        pd.read_parquet(set_up.folder / "scores.parquet")
    )


def test_cases_are_printed_in_order_and_text_stays_text(folder, orders, run_stages, cases):
    table = orders(1)
    table.loc[[3, 7], ["order_id", "total"]] = [["=HYPERLINK(1)", 9e6], ["small", 9e4]]
    table.to_csv("batch.csv", index=False)
    run = run_stages("micad-output", "score", "batch.csv", feed="cards")
    listed = cases()
    assert list(listed["record_id"]) == ["'=HYPERLINK(1)", "small"]
    assert list(listed["reason"]) == [case.reason for case in run.summary().queue]
    assert len(cases(status="sample")) == 20


@pytest.mark.server
def test_a_feed_that_fails_stops_no_other_night(folder, orders, micad):
    (folder / "micad.toml").write_text(f"{TWO_INBOXES}[feeds.bad]\nid = 1\nnightly.inbox = 'bad'")
    (folder / "payroll").mkdir()
    orders(1).to_csv("payroll/monday.csv", index=False)
    errors = micad("nightly", cwd=folder, status=2).stderr
    assert "Feed bad: Bad value for 'id'" in errors
    assert "Feed cards: There is no inbox folder" in errors
    assert [(run.feed.name, run.state) for run in Workspace("micad-output").runs()] == [
        ("payroll", "completed")
    ]


def test_one_server_has_each_feeds_schedule_and_links_its_stages(folder, orders, serving):
    (folder / "micad.toml").write_text(
        f"{TWO_INBOXES}[feeds.bad.nightly]\ncron = 'never'\ninbox = 'bad'"
    )
    for feed, table in (("cards", orders(1).drop(columns="total")), ("payroll", orders(2))):
        (folder / feed).mkdir()
        table.to_csv(f"{feed}/{feed}-1.csv", index=False)
    with serving(folder) as server:
        assert server.ended("cards inbox")["state_type"] == "FAILED"
        assert server.ended("payroll inbox")["state_name"] == "Completed"
        tasks = server.tasks(server.ended("payroll-1.csv (payroll, score)"))
        schedules = {
            deployment["parameters"]["feed"]: deployment["schedules"][0]["schedule"]
            for deployment in server.post("/deployments/filter")
            if deployment["schedules"]
        }
    assert {feed: (times["cron"], times["timezone"]) for feed, times in schedules.items()} == {
        "bad": ("0 2 * * *", "UTC"),
        "cards": ("0 0 29 2 *", "UTC"),
        "payroll": ("0 2 * * *", "Asia/Tokyo"),
    }
    assert "mend the feed bad" in server.log.read_text()
    assert [task["task_inputs"]["wait_for"][0]["id"] for task in tasks[1:]] == [
        task["id"] for task in tasks[:-1]
    ]
    assert "records" in tasks[1]["task_inputs"]
