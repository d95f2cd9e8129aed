"""Nights that lose no file, whatever happens to the inbox, the project or the process."""

import os
import shutil
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from micad import InputError
from micad.flows import stages
from micad.flows.local import run_here
from micad.runs.opening import open_run
from micad.runs.resuming import reopen_run, run_to_resume
from micad.store import batches
from micad.store.models import stored_model
from micad.store.runs import Run

RENAME = '[rename]\nsum = "total"'


def ids(*tables):
    return sorted(id for table in tables for id in table["order_id"])


def test_every_sound_batch_is_scored_once_and_no_night_is_green_while_one_waits(
    new_project, orders, monkeypatch, killed_at
):
    # Reading is what settles a batch's fate. The stages after it add only time.
    def read_only(run, settings, workers):
        model = stored_model(run.feed, run.manifest.model_version)
        records = stages.read_source(run, settings, workers, model)
        run.manifest.rows |= {"scored": records.read, "flagged": 0}

    monkeypatch.setitem(stages.PIPELINES, "score", read_only)
    monkeypatch.setattr(os, "fsync", lambda file: None)
    names, seeds = st.sampled_from(["a.csv", "b.csv", "c.csv"]), st.integers(1, 6)

    class Nights(RuleBasedStateMachine):
        """Batches 1 to 3 are sound, 4 and 5 need a setting, and 6 lacks a column."""

        def __init__(self):
            super().__init__()
            self.project, self.files, self.renaming = new_project(), {}, False

        @rule(name=names, seed=seeds)
        def drop_or_edit(self, name, seed):
            columns = {4: {"total": "sum"}, 5: {"total": "sum"}, 6: {"total": "other"}}
            self.project.drop(name, orders(seed, 5).rename(columns=columns.get(seed, {})))
            self.files[name] = seed

        @rule(name=names, to=names)
        def rename(self, name, to):
            if name in self.files:
                (self.project.inbox / name).rename(self.project.inbox / to)
                self.files[to] = self.files.pop(name)

        @rule(on=st.booleans())
        def change_settings(self, on):
            self.project.settings(RENAME * on)
            self.renaming = on

        @rule()
        def move(self):
            folder = self.project.folder
            self.project = type(self.project)(folder.rename(f"{folder}+"))

        @rule(write=st.integers(0, 14))
        def killed_night(self, write):
            with killed_at(write):
                self.project.night()

        @rule(which=st.integers(0, 5), write=st.sampled_from([3, 6, 99]))
        def retry(self, which, write):
            if runs := self.project.workspace.runs():
                with killed_at(write), suppress(InputError):
                    run_here(runs[which % len(runs)])

        @rule(change=st.none() | st.tuples(names, names))
        def night(self, change):
            changes = [change] if change else []
            state, _ = self.project.night(lambda run: changes and self.rename(*changes.pop()))
            unscored = set(self.files.values()) - set(self.scored())
            assert not unscored & {1, 2, 3, *([4, 5] if self.renaming else [])}
            assert not unscored or state == "Failed"

        @invariant()
        def none_is_scored_twice(self):
            assert len(self.scored()) == len(set(self.scored()))

        def scored(self):
            runs = [run for run in self.project.workspace.runs() if run.state == "completed"]
            tables = (pd.read_parquet(run.work / "records.parquet") for run in runs)
            return [int(table["order_id"][0][1]) for table in tables]

        def teardown(self):
            self.change_settings(True)
            self.night(None)
            for name in [name for name, seed in self.files.items() if seed == 6]:
                (self.project.inbox / name).unlink()
            assert self.project.night()[0] in ("NoFile", "Completed")
            self.none_is_scored_twice()
            shutil.rmtree(self.project.folder)

    examples = int(os.environ.get("MICAD_EXAMPLES", 12))
    quick = settings(
        max_examples=examples,
        stateful_step_count=25,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Nights, settings=quick)


