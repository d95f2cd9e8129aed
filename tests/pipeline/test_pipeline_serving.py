"""Against a real server on loopback, started by `micad serve`."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pandas as pd
import pytest

from micad.store.layout import Workspace

SETTINGS = """
[nightly]
cron = "{cron}"
timezone = "Europe/Berlin"
settle_seconds = 0
[prefect]
notify_block = "custom-webhook/desk"
"""
STAGES = ["ingest", "load-model", "peer-groups", "micad", "rank", "report"]


@pytest.fixture(scope="module")
def home(tmp_path_factory, run_stages, night):
    folder = tmp_path_factory.mktemp("served")
    (folder / "micad.toml").write_text(SETTINGS.format(cron="0 0 29 2 *"))
    run_stages(folder / "micad-output", "train", night(folder / "history.csv", 0, 1500))
    return folder


@pytest.fixture(scope="module")
def server(home, serving):
    with serving(home) as server:
        server.ended("inbox")
        yield server


@pytest.fixture(scope="module")
def notices(server):
    """What reaches a webhook on loopback, to which a notification block points."""
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(
                json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
            )
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        kind = server.api.get("/block_types/slug/custom-webhook").json()
        (schema, *_) = server.post(
            "/block_schemas/filter", block_schemas={"block_type_id": {"any_": [kind["id"]]}}
        )
        data = {
            "name": "desk",
            "url": f"http://127.0.0.1:{hook.server_port}/",
            "json_data": {"text": "{{body}}"},
            "allow_private_urls": True,
        }
        server.post(
            "/block_documents/",
            name="desk",
            data=data,
            block_type_id=kind["id"],
            block_schema_id=schema["id"],
        )
        yield received
        hook.shutdown()


def start_night(server, name):
    (served,) = server.post(
        "/deployments/filter",
        flows={"name": {"any_": ["micad-nightly"]}},
        deployments={"name": {"like_": name}},
    )
    return server.post(f"/deployments/{served['id']}/create_flow_run")


def night_ended(server, until, run):
    return until(
        lambda: [
            each for each in server.flow_runs() if each["id"] == run["id"] and each["end_time"]
        ]
    )[0]


def test_the_server_refuses_callers_without_its_password(server, home):
    with httpx.Client(trust_env=False) as stranger:
        assert stranger.post(f"{server.address}/api/flow_runs/filter").status_code == 401
        asking = {"Origin": "https://example.org", "Access-Control-Request-Method": "POST"}
        answer = stranger.options(f"{server.address}/api/flow_runs/filter", headers=asking)
        assert "access-control-allow-origin" not in answer.headers
    assert (home / "micad-output/prefect/login").stat().st_mode & 0o077 == 0


def test_a_night_without_a_file_shows_as_that(server):
    run = server.ended("inbox")
    assert run["state_name"] == "NoFile"
    assert "nothing was checked" in server.artifacts(run)[0]["data"]


def test_a_night_goes_on_past_a_bad_file_and_notifies(server, home, night, notices, until):
    night(home / "inbox/a-bad.csv", 1, change=lambda table: table.drop(columns="bill"))
    night(
        home / "inbox/b-cents.csv", 2, change=lambda table: table.assign(bill=table["bill"] * 100)
    )
    run = night_ended(server, until, start_night(server, "micad-output"))
    assert (run["state_type"], run["state"]["message"]) == (
        "FAILED",
        "Feed incidents: 1. 1 scored, 1 failed.",
    )

    bad, cents = server.ended("a-bad.csv"), server.ended("b-cents.csv")
    assert "lacks the column 'bill'" in bad["state"]["message"]
    assert [(task["name"], task["run_count"]) for task in server.tasks(bad)] == [("ingest", 1)]
    names = [task["name"] for task in server.tasks(cents)]
    assert [name for name in names if name in STAGES] == STAGES
    assert {"days", "injury"} < set(names)
    assert {"progress", "markdown"} <= {artifact["type"] for artifact in server.artifacts(cents)}
    assert len(notices) == 2
    assert "a-bad.csv" in notices[0]
    assert "'bill'" in notices[1]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_retry_in_the_browser_reuses_the_stages_that_had_completed(
    server, home, night, micad, until
):
    from playwright.sync_api import sync_playwright

    # Verdicts that cannot be read make the rank stage fail, after four stages have completed.
    damaged = Workspace(home / "micad-output").folder("review") / "micad.db"
    damaged.write_text("not a database" * 100)
    micad("score", night(home / "tonight.csv", 3), cwd=home, status=2)
    failed = server.ended("tonight.csv")
    assert failed["state_type"] == "FAILED"
    damaged.unlink()

    with sync_playwright() as playwright:
        flags = [
            "--disable-background-networking",
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
        ]
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=flags
        ).new_page()
        page.set_default_timeout(120_000)
        page.route(lambda url: not url.startswith(server.address), lambda route: route.abort())
        page.goto(server.address)
        page.locator("input[type=password]").fill(server.login)
        page.keyboard.press("Enter")
        page.wait_for_url("**/dashboard*")
        page.goto(f"{server.address}/v2/runs/flow-run/{failed['id']}")
        page.get_by_role("button", name="Open menu").click()
        page.get_by_role("menuitem", name="Retry").click()
        page.get_by_role("button", name="Retry").click()
        retried = server.ended("tonight.csv", ["COMPLETED"], attempt=2)

    assert retried["id"] == failed["id"]
    second = until(
        lambda: (
            [tasks] if len(tasks := server.tasks(retried)) == 11 and tasks[-1]["end_time"] else None
        )
    )[0][5:]
    assert [(task["name"], task["state_name"]) for task in second] == [
        *((name, "Reused") for name in STAGES[:4]),
        ("rank", "Completed"),
        ("report", "Completed"),
    ]


def test_a_process_worker_runs_the_work_pool_deployment(server, home, night, clean_env):
    def prefect(*arguments):
        env = {**clean_env, **server.env, "MICAD_HOME": str(home)}
        done = subprocess.run(
            [sys.executable, "-m", "prefect", "--no-prompt", *arguments],
            cwd=home,
            env=env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    prefect("work-pool", "create", "micad", "--type", "process")
    prefect(
        "deploy", "--all", "--prefect-file", Path(__file__).parents[2] / "deployments/prefect.yaml"
    )
    night(home / "inbox/pooled.csv", 4)
    start_night(server, "pool")
    prefect("worker", "start", "--pool", "micad", "--limit", "1", "--run-once")
    assert server.ended("pooled.csv")["state_type"] == "COMPLETED"


def test_a_schedule_fires_and_a_killed_server_loses_no_night(
    tmp_path, serving, run_stages, night, until
):
    (tmp_path / "micad.toml").write_text(SETTINGS.format(cron="0 0 29 2 *"))
    workspace = Workspace(tmp_path / "micad-output")
    run_stages(workspace.root, "train", night(tmp_path / "history.csv", 0, 1500))
    night(tmp_path / "inbox/monday.csv", 1, 100_000)
    with serving(tmp_path) as first:
        until(lambda: any("micad" in run.manifest.stages for run in workspace.runs()))
        os.killpg(first.process.pid, signal.SIGKILL)
    until(lambda: [run.state for run in workspace.runs()] == ["crashed"])

    (tmp_path / "micad.toml").write_text(SETTINGS.format(cron="* * * * *"))
    with serving(tmp_path) as second:
        assert second.ended("monday.csv", ["CRASHED"])
        assert second.ended("monday.csv", ["COMPLETED"])
        night(tmp_path / "inbox/tuesday.csv", 2)
        assert second.ended("tuesday.csv")["state_type"] == "COMPLETED"
        fired = until(
            lambda: [
                run
                for run in second.flow_runs("inbox")
                if run["state_name"] == "Completed" and run["auto_scheduled"]
            ]
        )
        assert "1 scored" in fired[0]["state"]["message"]
        assert second.stop() == 0
    with pytest.raises(httpx.ConnectError):
        second.api.get("/health")
    assert [len(pd.read_parquet(run.folder / "scores.parquet")) for run in workspace.runs()] == [
        100_000,
        300,
    ]
