"""The app on a workspace of format 1."""

import shutil
from pathlib import Path

import pytest

from micad.store.workspace import Workspace


@pytest.fixture
def home(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-1-project.zip", tmp_path)
    return Workspace(next(tmp_path.glob("**/current-model")).parent)


def test_its_cases_verdicts_and_runs_are_there(home, ann, cases):
    assert len(cases(status="confirmed")) == 4 and len(cases(status="dismissed")) == 2
    paths = ["/", "/trends", "/learning", "/exceptions", "/runs"]
    paths += [f"/cases/{case['id']}" for case in cases(status="all")[:10]]
    paths += [f"/exceptions/new?case={cases()[0]['id']}"]
    for run in home.runs():
        files = ["", "/report.html", "/corrected.xlsx"] if run.state == "completed" else [""]
        paths += [f"/runs/{run.name}{file}" for file in files]
    assert [path for path in paths if ann.get(path).status_code != 200] == []
    case = cases()[0]
    ann.act(case, "normal")
    assert case["id"] in [each["id"] for each in cases(status="dismissed")]
