"""Against a real server on loopback, started by `micad serve`. The tests follow one project."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import numpy as np
import pytest

from micad.feedback.intake import take_in
from micad.store import batches
from micad.store.address import app_url
from micad.store.batches import NightlyBatch
from micad.store.workspace import Workspace

SETTINGS = """
[publish]
url = "sqlite:///${{secret:bi-name}}.db"
[prefect]
notify_block = "mattermost-webhook/{block}"
"""
NIGHTLY = 'cron = "0 0 29 2 *"\ntimezone = "Europe/Berlin"'
STAGES = ["ingest", "load-model", "peer-groups", "micad", "rank", "report", "export"]
ERROR = 40


@pytest.fixture(scope="module")
def home(new_project, run_stages, orders):
    """Its name is none that Prefect takes, and a .env names another project's database."""
    project = new_project()
    project = type(project)(project.folder.rename(project.folder.with_name("R&D 100%")))
    orders(9).to_csv(project.folder / "before.csv", index=False)
    run_stages(project.workspace.root, "score", project.folder / "before.csv")
    project.settings(SETTINGS.format(block="desk"), NIGHTLY)
    theirs = f"sqlite+aiosqlite:///{project.folder.parent}/theirs.db"
    (project.folder / ".env").write_text(f"PREFECT_SERVER_DATABASE_CONNECTION_URL={theirs}")
    return project


@pytest.fixture(scope="module")
def notices():
    """What reaches a webhook on loopback, which knows only the token `desk`."""

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
            hook.received += [text] * ("desk" in self.path)
            self.send_response(200 if "desk" in self.path else 404)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as hook:
        hook.received = []
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        yield hook
        hook.shutdown()


@pytest.fixture(scope="module")
def server(home, serving, notices):
    with serving(home.folder) as server:
        server.block("secret", "bi-name", value="bi")
        for name in ("desk", "gone"):
            hook = {"hostname": "127.0.0.1", "port": notices.server_port, "token": name}
            server.block("mattermost-webhook", name, **hook)
        server.ended("inbox")
        yield server


def told(notices, *words):
    return [text for text in notices.received if all(word in text for word in words)]


def stalled(server, home, until, name):
    """Return the flow run of a file once it waits in its last stage, for the export's lock."""
    until(
        lambda: [
            r for r in home.workspace.runs() if name in r.title and "export" in r.manifest.stages
        ]
    )
    return server.ended(name, ["RUNNING"])


def process_of(word):
    """The id of the process whose command line holds a word that only this test's own has."""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if word.encode() in path.read_bytes():
                return int(path.parent.name)
    return None


def test_the_server_needs_its_password_and_keeps_to_the_workspace(server, home):
    with httpx.Client(trust_env=False) as stranger:
        assert stranger.post(f"{server.address}/api/flow_runs/filter").status_code == 401
        asking = {"Origin": "https://example.org", "Access-Control-Request-Method": "POST"}
        answer = stranger.options(f"{server.address}/api/flow_runs/filter", headers=asking)
        assert "access-control-allow-origin" not in answer.headers
    assert (home.workspace.root / "prefect/login").stat().st_mode & 0o077 == 0
    assert not (home.folder.parent / "theirs.db").exists()
    names = sorted(
        each["name"].partition("-R-D-")[0] for each in server.post("/deployments/filter")
    )
    assert names == ["batch", "learn", "nightly", "retrain"]


def test_runs_that_were_made_with_no_server_are_shown(server):
    run = server.ended("before.csv")
    assert (run["state_name"], run["state"]["message"]) == ("Completed", "40 scored, 1 flagged.")
    assert {task["name"]: task["state_name"] for task in server.tasks(run)} == dict.fromkeys(
        STAGES[:-1], "Completed"
    )
    assert "micad-top-cases" in [each["key"] for each in server.artifacts(run)]
    assert server.artifacts(server.ended("history.csv"))[0]["key"] == "micad-model"


def test_a_night_without_a_file_shows_as_that(server):
    run = server.ended("inbox")
    assert run["state_name"] == "NoFile"
    assert "nothing was checked" in server.artifacts(run)[0]["data"]


