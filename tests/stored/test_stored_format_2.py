"""Whole projects of format 2 open as the feed `default`, with all that their release showed."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import pytest

from micad import Detector, InputError
from micad.config import given_settings
from micad.explain import explain
from micad.feedback.intake import take_in
from micad.flows.local import run_here
from micad.history.rebuilding import catch_up_with_all
from micad.nights.night import Night
from micad.store import batches, decisions, queue, users
from micad.store.corrections import accepted_corrections
from micad.store.database import Database
from micad.store.exceptions import list_exceptions
from micad.store.files import checksum, read_json
from micad.store.history import files_of_format_2
from micad.store.money import corrections_of
from micad.store.old_cases import level_of_check
from micad.store.workspace import Workspace
from micad.tasks.tidying import update_exported_verdicts

# Dies as a kill would, just before the migration's Nth change to a file or a table. Prints how
# many changes there are, if it gets to the end.
KILLED = """
import os, pathlib, sys
from micad.store.database import Database
from micad.store.workspace import Workspace
changes = 0
def dying(change):
    def counted(*arguments, **options):
        global changes
        changes += 1
        return os._exit(9) if changes == int(sys.argv[2]) else change(*arguments, **options)
    return counted
pathlib.Path.replace, pathlib.Path.unlink = dying(pathlib.Path.replace), dying(pathlib.Path.unlink)
Database.__exit__, Database.executescript = dying(Database.__exit__), dying(Database.executescript)
Workspace(sys.argv[1])
print(changes)
"""


def unpack(name, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"format-2-{name}.zip"), folder)
    return folder


def shown_cases(database):
    """Each case in the form in which `expected.json` has it, but for its records' keys."""
    cases = []
    for case in database.rows("select * from cases join headlines on case_id = id order by id"):
        records = database.rows("select * from records where case_id = ? order by id", case["id"])
        keys = [record["key"] for record in records]
        events = decisions.timeline(database, "default", keys, [case["id"]])
        names = ("id", "kind", "status", "size", "stake", "score", "assignee", "exception")
        cases.append(
            {name: case[name] for name in names}
            | {"headline": case["text"]}
            | {"records": [shown_record(database, record) for record in records]}
            | {"timeline": [{n: event[n] for n in ("user", "action", "text")} for event in events]}
        )
    return cases


def shown_record(database, record):
    seen = "select distinct run from sightings where record = ? order by run"
    return {
        "name": record["name"],
        "verdict": record["verdict"],
        "shown": bool(record["counts"]),
        "corrections": corrections_of(database, record["id"]),
        "runs": database.column(seen, record["id"]),
    }


def assert_whole(project):
    expected, workspace = read_json(project / "expected.json"), Workspace(project / "out")
    feed = workspace.feed()
    for case in expected["cases"]:
        for record in case["records"]:
            del record["keys"]
    with workspace.database() as database:
        assert shown_cases(database) == expected["cases"]
        levels = database.pairs("select kind, level from cases")
        assert levels.pop("sample") is None
        assert levels == {check: level_of_check(check) for check in levels}
        assert not database.value("select count(*) from cases where (level is null) != (tier < 0)")
        stored = [dict(row) for row in list_exceptions(database, ["default"])]
        assert stored == [{**row, "feed": "default"} for row in expected["exceptions"]]
        assert users.user_names(database) == expected["users"]
        assert {
            batch.key: batch.model_dump(mode="json", exclude={"feed", "key"})
            for batch in batches.of_feed(database, "default")
        } == expected["batches"]
    assert [(run.name, run.state) for run in feed.runs(trainings=True)] == [
        (run["name"], run["state"]) for run in expected["runs"]
    ]
    for name, corrections in expected["corrections"].items():
        assert accepted_corrections(workspace.run(name)).to_dict("records") == corrections
    assert (feed.versions(), feed.current()) == ([*expected["models"]], expected["current_model"])
    assert not [
        *workspace.root.glob("history/batches.json"),
        *workspace.root.glob("*/*/superseded"),
    ]


def night(project):
    tonight = Night(Workspace(project / "out").feed(), None, project)
    for run in tonight.due_runs():
        with suppress(InputError):
            run_here(run)
    return {outcome.name: outcome for outcome in tonight.outcomes()}


