"""What a released micad stored keeps opening, and gives the same results."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from micad.feedback.verdicts import latest_verdicts
from micad.store.layout import Workspace
from micad.store.model_info import FORMAT_VERSION


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"format-{request.param}.zip"), tmp_path)
    return tmp_path


def test_stored_models_give_the_scores_that_they_gave(folder, run_stages):
    workspace = Workspace(folder / "out")
    runs = workspace.runs()
    assert [run.manifest.model_version for run in runs] == ["v0001", "v0002", "v0003"]
    for run in runs:
        workspace.make_current(run.manifest.model_version)
        again = run_stages(workspace.root, "score", folder / "batch.csv")
        then, now = (
            pd.read_parquet(each.folder / "scores.parquet").filter(regex="score|top_")
            for each in (run, again)
        )
        pd.testing.assert_frame_equal(now, then, rtol=1e-4)


def test_stored_verdicts_still_find_their_records(folder, run_stages):
    run = run_stages(folder / "out", "score", folder / "batch.csv")
    assert len(latest_verdicts(Workspace(folder / "out"))) == 160
    labels = pd.read_parquet(run.work / "keys.parquet")["label"]
    assert list(labels) == list(pd.read_csv(folder / "verdicts.csv")["verdict"] == "anomaly")


def test_a_stored_run_can_be_explained(folder, micad):
    assert "bill" in micad("explain", "C0000007", "--out", "out", cwd=folder).stdout
