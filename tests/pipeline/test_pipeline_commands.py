"""The commands, as a user types them."""

import json
import sqlite3
import tomllib

import pandas as pd
import pytest

from micad import Detector
from micad.config import read_settings
from micad.store.workspace import Workspace

pytestmark = pytest.mark.server  # each starts processes


def test_a_run_without_a_server_is_whole_and_can_be_redone(tmp_path, micad, night):
    path = night(tmp_path / "claims.csv", 0, 1000)
    done = micad("run", path, cwd=tmp_path)
    (run,) = Workspace(tmp_path / "micad-output").runs()
    scores = pd.read_parquet(run.folder / "scores.parquet")
    assert scores["score"].equals(Detector().fit_score(pd.read_csv(path)).rows["score"])
    assert scores.nlargest(1, "score")["claim_id"].item() in done.stdout
    assert str(run.folder / "report.html") in done.stdout
    assert "prefect" not in done.stderr.lower()
    assert Workspace(tmp_path / "micad-output").feed().current() is None
    assert (tmp_path / "micad-output").stat().st_mode & 0o077 == 0

    assert "Every run is finished" in micad("resume", cwd=tmp_path).stdout
    micad("resume", "--from", "rank", cwd=tmp_path)
    manifest = json.loads((run.folder / "manifest.json").read_text())
    assert [stage["reused"] for stage in manifest["stages"].values()] == [True] * 4 + [False] * 2
    assert pd.read_parquet(run.folder / "scores.parquet").equals(scores)
    assert f"{run.name}  run   completed" in micad("runs", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["run", "claim.csv"], "", "Did you mean 'claims.csv'"),
        (["run", "claims.csv"], "weigths = {}", "Did you mean 'weights'"),
        (["run", "claims.csv", "--id", "claim"], "", "Did you mean 'claim_id'"),
        (["run", "empty.csv"], "", "empty"),
        (["score", "claims.csv"], "", "micad train"),
        (["models", "use", "7"], "", "no model '7'"),
        (["resume"], "", "no run"),
        (["serve"], "[nightly]\ncron = '0 0 2 * * *'", "five fields"),
        (["serve"], "[nightly]\nlearn_cron = '0 0 30 2 *'", "five fields"),
        (["serve"], "[nightly]\nsource = 'sqlite:///books.db'", "together"),
        (["serve"], "[nightly]\ntimezone = 'Mars'", "time zone"),
    ],
)
def test_bad_input_ends_with_one_message(tmp_path, micad, night, arguments, settings, cause):
    night(tmp_path / "claims.csv", 0)
    (tmp_path / "empty.csv").touch()
    (tmp_path / "micad.toml").write_text(settings)
    (line,) = micad(*arguments, cwd=tmp_path, status=2).stderr.splitlines()
    assert cause in line


def test_init_writes_settings_that_change_nothing(tmp_path, micad, night, run_stages):
    path = night(
        tmp_path / "claims.csv",
        0,
        change=lambda table: table.assign(**{'odd "name"': 1, "void": None}),
    )
    micad("init", path, cwd=tmp_path)
    config = tmp_path / "micad.toml"
    assert tomllib.loads(config.read_text())["columns"]["bill"] == {"kind": "number"}
    assert read_settings(config).id == "claim_id"
    plain, set_up = (
        run_stages(tmp_path / "out", "run", path, config=each) for each in (None, config)
    )
    assert pd.read_parquet(plain.folder / "scores.parquet").equals(
        pd.read_parquet(set_up.folder / "scores.parquet")
    )
    assert "there already" in micad("init", path, cwd=tmp_path, status=2).stderr


def test_models_are_listed_and_one_can_go_back(tmp_path, micad, night, run_stages):
    for seed in (0, 1):
        run_stages(tmp_path / "micad-output", "train", night(tmp_path / "history.csv", seed))
    assert "v0002    current" in micad("models", cwd=tmp_path).stdout
    micad("models", "use", "1", cwd=tmp_path)
    assert "v0001    current" in micad("models", cwd=tmp_path).stdout


def test_a_password_in_a_url_reaches_no_file_and_no_output(tmp_path, micad, night):
    with sqlite3.connect(tmp_path / "claims.db") as database:
        pd.read_csv(night(tmp_path / "claims.csv", 0)).to_sql("claims", database, index=False)
    url = f"sqlite:///file:{tmp_path}/claims.db?uri=true&password=hunter2secret"
    done = micad("run", url, "--query", "select * from claims", cwd=tmp_path)
    written = b"".join(
        path.read_bytes() for path in (tmp_path / "micad-output").rglob("*") if path.is_file()
    )
    assert b"claims.db" in written
    assert b"hunter2secret" not in written + done.stdout.encode() + done.stderr.encode()