@pytest.mark.parametrize("name", ["inbox", "database"])
def test_all_that_the_release_showed_is_there_and_no_result_changes(tmp_path, name):
    project = unpack(name, tmp_path)
    results = [*project.glob("out/runs/*/*.*"), project / "out/models"]
    before = [checksum(path) for path in results]
    assert_whole(project)
    assert [checksum(path) for path in results] == before


@pytest.mark.server  # it starts many processes
def test_a_migration_that_is_killed_at_any_step_carries_on(tmp_path):
    def migrate(step):
        project = unpack("inbox", tmp_path / str(step))
        command = [sys.executable, "-c", KILLED, project / "out", str(step)]
        return project, subprocess.run(command, capture_output=True, text=True)

    steps = int(migrate(0)[1].stdout)
    assert steps >= 6
    for step in range(1, steps + 1):
        project, killed = migrate(step)
        assert killed.returncode == 9
        assert_whole(project)


def test_a_damaged_file_of_batches_is_made_anew_from_the_runs(tmp_path):
    project = unpack("inbox", tmp_path)
    (project / "out/history/batches.json").write_text("")
    assert {name: outcome.state for name, outcome in night(project).items()} == {
        "friday.csv": "refused"
    }


def test_nights_go_on_with_the_history_and_the_cases_that_there_are(tmp_path, run_stages):
    project = unpack("inbox", tmp_path)
    planted = read_json(project / "expected.json")["planted"]
    monday = pd.read_csv(project / "inbox/monday.csv", dtype=str)
    paid = monday[monday["amount"].astype(float).between(1000, 5000)].iloc[[0]]
    again = pd.concat([monday[100:], paid.assign(payment_id="P19999999")])
    again.to_csv(project / "inbox/saturday.csv", index=False)
    outcomes = night(project)
    assert {name: outcome.state for name, outcome in outcomes.items()} == {
        "friday.csv": "refused",
        "saturday.csv": "scored",
    }
    findings = pd.read_parquet(outcomes["saturday.csv"].run.folder / "findings.parquet")
    assert "P19999999" in set(findings.query("check == 'duplicate'")["payment_id"])

    workspace = Workspace(project / "out")
    run = run_stages(workspace.root, "run", project / "inbox/monday.csv")
    labels = pd.read_parquet(run.work / "keys.parquet")["label"].set_axis(monday["payment_id"])
    assert [labels[planted[name]] for name in ("confirmed", "dismissed")] == [1, 0]
    assert labels.notna()[planted["decided later"]]
    with workspace.database() as database:  # no record that was seen again got a second case
        twice = "select name from records join evidence using (id) where counts and record != '{}'"
        assert database.column(f"{twice} group by name having count(*) > 1") == []


def statuses(workspace):
    catch_up_with_all(workspace)
    with workspace.database() as database:
        cases = queue.case_records(database, "all", ["default"])
    return sorted((case["record_id"], case["status"]) for case in cases)


def test_the_cases_of_a_superseded_run_come_back_and_are_mended(tmp_path):
    project = unpack("inbox", tmp_path)
    planted, workspace = read_json(project / "expected.json")["planted"], Workspace(project / "out")
    listed = statuses(workspace)
    for name in ("mended", "mended, never decided"):
        assert [status for id, status in listed if id == planted[name]] == ["mended"]
    assert [id for id, _ in listed].count(planted["kept by the mended file"]) == 1
    assert "superseded" not in [run.state for run in workspace.runs() if "wednesday" in run.name]
    assert not files_of_format_2(workspace.root / "history")


def test_a_rejected_row_is_mended_and_what_superseding_took_is_published_again(
    tmp_path, monkeypatch
):
    project = unpack("rolling", tmp_path)
    monkeypatch.chdir(project)
    planted, workspace = read_json(project / "expected.json")["planted"], Workspace(project / "out")

    def published():
        with closing(sqlite3.connect("findings.db")) as database:
            return {id for (id,) in database.execute("select record_id from micad_findings")}

    assert planted["left behind"] not in published()
    listed = dict(statuses(workspace))
    assert (listed[planted["rejected"]], listed[planted["left behind"]]) == ("mended", "open")
    config = project / "micad.toml"
    update_exported_verdicts.fn(workspace.feed(), given_settings(config).publish, config)
    assert published() & set(planted.values()) == {planted["left behind"]}


