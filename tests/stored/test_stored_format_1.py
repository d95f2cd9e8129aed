"""What a released micad stored keeps opening, whole."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from micad import Detector
from micad.explain import explain
from micad.feedback.intake import take_in
from micad.nights.night import Night
from micad.store.files import checksum, read_json
from micad.store.models import read_recipe
from micad.store.verdicts import verdicts_of
from micad.store.workspace import Workspace

# Dies as a kill would, just before the migration's Nth file takes its place.
KILLED = """
import os, pathlib, sys
from micad.store.workspace import Workspace
replace, left = pathlib.Path.replace, [int(sys.argv[2])]
def dying(self, target):
    left[0] -= 1
    return replace(self, target) if left[0] else os._exit(9)
pathlib.Path.replace = dying
Workspace(sys.argv[1])
"""


def unpack(name, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"{name}.zip"), folder)
    return folder


@pytest.fixture
def project(tmp_path):
    return unpack("format-1-project", tmp_path)


def test_stored_models_of_every_kind_rank_as_they_did(tmp_path, run_stages):
    feed = Workspace(unpack("format-1", tmp_path) / "out").feed()
    runs = feed.runs()
    assert [run.manifest.model_version for run in runs] == ["v0001", "v0002", "v0003"]
    for run in runs:
        feed.make_current(run.manifest.model_version)
        again = run_stages(feed.root, "score", tmp_path / "batch.csv")
        then, now = (pd.read_parquet(each.folder / "scores.parquet") for each in (run, again))
        assert set(then) <= set(now)
        # Sound records all score next to nothing, so their order among themselves says little.
        assert then["micad_score"].corr(now["micad_score"]) > 0.9
        before_verdicts = pd.read_parquet(again.work / "keys.parquet")["flagged"]
        assert before_verdicts[then["flagged"]].sum() >= 0.8 * then["flagged"].sum()


def test_old_runs_keep_their_results_and_can_be_explained(project):
    results = sorted(project.glob("out/runs/*/*.*"))
    before = [checksum(path) for path in results]
    feed = Workspace(project / "out").feed()
    assert [checksum(path) for path in results] == before
    for run in feed.runs():
        scores = pd.read_parquet(run.folder / "scores.parquet")
        for row in (scores["score"].idxmax(), scores["score"].idxmin()):
            (case,) = explain(feed, scores["claim_id"][row], run=run.name)[1]
            assert case.score == scores["score"][row]
            assert "bill" in [each.name for each in case.detail.record]


def test_a_model_that_had_learnt_still_has_and_the_weights_are_the_users(project, caplog):
    tonight = pd.read_csv(project / "inbox/monday.csv")
    detector = Detector.load(project / "out/models/v0003")
    assert "anew" in caplog.text
    assert roc_auc_score(tonight["provider"] == "P3", detector.score(tonight).rows["learnt"]) > 0.97
    recipe = read_recipe(project / "out/models/v0003")
    assert (recipe.settings.weights, len(recipe.verdicts)) == ({"bill": 2}, 160)


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda table: table, {}),
        (lambda table: table.assign(extra=table.index % 7 * 1.5), {}),
        (lambda table: table, {"ignore": ["medicines"]}),
        (lambda table: table, {"columns": {"fee": {"kind": "category"}}}),
        (lambda table: table, {"columns": {"claimed_on": {"kind": "category"}}}),
    ],
    ids=["same", "added", "ignored", "number re-typed", "date re-typed"],
)
def test_old_verdicts_find_their_records(project, run_stages, change, options):
    table = change(pd.read_csv(project / "history.csv"))
    table.loc[0, "bill"] += 1
    table.to_csv(project / "changed.csv", index=False)
    run = run_stages(project / "out", "run", project / "changed.csv", **options)
    labels = pd.read_parquet(run.work / "keys.parquet")["label"]
    assert labels.isna().tolist() == [True] + [False] * 159
    assert list(labels[1:]) == list(table["provider"][1:] == "P3")


def test_an_old_sheet_is_taken_in_and_old_nights_are_not_scored_again(project, run_stages):
    feed = Workspace(project / "out").feed()
    (sheet,) = project.glob("out/runs/*monday/review.xlsx")
    assert take_in(feed, sheet).stored["verdict"].tolist() == ["normal", "anomaly"]
    assert take_in(feed, project / "verdicts.csv").repeated == 160
    run = run_stages(feed.root, "retrain")
    assert read_json(run.work / "published.json")["version"] == "v0004"
    assert len(read_recipe(feed.model_folder("4")).verdicts) == 160
    shutil.rmtree(feed.root / "runs")
    assert list(Night(feed, None, project).due_runs()) == []


@pytest.mark.server
@pytest.mark.parametrize("step", [1, 3, 5, 8])
def test_a_migration_that_is_killed_carries_on(project, tmp_path_factory, step):
    killed = subprocess.run([sys.executable, "-c", KILLED, project / "out", str(step)])
    assert killed.returncode == 9
    calm = unpack("format-1-project", tmp_path_factory.mktemp("calm"))
    one, other = (Workspace(each / "out").feed() for each in (project, calm))
    assert verdicts_of(one).equals(verdicts_of(other))
    assert checksum(one.root / "models") == checksum(other.root / "models")