def test_a_night_says_what_waits_and_why_and_only_reads_the_inbox(project, orders):
    project.drop("monday.csv", orders(1))
    project.drop("monday, again.csv", orders(1))
    project.drop("bad.csv", orders(2).rename(columns={"total": "sum"}))
    project.drop(os.fsdecode(b"caf\xe9.csv"), orders(3))
    orders(4).to_csv(project.inbox / "writing.csv", index=False)
    (project.inbox / "notes.pdf").touch()
    before = {
        path: (path.read_bytes(), path.stat().st_ctime_ns) for path in project.inbox.iterdir()
    }
    waiting = {"bad.csv": "refused", "writing.csv": "waiting", "notes.pdf": "passed over"}
    scored = {"monday, again.csv": "scored", "caf\\xe9.csv": "scored"}
    assert project.night() == ("Failed", waiting | scored)
    assert before == {path: (path.read_bytes(), path.stat().st_ctime_ns) for path in before}
    assert project.night(lambda run: pytest.fail("nothing has changed")) == ("Failed", waiting)
    assert "lacks the column 'total'" in project.outcomes[0].error

    (project.folder / "micad.toml").write_text(RENAME)
    (refused,) = [run for run in project.workspace.runs() if run.state == "failed"]
    run_here(refused)
    assert project.night() == ("Waiting", {"writing.csv": "waiting", "notes.pdf": "passed over"})
    assert project.scored() == ids(orders(1), orders(2), orders(3))


def test_the_state_of_a_batch_outlasts_its_run(project, orders):
    project.drop("monday.csv", orders(1))
    project.night()
    assert project.night() == ("NoFile", {})
    shutil.rmtree(project.workspace.root / "runs")
    assert project.night() == ("NoFile", {})


def test_a_batch_that_was_read_is_finished_though_its_file_is_overwritten(
    project, orders, killed_at
):
    project.drop("export.csv", orders(1))
    with killed_at(16):
        project.night()
    assert [(run.state, run.has_read) for run in project.workspace.runs()] == [("crashed", True)]
    project.drop("export.csv", orders(2))
    assert project.night()[0] == "Completed"
    assert project.scored() == ids(orders(1), orders(2))


def test_a_half_written_file_and_its_whole_have_each_record_once(project, orders, run_stages):
    whole = orders(1, 200)
    project.drop("monday.csv", whole[:120])
    project.night()
    project.drop("monday.csv", whole)
    project.night()
    half, _ = project.workspace.runs()
    run_here(half)
    assert project.scored() == ids(whole)
    with project.workspace.database() as database:
        states = [batch.state for batch in batches.of_feed(database, "default")]
    assert states == ["scored", "scored"]
    retrained = run_stages(project.workspace.root, "retrain")
    held = pd.read_parquet(retrained.work / "held.parquet")
    assert retrained.manifest.rows["read"] + len(held) == 200


def test_a_failed_run_whose_file_was_scored_since_is_not_resumed(project, orders, run_stages):
    path, out = project.folder / "batch.csv", project.workspace.root
    orders(1).drop(columns="total").to_csv(path, index=False)
    with pytest.raises(InputError):
        run_stages(out, "score", path)
    orders(1).to_csv(path, index=False)
    run_stages(out, "score", path)
    assert run_to_resume(project.feed, or_latest=False) is None
    assert [run.state for run in project.workspace.runs()] == ["superseded", "completed"]


def test_a_killed_training_does_not_displace_a_newer_model(project, run_stages, killed_at):
    feed, history = project.feed, project.folder / "history.csv"
    with killed_at(6):
        run_stages(feed.root, "train", history)
    run_stages(feed.root, "train", history, weights={"total": 2})
    run_here(resumed := reopen_run(run_to_resume(feed, or_latest=False)))
    assert (feed.current(), resumed.manifest.published) == ("v0002", "v0003")

    run_here(resumed)
    assert all(stage.reused for stage in Run(resumed.feed, resumed.folder).manifest.stages.values())
    assert len(list(feed.root.rglob("reference.parquet"))) == len(feed.versions()) == 3


def test_a_run_follows_its_project_when_that_is_moved(project, orders):
    project.settings("review_budget = 7")
    orders(1).to_csv(path := project.folder / "batch.csv", index=False)
    open_run(project.feed, "score", [str(path)], project.folder / "micad.toml", {})
    moved = type(project)(project.folder.rename(project.folder.with_name("elsewhere")))
    run_here(run := moved.workspace.runs()[0])
    assert (moved.scored(), run.manifest.config) == (ids(orders(1)), f"{moved.folder}/micad.toml")