@pytest.mark.parametrize("deleted", [False, True])
def test_history_is_rebuilt_as_far_as_the_runs_are_there(tmp_path, run_stages, caplog, deleted):
    project = unpack("inbox", tmp_path)
    (training,), (tuesday,) = project.glob("out/trainings/*"), project.glob("out/runs/*tuesday")
    tables = [pd.read_parquet(run / "work/records.parquet") for run in (training, tuesday)]
    for run in (training, tuesday) if deleted else ():
        shutil.rmtree(run)
    monday = pd.read_csv(project / "inbox/monday.csv", dtype=str)
    monday.to_csv(project / "new.csv", index=False)
    run_stages(project / "out", "train", project / "new.csv")
    assert ("1 deleted runs" in caplog.text) == deleted

    paid = pd.concat(table[table["amount"].between(1000, 5000)][-1:] for table in tables)
    again = paid[monday.columns].assign(payment_id=["X1", "X2"], paid_on="2025-12-01")
    again.to_csv(project / "again.csv", index=False)
    run = run_stages(project / "out", "score", project / "again.csv")
    findings = pd.read_parquet(run.folder / "findings.parquet")
    assert findings.query("check == 'duplicate'")["payment_id"].tolist() == ["X1", "X2"]


def test_a_rebuilding_that_is_stopped_at_any_step_carries_on(tmp_path, monkeypatch):
    expected = statuses(Workspace(unpack("inbox", tmp_path / "whole") / "out"))
    workspace, commit = Workspace(unpack("inbox", tmp_path / "stopped") / "out"), Database.__exit__
    allowed = []

    def stopping(database, *error):
        if database.total_changes and not (allowed and allowed.pop()):
            raise KeyboardInterrupt
        return commit(database, *error)

    with monkeypatch.context() as patched:
        patched.setattr(Database, "__exit__", stopping)
        for commits in (0, 1, 1, 2, 2, 3, 3, 4):
            allowed[:] = [True] * commits
            with suppress(KeyboardInterrupt):
                catch_up_with_all(workspace)
    assert statuses(workspace) == expected


def test_old_passwords_sheets_and_explanations_work(tmp_path):
    project = unpack("inbox", tmp_path)
    planted, workspace = read_json(project / "expected.json")["planted"], Workspace(project / "out")
    assert users.log_in(workspace, "ann", "correct horse battery", "")
    assert take_in(workspace.feed(), project / planted["sheet"]).stored["verdict"].tolist() == [
        "anomaly"
    ]
    with workspace.database() as database:
        decided = "select verdict from records where name = ? and counts"
        assert database.value(decided, planted["edited in the sheet"]) == "anomaly"
    assert take_in(workspace.feed(), project / "verdicts.csv").stored.empty
    for name in ("confirmed", "mended"):
        assert explain(workspace.feed(), planted[name])[1][0].id == planted[name]


def test_the_watermark_the_learnt_model_and_the_published_table_go_on(tmp_path, monkeypatch):
    project = unpack("database", tmp_path)
    monkeypatch.chdir(project)
    waiting = read_json(project / "expected.json")["planted"]["waiting in the source"]
    *nights, unfinished = Workspace(project / "out").runs()
    run_here(unfinished)
    (outcome,) = night(project).values()
    scores = pd.read_parquet(outcome.run.folder / "scores.parquet")
    assert (list(scores["claim_id"]), "learnt" in scores) == (waiting, True)
    assert "learnt" in Detector.load(project / "out").score(pd.read_csv("extra.csv")).rows
    with closing(sqlite3.connect(project / "findings.db")) as published:
        exported = set(published.execute("select feed, run from micad_findings"))
        query = "select distinct level from micad_findings where run = ?"
        levels = {level for (level,) in published.execute(query, [outcome.run.name])}
    assert levels and levels <= {"wrong", "likely", "unusual"}
    assert exported == {("default", run.name) for run in (*nights, unfinished, outcome.run)}