def test_micad_open_leads_to_the_app_that_is_served(server, home, micad):
    address = app_url(home.workspace)
    link = micad("open", "--no-browser", cwd=home.folder).stdout.split()[2]
    assert link.startswith(address) and app_url(home.workspace) == address
    with httpx.Client(trust_env=False, follow_redirects=True) as browser:
        assert "1 open case" in browser.get(link).text


def test_a_night_tells_of_an_overdue_batch_and_is_red_while_one_is_written(
    server, home, notices, micad
):
    with home.workspace.database(write=True) as database:
        for days in range(2, 20):
            arrived = datetime.now(UTC) - timedelta(days)
            about = {"feed": "default", "key": str(days), "name": "", "state": "scored"}
            batches.save(database, NightlyBatch(**about, arrived=arrived))
    micad("nightly", cwd=home.folder)
    assert (server.ended("inbox")["state_name"], len(told(notices, "overdue"))) == ("Overdue", 1)

    (writing := home.inbox / "writing.csv").write_text("order_id,co")
    (config := home.folder / "patient.toml").write_text("[nightly]\nsettle_seconds = 9999")
    done = micad("nightly", "--config", config, cwd=home.folder, status=1)
    assert "writing.csv: waiting. It is still being written" in done.stderr
    assert server.ended("inbox", ["FAILED"])["state_name"] == "Waiting"
    writing.unlink()

    config.write_text("[nightly]\ninbox = 'lost'")
    done = micad("nightly", "--config", config, cwd=home.folder, status=2)
    assert "There is no inbox folder" in done.stderr


def test_a_night_goes_on_past_a_killed_and_a_bad_file_and_tells_of_each(
    server, home, orders, notices, until
):
    home.drop("a-huge.csv", orders(1))
    home.drop("b-bad.csv", orders(2).rename(columns={"total": "sum"}))
    home.drop("c-cents.csv", orders(3, 110).assign(total=lambda table: table["total"] * 100))
    with home.workspace.lock("export"):
        night = server.start("nightly")
        os.kill(process_of(stalled(server, home, until, "a-huge")["id"]), signal.SIGKILL)
    night = server.finished(night)
    assert night["state_type"] == "FAILED"
    assert night["state"]["message"].startswith("Feed incidents: 1. 1 failed, 1 refused, 1 scored.")

    below = {"parent_flow_run_id": {"any_": [night["id"]]}}
    huge, bad, cents = server.post("/flow_runs/filter", flow_runs=below, sort="START_TIME_ASC")
    assert [run["state_name"] for run in (huge, bad, cents)] == ["Crashed", "Failed", "Incident"]
    assert [(task["name"], task["run_count"]) for task in server.tasks(bad)] == [("ingest", 1)]
    assert [task["name"] for task in server.tasks(cents) if task["name"] in STAGES] == STAGES
    errors = [line["message"] for line in server.logs(night) if line["level"] == ERROR]
    assert any("lacks the column 'total'" in line for line in errors)
    assert any(line.endswith('\n[rename]\n"sum" = "total"') for line in errors)
    assert '\n\n    [rename]\n    "sum" = "total"' in server.artifacts(night)[0]["data"]
    assert f"/runs/{cents['parameters']['run']})" in server.artifacts(night)[0]["data"]
    for words in (["crashed", "a-huge"], ["failed", "b-bad"], ["incident", "'total'"]):
        assert len(told(notices, *words)) == 1
    (home.inbox / "b-bad.csv").unlink()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_retry_in_the_browser_reuses_stages_and_verdicts_follow_the_export(
    server, home, notices, until
):
    from playwright.sync_api import sync_playwright

    crashed = server.ended("a-huge.csv")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", *(["--no-sandbox"] * (os.geteuid() == 0))]
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=flags
        ).new_page()
        page.set_default_timeout(120_000)
        page.route(lambda url: not url.startswith(server.address), lambda route: route.abort())
        page.goto(server.address)
        page.locator("input[type=password]").fill(server.login)
        page.keyboard.press("Enter")
        page.wait_for_url("**/dashboard*")
        page.goto(f"{server.address}/v2/runs/flow-run/{crashed['id']}")
        page.get_by_role("button", name="Open menu").click()
        page.get_by_role("menuitem", name="Retry").click()
        with page.expect_response("**/set_state"):
            page.get_by_role("button", name="Retry").click()
    assert server.finished(crashed, attempt=2)["state_name"] == "Completed"
    reused = [task["name"] for task in server.tasks(crashed) if task["state_name"] == "Reused"]
    assert reused == STAGES[:4]  # a batch has passed it since, and joins its trend
    (notice,) = told(notices, "new case", "a-huge")
    assert f"/runs/{crashed['parameters']['run']}" in notice
    assert "S1-0003" not in notice

    (sheet := home.folder / "verdicts.csv").write_text("order_id,verdict\nS1-0003,anomaly\n")
    take_in(home.feed, sheet)
    with closing(sqlite3.connect(home.folder / "bi.db")) as bi:
        query = "select distinct record_id from micad_findings where verdict = 'anomaly'"
        assert until(lambda: bi.execute(query).fetchall()) == [("S1-0003",)]


def test_a_cancelled_night_stops_with_its_batch(server, home, orders, until):
    home.drop("d-slow.csv", orders(4))
    with home.workspace.lock("export"):
        night = server.start("nightly")
        batch = stalled(server, home, until, "d-slow")
        server.set_state(night, type="CANCELLING")
        assert [server.finished(run)["state_type"] for run in (night, batch)] == ["CANCELLED"] * 2
        until(lambda: not process_of(batch["id"]))
    assert home.workspace.run(batch["parameters"]["run"]).state == "cancelled"


def test_a_worker_finishes_a_cancelled_batch_and_shows_a_notice_that_was_not_sent(
    server, home, clean_env
):
    def prefect(*arguments):
        env = {**clean_env, **server.env, "MICAD_HOME": str(home.folder)}
        command = [sys.executable, "-m", "prefect", "--no-prompt", *arguments]
        done = subprocess.run(command, cwd=home.folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    home.settings(SETTINGS.format(block="gone"), NIGHTLY)
    prefect("work-pool", "create", "micad", "--type", "process")
    prefect(
        "deploy", "--all", "--prefect-file", Path(__file__).parents[2] / "deployments/prefect.yaml"
    )
    night = server.start("pool-nightly")
    prefect("worker", "start", "--pool", "micad", "--limit", "1", "--run-once")
    batch = server.ended("d-slow.csv", ["COMPLETED"])
    assert [run["state_name"] for run in (server.finished(night), batch)] == ["NoticeFailed"] * 2
    (error,) = [line["message"] for line in server.logs(batch) if line["level"] == ERROR]
    assert "404" in error


def test_a_crash_is_told_once_though_the_server_refuses_to_end_its_run(
    server, home, notices, clean_env
):
    marking = """
import sys, httpx, pytest
from micad.store.workspace import Workspace
from micad.runtime import supervision
def refusing(*_):
    raise httpx.ReadTimeout("busy")
workspace, end_run, supervision.end_run = Workspace(sys.argv[1]), supervision.end_run, refusing
for _ in range(3):
    pytest.raises(httpx.ReadTimeout, supervision.mark_dead_runs, workspace)
supervision.end_run = end_run
supervision.mark_dead_runs(workspace)
"""
    flow = server.post("/flows/", name="micad")
    run = server.post("/flow_runs/", flow_id=flow["id"], name="lost", state={"type": "RUNNING"})
    (config := home.folder / "desk.toml").write_text(SETTINGS.format(block="desk"))
    unserved = Workspace(home.folder / "unserved")
    (unserved.folder("staging") / f"flow-run-{run['id']}").write_text(str(config))
    subprocess.run(
        [sys.executable, "-c", marking, unserved.root], env=clean_env | server.env, check=True
    )
    assert (server.finished(run)["state_type"], len(told(notices, "lost"))) == ("CRASHED", 1)


def test_a_server_on_another_machine_gets_no_value_and_an_io_error_is_retried(
    server, home, orders, micad
):
    table = orders(5).assign(total=-987654.0)
    content, answers = table.to_csv(index=False).encode(), [200, 503]

    class Flaky(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(answers.pop())
            self.end_headers()
            self.wfile.write(content)

    (config := home.folder / "strict.toml").write_text("[columns.total]\nmin = 0")
    # The test's own server, by a name that micad does not know for this machine's.
    env = {
        **server.env,
        "PREFECT_API_URL": server.env["PREFECT_API_URL"].replace("127.0.0.1", "127.1"),
    }
    with HTTPServer(("127.0.0.1", 0), Flaky) as host:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{host.server_port}/flaky.csv"
        done = micad("score", url, "--config", config, cwd=home.folder, env=env, status=2)
        host.shutdown()
    run = server.ended("flaky.csv")
    assert [(task["name"], task["run_count"]) for task in server.tasks(run)] == [("ingest", 2)]
    sent = json.dumps([run, server.tasks(run), server.logs(run)])
    assert "below the minimum" in done.stderr
    assert "below the minimum" not in sent
    assert "stays in the workspace" in run["state"]["message"]


def test_a_command_ends_when_its_run_is_cancelled_and_all_ends_with_the_server(
    server, home, orders, clean_env, until
):
    def score(name):
        orders(len(name)).to_csv(home.folder / name, index=False)
        command = [sys.executable, "-m", "micad", "score", name]
        return subprocess.Popen(
            command, cwd=home.folder, env=clean_env, stderr=subprocess.PIPE, text=True
        )

    with home.workspace.lock("export"):
        with score("cancelled.csv") as process:
            server.set_state(run := stalled(server, home, until, "cancelled"), type="CANCELLING")
            assert "was cancelled" in process.communicate(timeout=120)[1]
        assert server.finished(run)["state_type"] == "CANCELLED"
        with score("orphan.csv") as process:
            stalled(server, home, until, "orphan")
            port = server.address.rpartition(":")[2]
            os.kill(process_of(f"micad.runtime.server_process\0{port}\0"), signal.SIGKILL)
            assert "no longer answers" in process.communicate(timeout=120)[1]
    assert server.process.wait(120) == 1


def test_a_schedule_fires_in_a_project_that_was_moved(home, server, serving, orders, until):
    server.stop()
    moved = type(home)(home.folder.rename(home.folder.with_name("moved")))
    moved.settings(nightly='cron = "* * * * *"')
    moved.drop("moved.csv", orders(6))
    with serving(moved.folder) as again:
        assert again.ended("orphan.csv")["state_type"] == "CRASHED"
        assert again.ended("moved.csv")["state_type"] == "COMPLETED"
        until(
            lambda: [r for r in again.flow_runs("inbox") if r["auto_scheduled"] and r["end_time"]]
        )
        names = [each["name"] for each in again.post("/deployments/filter")]
        assert not [name for name in names if "R-D" in name]
        assert again.stop() == 0
    with pytest.raises(httpx.ConnectError):
        again.api.get("/health")


def test_learning_is_served_and_old_runs_leave_prefect_with_their_artifacts(
    new_project, serving, orders, run_stages
):
    project, table = new_project(), orders(7, 600)
    table.loc[::20, "total"] *= 3
    table.to_csv(project.folder / "old.csv", index=False)
    old = run_stages(project.feed.root, "score", project.folder / "old.csv")
    is_wrong = (table.index % 20 == 0) | (table.index == 3)
    verdicts = table[["order_id"]].assign(verdict=np.where(is_wrong, "anomaly", "normal"))
    verdicts.to_csv(project.folder / "verdicts.csv", index=False)
    take_in(project.feed, project.folder / "verdicts.csv")
    project.settings(nightly=f'{NIGHTLY}\nlearn_cron = "0 0 29 2 *"')

    with serving(project.folder) as server:
        learnt = server.finished(server.start("learn"))
        assert learnt["state_type"] == "COMPLETED"
        assert server.tasks(learnt) and server.artifacts(learnt)
        with project.workspace.database() as database:
            assert database.value("select count(*) from lessons") == 1

        shown = server.ended("old.csv")
        assert server.artifacts(shown)
        shutil.rmtree(old.folder)
        pruning = (
            "import sys, datetime; from micad.runtime.pruning import prune_flow_runs;"
            "from micad.store.workspace import Workspace;"
            "prune_flow_runs(Workspace(sys.argv[1]).feed(), datetime.datetime.now(datetime.UTC))"
        )
        command = [sys.executable, "-c", pruning, project.workspace.root]
        subprocess.run(command, env=os.environ | server.env, check=True)
        assert not server.flow_runs("old.csv")
        left = [artifact["flow_run_id"] for artifact in server.post("/artifacts/filter")]
        assert left and shown["id"] not in left
